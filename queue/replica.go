package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	surveyEvery = 2 * time.Second
	replicaWait = time.Second
	// A master that lost its replicas may be the losing side of a failover.
	// Writes fail for this long before they go on without one.
	replicaGrace = 15 * time.Second
	redirectWait = 50 * time.Millisecond
)

var errNoReplica = errors.New("no replica confirmed the write")

// A master is what the client last learned of one Redis master.
type master struct {
	node *redis.Client

	mu          sync.Mutex
	server      Server
	surveyedAt  time.Time
	replicaSeen time.Time
}

// masterOf returns the master that holds key.
func (c *Client) masterOf(ctx context.Context, key string) (*master, error) {
	node, _ := c.rdb.(*redis.Client)
	if cluster, ok := c.rdb.(*redis.ClusterClient); ok {
		var err error
		if node, err = cluster.MasterForKey(ctx, key); err != nil {
			return nil, err
		}
	}
	found, ok := c.masters.Load(node)
	if !ok {
		found, _ = c.masters.LoadOrStore(node, &master{node: node})
	}
	return found.(*master), nil //nolint:forcetypeassert // only this function stores
}

// replicated reports whether writes must wait for a replica.
func (m *master) replicated(ctx context.Context) (bool, error) {
	m.mu.Lock()
	fresh, seen := time.Since(m.surveyedAt) < surveyEvery, m.replicaSeen
	m.mu.Unlock()
	if fresh {
		return !seen.IsZero(), nil
	}
	server, err := survey(ctx, m.node)
	if err != nil {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if server.Replicas > 0 {
		m.replicaSeen = time.Now()
	} else if server.runID != m.server.runID || time.Since(m.replicaSeen) > replicaGrace {
		m.replicaSeen = time.Time{}
	}
	m.server, m.surveyedAt = server, time.Now()
	return !m.replicaSeen.IsZero(), nil
}

func (m *master) maxMemory() Size {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server.MaxMemory
}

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
		m.mu.Lock()
		defer m.mu.Unlock()
		m.surveyedAt = time.Time{}
		return nil, errNoReplica
	}
	return script.Slice()
}

// evalDurably runs a script whose writes must survive a failover.
func (c *Client) evalDurably(ctx context.Context, s *redis.Script, keys []string, args []any) ([]any, error) {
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
		if !moved && !asked && !redis.IsTryAgainError(err) || redirects == 20 || !sleep(ctx, redirectWait) {
			return nil, err
		}
	}
}

func (c *Client) evalOnMaster(ctx context.Context, s *redis.Script, keys []string, args []any) ([]any, error) {
	m, err := c.masterOf(ctx, keys[0])
	if err != nil {
		return nil, err
	}
	replicated, err := m.replicated(ctx)
	if err != nil {
		return nil, err
	}
	if replicated && !c.opts.SkipReplicaWait {
		return m.evalAndWait(ctx, s, keys, args)
	}
	return s.Run(ctx, m.node, keys, args...).Slice()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
