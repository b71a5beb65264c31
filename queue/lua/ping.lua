#!lua
-- Does nothing, but is refused whenever enqueue would be: Redis is full or read-only.

return {'ok'}
