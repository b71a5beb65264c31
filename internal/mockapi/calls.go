package mockapi

import (
	"slices"
	"time"
)

// Calls are arrivals, oldest first.
type Calls []Call

// Calls returns every arrival so far, refused ones included.
func (a *API) Calls() Calls {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

// Count returns the number of arrivals so far. It is cheap enough to poll.
func (a *API) Count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.calls)
}

// Peak is [Calls.Peak] of every arrival so far.
func (a *API) Peak(window time.Duration) int { return a.Calls().Peak(window) }

// MostAtOnce returns the most calls that were ever being answered together.
func (a *API) MostAtOnce() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.mostOpen
}

// Where returns the calls that keep accepts.
func (c Calls) Where(keep func(Call) bool) Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return !keep(call) })
}

// Tenant returns one tenant's calls.
func (c Calls) Tenant(name string) Calls {
	return c.Where(func(call Call) bool { return call.Tenant == name })
}

// Status returns the calls that were answered with status.
func (c Calls) Status(status int) Calls {
	return c.Where(func(call Call) bool { return call.Status == status })
}

// IDs returns each call's id, in order of arrival.
func (c Calls) IDs() []string {
	ids := make([]string, len(c))
	for i, call := range c {
		ids[i] = call.ID
	}
	return ids
}

// Rate returns the calls a second between the first and the last.
func (c Calls) Rate() float64 {
	if len(c) < 2 {
		return 0
	}
	return float64(len(c)-1) / c[len(c)-1].At.Sub(c[0].At).Seconds()
}

// Peak returns the most calls in any sliding window of this length.
func (c Calls) Peak(window time.Duration) int {
	return int(c.peak(window, func(Call) float64 { return 1 }))
}

// PeakCost returns the most cost in any sliding window of this length.
func (c Calls) PeakCost(window time.Duration) float64 {
	return c.peak(window, func(call Call) float64 { return call.Cost })
}

func (c Calls) peak(window time.Duration, weight func(Call) float64) float64 {
	var sum, most float64
	first := 0
	for _, call := range c {
		sum += weight(call)
		for ; call.At.Sub(c[first].At) >= window; first++ {
			sum -= weight(c[first])
		}
		most = max(most, sum)
	}
	return most
}
