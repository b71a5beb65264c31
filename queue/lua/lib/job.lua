-- A job's record, and its entry into a state. Needs schedule.
--
-- A ref is the tenant, a zero byte and the id. The hash `jobs` maps it to a
-- header and a tail that only Go reads. While the job runs, the hash `running`
-- has its newer header. A large body lies apart, in `bodies`.
--
-- A tenant's line is two sorted sources. Jobs of normal priority with no ttl that
-- were never tried, which most are, cost one entry in a plain list. The other
-- waiting jobs, like the delayed, unknown and failed, are in a sorted set by order.

local CODES, HIGH, NORMAL, LOW, PRIORITY_STEP, INTERRUPTED, DOOMED, decodeJob, encodeJob, orderOf, isPlain,
  stateKey, timerOf, count, enter, tallies, tally, saveTallies
-- private

local HEADER, RECORD = '>BBBBBBBHHI6I7I7I7I4I6sss', '>BBBBBBBHHI6I7I7I7I4I6sssc0'
local STATES = {'waiting', 'delayed', 'running', 'unknown', 'failed', 'done', 'expired', 'canceled'}
CODES = {waiting = 1, delayed = 2, running = 3, unknown = 4, failed = 5, done = 6, expired = 7, canceled = 8}
HIGH, NORMAL, LOW, PRIORITY_STEP = 0, 1, 2, 2 ^ 48
INTERRUPTED, DOOMED = 1, 2 -- marks
local DOOM_RECHECK = 250 * MS

-- Reads a record into job, a table that hot loops use over and over.
function decodeJob(job, ref, record)
  local state, idAt
  job.name, idAt = struct.unpack('s', ref)
  state, job.priority,
    job.safe,     -- its method may be repeated
    job.spilled,  -- its body is in `bodies`
    job.mark,
    job.answered, -- it has, or had, an entry in `results`
    job.spared,   -- tries that spent no attempt
    job.attempts, job.status, job.seq, job.enqueuedAt,
    job.at,       -- waiting, delayed: not before; running: its slot; else: since
    job.expiresAt, job.size, job.digest, job.cost, job.lease, job.reason, job.tailAt = struct.unpack(HEADER, record)
  job.ref, job.id, job.record, job.state = ref, ref:sub(idAt), record, STATES[state]
  job.costs = job.cost ~= '' and cjson.decode(job.cost)
  return job
end

function encodeJob(job, tail)
  return pack(RECORD, CODES[job.state], job.priority, job.safe, job.spilled, job.mark, job.answered, job.spared,
    job.attempts, job.status, job.seq, job.enqueuedAt, job.at, job.expiresAt, job.size, job.digest, job.cost,
    job.lease, job.reason, tail)
end

function orderOf(job) return job.priority * PRIORITY_STEP + job.seq end

function isPlain(job) return job.state == 'waiting' and job.priority == NORMAL and job.at + job.expiresAt == 0 end

function stateKey(state, name) return core .. ':' .. state .. ':' .. name end

-- When tidy must next look at the job, if ever.
function timerOf(job)
  local state, expiry = job.state, job.expiresAt > 0 and job.expiresAt
  if state == 'waiting' then return expiry end
  if state == 'delayed' then return min(job.mark == DOOMED and now + DOOM_RECHECK or job.at, expiry or NEVER) end
  return state == 'failed' and job.at + plan.keepFailed
end

-- Adds the job to the counts of its state, or with sign -1 takes it out.
function count(t, job, sign)
  local state, bytes = job.state, sign * job.size
  t[state], t.bytes, t.changed = t[state] + sign, t.bytes + bytes, true
  shared[state], shared.bytes = shared[state] + sign, shared.bytes + bytes
  if state == 'running' then return end
  if state ~= 'waiting' then
    if t[state] == 0 then call('ZREM', core .. ':holders', state .. ':' .. t.name) end
    if t[state] == 1 and sign == 1 then call('ZADD', core .. ':holders', 0, state .. ':' .. t.name) end
    return
  end
  if job.priority == HIGH then t.high = t.high + sign elseif job.priority == LOW then t.low = t.low + sign end
  if not job.costs then return end
  -- Estimates need to know by how much the backlog costs more than 1 a job.
  for unit, cost in pairs(job.costs) do
    local own, all = gaugeOf(t, '+' .. unit), gaugeOf(shared, '+' .. unit)
    own[1], all[1] = own[1] + sign * (cost - 1), all[1] + sign * (cost - 1)
  end
end

-- Stores a job that is waiting, delayed, unknown or failed.
function enter(t, job)
  count(t, job, 1)
  deferPair('HSET', ':jobs', job.ref, encodeJob(job, job.record:sub(job.tailAt)))
  if isPlain(job) then
    t.plain = t.plain + 1
    return deferPair('RPUSH', ':line:' .. t.name, pack('>I7c0', job.seq, job.id))
  end
  call('ZADD', stateKey(job.state, t.name), orderOf(job), job.id)
  local timer = timerOf(job)
  if timer then
    call('ZADD', core .. ':timers', timer, job.ref)
    rouse = rouse or timer < store.tidyAt
    tidyBy(timer)
  end
end

function tally(name)
  tallies = tallies or {}
  tallies[name] = (tallies[name] or 0) + 1
end

function saveTallies()
  for name, n in pairs(tallies or {}) do call('HINCRBY', core .. ':totals', name, n) end
end
