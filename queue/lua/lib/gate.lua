-- Limits at the entrance. A key lives exactly as long as forgetting it would
-- give something away. Needs store.
--
-- Each mode takes the limit, the tenant's name and a cost, spends the cost only
-- if it fits, and returns the wait until it would fit (0 if it did), what
-- remains, and the time until everything is back.

local passGate
-- private

local function lifetime(reset) return string.format('%d', ceil(reset / MS) + 1) end

local function gateState(gate, name)
  local key = core .. gate.key .. name
  local state = call('GET', key)
  return key, state and {unpackValues('>ddd', state)} or {0, 0, 0}
end

local function keepGate(key, state, reset)
  call('SET', key, pack('>ddd', state[1], state[2], state[3]), 'PX', lifetime(reset))
end

-- Windows are aligned to the wall clock.
local function windowStart(gate) return now - (now - store.offset) % gate.per end

local gates = {}

function gates.token(gate, name, cost)
  local key, state = gateState(gate, name)
  local gap = gate.per / gate.count
  local spent = max(0, state[2] - max(0, now - state[1]) / gap)
  local wait = max(0, spent + cost - gate.size) * gap
  if wait == 0 and cost > 0 then
    spent = spent + cost
    keepGate(key, {now, spent, 0}, spent * gap)
  end
  return wait, gate.size - spent, spent * gap
end

function gates.fixed_window(gate, name, cost)
  local key, window = gateState(gate, name)
  rollWindow(window, gate.per, windowStart(gate))
  local reset = window[1] + gate.per - now
  if window[2] + cost > gate.count then return reset, gate.count - window[2], reset end
  window[2] = window[2] + cost
  if cost > 0 then keepGate(key, window, reset) end
  return 0, gate.count - window[2], reset
end

function gates.sliding_window(gate, name, cost)
  local key, window = gateState(gate, name)
  rollWindow(window, gate.per, windowStart(gate))
  local ends, spent, room = window[1] + gate.per - now, windowTotal(window, gate.per, now), gate.count - cost
  if spent <= room then
    window[2] = window[2] + cost
    if cost > 0 then keepGate(key, window, ends + gate.per) end
    return 0, room - spent, ends + gate.per
  end
  -- The previous window fades first, and after it the current one.
  local wait = window[2] <= room and (spent - room) / window[3] * gate.per or ends + (1 - room / window[2]) * gate.per
  return wait, gate.count - spent, window[2] > 0 and ends + gate.per or ends
end

-- The log's entries are a time and the running total before and after it.
function gates.sliding_log(gate, name, cost)
  local key, ENTRY = core .. gate.key .. name, '>I7I7I7'
  local function entry(index) return unpackValues(ENTRY, call('LINDEX', key, index)) end

  local length = call('LLEN', key)
  if length > 0 and entry(0) <= now - gate.per then
    local old = seek(key, length, now - gate.per + 1)
    call('LTRIM', key, old, -1)
    length = length - old
  end
  local last, base, total, _ = now - gate.per, 0, 0, nil
  if length > 0 then
    _, base = entry(0)
    last, _, total = entry(-1)
  end
  local remaining = gate.count - (total - base)
  if cost == 0 then return 0, remaining, last + gate.per - now end
  if cost > remaining then
    local freeing = entry(seek(key, length, total + cost - gate.count, 15))
    return freeing + gate.per - now, remaining, last + gate.per - now
  end
  call('RPUSH', key, pack(ENTRY, max(now, last), total, total + cost))
  call('PEXPIRE', key, lifetime(gate.per))
  return 0, remaining - cost, gate.per
end

function passGate(gate, name, cost) return gates[gate.mode](gate, name, cost) end
