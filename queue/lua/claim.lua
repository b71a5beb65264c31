#!lua flags=allow-oom
-- One turn of a worker: renews its lease, records outcomes, tidies, and books slots.
--
-- ARGV[2]    the request, as JSON: see claimRequest
-- ARGV[3..]  for each outcome: the ref, a REPORT and the result
-- Reply      'ok', now, the clock's offset, why booking stopped, the next slot,
--            when to return at the latest, a calendar that is needed, and five
--            values for each lease
--            'clock', now: the worker must set its clock first; nothing was done
-- Again      'repeat'. The worker then reports the claim as lost, and its jobs return.

-- verdict, lease, whether nothing left, wait, status, reach, reason, true costs
local REPORT = '>ssBI7Hsss'
local LEASE, POLL = 10 * SECOND, 2 * SECOND
local REAP_GRACE = 900 * MS

local request = cjson.decode(ARGV[2])
local worker = request.worker

-- A claim that runs later than its worker can explain was held up on the way, or
-- Redis's clock stepped forward. Once the worker is sure of a step, and no other
-- has seen that time pass, the step is taken out.
if now > request.latest then
  if not request.rewindTo or store.claimedAt > request.latest then return {'clock', now} end
  local rewound = max(request.rewindTo, store.claimedAt)
  store.offset, store.endedAt, now = store.offset + rewound - now, min(store.endedAt, rewound), rewound
end

local lastClaim = tonumber(call('HGET', core, 'w:' .. worker) or 0)
if lastClaim >= request.number then return {'repeat'} end

local function attend()
  changed = true
  -- After a silence, such as an outage, the other workers get a moment to report.
  if now - store.claimedAt > 2 * POLL then store.reapAfter = now + REAP_GRACE end
  store.claimedAt = now
  local id = tonumber(worker)
  if request.doubt >= store.doubt or store.doubter == id or store.doubtUntil < now then
    store.doubt, store.doubter, store.doubtUntil = request.doubt, id, now + 2 * POLL
  end
  if request.took then store.callTime = store.callTime + (request.took - store.callTime) * (store.callTime > 0 and 0.2 or 1) end
end

local function recordOutcomes()
  local refs = {}
  for i = 3, #ARGV, 3 do refs[#refs + 1] = ARGV[i] end
  if #refs == 0 then return end
  local running, spare, report, touched = call('HMGET', core .. ':running', unpack(refs)), {}, {}, {}
  for i = 1, #refs do
    local lease
    report.verdict, lease, report.unused, report.wait, report.status, report.reach, report.reason, report.cost =
      struct.unpack(REPORT, ARGV[3 * i + 1])
    report.result = ARGV[3 * i + 2]
    local job = running[i] and decodeJob(spare, refs[i], running[i]) or loadJob(refs[i])
    if job and job.lease == lease then touched[settle(job, report)] = true end
  end
  for t in pairs(touched) do schedule(t, now) end
  flush()
end

local function evictResults()
  local budget = min(plan.keepBytes, request.resultRoom or NEVER)
  for _ = 1, 2 * TIDY_BATCH do
    local oldest = store.resultBytes > budget and call('ZRANGE', core .. ':resultAges', 0, 0)[1]
    if not oldest then return end
    dropResult(oldest)
  end
end

attend()
if lastClaim > request.heard then
  eachLease(worker, request.heard, function(job) settle(job, {verdict = 'unsent', unused = 1, cost = ''}) end)
end
recordOutcomes()
evictResults()
if request.leaving then
  call('ZREM', core .. ':workers', worker)
  call('HDEL', core, 'w:' .. worker)
else
  call('ZADD', core .. ':workers', now + LEASE, worker)
  deferPair('HSET', '', 'w:' .. worker, request.number)
end
local reapAt = reap()
tidy()

local reply = {'ok', now, store.offset, '', 0, 0, ''}
request.lease, request.calendars = string.format('%s:%d', worker, request.number), request.calendars or {}
local stopped, nextSlot, calendar = book(request, reply)
reply[4], reply[5], reply[7] = stopped, floor(min(nextSlot, now + LEASE + request.ahead)), calendar or ''
reply[6] = ceil(min(now + POLL, reapAt, store.tidyAt))

-- This worker needs no hint, but the others do if it leaves work behind.
rouse = stopped == 'more' and shared.waiting > 0 or request.leaving
if not rouse then store.asleep = stopped == 'paced' and 0 or 1 end
commit()
return reply
