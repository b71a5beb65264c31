-- Reading a tenant's jobs in order. Needs move.

local sortedJob, plainJob, head, listed, jobsAhead, outline, resultOf
-- private

local READ_AHEAD = 8 -- each read of the plain list is this many times what was taken so far

local function refOf(t, id) return t.name .. '\0' .. id end

-- Returns the plain list's first entry not yet taken, and its record. It reads
-- ahead, but never more than `most`.
local function plainHead(t, most)
  local taken = t.taken or 0
  if not t.read or taken >= t.readFrom + #t.read then
    local last = taken + max(1, min(most, taken * READ_AHEAD)) - 1
    local entries, refs = call('LRANGE', core .. ':line:' .. t.name, taken, last), {}
    for i = 1, #entries do refs[i] = refOf(t, entries[i]:sub(8)) end
    t.read, t.readFrom, t.readRecords = refs, taken, call('HMGET', core .. ':jobs', unpack(refs))
  end
  local i = taken - t.readFrom + 1
  return t.read[i], t.readRecords[i]
end

function sortedJob(t, index)
  return loadJob(refOf(t, call('ZRANGE', stateKey('waiting', t.name), index, index)[1]))
end

function plainJob(t, job, most)
  decodeJob(job, plainHead(t, most)).fromHead = true
  return job
end

-- Returns the job that goes next, in the table `spare` if it is plain.
function head(t, spare, most)
  local plain = t.plain > 0 and plainJob(t, spare, most)
  if t.waiting == t.plain then return plain end
  local sorted = sortedJob(t, 0)
  return plain and orderOf(plain) < orderOf(sorted) and plain or sorted
end

local function listedFrom(t, key, length, from, limit, base, found)
  local first = seek(key, length, from - base)
  for _, entry in ipairs(call('LRANGE', key, first, first + limit - 1)) do
    found[#found + 1] = {order = base + struct.unpack('>I7', entry), ref = refOf(t, entry:sub(8))}
  end
end

-- Returns up to limit {order, ref} of the tenant's jobs in one state, from an order on.
function listed(t, state, from, limit)
  local found, key = {}, stateKey(state, t.name)
  if CODES[state] > CODES.failed then
    listedFrom(t, key, call('LLEN', key), from, limit, 0, found)
  elseif state == 'running' then
    local prefix = refOf(t, '')
    for _, ref in ipairs(t.running > 0 and call('HKEYS', core .. ':running') or {}) do
      local order = ref:sub(1, #prefix) == prefix and orderOf(loadJob(ref))
      if order and order >= from then found[#found + 1] = {order = order, ref = ref} end
    end
  else
    local sorted = call('ZRANGEBYSCORE', key, from, '+inf', 'WITHSCORES', 'LIMIT', 0, limit)
    for i = 1, #sorted, 2 do found[#found + 1] = {order = tonumber(sorted[i + 1]), ref = refOf(t, sorted[i])} end
    if state == 'waiting' then listedFrom(t, core .. ':line:' .. t.name, t.plain, from, limit, NORMAL * PRIORITY_STEP, found) end
  end
  table.sort(found, function(a, b) return a.order < b.order end)
  for i = #found, limit + 1, -1 do found[i] = nil end
  return found
end

-- Counts the waiting jobs that go before this one.
function jobsAhead(t, job)
  local order = orderOf(job)
  return call('ZCOUNT', stateKey('waiting', t.name), 0, order - 1) +
    seek(core .. ':line:' .. t.name, t.plain, order - NORMAL * PRIORITY_STEP)
end

-- The job's record as it stands, less any spilled body.
function outline(job)
  if job.state == 'running' then attachTail(job) end
  return encodeJob(job, job.record:sub(job.tailAt))
end

function resultOf(job) return job.answered == 1 and call('HGET', core .. ':results', job.ref) or '' end
