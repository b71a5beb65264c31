-- A stored job's moves from state to state, to its end. Needs job.

local attachTail, loadJob, leave, dropResult, keepResult, dropBody, arrive, move, commit
-- private

local RESULT_OVERHEAD = 200 -- about what Redis spends on a result besides its bytes
local settledRefs, announced = {}, false

-- Gives a job that was read from `running` the tail that stayed in `jobs`.
function attachTail(job)
  if job.tailAt <= #job.record then return end
  local whole = decodeJob({}, job.ref, call('HGET', core .. ':jobs', job.ref))
  job.record, job.tailAt = whole.record, whole.tailAt
end

function loadJob(ref)
  local record = call('HGET', core .. ':running', ref) or call('HGET', core .. ':jobs', ref)
  return record and decodeJob({}, ref, record)
end

local function leaveList(t, job)
  t.plain = t.plain - 1
  if job.fromHead then
    t.taken = (t.taken or 0) + 1
    return
  end
  -- Removal scans, so it starts from the nearer end.
  local key = core .. ':line:' .. t.name
  local first, last = struct.unpack('>I7', call('LINDEX', key, 0)), struct.unpack('>I7', call('LINDEX', key, -1))
  call('LREM', key, job.seq - first <= last - job.seq and 1 or -1, pack('>I7c0', job.seq, job.id))
end

-- Undoes enter, or the lease. The job must be as it was stored.
function leave(t, job)
  count(t, job, -1)
  if job.state == 'running' then return deferPair('HDEL', ':running', job.ref) end
  if isPlain(job) then return leaveList(t, job) end
  call('ZREM', stateKey(job.state, t.name), job.id)
  if timerOf(job) then call('ZREM', core .. ':timers', job.ref) end
end

function dropResult(ref)
  local size = call('HSTRLEN', core .. ':results', ref)
  if size > 0 then store.resultBytes = store.resultBytes - size - RESULT_OVERHEAD end
  call('HDEL', core .. ':results', ref)
  call('ZREM', core .. ':resultAges', ref)
end

-- Replaces the job's result; an empty one takes no room.
function keepResult(job, status, result)
  if job.answered == 1 then dropResult(job.ref) end
  job.status, job.answered = status, result == '' and 0 or 1
  if result == '' then return end
  store.resultBytes = store.resultBytes + #result + RESULT_OVERHEAD
  deferPair('HSET', ':results', job.ref, result)
  deferPair('ZADD', ':resultAges', time[1], job.ref)
end

function dropBody(job)
  if job.spilled == 1 then call('HDEL', core .. ':bodies', job.ref) end
end

-- Leaves only the header of a job that is done, expired or canceled, and lists it
-- by the time of its end, which is made unique to serve as a cursor.
local function bury(t, job)
  dropBody(job)
  job.cost, job.lease, job.spilled = '', '', 0
  deferPair('HSET', ':jobs', job.ref, encodeJob(job, ''))
  store.endedAt = max(now, store.endedAt + 1)
  deferPair('RPUSH', ':' .. job.state .. ':' .. t.name, pack('>I7c0', store.endedAt, job.id))

  t.buried = t.buried or {}
  if t.buried[job.state] then return end
  t.buried[job.state] = true
  local holder = job.state .. ':' .. t.name
  if call('EXISTS', core .. ':' .. holder) == 0 then
    deferPair('ZADD', ':holders', '0', holder)
    deferPair('ZADD', ':graves', store.endedAt, holder)
    tidyBy(store.endedAt + plan.keepResults)
  end
end

local function announce(job)
  tally(job.state)
  if store.watchedUntil > now then settledRefs[#settledRefs + 1] = job.ref end
  for _, sink in ipairs(plan.sinks) do
    announced = true
    deferPair('ZADD', ':events:' .. sink, now, pack('>BHHI7c0', CODES[job.state], job.attempts, job.status, now, job.ref))
  end
end

-- Puts a job that has left its state into another, at the given time or now.
function arrive(t, job, state, at)
  job.state, job.at = state, floor(at or now)
  if CODES[state] > CODES.failed then
    bury(t, job)
  else
    attachTail(job)
    enter(t, job)
  end
  if CODES[state] > CODES.running then announce(job) end
end

function move(t, job, state, at)
  leave(t, job)
  arrive(t, job, state, at)
end

-- Ends every script that may have moved a job.
function commit()
  save()
  saveTallies()
  if #settledRefs > 0 then call('PUBLISH', core .. ':settled', table.concat(settledRefs, '\0')) end
  if announced then call('PUBLISH', core .. ':events', '') end
end
