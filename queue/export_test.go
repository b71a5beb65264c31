package queue

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

var stepScript = script{lua: redis.NewScript(`
local stored = redis.call('HGET', KEYS[1], 'store')
local clock, offset, rest = struct.unpack('>dd', stored)
redis.call('HSET', KEYS[1], 'store', struct.pack('>dd', clock, offset + ARGV[2]) .. stored:sub(rest))
return {'ok'}`)}

// StepClock makes the store's clock jump, as a step in Redis's own would. With no
// claimer watching, a step forward is simply time passing.
func (c *Client) StepClock(ctx context.Context, name string, by time.Duration) error {
	return c.with(ctx, name, func(d *downstream) error {
		_, _, err := d.shards[0].run(ctx, stepScript, by.Microseconds())
		return err
	})
}

// StoreSlot is the lease's slot on the store's clock.
func (l *Lease) StoreSlot() time.Time { return time.UnixMicro(l.slot) }
