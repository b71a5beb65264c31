package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// enqueue sets the answer of each offer.
func (s *shard) enqueue(ctx context.Context, offers []*offer) error {
	untidy, err := s.admit(ctx, offers)
	if err != nil || !untidy {
		return err
	}
	// With no worker running, expired jobs may still hold the room.
	full := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return !errors.Is(o.answer.Err, ErrQueueFull) })
	if len(full) > 0 {
		if _, err := s.describe(ctx); err == nil {
			if _, err := s.admit(ctx, full); errors.Is(err, ErrUnavailable) {
				for _, o := range full {
					o.answer.Err = err
				}
			}
		}
	}
	return nil
}

// admit reorders offers, but not those of one tenant.
func (s *shard) admit(ctx context.Context, offers []*offer) (untidy bool, err error) {
	slices.SortStableFunc(offers, func(a, b *offer) int { return strings.Compare(a.Tenant, b.Tenant) })
	for len(offers) > 0 && err == nil {
		n := leadingTenants(offers, func(o *offer) string { return o.Tenant })
		var overdue bool
		overdue, err = s.admitSorted(ctx, offers[:n])
		untidy, offers = untidy || overdue, offers[n:]
	}
	return untidy, err
}

// leadingTenants counts the leading items that one script should take, by how
// often the tenant changes. A tenant costs a script far more than a job does.
func leadingTenants[T any](items []T, tenantOf func(T) string) int {
	const most = 125
	for n, changes := 1, 0; n < len(items); n++ {
		if tenantOf(items[n]) != tenantOf(items[n-1]) {
			if changes++; changes == most {
				return n
			}
		}
	}
	return len(items)
}

func (s *shard) admitSorted(ctx context.Context, offers []*offer) (untidy bool, err error) {
	n := len(offers)
	args := append(make([]any, 0, 3+2*n), s.version, n, packRuns(offers))[:3+2*n]
	for i, o := range offers {
		if args[3+i], args[3+n+i] = o.key(), o.record; o.spilled != nil {
			args = append(args, o.spilled)
		}
	}
	_, admissions, err := s.client.eval(ctx, enqueueScript, s.keys, args...)
	if err != nil {
		return false, err
	}
	untidy = admissions.number() > 0
	for len(admissions) > 0 {
		offers = readAdmission(admissions.text(), offers)
	}
	return untidy, nil
}

// packRuns describes the offers as lua/enqueue.lua reads them.
func packRuns(offers []*offer) []byte {
	b := make([]byte, 0, 64)
	for len(offers) > 0 {
		first := offers[0]
		n, weight := 1, first.weight
		for ; n < len(offers) && first.runsWith(offers[n]); n++ {
			weight += offers[n].weight
		}
		b = appendNumber(appendNumber(appendWord(b, first.Tenant), int64(n), 2), weight, 4)
		b = appendDuration(appendDuration(appendNumber(b, int64(High-first.priority), 1), first.delay), first.ttl)
		b = appendWord(appendFlag(b, first.spilled != nil), first.cost)
		offers = offers[n:]
	}
	return b
}

func (o *offer) runsWith(next *offer) bool {
	return o.Tenant == next.Tenant && o.terms == next.terms && o.ttl == 0 && o.spilled == nil && next.spilled == nil
}

// readAdmission answers the leading offers, and returns the others.
func readAdmission(admission string, offers []*offer) []*offer {
	s := scanner{rest: admission}
	n, answer, state, position := s.number(2), s.word(), stateOf(s.number(1)), s.number(4)
	wait, lastWait, allowance, detail := s.wait(), s.wait(), s.allowance(), s.word()
	for i := range n {
		o := offers[i]
		o.answer = Admission{Receipt: Receipt{Ref: o.Ref, State: state, Allowance: allowance}}
		switch answer {
		case "accepted":
			o.answer.ETA = wait + (lastWait-wait)/time.Duration(max(1, n-1))*time.Duration(i)
			o.answer.Allowance.Remaining += n - 1 - i
			if position > 0 {
				o.answer.Position = int(position + i)
			}
		case "duplicate":
			o.answer.Duplicate = !o.madeID // a made id is known only because a reply was lost
		case "conflict":
			o.answer = Admission{Err: fmt.Errorf("%w: %q", ErrIDConflict, o.ID)}
		case "too_late":
			o.answer = Admission{Err: fmt.Errorf("%w: the job would wait at least %v", ErrTTLTooShort, wait.Round(time.Millisecond))}
		default:
			o.answer = Admission{Err: refusal(answer, detail, wait, allowance)}
		}
	}
	return offers[n:]
}

func (s *scanner) allowance() Allowance {
	const rounding = 1e-9
	return Allowance{Limit: int64(s.float()), Remaining: int64(max(0, s.float()+rounding)), Reset: s.wait()}
}

func refusal(answer, detail string, wait time.Duration, allowance Allowance) error {
	switch answer {
	case "full":
		return &RefusedError{Kind: ErrQueueFull, Detail: detail, RetryAfter: wait, Allowance: allowance}
	case "limited":
		return &RefusedError{Kind: ErrRateLimited, Detail: detail, RetryAfter: wait, Allowance: allowance}
	}
	return fmt.Errorf("%w: %s", ErrImpossible, detail)
}
