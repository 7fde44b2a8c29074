-- What was served, and the feedback on it. A value starts with the digest of its owner, by which
-- `forget` finds it. In `feedback`, "1" or "0" for helpful comes next. Then comes a line of JSON.
--
--   served, feedback               hashes by hit id
--   served:order, feedback:order   sorted sets, oldest first
--   served:by_entry                index by the digest of the curated id
--   complaints                     index of undecided thumbs-down, by form and entry
--   sightings                      list, newest first

local OWNER_LENGTH = 32

local function helpful(hit_id)
  local value = call('HGET', 'feedback', hit_id)
  return value and tonumber(string.sub(value, OWNER_LENGTH + 1, OWNER_LENGTH + 1))
end

local function served_record(hit_id)
  local value = call('HGET', 'served', hit_id)
  return value and { string.sub(value, OWNER_LENGTH + 1), helpful(hit_id) }
end

local function remove_served(hit_id)
  call('HDEL', 'served', hit_id)
  call('ZREM', 'served:order', hit_id)
  unfile('served:by_entry', hit_id)
end

local function remove_feedback(hit_id)
  call('HDEL', 'feedback', hit_id)
  call('ZREM', 'feedback:order', hit_id)
  unfile('complaints', hit_id)
end

-- Removes up to a lot of the oldest past `capacity`, and says whether there are more.
local function keep_latest(order, capacity, remove)
  local excess = call('ZCARD', order) - capacity
  if excess > 0 then
    local oldest = call('ZRANGE', order, 0, math.min(excess, LOT) - 1)
    for _, hit_id in ipairs(oldest) do remove(hit_id) end
  end
  return excess > LOT
end

local function complaints(form)
  local entries, from = {}, '[' .. form .. ':'
  while true do
    local member = call('ZRANGE', 'complaints', from, '(' .. form .. ';', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not member then return entries end
    local place = string.match(member, '^[^|]*')
    table.insert(entries, string.sub(place, #form + 2))
    from = '[' .. place .. '}' -- The character after "|".
  end
end

-- Takes a hit id, an entry's digest and a value for each row. Returns whether there are more rows
-- to evict, and the hits that have a thumbs-down.
function writes.add_served(erasures, capacity)
  if erased_since(erasures) then return { 0, {} } end
  local disliked = {}
  for at = 3, #ARGV, 3 do
    local hit_id, entry, value = unpack(ARGV, at, at + 2)
    if call('HSETNX', 'served', hit_id, value) == 1 then
      local number = increase('served')
      call('ZADD', 'served:order', number, hit_id)
      file('served:by_entry', hit_id, entry .. ':' .. sortable(number))
    end
    if helpful(hit_id) == 0 then table.insert(disliked, hit_id) end
  end
  return { keep_latest('served:order', capacity, remove_served) and 1 or 0, disliked }
end

function reads.served(entry, offset, limit)
  local found, total = {}, call('ZCARD', 'served:order')
  if entry ~= '' then
    total = call('ZLEXCOUNT', 'served:by_entry', '[' .. entry .. ':', '(' .. entry .. ';')
    for at, member in ipairs(filed_last('served:by_entry', entry, offset, limit)) do
      found[at] = served_record(key_of(member))
    end
  elseif tonumber(limit) > 0 then
    for at, hit_id in ipairs(call('ZRANGE', 'served:order', offset, offset + limit - 1, 'REV')) do
      found[at] = served_record(hit_id)
    end
  end
  return { total, found }
end

function reads.served_row(hit_id)
  return served_record(hit_id)
end

function writes.put_feedback(hit_id, owner, thumb, line, complaint)
  local before = helpful(hit_id)
  if before ~= tonumber(thumb) then
    remove_feedback(hit_id)
    call('HSET', 'feedback', hit_id, owner .. thumb .. line)
    call('ZADD', 'feedback:order', increase('feedback'), hit_id)
    if complaint ~= '' then file('complaints', hit_id, complaint) end
    keep_latest('feedback:order', MAX_FEEDBACK, remove_feedback)
  end
  return before
end

function always.drop_feedback_case(key, form)
  local case = load_case(key)
  if not case or case.why ~= 'feedback' or complaints(form)[1] then return 0 end
  remove_case(key)
  return 1
end

function reads.feedback()
  local found = {}
  for at, hit_id in ipairs(ARGV) do
    local value = call('HGET', 'feedback', hit_id)
    found[at] = value
      and { string.sub(value, OWNER_LENGTH + 2), call('HEXISTS', 'complaints:places', hit_id) }
  end
  return found
end

function writes.sight(line)
  call('LPUSH', 'sightings', line)
  call('LTRIM', 'sightings', 0, MAX_SIGHTINGS - 1)
end
