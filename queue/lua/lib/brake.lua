-- Backing off together: throttles, the circuit and stops. Needs charge.
--
-- A brake holds its scope until `hold`, for a `cause` and `reason`. While it is
-- `open`, one probe goes each `interval`. It is `troubled` until a call succeeds.

local isOpen, isTroubled, recall, hold, throttle, stop, noteFailure, release, noteAnswer, probe, unprobe
-- private

local RUN_TO_OPEN = 10
local FIRST_PROBE, SLOWEST_PROBE, STOP_PROBE = 500 * MS, 10 * SECOND, 60 * SECOND
local FIRST_WAIT, LONGEST_GUESS = SECOND, 60 * SECOND -- for a throttle that names no wait
local DEEPEST_CUT, BLIND_CUT, SLOWEST_PACE = 0.4, 0.7, 0.01

local function brakeOf(scope)
  scope.brake = scope.brake or {hold = 0}
  return scope.brake
end

function isOpen(scope) return scope.brake and scope.brake.open end

function isTroubled(scope) return scope.brake and scope.brake.troubled end

-- Tells the workers to drop the slots that they hold for the scope.
function recall(scope) call('PUBLISH', core .. ':wake', '!' .. scope.name) end

function hold(scope, wait, cause, reason)
  local brake = brakeOf(scope)
  if brake.hold <= now then recall(scope) end
  brake.hold = max(brake.hold, ceil(now + min(wait, plan.maxWait)))
  if not brake.open or cause ~= 'throttled' then brake.cause, brake.reason = cause, reason end
end

-- Lowers the pace to what the downstream took in the window before it refused.
local function slowDown(scope, slot)
  local brake, window = scope.brake, scope.plan.window
  local ceiling = BLIND_CUT * scope.pace
  if scope.gauges.used then
    local unsent = max(0, paidOff(scope) - slot) * scope.pace
    ceiling = 0.98 * (windowTotal(meter(scope, 'used', window, 0, slot), window, slot) - unsent) / window
  end
  brake.ceiling = max(SLOWEST_PACE, DEEPEST_CUT * scope.pace, min(ceiling, scope.pace))
  brake.closedAt = nil
end

-- Returns how long the scope now waits. Calls booked before the last wait ended
-- belong to the throttle that began it.
function throttle(scope, job, wait, reason)
  local brake = brakeOf(scope)
  local fresh = job.at >= (brake.slowedAt or 0) - MS
  if fresh then
    brake.strikes = brake.troubled and (brake.strikes or 0) + 1 or 1
    if job.spared == 0 then slowDown(scope, job.at) end
  end
  brake.troubled = true
  if fresh or wait > 0 then
    hold(scope, wait > 0 and wait or min(LONGEST_GUESS, FIRST_WAIT * 1.5 ^ (brake.strikes - 1)), 'throttled', reason)
  end
  brake.slowedAt = max(brake.hold, brake.slowedAt or 0)
  scope.pace = paceOf(scope)
  return max(0, brake.hold - now)
end

local function open(scope, interval, cause, reason)
  local brake = brakeOf(scope)
  brake.troubled, brake.open, brake.openedAt, brake.probes = true, true, now, brake.probes or 0
  brake.interval = min(interval, plan.maxWait)
  hold(scope, interval, cause, reason)
end

function stop(scope, wait, reason) open(scope, wait > 0 and wait or STOP_PROBE, 'paused', reason) end

local function strike(scope, weight, reason)
  local brake = brakeOf(scope)
  brake.troubled, brake.run = true, (brake.run or 0) + weight
  if brake.open then
    if brake.cause == 'circuit_open' then brake.reason = reason end
  elseif brake.run >= RUN_TO_OPEN then
    open(scope, FIRST_PROBE, 'circuit_open', reason)
  end
end

-- Counts a failed call, and says whether a circuit is open. One tenant's failures
-- open only its own; the downstream's takes those of several.
function noteFailure(t, weight, reason)
  if not t.plan.ownTarget then
    local brake = brakeOf(shared)
    strike(shared, brake.culprit ~= t.name and weight or 0, reason)
    if weight > 0 then brake.culprit = t.name end
    if brake.open then return true end
  end
  strike(t, weight, reason)
  return isOpen(t)
end

-- Ends the trouble. An open brake closes, and its pace ramps up.
function release(scope)
  local brake = scope.brake
  if brake.open then brake.hold, brake.closedAt = 0, now end
  brake.troubled, brake.open, brake.run, brake.culprit, brake.probes = nil, nil, nil, nil, nil
  scope.pace = paceOf(scope)
end

-- A call that left before the brake opened says nothing about it.
function noteAnswer(scope, job)
  if isTroubled(scope) and job.at >= (scope.brake.open and scope.brake.openedAt or 0) then release(scope) end
end

-- Takes the slot as the probe of an open brake.
function probe(scope, slot)
  local brake = scope.brake
  if brake.cause == 'circuit_open' then brake.interval = min(SLOWEST_PROBE, 2 * brake.interval) end
  brake.probes, brake.probedAt, brake.hold = brake.probes + 1, slot, ceil(slot + brake.interval)
end

function unprobe(scope, job)
  local brake = scope.brake
  if isOpen(scope) and math.abs(job.at - (brake.probedAt or 0)) < MS then
    brake.probes, brake.hold = brake.probes - 1, 0
    if brake.cause == 'circuit_open' then brake.interval = brake.interval / 2 end
  end
end
