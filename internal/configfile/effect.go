package configfile

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/shaper/shaper/internal/human"
	"github.com/shaper/shaper/queue"
)

const unlimited = "a backlog leaves as fast as the other limits allow"

// effectOf gives the worst case of the limit that a key of d belongs to, or "".
func effectOf(d queue.Downstream, path []string) string {
	scope, key := splitScope(path)
	if len(key) == 0 {
		return ""
	}
	// A downstream's own limits read like those of a tenant in leaky mode.
	d = d.WithDefaults()
	t := queue.Tenant{
		Mode: queue.Leaky, Rate: d.Rate, Burst: d.Burst, Margin: d.Margin,
		Limits: d.Limits, Concurrency: d.Concurrency, Capacity: d.Capacity,
	}
	who := "all tenants together"
	switch len(scope) {
	case 1:
		t, who = d.Resolve(queue.Tenant{}), "each tenant"
	case 2:
		t, who = d.Resolve(d.Tenants[scope[1]]), "this tenant"
	}
	if effect := worstCase(t, key); effect != "" {
		return who + ": " + effect
	}
	return ""
}

func worstCase(t queue.Tenant, key []string) string {
	switch key[0] {
	case "rate", "burst", "margin", "mode":
		switch {
		case t.Rate.IsZero():
			return "no rate; " + unlimited
		case t.Mode != queue.Leaky:
			return atEntrance(t) + "; the rest are refused, and " + unlimited
		}
		return atExit(queue.Limit{Rate: t.Rate, Burst: t.Burst, Margin: t.Margin}, t.Capacity)
	case "limits":
		if i, _ := strconv.Atoi(key[1]); i < len(t.Limits) {
			return atExit(t.Limits[i], t.Capacity)
		}
		return "one limit fewer; " + unlimited
	case "concurrency":
		if t.Concurrency > 0 {
			return fmt.Sprintf("at most %s in progress at once", count(int64(t.Concurrency), ""))
		}
	case "capacity":
		return fmt.Sprintf("new jobs are refused at a depth of %s; those already accepted stay", human.Number(t.Capacity))
	}
	return ""
}

func atExit(limit queue.Limit, capacity int) string {
	var oneJob string
	if limit.Unit != "" {
		oneJob = " plus one job's cost"
	}
	if quota := limit.Quota; !quota.IsZero() {
		return fmt.Sprintf("at most %s in each calendar %s (%s), so up to %s around a reset; then a backlog waits for the next %[2]s",
			count(quota.Count, limit.Unit), quota.Per, cmp.Or(limit.Zone, "UTC"), human.Number(2*quota.Count))
	}
	rate, burst := limit.Rate, int64(max(limit.Burst, 1))
	spacing := "evenly spaced"
	if burst > 1 {
		spacing = human.Number(burst) + " of them at once after a lull"
	}
	most := fmt.Sprintf("at most %s%s in any %s, %s", count(rate.Count+burst-1, limit.Unit), oneJob, human.Duration(rate.Per), spacing)
	if limit.Unit != "" || rate.IsZero() {
		return most + "; a backlog waits its turn"
	}
	seconds := (rate.Per + limit.WithDefaults().Margin).Seconds() / float64(rate.Count) * float64(capacity)
	return fmt.Sprintf("%s; a full backlog of %s takes %s", most, human.Number(capacity), roughly(seconds))
}

func atEntrance(t queue.Tenant) string {
	n, per := t.Rate.Count, human.Duration(t.Rate.Per)
	switch t.Mode {
	case queue.Token:
		burst := cmp.Or(int64(t.Burst), n)
		return fmt.Sprintf("admits at most %s in any %s, %s of them at once", count(n+burst-1, ""), per, human.Number(burst))
	case queue.FixedWindow:
		return fmt.Sprintf("admits %s in each fixed %s, so up to %s at once around a window's end", count(n, ""), per, human.Number(2*n))
	case queue.SlidingWindow:
		return fmt.Sprintf("admits about %s in any %s, all at once if they come so, and at worst nearly %s", count(n, ""), per, human.Number(2*n))
	default:
		return fmt.Sprintf("admits at most %s in any %s, all at once if they come so", count(n, ""), per)
	}
}

func count(n int64, unit string) string {
	return human.Count(n, cmp.Or(unit, "call"), cmp.Or(unit, "calls"))
}

func roughly(seconds float64) string {
	switch days := seconds / human.Day.Seconds(); {
	case seconds < 1:
		return "under a second"
	case days > 3:
		return "about " + human.Number(int64(days+0.5)) + " days"
	}
	return "about " + human.Span(time.Duration(seconds*float64(time.Second)))
}
