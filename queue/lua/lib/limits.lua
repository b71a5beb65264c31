-- What the limits at the exit allow. Needs scope.
--
-- A rate's gauge is {time of the last charge, debt at that time, last cost}. The
-- debt drains by one unit a gap, so a changed rate applies at once to what was
-- spent. A job goes once the debt is paid and is charged afterwards, which is
-- why a costly job cannot starve.
--
-- A quota's gauge is {end of the window, used, end of the one before}, by the wall
-- clock. Once a slot is booked in the next window, this one is closed.

local gapOf, costOf, debtAt, openQuota, obstacle, beyondLimits
-- private

function gapOf(limit, pace) return (limit.per + limit.margin + store.doubt) / limit.count / pace end

function costOf(job, limit) return job.costs and limit.unit and job.costs[limit.unit] or 1 end

function debtAt(gauge, gap, at) return max(0, gauge[2] - (at - gauge[1]) / gap) end

-- The gauge of a quota whose window is still open at this time.
function openQuota(scope, limit, at)
  local gauge = scope.gauges[limit.id]
  return gauge and gauge[1] + store.offset > at and gauge
end

local function limitOpens(scope, limit, gauge, job)
  if limit.calendar then
    local spent = job and gauge[2] + costOf(job, limit) > limit.count or not job and gauge[2] >= limit.count
    return gauge[spent and 1 or 3] + store.offset
  end
  -- A cheap job would leave a weighted limit idle while the limit on calls holds
  -- back the next. It starts early by that much, within the cost of the job before.
  local early = limit.unit and max(0, min(gauge[3], limit.perCall) - (job and costOf(job, limit) or 0)) or 0
  return gauge[1] + (gauge[2] - max(limit.burst - 1, early)) * gapOf(limit, scope.pace)
end

-- Returns when the scope may next send job, or with no job the soonest it may
-- send any, and the cause and detail of that wait. NEVER means that it waits for
-- an event, not for a time.
function obstacle(scope, job)
  if scope.paused == 1 then return NEVER, 'paused' end
  local opens, cause, detail = 0, nil, nil
  local limits, brake = scope.plan.limits, scope.brake
  for i = 1, #limits do
    local limit = limits[i]
    local gauge = scope.gauges[limit.id]
    local at = gauge and limitOpens(scope, limit, gauge, job) or 0
    if at > opens then opens, cause, detail = at, limit.calendar and 'quota' or 'rate', limit.name end
  end

  local concurrency = scope.plan.concurrency or plan.concurrency
  if brake then
    if brake.open and scope.running > 0 then return NEVER, brake.cause, brake.reason end
    if brake.hold > max(opens, now) then opens, cause, detail = brake.hold, brake.cause, brake.reason end
    if (brake.spacedTo or 0) > opens then opens, cause, detail = brake.spacedTo, 'rate', 'slowed down' end
    concurrency = ceil(concurrency * scope.pace)
  end
  if scope.running >= concurrency and (brake or scope.plan.concurrency) then return NEVER, 'concurrency' end
  return opens, cause, detail
end

-- Says why job can never be sent within these limits, if so.
function beyondLimits(scope, job)
  for _, limit in ipairs(scope.plan.limits) do
    if costOf(job, limit) > limit.count then
      return string.format('a cost of %.14g is above the whole limit of %s', costOf(job, limit), limit.name)
    end
  end
end
