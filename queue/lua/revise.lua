#!lua flags=allow-oom
-- Adds a revision of the configuration.
--
-- KEYS[1]     the configuration's hash, with a field for each revision kept
-- ARGV[1..6]  the stamp of the revision that it follows, its own stamp, number and
--             document, the stored format, and the number of the revision to let go
-- Reply       'ok', or 'stale' if another revision came between
-- Again       'ok'

local stamp = redis.call('HGET', KEYS[1], 'stamp') or ''
if stamp == ARGV[2] then return {'ok'} end
if stamp ~= ARGV[1] then return {'stale'} end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'number', ARGV[3], ARGV[3], ARGV[4], 'format', ARGV[5])
redis.call('HDEL', KEYS[1], ARGV[6])
return {'ok'}
