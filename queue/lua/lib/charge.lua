-- Charging the limits for a slot, and correcting the charge. Needs eta.

local meter, timeOf, charge, refundQuotas, refundRates, correct
-- private

-- Adds to a window counter among the scope's gauges. Its windows start with its
-- first use, so that it counts a fresh run exactly.
function meter(scope, id, window, amount, at)
  local counter = gaugeOf(scope, id)
  local age = at - counter[1]
  if age >= window then rollWindow(counter, window, age < 2 * window and counter[1] + window or at) end
  counter[2] = counter[2] + amount
  return counter
end

-- The time that the job takes of the scope's scarcest rate, at full pace.
function timeOf(scope, job)
  local taken, limits = 0, scope.plan.limits
  for i = 1, #limits do
    if not limits[i].calendar then taken = max(taken, costOf(job, limits[i]) * gapOf(limits[i], 1)) end
  end
  return taken
end

-- calendars gives the end of the current window of each quota's calendar.
function charge(scope, job, slot, calendars)
  local limits = scope.plan.limits
  for i = 1, #limits do
    local limit = limits[i]
    local gauge, cost = gaugeOf(scope, limit.id), costOf(job, limit)
    if not limit.calendar then
      gauge[1], gauge[2], gauge[3] = slot, debtAt(gauge, gapOf(limit, scope.pace), slot) + cost, cost
    elseif openQuota(scope, limit, slot) then
      gauge[2] = gauge[2] + cost
    else
      gauge[1], gauge[2], gauge[3] = calendars[limit.calendar], cost, gauge[1]
    end
  end
end

-- Whether the job's slot was charged to the window that the quota now counts.
local function inWindow(gauge, job) return job.at - store.offset >= gauge[3] end

-- Tenants whose next job did not fit a shared quota get another look.
local function refundQuota(scope, gauge, amount)
  gauge[2] = max(0, gauge[2] - amount)
  if not scope.gauges.shortfall then return end
  scope.gauges.shortfall, store.rescan = nil, 1
  tidyBy(now)
end

function refundQuotas(scope, job)
  for _, limit in ipairs(scope.plan.limits) do
    local gauge = limit.calendar and scope.gauges[limit.id]
    if gauge and inWindow(gauge, job) then refundQuota(scope, gauge, costOf(job, limit)) end
  end
end

-- A slot is handed back only if none was booked after it: nothing ever catches up.
function refundRates(scope, job)
  for _, limit in ipairs(scope.plan.limits) do
    local gauge = not limit.calendar and scope.gauges[limit.id]
    if gauge and math.abs(gauge[1] - job.at) < 2 then gauge[2] = max(0, gauge[2] - costOf(job, limit)) end
  end
end

-- Corrects the limits by the job's true costs, and returns the time that adds.
function correct(scope, job, costs)
  local added = 0
  for _, limit in ipairs(scope.plan.limits) do
    local extra = limit.unit and costs[limit.unit] and costs[limit.unit] - costOf(job, limit) or 0
    if extra > 0 or extra < 0 and limit.refund then
      local gauge = gaugeOf(scope, limit.id)
      if not limit.calendar then
        -- A wild figure must not stop the queue for longer than the downstream may.
        local gap, at = gapOf(limit, scope.pace), max(now, gauge[1])
        extra = min(extra, max(limit.count, plan.maxWait / gap))
        gauge[1], gauge[2] = at, max(0, debtAt(gauge, gap, at) + extra)
        added = max(added, extra * gap)
      elseif extra > 0 then
        gauge[2] = gauge[2] + extra
      elseif inWindow(gauge, job) then
        refundQuota(scope, gauge, -extra)
      end
    end
  end
  return added
end
