package queue

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// A traceContext is the two W3C fields.
type traceContext struct{ parent, state string }

func traceOf(ctx context.Context) traceContext {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return traceContext{}
	}
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, fields)
	return traceContext{parent: fields["traceparent"], state: fields["tracestate"]}
}

// Context returns parent with the trace context of the job's producer, if it had one.
func (l *Lease) Context(parent context.Context) context.Context {
	if l.trace.parent == "" {
		return parent
	}
	return propagation.TraceContext{}.Extract(parent, propagation.MapCarrier{"traceparent": l.trace.parent, "tracestate": l.trace.state})
}
