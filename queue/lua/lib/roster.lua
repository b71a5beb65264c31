-- A roster yields the tenants of one place in order of score. It merges a heap of
-- the tenants in memory with pages of the sorted set, which stays unwritten until
-- save, and loads a tenant only once it is first. Needs schedule.

local newRoster, enlist, first, dismiss
-- private

local FIRST_PAGE, LARGEST_PAGE = 2, 64

function newRoster(place)
  return {key = core .. PLACES[place], heap = {}, page = {}, at = 1, read = 0, more = true}
end

function enlist(roster, t)
  local heap = roster.heap
  local i = #heap + 1
  while i > 1 and heap[floor(i / 2)].score > t.score do
    heap[i], i = heap[floor(i / 2)], floor(i / 2)
  end
  heap[i] = t
end

-- Returns the first tenant, if any, and leaves it there.
function first(roster)
  while roster.more do
    if roster.at > #roster.page then
      local size = max(FIRST_PAGE, min(LARGEST_PAGE, 2 * roster.read))
      roster.page, roster.at = call('ZRANGE', roster.key, roster.read, roster.read + size - 1, 'WITHSCORES'), 1
      roster.read, roster.last = roster.read + size, #roster.page < 2 * size
    end
    local name = roster.page[roster.at]
    if name and not tenants[name] then
      roster.score = roster.score or tonumber(roster.page[roster.at + 1])
      if roster.heap[1] and roster.heap[1].score <= roster.score then break end
      enlist(roster, tenant(name))
    end
    roster.at, roster.score = roster.at + 2, nil
    roster.more = not (roster.last and roster.at > #roster.page)
  end
  return roster.heap[1]
end

-- Removes the tenant that first returned.
function dismiss(roster)
  local heap = roster.heap
  local n = #heap - 1
  local moved, i = heap[n + 1], 1
  heap[n + 1] = nil
  if n == 0 then return end
  while 2 * i <= n do
    local child = 2 * i
    if child < n and heap[child + 1].score < heap[child].score then child = child + 1 end
    if heap[child].score >= moved.score then break end
    heap[i], i = heap[child], child
  end
  heap[i] = moved
end
