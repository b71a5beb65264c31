package redisconn

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"
)

// go-redis writes a line to standard error for each failed dial. Whoever ran
// the command reports that failure anyway, so its lines become debug records.
func init() { redis.SetLogger(debugLog{}) }

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "go-redis", "said", fmt.Sprintf(format, args...))
}
