package queue

import (
	"context"
	"encoding/json"
	"fmt"
)

// Typed sends In and receives Out, as JSON, through one downstream.
type Typed[In, Out any] struct {
	Client     *Client
	Downstream string
}

// Job returns a job with payload as its body, for the caller to refine and enqueue.
func (t Typed[In, Out]) Job(tenant string, payload In) (Job, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return Job{}, fmt.Errorf("encode payload: %w", err)
	}
	return Job{Downstream: t.Downstream, Tenant: tenant, Header: Header{"Content-Type": "application/json"}, Body: body}, nil
}

// Enqueue stores payload for tenant, as [Client.Enqueue] does. For an id, a cost
// or waiting for room, pass [Typed.Job] to the client.
func (t Typed[In, Out]) Enqueue(ctx context.Context, tenant string, payload In) (Receipt, error) {
	job, err := t.Job(tenant, payload)
	if err != nil {
		return Receipt{}, err
	}
	return t.Client.Enqueue(ctx, job)
}

// Wait returns the job's result. A job that settled other than done gives a
// [NotDoneError], and a result that is not whole an error too.
func (t Typed[In, Out]) Wait(ctx context.Context, ref Ref) (Out, error) {
	var out Out
	status, err := t.Client.Wait(ctx, ref)
	switch {
	case err != nil:
		return out, err
	case status.State != Done:
		return out, &NotDoneError{status}
	case status.Result.Evicted:
		return out, fmt.Errorf("the result of job %q made room for newer ones: %w", ref.ID, ErrNotFound)
	case status.Result.Truncated:
		return out, fmt.Errorf("the result of job %q was cut short", ref.ID)
	case len(status.Result.Body) == 0:
		return out, nil
	}
	if err := json.Unmarshal(status.Result.Body, &out); err != nil {
		return out, fmt.Errorf("decode result: %w", err)
	}
	return out, nil
}

// A NotDoneError is a job that settled without success.
type NotDoneError struct{ Status Status }

func (e *NotDoneError) Error() string {
	text := fmt.Sprintf("job %q is %s", e.Status.ID, e.Status.State)
	if e.Status.Reason != "" {
		text += ": " + e.Status.Reason
	}
	return text
}
