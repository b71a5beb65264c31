#!lua flags=allow-oom
-- Records how the deliveries of events went, and lends out those that are due.
--
-- ARGV[2]    the sink
-- ARGV[3]    how many events to lend
-- ARGV[4..]  for each delivery: the event, and 1 if it arrived
-- Reply      'ok', the clock's offset, how many were given up, and the events
-- Again      lends other events; the first return when their loan ends

local LOAN, LONGEST_BACKOFF = 15 * SECOND, 300 * SECOND
local key = core .. ':events:' .. ARGV[2]

local abandoned = 0
for i = 4, #ARGV, 2 do
  local event = ARGV[i]
  local age = now - unpackValues('>I7', event, 6)
  if ARGV[i + 1] == '1' then
    call('ZREM', key, event)
  elseif age > plan.keepResults then
    abandoned = abandoned + call('ZREM', key, event)
  else
    call('ZADD', key, 'XX', now + max(SECOND, min(LONGEST_BACKOFF, age / 2)), event)
  end
end

local events = ARGV[3] ~= '0' and call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, ARGV[3]) or {}
for _, event in ipairs(events) do call('ZADD', key, now + LOAN, event) end
return {'ok', store.offset, abandoned, events}
