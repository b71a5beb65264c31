-- Estimates of how long a job will wait, and whether it has room. Needs job.

local LIGHT_WINDOW, NO_IDEA, limitWait, leastWait, expectedWait, capacityFor, noRoom
-- private

LIGHT_WINDOW = 2 * SECOND
NO_IDEA = 5 * SECOND   -- the advice when room depends on a person
local BOOKED = 25 * MS       -- how long a job may be running before it is sent

-- The wait that the scope's limits give a job behind `ahead` of the owner's, when
-- the owner gets one part in `crowd` of them. With no owner, costs count as nothing.
function limitWait(scope, owner, ahead, crowd, pace)
  local wait, limits = 0, scope.plan.limits
  for i = 1, #limits do
    local limit = limits[i]
    local surplus = limit.unit and owner and owner.waiting > 0 and owner.gauges['+' .. limit.unit]
    local work = ahead * crowd * (surplus and 1 + surplus[1] / owner.waiting or limit.unit and not owner and 0 or 1)
    if limit.calendar then
      local gauge = openQuota(scope, limit, now)
      local windows = floor(((gauge and gauge[2] or 0) + work) / limit.count)
      if windows > 0 then wait = max(wait, (gauge and gauge[1] + store.offset - now or 0) + (windows - 1) * limit.per) end
    else
      local gap, gauge = gapOf(limit, pace), scope.gauges[limit.id]
      wait = max(wait, ((gauge and debtAt(gauge, gap, now) or 0) + work - (limit.burst - 1)) * gap)
    end
  end
  return scope.brake and wait + max(0, scope.brake.hold - now) or wait
end

-- The least that such a job can wait: with the downstream to itself, at full pace.
function leastWait(t, ahead)
  local owner = ahead == t.waiting and t -- only the cost of the whole line is known
  return max(limitWait(t, owner, ahead, 1, 1), limitWait(shared, owner, ahead, 1, 1))
end

-- The inverse of the tenant's share: light tenants take what they use, and the
-- rest is divided by weight.
local function crowdAround(t)
  if t.light == LIGHT then return 1 end
  local crowd, light = 1 + max(0, shared.weight - t.weight) / t.plan.weight, shared.gauges.light
  if light and now - light[1] < 2 * LIGHT_WINDOW then
    rollWindow(light, LIGHT_WINDOW, now - now % LIGHT_WINDOW)
    crowd = crowd / max(0.1, 1 - windowTotal(light, LIGHT_WINDOW, now) / LIGHT_WINDOW)
  end
  return crowd
end

-- What such a job can expect if the others keep up their demand.
function expectedWait(t, ahead)
  local crowd = crowdAround(t)
  local lanes = min(t.plan.concurrency or NEVER, plan.concurrency / crowd)
  local parked = t.place == PARKED and t.score < UNTIL_AN_EVENT and t.score - now or 0 -- covers what its head waits for
  return max(parked, limitWait(t, t, ahead, 1, t.pace), limitWait(shared, t, ahead, crowd, shared.pace),
    floor((ahead + t.running) / lanes) * store.callTime)
end

local function firstOf(suffix)
  local first = call('ZRANGE', core .. suffix, '0', '0', 'WITHSCORES')
  return first[1], first[1] and first[2] - now
end

-- The wait of a job behind `ahead` of any tenant's.
local function sharedWait(ahead)
  local _, parked = firstOf(':parked')
  local own = parked and not firstOf(':ready') and parked < UNTIL_AN_EVENT - now and parked or 0
  return max(own, limitWait(shared, shared, ahead, 1, shared.pace))
end

-- How long until the scope, the tenant's or the shared one, has shed n jobs.
local function roomWait(t, scope, n)
  local ahead = n - scope.running - 1
  if ahead < 0 then return store.callTime + BOOKED end
  local wait = scope == t and expectedWait(t, ahead) or sharedWait(ahead)
  if scope.paused + shared.paused > 0 or scope.waiting + scope.delayed == 0 then
    wait = NO_IDEA
  elseif scope.waiting == 0 then
    local first = call('ZRANGE', stateKey('delayed', t.name), '0', '0')[1]
    local timer = first and call('ZSCORE', core .. ':timers', t.name .. '\0' .. first)
    wait = max(wait, timer and timer - now or NO_IDEA)
  end
  -- With none delayed or failed, a timer of the tenant's is a ttl, which also makes room.
  local ref, expiry = firstOf(':timers')
  if ref and n == 1 and t.delayed + t.failed == 0 and unpackValues('s', ref) == t.name then wait = min(wait, max(0, expiry)) end
  return wait + store.callTime + BOOKED
end

local function crowdedOut(t, scope, capacity, n, size)
  local held, whose = depth(scope), scope == t and 'the tenant' or 'the downstream'
  if held + n > capacity then
    return string.format('%s holds %d jobs of %d', whose, held, capacity), roomWait(t, scope, held + n - capacity)
  end
  local excess = scope.bytes + size - scope.plan.maxBytes
  if excess > 0 then
    local failed = scope.failed > 0 and string.format(', counting %d failed jobs', scope.failed) or ''
    return string.format('%s holds %d bytes of %d%s', whose, scope.bytes, scope.plan.maxBytes, failed),
      roomWait(t, scope, ceil(excess / max(1, scope.bytes) * max(1, held)))
  end
end

function capacityFor(t, job) return t.plan.capacity - (job.priority == HIGH and 0 or t.plan.reserved) end

-- Returns why n such jobs, adding size bytes, have no room, and when they will.
function noRoom(t, job, n, size)
  local why, wait = crowdedOut(t, t, capacityFor(t, job), n, size)
  if why then return why, wait end
  return crowdedOut(t, shared, plan.capacity, n, size)
end
