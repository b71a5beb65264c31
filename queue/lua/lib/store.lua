-- What every script starts with: the plan, the clock and the way to write.
--
-- KEYS[1]  the downstream's core hash; its other keys are named after it
-- KEYS[2]  never exists, so Cluster refuses the script while the slot migrates
--          rather than failing it halfway
-- ARGV[1]  the version of the plan that the caller knows; else the reply is {'stale'}
--
-- Times are microseconds.

local call, pack, unpackValues, sub, min, max, floor, ceil, MS, SECOND, NEVER, core, plan, store, now, changed,
  packStore, planOf, seek, rollWindow, windowTotal

local stored = redis.call('HMGET', KEYS[1], 'version', 'plan', 'store', 'shared')
if stored[1] ~= ARGV[1] then return {'stale'} end
-- private

call, pack, unpackValues, sub = redis.call, struct.pack, struct.unpack, string.sub
min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
MS, SECOND, NEVER = 1e3, 1e6, math.huge
core = KEYS[1]

plan = cjson.decode(stored[2])

local STORE = '>ddddddddddddddd'
store = {
  clock = 0, offset = 0,                   -- the last time seen, and its lead on Redis's own clock
  seq = 0, endedAt = 0,                    -- the last order given to a new job, and to an ended one
  resultBytes = 0, callTime = 0,
  doubt = 0, doubter = 0, doubtUntil = 0,  -- the worst clock uncertainty among the workers, and whose
  claimedAt = 0, reapAfter = 0, tidyAt = 0,
  asleep = 0, watchedUntil = 0,            -- whether workers, and waiters, need to be told of changes
  rescan = 0,                              -- one more than the cursor of a pass over the parked tenants
}
if stored[3] then
  store.clock, store.offset, store.seq, store.endedAt, store.resultBytes, store.callTime, store.doubt,
    store.doubter, store.doubtUntil, store.claimedAt, store.reapAfter, store.tidyAt, store.asleep,
    store.watchedUntil, store.rescan = unpackValues(STORE, stored[3])
end

-- The clock never runs backwards: a step back in Redis's is added to the offset.
local time = call('TIME')
now = time[1] * SECOND + time[2] + store.offset
changed = now < store.clock
if changed then
  store.offset, now = store.offset + store.clock - now, store.clock
end

function packStore()
  return pack(STORE, now, store.offset, store.seq, store.endedAt, store.resultBytes, store.callTime, store.doubt,
    store.doubter, store.doubtUntil, store.claimedAt, store.reapAfter, store.tidyAt, store.asleep,
    store.watchedUntil, store.rescan)
end

-- The plan of a tenant, given the one stored for it, if any.
local plans = {}
function planOf(encoded)
  if not encoded then return plan.defaults end
  plans[encoded] = plans[encoded] or cjson.decode(encoded)
  return plans[encoded]
end

-- Finds the index of the first entry of an ascending list whose number at this
-- byte is at least value.
function seek(key, length, value, byte)
  local low, high = 0, value > 0 and length or 0
  while low < high do
    local middle = floor((low + high) / 2)
    if unpackValues('>I7', call('LINDEX', key, middle), byte or 1) < value then low = middle + 1 else high = middle end
  end
  return low
end

-- A window counter {start, current, previous} estimates what the last period held.
function rollWindow(counter, period, start)
  if start > counter[1] then
    counter[1], counter[2], counter[3] = start, 0, start - counter[1] < 1.5 * period and counter[2] or 0
  end
end

function windowTotal(counter, period, at)
  return counter[2] + counter[3] * min(1, 1 - (at - counter[1]) / period)
end
