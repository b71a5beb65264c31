#!lua flags=allow-oom
-- Lets a new plan reach the tenants that wait by the old one.
--
-- ARGV[2]  the tenant whose plan is new, or '' for all
-- Reply    'ok'
-- Again    changes nothing

if ARGV[2] == '' then
  store.rescan, store.tidyAt = 1, 0
elseif tenant(ARGV[2]).stored then
  schedule(tenant(ARGV[2]), now)
end
changed, rouse, store.asleep = true, true, 1
save()
return {'ok'}
