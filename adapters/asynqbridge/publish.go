package asynqbridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

// Publisher returns a function for [queue.Client.Relay] that enqueues a task in
// target for each event. rdb is the Redis that asynq uses.
//
// The payload is the job's status as the HTTP API gives it. The task's id is
// the event's, so an event that is delivered again adds no second task while
// asynq still has the first.
func Publisher(rdb redis.UniversalClient, target queue.Publish) func(context.Context, queue.Event) error {
	client := asynq.NewClientFromRedisClient(rdb)
	taskType := cmp.Or(target.Type, "shaper:settled")
	return func(ctx context.Context, event queue.Event) error {
		payload, err := json.Marshal(api.FromStatus(event.Job))
		if err != nil {
			return fmt.Errorf("encode the job's status: %w", err)
		}
		_, err = client.EnqueueContext(ctx, asynq.NewTask(taskType, payload), asynq.Queue(target.Queue), asynq.TaskID(event.ID))
		if err != nil && !errors.Is(err, asynq.ErrTaskIDConflict) {
			return fmt.Errorf("publish to asynq queue %q: %w", target.Queue, err)
		}
		return nil
	}
}
