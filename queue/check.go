package queue

import (
	"cmp"
	"context"
	"fmt"
)

// Check spends cost from the tenant's entrance limit, with no job: the limiter
// for gateways. It fails with a [RefusedError], which spends nothing, or with
// [ErrImpossible] if cost is above the whole limit or the tenant is in leaky mode.
func (c *Client) Check(ctx context.Context, scope Scope, cost int) (Allowance, error) {
	scope.Tenant = cmp.Or(scope.Tenant, DefaultTenant)
	allowance, err := c.check(ctx, scope, cost)
	if c.opts.Observer != nil {
		c.opts.Observer.Checked(scope, err)
	}
	return allowance, err
}

func (c *Client) check(ctx context.Context, scope Scope, cost int) (Allowance, error) {
	if err := scope.validate(); err != nil {
		return Allowance{}, err
	}
	if cost < 1 {
		return Allowance{}, invalid("cost", "%d is not at least 1", cost)
	}
	item := &check{tenant: scope.Tenant, cost: cost}
	err := c.with(ctx, scope.Downstream, func(d *downstream) error { return d.shardOf(scope.Tenant).checks.do(ctx, item) })
	if err != nil {
		return Allowance{}, err
	}

	s := scanner{rest: item.answer}
	wait, allowance := s.wait(), s.allowance()
	switch {
	case allowance.Limit == 0:
		err = fmt.Errorf("%w: the tenant is in leaky mode, and a check needs a mode that limits the entrance", ErrImpossible)
	case int64(cost) > allowance.Limit:
		err = fmt.Errorf("%w: a cost of %d is above the whole limit of %d", ErrImpossible, cost, allowance.Limit)
	case wait > 0:
		err = refusal("limited", s.word(), wait, allowance)
	}
	return allowance, err
}

type check struct {
	tenant string
	cost   int
	answer string
}

func (c *check) size() int { return len(c.tenant) }

func (s *shard) check(ctx context.Context, checks []*check) error {
	packed := make([]byte, 0, 32*len(checks))
	for _, c := range checks {
		packed = appendNumber(appendWord(packed, c.tenant), min(int64(c.cost), 2*maxCount), 7)
	}
	_, answers, err := s.run(ctx, checkScript, packed)
	for _, c := range checks {
		c.answer = answers.text()
	}
	return err
}
