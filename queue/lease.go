package queue

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"
	"time"
)

const maxReason = 500

// A Lease is a job that one worker may send, in one slot.
type Lease struct {
	Job
	// Attempt counts from 1.
	Attempt int
	// Interrupted says that an earlier attempt may have taken effect.
	Interrupted bool
	EnqueuedAt  time.Time
	// Waited is the time from enqueue to this slot.
	Waited time.Duration
	// The job may be sent from Slot until Cutoff, and never after.
	Slot, Cutoff time.Time

	// Settings is the downstream in force, with defaults. It is shared, and the
	// pointer changes only with the configuration.
	Settings *Downstream
	// URL and Headers are those in force for this tenant, with secrets
	// unresolved. Headers is shared too.
	URL     string
	Headers Header

	token     string
	slot      int64 // on the store's clock
	digest    int64
	trace     traceContext
	claimedAt time.Time
}

// IdempotencyKey is the same for every attempt of this job, and for no other job.
func (l *Lease) IdempotencyKey() string {
	sum := sha256.Sum256(appendNumber(appendWord(appendWord(appendWord(nil, l.Downstream), l.Tenant), l.ID), l.digest, 6))
	return hex.EncodeToString(sum[:16])
}

// A leaseReader turns one claim's reply into leases.
type leaseReader struct {
	downstream *downstream
	clock      *storeClock
	offset     clockOffset
	token      string
	claimedAt  time.Time

	tenant  string // whose target the next two are
	url     string
	headers Header
}

func (r *leaseReader) read(l *Lease, values *reply) error {
	ref, stored := refOf(r.downstream.name, values.text()), values.text()
	timing, spilled, live := scanner{rest: values.text()}, values.text(), values.text()
	slot := timing.number(7)

	rec, err := decodeRecord(stored)
	*l = Lease{
		Attempt: rec.attempts + 1, Interrupted: rec.interrupted,
		EnqueuedAt: r.offset.wall(rec.enqueuedAt), Waited: microseconds(max(0, slot-rec.enqueuedAt)),
		Slot: r.clock.local(slot), Cutoff: r.clock.local(slot + timing.number(4)),
		Settings: r.downstream.settings, token: r.token, slot: slot, digest: rec.digest, claimedAt: r.claimedAt,
	}
	var jobErr error
	if l.Job, l.trace, jobErr = rec.job(ref, spilled); err != nil || jobErr != nil {
		return errDamaged
	}
	if ref.Tenant != r.tenant {
		t, err := r.downstream.tenant(ref.Tenant, live)
		if err != nil {
			return err
		}
		r.tenant, r.url, r.headers = ref.Tenant, cmp.Or(t.URL, l.Settings.URL), l.Settings.Headers.with(t.Headers)
	}
	l.URL, l.Headers = r.url, r.headers
	return nil
}

// report packs the outcome as lua/claim.lua reads it.
func (o *Outcome) report() []byte {
	var cost string
	if len(o.Result.Cost) > 0 {
		known := maps.Clone(o.Result.Cost)
		maps.DeleteFunc(known, func(_ string, amount float64) bool { return !validAmount(amount) })
		cost = toJSON(known)
	}
	verdict, reach := o.Verdict, o.Reach
	if !verdict.known() {
		verdict = VerdictHold
	}
	if reach != ReachTenant && reach != ReachDownstream {
		reach = ""
	}
	reason := strings.ToValidUTF8(strings.ReplaceAll(o.Reason[:min(len(o.Reason), maxReason)], "\x00", ""), "")

	b := appendWord(appendWord(make([]byte, 0, 48+len(reason)+len(cost)), string(verdict)), o.Lease.token)
	b = appendFlag(b, verdict == VerdictUnsent || o.Took == 0 && (verdict == VerdictPause || verdict == VerdictUnreachable))
	b = appendNumber(appendDuration(b, o.Wait), int64(o.Result.Status), 2)
	return appendWord(appendWord(appendWord(b, string(reach)), reason), cost)
}
