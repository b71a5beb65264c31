#!lua
-- Spends from entrance limits, with no job.
--
-- ARGV[2]  a CHECK for each check
-- Reply    'ok', and for each check an ANSWER
-- Again    spends again, which errs on the safe side

local CHECK = '>sI7'    -- tenant, cost
local ANSWER = '>dddds' -- wait, limit, remaining, reset, and after a wait the limit's name

local reply, checks, at = {'ok'}, ARGV[2], 1
local anyNamed = call('EXISTS', core .. ':named') == 1
while at <= #checks do
  local name, cost
  name, cost, at = unpackValues(CHECK, checks, at)
  local gate = planOf(anyNamed and call('HGET', core, 'p:' .. name)).gate
  if not gate or cost > gate.size then
    reply[#reply + 1] = pack(ANSWER, 0, gate and gate.size or 0, 0, 0, '')
  else
    local wait, remaining, reset = passGate(gate, name, cost)
    reply[#reply + 1] = pack(ANSWER, wait, gate.size, remaining, reset, wait > 0 and gate.name or '')
  end
end

call('HSET', core, 'store', packStore())
return reply
