#!lua
-- Spends from entrance limits, with no job.
--
-- ARGV[2..]  for each check: the tenant and the cost
-- Reply      'ok', and for each check an ANSWER
-- Again      spends again, which errs on the safe side

-- answer, wait, limit, remaining, reset, the limit's name
local ANSWER = '>sI7I7I7I7s'

local fields = {}
for i = 2, #ARGV, 2 do fields[#fields + 1] = 'p:' .. ARGV[i] end
local tenantPlans = call('HMGET', core, unpack(fields))

local reply = {'ok'}
for i = 1, #fields do
  local gate, name, cost = planOf(tenantPlans[i]).gate, ARGV[2 * i], tonumber(ARGV[2 * i + 1])
  if not gate or cost > gate.size then
    reply[i + 1] = pack(ANSWER, 'impossible', 0, gate and gate.size or 0, 0, 0, gate and gate.name or '')
  else
    local wait, remaining, reset = passGate(gate, name, cost)
    reply[i + 1] = pack(ANSWER, wait > 0 and 'limited' or 'accepted', ceil(wait), gate.size,
      max(0, floor(remaining + 1e-9)), ceil(reset), wait > 0 and gate.name or '')
  end
end

call('HSET', core, 'store', packStore())
return reply
