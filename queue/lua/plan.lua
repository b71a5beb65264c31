#!lua flags=allow-oom
-- Puts a downstream's plan in force, once its tenants' plans are stored.
--
-- ARGV[1..3]  the revision that the plan was made from, its version, the plan
-- Reply       'ok', or 'stale' if a later revision has been here
-- Again       changes nothing

if tonumber(redis.call('HGET', KEYS[1], 'revision') or 0) > tonumber(ARGV[1]) then return {'stale'} end
redis.call('HSET', KEYS[1], 'revision', ARGV[1], 'version', ARGV[2], 'plan', ARGV[3])
return {'ok'}
