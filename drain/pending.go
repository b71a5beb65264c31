package drain

import (
	"context"
	"log/slog"

	"github.com/shaper/shaper/queue"
)

// Options configure a [Worker]. The zero value is ready to use.
type Options struct {
	// Concurrency bounds the jobs that this worker holds. By default only the downstream's own bound applies.
	Concurrency int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Observer, if set, is told of every outcome.
	Observer Observer
}

// An Observer counts outcomes, forfeited slots ([queue.VerdictUnsent]) included. It must be quick and safe for concurrent use.
type Observer interface {
	Handled(queue.Outcome)
}

// A Worker drains one downstream.
type Worker struct{}

// New returns a worker that has yet to [Worker.Run]. opts may be nil.
func New(client *queue.Client, downstream string, handler Handler, opts *Options) (*Worker, error) { panic("pending") }

// Run drains until ctx ends, riding out failures of Redis. It then hands back the jobs not yet sent,
// lets the calls in progress finish, records them and returns nil. It fails with
// [queue.ErrUnknownDownstream] if the downstream is or becomes unknown.
func (w *Worker) Run(ctx context.Context) error { panic("pending") }

// Abort is the hard stop: it cancels the calls in progress and makes Run return.
func (w *Worker) Abort() { panic("pending") }
