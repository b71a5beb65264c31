package httpcall

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/shaper/shaper/drain"
	"github.com/shaper/shaper/internal/rules"
	"github.com/shaper/shaper/queue"
)

// judge returns the call's true cost, if a rule reads it, and its directive, which
// is nil for a plain success.
func judge(job *queue.Lease, a answer, set rules.Set) (queue.Cost, error) {
	var decision rules.Decision
	if len(set) > 0 {
		decision = set.Decide(rules.Answer{Method: job.Method, Path: job.Path, Status: a.status, Header: a.header, Body: a.body})
	}
	verdict := cmp.Or(decision.Verdict, byStatus(a))
	wait := cmp.Or(decision.Wait, standardWait(verdict, a.header))
	if verdict == queue.VerdictDone && wait == 0 {
		return decision.Cost, nil
	}
	directive := &drain.Directive{Verdict: verdict, Wait: wait, Reach: decision.Reach}
	switch {
	case verdict == queue.VerdictDone:
	case decision.Verdict != "":
		directive.Err = fmt.Errorf("%s (HTTP %d)", decision.Reason, a.status)
	default:
		directive.Err = statusError(a.status)
	}
	return decision.Cost, directive
}

func byStatus(a answer) queue.Verdict {
	switch a.status {
	case http.StatusTooManyRequests:
		return queue.VerdictThrottle
	case http.StatusServiceUnavailable:
		if _, told := rules.RetryAfter(a.header); told {
			return queue.VerdictThrottle
		}
	case http.StatusRequestTimeout:
		return queue.VerdictRetry
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return queue.VerdictDenied
	}
	switch a.status / 100 {
	case 2:
		return queue.VerdictDone
	case 5:
		return queue.VerdictRetry
	}
	return queue.VerdictFail
}

// standardWait heeds Retry-After only where the call is to be repeated. On a
// 202 or a redirect it is about that one resource, not about the queue.
func standardWait(verdict queue.Verdict, header http.Header) time.Duration {
	if verdict == queue.VerdictThrottle || verdict == queue.VerdictRetry || verdict == queue.VerdictPause {
		if wait, ok := rules.RetryAfter(header); ok {
			return wait
		}
	}
	return rules.Exhausted(header)
}

// A statusError uses the standard words for a status, not the server's own.
type statusError int

func (e statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", int(e), http.StatusText(int(e))))
	if e/100 == 3 && e != http.StatusNotModified {
		text += "; redirects are not followed"
	}
	return text
}

// A ruleCache compiles the rules of each version of a downstream's settings
// once, and forgets them when nothing refers to that version any more.
type ruleCache struct {
	sets sync.Map // weak.Pointer[queue.Downstream] to func() (rules.Set, error)
}

func (c *ruleCache) of(settings *queue.Downstream) (rules.Set, error) {
	source := settings.Responses
	if len(source) == 0 {
		return nil, nil
	}
	key := weak.Make(settings)
	compiled, known := c.sets.Load(key)
	if !known {
		compiled, known = c.sets.LoadOrStore(key, sync.OnceValues(func() (rules.Set, error) { return rules.Compile(source) }))
		if !known {
			runtime.AddCleanup(settings, c.sets.Delete, any(key))
		}
	}
	return compiled.(func() (rules.Set, error))()
}
