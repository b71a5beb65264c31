-- Where each tenant waits its turn, and the writing back of all state. Needs limits.
--
-- A tenant is in at most one of three sorted sets: ready, by virtual time, which
-- is the service it has had over its weight; parked, by when its own limits let
-- it go; or idle, by when it may be forgotten. In none, it is paused or has
-- nothing to send.

local NOWHERE, READY, PARKED, IDLE, PLACES, LINGER, UNTIL_AN_EVENT, TROUBLED, CONTENDING, LAGGED, LIGHT, rouse, tidyBy,
  paidOff, recovered, park, schedule, defer, flush, isFull, save
-- private

NOWHERE, READY, PARKED, IDLE = 0, 1, 2, 3
PLACES = {':ready', ':parked', ':idle'}
LINGER = 2 * SECOND
UNTIL_AN_EVENT = 2 ^ 53 -- a parked tenant's score while it waits for its own calls
local LONGEST_DEBT = 3600 * SECOND
TROUBLED = 100 -- added to a tenant's rank, which is otherwise the magnitude of its depth

-- How a tenant uses its share, which only estimates care about. One that lagged
-- behind and then left the ready set again takes less than its share: it is light.
CONTENDING, LAGGED, LIGHT = 0, 1, 2

rouse = false -- whether sleeping workers have something new to look at

function tidyBy(at) store.tidyAt = min(store.tidyAt, at) end

-- When the scope's rates will be paid off, at full pace.
function paidOff(scope)
  local at = 0
  for _, limit in ipairs(scope.plan.limits) do
    local gauge = not limit.calendar and scope.gauges[limit.id]
    if gauge then at = max(at, gauge[1] + gauge[2] * gapOf(limit, 1)) end
  end
  return at
end

-- When the tenant will have nothing left to remember.
function recovered(t)
  local at = max(paidOff(t), t.brake and t.brake.hold or 0, t.pace < 1 and now + LINGER or 0)
  for _, limit in ipairs(t.plan.limits) do
    local gauge = limit.calendar and t.gauges[limit.id]
    if gauge and gauge[2] > 0 then at = max(at, gauge[1] + store.offset) end
  end
  return at
end

function park(t, at, opens, cause)
  t.changed, t.stalled = true, cause == 'quota' or cause == 'throttled'
  if t.paused == 1 then
    t.place, t.score = NOWHERE, 0
  else
    -- A lowered pace rises by itself, and brings the time forward.
    t.place, t.score = PARKED, min(opens, t.pace < 1 and at + LINGER or UNTIL_AN_EVENT)
  end
end

-- Puts the tenant where it belongs as of the given time.
function schedule(t, at)
  t.changed, t.stalled = true, false
  if t.waiting > 0 then
    rouse = true
    local opens, cause = obstacle(t)
    if opens > at then return park(t, at, opens, cause) end
    if t.place ~= READY and t.vtime < shared.vtime then
      t.vtime = shared.vtime -- time spent away earns no credit
      if t.light == CONTENDING then t.light = LAGGED end
    elseif t.place ~= READY then
      t.light = CONTENDING
    end
    t.place, t.score = READY, t.vtime
  elseif depth(t) + t.failed + t.paused > 0 then
    t.place, t.score = NOWHERE, 0
  else
    -- A costly job stays on its tenant's record until the others have had as much.
    local owed = shared.waiting > 0 and min(LONGEST_DEBT, 2 * (t.vtime - shared.vtime) * shared.weight) or 0
    t.place, t.score = IDLE, max(now + LINGER, recovered(t), paidOff(shared) + max(0, owed))
  end
end

-- Hot writes are gathered, so that one command serves many jobs.
local deferred, deferredOrder = {}, {}

function defer(command, suffix, first, second)
  local byKey = deferred[command]
  local args = byKey and byKey[suffix]
  if args then
    local n = args.n
    args[n + 1], args[n + 2], args.n = first, second, second and n + 2 or n + 1
  else
    byKey, args = byKey or {}, {command, core .. suffix, first, second, n = second and 4 or 3}
    deferred[command], byKey[suffix], deferredOrder[#deferredOrder + 1] = byKey, args, args
  end
end

function flush()
  for i = 1, #deferredOrder do call(unpack(deferredOrder[i], 1, deferredOrder[i].n)) end
  deferred, deferredOrder = {}, {}
end

function isFull(t)
  return depth(t) >= t.plan.capacity - t.plan.reserved or t.bytes >= t.plan.maxBytes or t.failed >= t.plan.maxFailed
end

-- Keeps the sum of the weights that contend for the shared limits.
local function reweigh(t)
  local weight = t.waiting > 0 and t.paused == 0 and t.light ~= LIGHT and not t.stalled and t.plan.weight or 0
  shared.weight, t.weight = max(0, shared.weight + weight - t.weight), weight
end

local function saveTenant(t)
  if t.stalled == nil then t.stalled = t.rank % 1 > 0 end -- the rank's fraction remembers it
  reweigh(t)
  if t.place == IDLE then tidyBy(t.score) end
  if t.place ~= t.storedPlace and t.storedPlace ~= NOWHERE then defer('ZREM', PLACES[t.storedPlace], t.name) end
  if t.place ~= NOWHERE and (t.place ~= t.storedPlace or t.score ~= t.storedScore) then
    defer('ZADD', PLACES[t.place], t.score, t.name)
  end

  local troubled = t.stalled or t.paused + t.unknown > 0 or t.pace < 1 or t.brake and t.brake.open or isFull(t)
  local _, magnitude = math.frexp(depth(t) + t.failed)
  local rank = magnitude + (troubled and TROUBLED or 0) + (t.stalled and 0.5 or 0)
  if not t.stored then defer('ZADD', ':names', '0', t.name) end
  if not t.stored or rank ~= t.rank then defer('ZADD', ':ranks', rank, t.name) end
  t.rank = rank
  defer('HSET', '', 't:' .. t.name, packScope(t))
end

function save()
  for _, t in pairs(tenants) do
    if t.changed then
      changed = true
      saveTenant(t)
    end
  end
  if not changed then return end
  if shared.waiting == 0 then shared.weight = 0 end -- sheds rounding
  local wake = rouse and store.asleep == 1
  if wake then store.asleep = 0 end
  defer('HSET', '', 'store', packStore())
  defer('HSET', '', 'shared', packScope(shared))
  flush()
  -- The hint names one worker to go first, or the others' claims would delay its answer.
  if wake then call('PUBLISH', core .. ':wake', string.format('%d', store.doubter)) end
end
