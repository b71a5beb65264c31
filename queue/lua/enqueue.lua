#!lua
-- Admits jobs. Refused as a whole when Redis is full.
--
-- Jobs come in runs: those of one tenant that differ only in size. A run that has
-- room is admitted at one stroke, and any other job by job.
--
-- ARGV[2]    how many jobs there are
-- ARGV[3]    a RUN for each run
-- ARGV[4..]  each job's ref; each job's record, less its stamps; each spilled body
-- Reply      'ok'; after a refusal, how many timers are overdue; ADMISSIONs
-- Again      finds the jobs and answers 'duplicate'

-- tenant, jobs, bytes, priority, delay, ttl, whether the body is spilled, costs
local RUN = '>sHI4BI7I7Bs'
-- jobs, answer, state, the first's position and wait, the last's wait, limit, remaining, reset, detail
local ADMISSION = '>HsBI4ddddds'

local total = tonumber(ARGV[2])
local REFS, RECORDS, lastBody = 3, 3 + total, 3 + 2 * total
local reply = {'ok', 0}

local function answer(t, job, n, word, position, wait, lastWait, detail)
  local gate, limit, remaining, reset = t.plan.gate, capacityFor(t, job), nil, nil
  if not gate then
    remaining, reset = limit - depth(t), position > 0 and position + n > t.waiting and lastWait or expectedWait(t, t.waiting)
  elseif word == 'accepted' then
    limit, remaining, reset = gate.size, job.remaining, job.reset
  else
    limit, remaining, reset = gate.size, select(2, passGate(gate, t.name, 0))
  end
  reply[#reply + 1] = pack(ADMISSION, n, word, CODES[job.state], position, wait, lastWait, limit, remaining, reset, detail or '')
end

local function impossibleCost(t, job)
  local units = {}
  for _, scope in ipairs({t, shared}) do
    for _, limit in ipairs(scope.plan.limits) do units[limit.unit or ''] = true end
  end
  for unit in pairs(job.costs) do
    if not units[unit] then return 'no limit has the unit ' .. unit end
  end
  return beyondLimits(t, job) or beyondLimits(shared, job)
end

-- Returns the answer, wait and detail that refuse n jobs, if any. It spends a token last.
local function refusal(t, job, n, ahead)
  local why = job.size > min(t.plan.maxBytes, plan.maxBytes) and 'the job is larger than the whole queue' or
    job.costs and impossibleCost(t, job)
  if why then return 'impossible', 0, why end
  if t.failed >= t.plan.maxFailed then
    return 'full', NO_IDEA, string.format('the tenant holds %d failed jobs; retry or cancel them', t.failed)
  end
  local wait
  why, wait = noRoom(t, job, n, job.size)
  if why then return 'full', wait, why end
  wait = job.at == 0 and job.expiresAt > 0 and leastWait(t, ahead) or 0
  if wait > 1.2 * (job.expiresAt - now) and wait > 0 then return 'too_late', wait end
  if t.plan.gate then
    wait, job.remaining, job.reset = passGate(t.plan.gate, t.name, 1)
    if wait > 0 then return 'limited', wait, t.plan.gate.name end
  end
end

-- Admits the jobs from first to last, or returns the refusal.
local function admit(t, job, first, last)
  local n = last - first + 1
  local ahead = job.priority == HIGH and t.high or job.priority == LOW and t.waiting or t.waiting - t.low
  local word, wait, why = refusal(t, job, n, ahead)
  if word then return word, wait, why end

  local delayed = job.at > 0
  wait = delayed and job.at - now or expectedWait(t, ahead)
  local lastWait = (delayed or n == 1) and wait or expectedWait(t, ahead + n - 1)
  local idAt, seq = #t.name + 2, store.seq - first + 1
  for i = first, last do
    local ref = ARGV[REFS + i]
    job.ref, job.id, job.seq = ref, sub(ref, idAt), seq + i
    defer('HSET', ':jobs', ref, stamp(job, ARGV[RECORDS + i]))
    index(t, job)
  end
  if job.spilled == 1 then call('HSET', core .. ':bodies', job.ref, ARGV[lastBody]) end
  store.seq = store.seq + n
  count(t, job, n, job.size)
  if ahead == 0 then schedule(t, now) end
  answer(t, job, n, 'accepted', delayed and 0 or ahead + 1, wait, lastWait)
end

local function admitOne(t, job, i, record)
  local ref, rest = ARGV[REFS + i], ARGV[RECORDS + i]
  if record == true then -- an earlier job of this batch had the id
    flush()
    record = call('HGET', core .. ':jobs', ref)
  end
  if record then
    local known = decodeJob({}, ref, record, call('HGET', core .. ':running', ref))
    local same = known.digest == decodeJob({}, ref, stamp(known, rest)).digest
    return answer(t, known, 1, same and 'duplicate' or 'conflict', 0, 0, 0)
  end
  -- A small job must not overtake a larger one that found no room.
  local word, wait, why = 'full', t.shutFor, t.shutWhy
  if not t.shutTo or job.priority < t.shutTo then
    job.size = unpackValues('>I4', rest)
    word, wait, why = admit(t, job, i, i)
    if word == 'full' then t.shutTo, t.shutFor, t.shutWhy = job.priority, wait, why end
  end
  if not word then return end
  tally('refused', 1)
  answer(t, job, 1, word, 0, wait, wait, why)
end

local known, seen = call('HMGET', core .. ':jobs', unpack(ARGV, REFS + 1, RECORDS)), {}
local job, at, first = {mark = 0}, 1, 1
while first <= total do
  local name, n, delay, ttl, cost
  name, n, job.size, job.priority, delay, ttl, job.spilled, cost, at = unpackValues(RUN, ARGV[3], at)
  job.state, job.costs = delay > 0 and 'delayed' or 'waiting', cost ~= '' and cjson.decode(cost)
  job.at, job.expiresAt = delay > 0 and now + delay or 0, ttl > 0 and now + ttl or 0
  lastBody = lastBody + job.spilled

  local t, last = tenant(name), first + n - 1
  local together = n > 1 and t.plan.even and not t.plan.gate and not t.shutTo
  for i = first, last do
    local ref = ARGV[REFS + i]
    known[i], seen[ref] = known[i] or seen[ref] or false, true
    together = together and not known[i]
  end
  if not together or admit(t, job, first, last) then
    for i = first, last do admitOne(t, job, i, known[i]) end
  end
  first = last + 1
end

changed = true -- a write, even for duplicates alone, gives WAIT something to wait for
save()
if tallies then
  saveTallies()
  reply[2] = store.tidyAt <= now and call('ZCOUNT', core .. ':timers', '-inf', now) or 0
end
return reply
