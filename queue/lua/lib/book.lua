-- Booking slots: walks the time from now to the horizon, and at each moment that
-- the shared limits allow leases the next job of the ready tenant with the least
-- virtual time. Needs line, brake and roster.

local hoarding, book
-- private

local SPACING = 25            -- between the slots of tenants that fall due together
local UNPACED_GRACE = 2 * SECOND
local CROWD_RECHECK = 200 * MS
local HOARD = 9               -- a tenant may hold this many places for each one that it leaves free
local MOST_DETOURS = 200      -- steps that lease nothing
local MOST_BYTES = 2 ^ 21

-- Calls cannot be taken back, so room for others has to be left in advance.
function hoarding(t) return not t.plan.concurrency and t.running > HOARD * (plan.concurrency - shared.running - 1) end

-- Probes take turns between the head and the jobs behind it, in case the head is what fails.
local function nextJob(t, spare, most)
  local probes = isOpen(t) and t.brake.probes or isOpen(shared) and shared.brake.probes or 0
  if probes % 2 == 0 or t.plan.strict then return head(t, spare, most) end
  return t.plain > 0 and plainJob(t, spare, 1) or sortedJob(t, ceil(probes / 2) % t.waiting)
end

-- Returns the calendar of a quota whose window the worker has yet to tell.
local function unknownCalendar(scope, at, calendars)
  for _, limit in ipairs(scope.plan.limits) do
    local name = limit.calendar
    if name and not openQuota(scope, limit, at) and (calendars[name] or 0) + store.offset <= at then return name end
  end
end

local function noteWait(wait) tally(ceil(2 * math.log(max(1, wait / MS)) / math.log(2))) end

local function spend(t, job, slot, calendars)
  local taken = timeOf(shared, job)
  if t.plan.paced then
    charge(t, job, slot, calendars)
    charge(shared, job, slot, calendars)
    local own = timeOf(t, job)
    if taken > 0 then meter(shared, 'used', plan.window, taken, slot) end
    if t.plan.ownLimit and own + taken > 0 then meter(t, 'used', t.plan.window, own > 0 and own or taken, slot) end
    -- A tenant with no rate of its own slows down against the shared one.
    if t.pace < 1 and own == 0 then t.brake.spacedTo = min(slot + taken / t.pace, slot + taken + LINGER) end
  end
  if isOpen(t) then probe(t, slot) end
  if isOpen(shared) then probe(shared, slot) end

  -- Virtual time creeps on even among equals, or endless newcomers would starve the rest.
  local service = max(1, taken)
  shared.vtime = max(shared.vtime, t.vtime + service / 2 / max(shared.weight, t.plan.weight))
  t.vtime = t.vtime + service / t.plan.weight
  return taken
end

local function lease(t, job, slot, request, leases)
  local n = #leases
  leases[n + 1], leases[n + 2] = job.ref, job.record
  leases[n + 3] = pack('>I7I4', floor(slot), min(t.plan.grace or UNPACED_GRACE, UNPACED_GRACE))
  leases[n + 4] = job.spilled == 1 and call('HGET', core .. ':bodies', job.ref) or ''
  t.settings = t.settings or t.plan.live and call('HGET', core .. ':named', t.name) or ''
  leases[n + 5] = t.settings

  if job.attempts + job.spared == 0 then noteWait(slot - job.enqueuedAt) end
  local taken = spend(t, job, slot, request.calendars)
  leave(t, job)
  job.state, job.at, job.attempts, job.lease = 'running', floor(slot), job.attempts + 1, request.lease
  count(t, job, 1)
  deferPair('HSET', ':running', job.ref, encodeJob(job, ''))

  schedule(t, slot)
  if t.place == READY then
    t.light = CONTENDING
  elseif t.light ~= CONTENDING and taken > 0 then
    t.light = LIGHT
    meter(shared, 'light', LIGHT_WINDOW, taken, slot)
  end
end

-- Deals with a tenant whose next job cannot go at this time for a reason of its
-- own, and says whether it did.
local function detour(t, job, at, horizon)
  local impossible = job.costs and (beyondLimits(t, job) or beyondLimits(shared, job))
  if impossible or job.expiresAt > 0 and job.expiresAt <= at then
    job.reason = impossible or job.reason
    move(t, job, impossible and 'failed' or 'expired')
    schedule(t, at)
    return true
  end
  local opens, cause = obstacle(t, job)
  if job.at > opens then opens, cause = job.at, 'delay' end
  if opens <= at and job.costs then
    opens, cause = obstacle(shared, job)
    if cause ~= 'quota' then opens = 0 end
  end
  if opens <= at and hoarding(t) then opens, cause = horizon + CROWD_RECHECK, 'concurrency' end
  if opens > at then park(t, opens, cause) end
  return opens > at
end

-- Fills leases. Returns why it stopped, the time of the next slot, and any
-- calendar that it lacks. It is 'paced' when the shared limits are booked up,
-- 'blocked' when only an event can free them, 'idle' when no tenant is ready, and
-- 'more' when it could go on.
function book(request, leases)
  local ready, parked = newRoster(READY), newRoster(PARKED)
  local function file(t)
    if t.place == READY then enlist(ready, t) elseif t.place == PARKED then enlist(parked, t) end
  end
  for _, t in pairs(tenants) do file(t) end

  local at, horizon = now + request.lead, now + request.ahead
  local spare, wanted, bytes, detours = {}, request.want, 0, 0
  while detours < MOST_DETOURS do
    local opens = obstacle(shared)
    if opens == NEVER then return 'blocked', NEVER end
    at = max(at, opens)
    if at > horizon then return shared.waiting > 0 and 'paced' or 'idle', shared.waiting > 0 and at or NEVER end
    if wanted == 0 or bytes > MOST_BYTES then return 'more', now end

    local due, t = first(parked), first(ready)
    -- With many falling due at once, half the effort is kept for leasing.
    if due and due.score <= at and (not t or detours < MOST_DETOURS / 2) then
      dismiss(parked)
      schedule(due, at)
      if due.place ~= PARKED or due.score > at then file(due) end
      detours = detours + 1
    elseif not t then
      if not due or due.score > horizon then return 'idle', due and due.score or NEVER end
      at = due.score
    else
      local job = nextJob(t, spare, wanted)
      dismiss(ready)
      if detour(t, job, at, horizon) then
        detours = detours + 1
      elseif plan.weighted and obstacle(shared, job) > at then
        at = obstacle(shared, job)
      else
        local calendar = t.plan.quotas and (unknownCalendar(t, at, request.calendars) or unknownCalendar(shared, at, request.calendars))
        if calendar then return 'more', at, calendar end
        lease(t, job, at, request, leases)
        wanted, bytes = wanted - 1, bytes + job.size
        if t.plan.paced and #plan.limits == 0 then at = at + SPACING end
      end
      if t.place ~= PARKED or t.score > at then file(t) end
    end
  end
  return 'more', now
end
