package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A record is a job as it is stored: the header that lua/lib/job.lua describes,
// the method and path, and the cargo, which is the headers, trace and body. A
// large cargo is spilled: stored apart, so that scripts never copy it needlessly.
type record struct {
	state       State
	priority    Priority
	spilled     bool
	interrupted bool
	doomed      bool
	answered    bool
	attempts    int
	status      int
	// These are on the store's clock.
	enqueuedAt, at, expiresAt int64

	digest       int64
	cost, reason string
	method, path string
	cargo        string
}

const (
	headerSize  = 51
	spillAbove  = 1024
	jobOverhead = 128 // about what Redis spends on a job besides its bytes

	markInterrupted, markDoomed = 1, 2
)

var statesByCode = []State{1: Waiting, Delayed, Running, Unknown, Failed, Done, Expired, Canceled}

func stateOf(code int64) State {
	if code >= int64(len(statesByCode)) {
		return ""
	}
	return statesByCode[code]
}

// encodeJob returns a new job's record, and its cargo if that is spilled.
func encodeJob(job *Job, trace traceContext) (rec, spilled []byte) {
	method := strings.ToUpper(job.Method)
	if method == "POST" {
		method = ""
	}
	var cost string
	if len(job.Cost) > 0 {
		cost = toJSON(job.Cost)
	}

	// The header is written last, into the room left for it.
	rec = make([]byte, headerSize+len(cost), headerSize+len(cost)+len(job.Path)+len(job.Body)+16)
	tailAt := len(rec)
	rec = appendText(appendText(rec, method), job.Path)
	cargoAt := len(rec)
	rec = appendHeader(rec, job.Header)

	// The digest leaves out what may differ when a producer repeats itself: the trace and the ttl.
	var digest xxhash.Digest
	digest.Reset()
	_, _ = digest.Write(rec[tailAt:])
	_, _ = digest.Write(appendWord(appendDuration(appendNumber(make([]byte, 0, 64), int64(job.Priority), 1), job.Delay), cost))
	_, _ = digest.Write(job.Body)

	rec = append(appendText(appendText(rec, trace.parent), trace.state), job.Body...)
	spill := len(rec)-cargoAt > spillAbove

	h := append(rec[:0], 1) // waiting
	h = appendNumber(h, int64(High-job.Priority), 1)
	h = appendFlag(h, method != "" && method != "PATCH")
	h = appendFlag(h, spill)
	h = append(h, make([]byte, 3+2+2+6+7)...) // from mark to enqueuedAt, the store's to fill
	h = appendDuration(appendDuration(h, job.Delay), job.TTL)
	h = appendNumber(h, int64(len(rec)-tailAt+len(job.Tenant)+len(job.ID)+jobOverhead), 4)
	h = appendNumber(h, int64(digest.Sum64()>>16), 6)
	appendWord(appendWord(appendWord(h, cost), ""), "")

	if spill {
		return rec[:cargoAt], rec[cargoAt:]
	}
	return rec, nil
}

func decodeRecord(stored string) (record, error) {
	s := scanner{rest: stored}
	r := record{state: stateOf(s.number(1)), priority: High - Priority(s.number(1)&3)}
	s.bytes(1) // safe
	r.spilled = s.flag()
	mark := s.number(1)
	r.interrupted, r.doomed, r.answered = mark == markInterrupted, mark == markDoomed, s.flag()
	s.bytes(1) // spared
	r.attempts, r.status = int(s.number(2)), int(s.number(2))
	s.bytes(6) // seq
	r.enqueuedAt, r.at, r.expiresAt = s.number(7), s.number(7), s.number(7)
	s.bytes(4) // size
	r.digest, r.cost = s.number(6), s.word()
	s.word() // lease
	r.reason = s.word()
	if s.rest != "" { // an ended job keeps no tail
		r.method, r.path = cmp.Or(s.text(), "POST"), s.text()
		r.cargo = s.rest
	}
	if s.short || r.state == "" {
		return record{}, errDamaged
	}
	return r, nil
}

var errDamaged = fmt.Errorf("%w: a stored job is damaged", ErrUnsuitable)

// job takes the spilled cargo, if any.
func (r *record) job(ref Ref, spilled string) (Job, traceContext, error) {
	job := Job{Downstream: ref.Downstream, Tenant: ref.Tenant, ID: ref.ID, Method: r.method, Path: r.path, Priority: r.priority}
	if r.expiresAt != 0 {
		job.TTL = microseconds(r.expiresAt - r.enqueuedAt)
	}
	s := scanner{rest: r.cargo}
	if r.spilled {
		s.rest = spilled
	}
	job.Header = s.header()
	trace := traceContext{parent: s.text(), state: s.text()}
	job.Body = []byte(s.rest)
	if r.cost != "" {
		var cost Cost
		s.short = json.Unmarshal([]byte(r.cost), &cost) != nil || s.short
		job.Cost = cost
	}
	if s.short {
		return job, trace, errDamaged
	}
	return job, trace, nil
}

// A clockOffset is how far the store's clock leads Redis's own.
type clockOffset int64

func (o clockOffset) wall(stored int64) time.Time {
	if stored == 0 {
		return time.Time{}
	}
	return time.UnixMicro(stored - int64(o))
}

func (r *record) toStatus(ref Ref, offset clockOffset) Status {
	status := Status{
		Ref: ref, State: r.state, Priority: r.priority, Attempts: r.attempts, Method: r.method, Path: r.path,
		EnqueuedAt: offset.wall(r.enqueuedAt), ExpiresAt: offset.wall(r.expiresAt), Reason: r.reason,
	}
	if r.state.Settled() {
		status.SettledAt = offset.wall(r.at)
	} else if r.state == Delayed && !r.doomed {
		status.DueAt = offset.wall(r.at)
	}
	if r.status != 0 || r.answered || r.state == Done {
		status.Result = &Result{Status: r.status}
	}
	return status
}

// encodeResult returns nothing for a result that its status alone describes.
func encodeResult(r Result, maxBody Size) []byte {
	if len(r.Header) == 0 && len(r.Body) == 0 && !r.Truncated {
		return nil
	}
	body := r.Body[:min(len(r.Body), int(maxBody))]
	b := appendFlag(make([]byte, 0, len(body)+32*len(r.Header)+2), r.Truncated || len(body) < len(r.Body))
	return append(appendHeader(b, r.Header), body...)
}

// readResult completes the result that toStatus began.
func (r *record) readResult(result *Result, stored string) {
	if !r.answered {
		return
	}
	if result.Evicted = stored == ""; result.Evicted {
		return
	}
	s := scanner{rest: stored}
	result.Truncated, result.Header = s.flag(), s.header()
	result.Body = []byte(s.rest)
}
