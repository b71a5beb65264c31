#!lua flags=allow-oom
-- Takes an empty downstream's plan out of force, so that nothing more gets in.
--
-- Reply  'ok', or 'busy' if it holds jobs
-- Again  'stale'

if depth(shared) + shared.failed > 0 then return {'busy'} end
call('HDEL', core, 'version')
call('PUBLISH', core .. ':wake', '')
return {'ok'}
