package queue

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	surveyEvery = 2 * time.Second
	// Where a replica is expected, its arrival must be noticed at once.
	surveyOften = 100 * time.Millisecond
	// A master with no replica may be the losing side of a failover, whose writes
	// will be thrown away. It is distrusted for longer than a failover takes.
	probation = 15 * time.Second
)

// A master is what the client has learned of one Redis master, or under Sentinel
// of whichever is the master now.
type master struct {
	node *redis.Client

	mu             sync.Mutex
	server         Server
	surveyedAt     time.Time
	nextSurvey     time.Time
	distrustUntil  time.Time
	expectsReplica bool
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
		sentinel := node.Options().Addr == "FailoverClient" // go-redis tells it no other way
		found, _ = c.masters.LoadOrStore(node, &master{node: node, expectsReplica: sentinel})
	}
	return found.(*master), nil //nolint:forcetypeassert // only this function stores
}

// standing reports whether the master has a replica, and whether it is distrusted.
func (m *master) standing(ctx context.Context) (replicated, distrusted bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().After(m.nextSurvey) {
		m.mu.Unlock()
		server, err := survey(ctx, m.node)
		m.mu.Lock()
		if err != nil {
			return false, false, err
		}
		m.learn(server, time.Now())
	}
	return m.server.Replicas > 0, time.Now().Before(m.distrustUntil), nil
}

func (m *master) learn(server Server, now time.Time) {
	last := m.server
	// A promoted replica carries on the last master's history, and was running beside it.
	promoted := server.runID != last.runID && server.parentHistory == last.history && server.uptime > now.Sub(m.surveyedAt)
	switch {
	case server.Replicas > 0:
		m.distrustUntil, m.expectsReplica = time.Time{}, true
	case m.surveyedAt.IsZero():
		if m.expectsReplica && !server.attaching {
			m.distrustUntil = now.Add(probation - server.uptime)
		}
	case promoted:
		m.distrustUntil = time.Time{}
	case last.Replicas > 0 || m.expectsReplica && server.runID != last.runID:
		m.distrustUntil = now.Add(probation)
	}
	m.server, m.surveyedAt, m.nextSurvey = server, now, now.Add(surveyEvery)
	if m.expectsReplica && server.Replicas == 0 {
		m.nextSurvey = now.Add(surveyOften)
	}
}

// doubt has the next write look at the master again.
func (m *master) doubt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nextSurvey = time.Time{}
}

func (m *master) maxMemory() Size {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server.MaxMemory
}
