package queue

import (
	"testing"
	"time"
)

func TestMasterThatMayBeDeposedIsDistrusted(t *testing.T) {
	old := Server{runID: "a", history: "1", uptime: time.Hour, Replicas: 1}
	successor := Server{runID: "b", history: "2", parentHistory: "1", uptime: time.Hour}
	thawed := Server{runID: "a", history: "1", uptime: time.Hour}
	restarted := Server{runID: "c", history: "3", parentHistory: "1", uptime: time.Second}
	for name, c := range map[string]struct {
		sentinel   bool
		seen       []Server // five seconds apart
		distrusted bool
	}{
		"a lone server":                  {false, []Server{thawed, restarted}, false},
		"its replica left":               {false, []Server{old, thawed}, true},
		"its replica left long ago":      {false, []Server{old, thawed, thawed, thawed, thawed, thawed}, false},
		"promoted":                       {true, []Server{old, successor}, false},
		"restarted":                      {true, []Server{old, restarted}, true},
		"back after the failover":        {true, []Server{old, successor, thawed}, true},
		"first seen just after starting": {true, []Server{restarted}, true},
		"first seen long after starting": {true, []Server{successor}, false},
	} {
		m, now := master{expectsReplica: c.sentinel}, time.Now()
		for _, server := range c.seen {
			now = now.Add(5 * time.Second)
			m.learn(server, now)
		}
		if got := now.Before(m.distrustUntil); got != c.distrusted {
			t.Errorf("%s: distrusted is %v", name, got)
		}
	}
}
