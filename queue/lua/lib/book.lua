-- Booking slots: walks the time from now to the horizon, and at each moment that
-- the shared limits allow leases the next job of the ready tenant with the least
-- virtual time. Needs line, brake and roster.

local placesFor, book
-- private

local SPACING = 25            -- between the slots of tenants that fall due together
local UNPACED_GRACE = 2 * SECOND
local CROWD_RECHECK = 200 * MS
local HOARD = 9               -- a tenant may hold this many places for each one that it leaves free
local TURN = 8                -- jobs at a turn, when tenants contend for places but for no rate
local MOST_TURNS = 64         -- so that a claim is short, however many tenants it meets
local MOST_BYTES = 2 ^ 21
local PADDING = string.rep(' ', 48) -- long values keep `running` a hash table, not a list to scan

-- How many more calls the tenant may start. Calls cannot be taken back, so unless
-- it has a lower bound of its own, it leaves room for others in advance.
function placesFor(t)
  local free, own = plan.concurrency - shared.running, t.plan.concurrency
  if own and own < plan.concurrency then return min(free, own - t.running) end
  return floor((HOARD * (free - 1) - t.running) / (HOARD + 1)) + 1
end

-- Probes take turns between the head and the jobs behind it, in case the head is what fails.
local function nextJob(t)
  local probes = isOpen(t) and t.brake.probes or isOpen(shared) and shared.brake.probes or 0
  if probes % 2 == 0 or t.plan.strict then return head(t) end
  return t.plain > 0 and PLAIN or sortedJob(t, ceil(probes / 2) % t.waiting)
end

-- Returns the calendar of a quota whose window the worker has yet to tell.
local function unknownCalendar(scope, at, calendars)
  for _, limit in ipairs(scope.plan.limits) do
    local name = limit.calendar
    if name and not openQuota(scope, limit, at) and (calendars[name] or 0) + store.offset <= at then return name end
  end
end

-- How many jobs the tenant leases at this turn, and how far apart. A run needs
-- plain jobs and even gaps, and under a rate it needs to have no rival.
local function runOf(t, job, wanted, timeLeft, rival)
  if job ~= PLAIN or t.waiting > t.plain + t.low or t.brake or shared.brake then return 1, 0 end
  if not t.plan.paced then return min(t.plain, wanted, placesFor(t), rival and TURN or NEVER), 0 end
  if rival or not t.plan.even then return 1, 0 end
  local gap = max(timeOf(t, job), timeOf(shared, job))
  return min(t.plain, wanted, placesFor(t), floor(timeLeft / gap) + 1), gap
end

-- Pays for n jobs that end with this slot. Those before it have been paid off by then.
local function spend(t, job, n, slot, calendars)
  local taken = 0
  if t.plan.paced then
    charge(t, job, slot, calendars)
    charge(shared, job, slot, calendars)
    local own = timeOf(t, job)
    taken = timeOf(shared, job)
    if taken > 0 then meter(shared, 'used', plan.window, n * taken, slot) end
    if t.plan.ownLimit and own + taken > 0 then meter(t, 'used', t.plan.window, n * (own > 0 and own or taken), slot) end
    -- A tenant with no rate of its own slows down against the shared one.
    if t.pace < 1 and own == 0 then t.brake.spacedTo = min(slot + taken / t.pace, slot + taken + LINGER) end
  end
  if isOpen(t) then probe(t, slot) end
  if isOpen(shared) then probe(shared, slot) end

  -- Virtual time creeps on even among equals, or endless newcomers would starve the rest.
  local service = max(1, taken)
  t.vtime = t.vtime + n * service / t.plan.weight
  shared.vtime = max(shared.vtime, t.vtime - service / t.plan.weight + service / 2 / max(shared.weight, t.plan.weight))

  schedule(t, slot)
  if t.place == READY then
    t.light = CONTENDING
  elseif t.light ~= CONTENDING and taken > 0 then
    t.light = LIGHT
    meter(shared, 'light', LIGHT_WINDOW, n * taken, slot)
  end
