#!lua flags=allow-oom
-- Stores the plans of named tenants. The hash `named` has the settings of those
-- set at run time, and '' for those that the configuration names.
--
-- ARGV[1]    the revision that the plans were made from
-- ARGV[2..]  for each tenant: its name; the settings that it must still have, or
--            '*'; its new settings; its new plan, or '' to drop it
-- Reply      'ok', or 'stale' if a later revision has been here
-- Again      changes nothing

local core, named = KEYS[1], KEYS[1] .. ':named'
if tonumber(redis.call('HGET', core, 'revision') or 0) > tonumber(ARGV[1]) then return {'stale'} end
redis.call('HSET', core, 'revision', ARGV[1])

for i = 2, #ARGV, 4 do
  local name, expected, settings, plan = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if expected == '*' or expected == (redis.call('HGET', named, name) or '') then
    if plan == '' then
      redis.call('HDEL', named, name)
      redis.call('HDEL', core, 'p:' .. name)
    else
      redis.call('HSET', named, name, settings)
      redis.call('HSET', core, 'p:' .. name, plan)
    end
  end
end
return {'ok'}
