#!lua flags=allow-oom
-- Pauses or resumes a scope. Resuming also lifts its brake.
--
-- ARGV[2]  the tenant, or '' for the downstream
-- ARGV[3]  1 to pause, 0 to resume
-- Reply    'ok'
-- Again    changes nothing

local scope = ARGV[2] == '' and shared or tenant(ARGV[2])
scope.paused, changed = tonumber(ARGV[3]), true
if scope.paused == 1 then
  recall(scope)
else
  if scope.brake then
    release(scope)
    scope.brake.hold, scope.brake.slowedAt = 0, min(now, scope.brake.slowedAt or 0)
  end
  rouse, store.asleep = true, 1
end
if scope ~= shared then schedule(scope, now) end
save()
return {'ok'}