end

local RUNNING = {state = 'running'}

-- Leases n jobs, and returns them as a run: timing, body, settings, refs, records.
local function lease(t, job, n, slot, gap, token)
  local refs, records
  if job == PLAIN then
    refs, records = takePlain(t, n)
  else
    refs, records = {job.ref}, {job.record}
    leave(t, job)
  end
  count(t, RUNNING, n, job.size or 0)
  local entry = pack('>sI7c0', token, floor(slot), PADDING)
  for i = 1, n do defer('HSET', ':running', refs[i], entry) end

  if job == PLAIN or job.attempts + job.spared == 0 then
    local wait = slot - unpackValues('>I7', records[ceil(n / 2)], 7) -- the middle job stands for all
    tally(ceil(2 * math.log(max(1, wait / MS)) / math.log(2)), n)
  end
  t.settings = t.settings or t.plan.live and call('HGET', core .. ':named', t.name) or ''
  local timing = pack('>ddI4', slot, gap, min(t.plan.grace or UNPACED_GRACE, UNPACED_GRACE))
  return {timing, job.spilled == 1 and call('HGET', core .. ':bodies', job.ref) or '', t.settings, refs, records}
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
    if cause ~= 'quota' then opens = 0 elseif opens > at then gaugeOf(shared, 'shortfall') end
  end
  if opens <= at and placesFor(t) < 1 then opens, cause = horizon + CROWD_RECHECK, 'concurrency' end
  if opens > at then park(t, at, opens, cause) end
  return opens > at
end

-- Appends to runs. Returns why it stopped, the time of the next slot, and any
-- calendar that it lacks. It is 'paced' when the shared limits are booked up,
-- 'blocked' when only an event can free them, 'idle' when no tenant is ready, and
-- 'more' when it could go on.
function book(request, runs)
  local ready, parked = newRoster(READY), newRoster(PARKED)
  local at, horizon = now + request.lead, now + request.ahead
  local function file(t)
    if t.place == READY then enlist(ready, t) elseif t.place == PARKED then enlist(parked, t) end
  end
  for _, t in pairs(tenants) do file(t) end

  local wanted, bytes, turns, promoted = request.want, 0, 0, 0
  while true do
    local opens = obstacle(shared)
    if opens == NEVER then return 'blocked', NEVER end
    if shared.waiting == 0 then return 'idle', NEVER end
    at = max(at, opens)
    if at > horizon then return 'paced', at end
    if wanted == 0 or bytes > MOST_BYTES or turns == MOST_TURNS then return 'more', now end

    local due, t = first(parked), first(ready)
    if due and due.score <= at and promoted < MOST_TURNS then
      dismiss(parked)
      schedule(due, at)
      file(due)
      promoted = promoted + 1
    elseif not t then
      if not due or due.score > horizon then return 'idle', due and due.score or NEVER end
      if promoted == MOST_TURNS then return 'more', now end
      at = due.score
    else
      dismiss(ready)
      turns = turns + 1
      local job = nextJob(t)
      if not detour(t, job, at, horizon) then
        opens = plan.weighted and obstacle(shared, job) or at
        local calendar = t.plan.quotas and (unknownCalendar(t, at, request.calendars) or unknownCalendar(shared, at, request.calendars))
        if opens > at then
          at = opens
        elseif calendar then
          return 'more', at, calendar
        else
          local n, gap = runOf(t, job, wanted, horizon - at, first(ready) or due and due.score <= horizon)
          runs[#runs + 1] = lease(t, job, n, at, gap, request.lease)
          at, wanted, bytes = at + (n - 1) * gap, wanted - n, bytes + (job.size or 0)
          spend(t, job, n, at, request.calendars)
          if t.plan.paced and #plan.limits == 0 then at = at + SPACING end
        end
      end
      file(t)
    end
  end
end
