// Package sleep waits in a way that a context can end.
package sleep

import (
	"context"
	"time"
)

// For reports whether the whole of d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
