// Package asynqbridge gives users of github.com/hibiken/asynq rate limits and
// bounded queues, in three ways that combine freely:
//
//   - [Handler] runs an asynq.Handler or ServeMux under shaper's pacing, and
//     [Job] makes a job of an asynq.Task.
//   - [Intake] moves the tasks of an asynq queue into tenant queues, so that
//     producers and the periodic scheduler stay as they are.
//   - [Publisher] announces settled jobs as asynq tasks.
//
// shaperd runs the last two for a downstream with intake or publish.
package asynqbridge
