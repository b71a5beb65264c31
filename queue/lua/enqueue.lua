#!lua
-- Admits jobs, each by itself. Refused as a whole when Redis is full.
--
-- ARGV[2..]  for each job: its ref, its record, and its body if that is spilled.
--            The record's `at` is the delay and its `expiresAt` the ttl.
-- Reply      'ok'; after a refusal, how many timers are overdue; for each job an ADMISSION
-- Again      finds the jobs and answers 'duplicate'

-- answer, state, position, wait, limit, remaining, reset, detail
local ADMISSION = '>sBI4I7I7I7I7s'
local LONGEST = 2 ^ 52

local function admission(t, job, answer, wait, position, detail)
  local gate, limit, remaining, reset = t.plan.gate, capacityFor(t, job), nil, nil
  if not gate then
    remaining, reset = limit - depth(t), position > 0 and job.priority == NORMAL and wait or expectedWait(t, t.waiting)
  elseif answer == 'accepted' then
    limit, remaining, reset = gate.size, job.remaining, job.reset
  else
    limit, remaining, reset = gate.size, select(2, gates[gate.mode](gate, t.name, 0))
  end
  return pack(ADMISSION, answer, CODES[job.state], position, min(LONGEST, ceil(wait)), limit,
    max(0, floor(remaining + 1e-9)), min(LONGEST, ceil(reset)), detail or '')
end

local function hasUnit(scope, unit)
  for _, limit in ipairs(scope.plan.limits) do
    if limit.unit == unit then return true end
  end
end

local function impossible(t, job)
  if job.size > min(t.plan.maxBytes, plan.maxBytes) then return 'the job is larger than the whole queue' end
  if not job.costs then return end
  for unit in pairs(job.costs) do
    if not hasUnit(t, unit) and not hasUnit(shared, unit) then return 'no limit has the unit ' .. unit end
  end
  return beyondLimits(t, job) or beyondLimits(shared, job)
end

local function refuse(t, job, answer, wait, detail)
  tally('refused')
  return admission(t, job, answer, wait, 0, detail)
end

local function admit(t, job, body)
  local why, wait = impossible(t, job), 0
  if why then return refuse(t, job, 'impossible', 0, why) end
  if t.failed >= t.plan.maxFailed then
    why = string.format('the tenant holds %d failed jobs; retry or cancel them', t.failed)
    return refuse(t, job, 'full', NO_IDEA, why)
  end
  -- A small job must not overtake a larger one that found no room.
  if t.shutTo and job.priority >= t.shutTo then return refuse(t, job, 'full', t.shutFor, t.shutWhy) end
  why, wait = noRoom(t, job, job.size)
  if why then
    t.shutTo, t.shutFor, t.shutWhy = job.priority, wait, why
    return refuse(t, job, 'full', wait, why)
  end

  local delay, ttl = job.at, job.expiresAt
  local ahead = job.priority == HIGH and t.high or job.priority == LOW and t.waiting or t.waiting - t.low
  if ttl > 0 and delay == 0 and leastWait(t, ahead) > 1.2 * ttl then
    return refuse(t, job, 'too_late', leastWait(t, ahead))
  end
  local gate = t.plan.gate
  if gate then
    wait, job.remaining, job.reset = gates[gate.mode](gate, t.name, 1)
    if wait > 0 then return refuse(t, job, 'limited', wait, gate.name) end
  end

  wait = delay > 0 and delay or expectedWait(t, ahead)
  store.seq = store.seq + 1
  job.seq, job.enqueuedAt, job.expiresAt = store.seq, now, ttl > 0 and now + ttl or 0
  if delay > 0 then job.state, job.at = 'delayed', now + delay end
  if body ~= '' then call('HSET', core .. ':bodies', job.ref, body) end
  enter(t, job)
  if ahead == 0 then schedule(t, now) end
  return admission(t, job, 'accepted', wait, delay > 0 and 0 or ahead + 1)
end

local function repeated(t, job, record)
  local known = decodeJob({}, job.ref, call('HGET', core .. ':running', job.ref) or record)
  return admission(t, known, known.digest == job.digest and 'duplicate' or 'conflict', 0, 0)
end

local refs = {}
for i = 2, #ARGV, 3 do refs[#refs + 1] = ARGV[i] end
local known, admitted = call('HMGET', core .. ':jobs', unpack(refs)), {}

local reply, job = {'ok', 0}, {}
for i = 1, #refs do
  local ref, record = refs[i], ARGV[3 * i]
  decodeJob(job, ref, record)
  local t, earlier, seq = tenant(job.name), known[i] or admitted[ref], store.seq
  reply[i + 2] = earlier and repeated(t, job, earlier) or admit(t, job, ARGV[3 * i + 1])
  if store.seq > seq then admitted[ref] = record end
end

changed = true -- a write, even for duplicates alone, gives WAIT something to wait for
save()
if tallies then
  saveTallies()
  reply[2] = store.tidyAt <= now and call('ZCOUNT', core .. ':timers', '-inf', now) or 0
end
return reply
