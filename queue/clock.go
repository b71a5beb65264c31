package queue

import "time"

// driftPerMillion is how far two healthy clocks may run apart.
const driftPerMillion = 100

// A storeClock maps the store's clock to this process's monotonic one, so that
// the process's wall clock never matters. Each round trip bounds the difference:
// the store read its clock after the request left and before the reply came.
type storeClock struct {
	origin, sampled time.Time
	// The store's time, in microseconds, is between low and high plus the time since origin.
	low, high int64
	// back is how long a reply usually takes from the store's reading to its use.
	back time.Duration
}

func (c *storeClock) known() bool { return !c.origin.IsZero() }

func (c *storeClock) since(t time.Time) int64 { return t.Sub(c.origin).Microseconds() }

func (c *storeClock) drift(t time.Time) int64 {
	return 1 + t.Sub(c.sampled).Microseconds()*driftPerMillion/1e6
}

// observe narrows the bounds by one round trip, or starts afresh from it if it
// contradicts them.
func (c *storeClock) observe(now int64, sent, received time.Time) {
	fresh := !c.known()
	if fresh {
		c.origin = sent
	}
	low, high := now-c.since(received), now-c.since(sent)
	if drift := c.drift(received); !fresh && low <= c.high+drift && high >= c.low-drift {
		low, high = max(low, c.low-drift), min(high, c.high+drift)
	}
	c.low, c.high, c.sampled = low, high, received

	// One stall must not throw the estimate.
	c.back += (min(received.Sub(c.local(now)), 2*c.back+time.Millisecond) - c.back) / 4
}

// doubt is the most by which local can be wrong.
func (c *storeClock) doubt() time.Duration { return microseconds(c.high-c.low) / 2 }

func (c *storeClock) local(stored int64) time.Time {
	return c.origin.Add(microseconds(stored - (c.low+c.high)/2))
}

func (c *storeClock) stored(t time.Time) int64 { return c.since(t) + (c.low+c.high)/2 }

// latest is the most that the store's clock can read at t, unless it stepped.
func (c *storeClock) latest(t time.Time) int64 { return c.since(t) + c.high + c.drift(t) }
