// Package drain sends the jobs of package queue at an even rate.
//
// A [Worker] runs a [Handler] on each job of one downstream, in the slot that
// Redis booked for it. Any number of workers, in any number of processes, stay
// within the downstream's limits together.
//
//	worker, err := drain.New(client, "sms", drain.HandlerFunc(send), nil)
//	...
//	err = worker.Run(ctx)
//
// A handler steers its job by what it returns. No error is success; a plain
// error spends an attempt; [Retry], [Fail], [Throttle], [Pause] and [Hold] say
// more. [JSON] adapts a function of typed payloads.
//
// Jobs are delivered at least once. One whose worker was lost is offered again
// with Interrupted set, and a handler that must not repeat itself returns [Hold].
package drain
