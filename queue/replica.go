package queue

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shaper/shaper/internal/sleep"
)

const (
	replicaWait  = time.Second
	redirectWait = 50 * time.Millisecond
)

var errNoReplica = errors.New("the master has no replica that confirms writes")

// evalAndWait runs the script and WAIT on one connection, which is all that WAIT covers.
func (m *master) evalAndWait(ctx context.Context, s *redis.Script, keys []string, args []any) ([]any, error) {
	var script, wait *redis.Cmd
	for _, eval := range []func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd{s.EvalSha, s.Eval} {
		pipe := m.node.Pipeline()
		script, wait = eval(ctx, pipe, keys, args...), pipe.Do(ctx, "WAIT", 1, replicaWait.Milliseconds())
		if _, err := pipe.Exec(ctx); err == nil {
			break
		} else if !redis.HasErrorPrefix(err, "NOSCRIPT") {
			return nil, err
		}
	}
	if confirmed, _ := wait.Int(); confirmed == 0 {
		return nil, errNoReplica
	}
	return script.Slice()
}

// evalDurably runs a script whose writes must survive a failover.
func (c *Client) evalDurably(ctx context.Context, s script, keys []string, args []any) ([]any, error) {
	for redirects := 0; ; redirects++ {
		reply, err := c.evalOnMaster(ctx, s, keys, args)
		cluster, ok := c.rdb.(*redis.ClusterClient)
		if err == nil || !ok {
			return reply, err
		}
		// A node's own client follows no redirects.
		cluster.ReloadState(ctx)
		_, moved := redis.IsMovedError(err)
		_, asked := redis.IsAskError(err)
		if !moved && !asked && !redis.IsTryAgainError(err) || redirects == 20 || !sleep.For(ctx, redirectWait) {
			return nil, err
		}
	}
}

func (c *Client) evalOnMaster(ctx context.Context, s script, keys []string, args []any) (reply []any, err error) {
	m, err := c.masterOf(ctx, keys[0])
	if err != nil {
		return nil, err
	}
	replicated, distrusted, err := m.standing(ctx)
	switch {
	case err != nil:
		return nil, err
	case c.opts.SkipReplicaWait || !replicated && (!distrusted || !s.movesJobs):
		reply, err = s.lua.Run(ctx, m.node, keys, args...).Slice()
	case replicated:
		reply, err = m.evalAndWait(ctx, s.lua, keys, args)
	default:
		return nil, errNoReplica
	}
	if err != nil {
		m.doubt()
	}
	return reply, err
}
