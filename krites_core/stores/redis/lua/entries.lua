-- The dynamic tier.
--
--   entries                      hash: key -> a line of JSON, then its vector
--   entries:asks, :partition     hashes by key        entries:target   hash: pointer -> curated id
--   entries:expiry               sorted set           entries:asked    index of answers by question
--   entries:index:<partition>    vector sets          entries:indexes  set of their names
--
-- Vector sets hold 8-bit copies and only propose. The caller takes true cosines from the records.

local ENTRY_HASHES = { 'entries', 'entries:asks', 'entries:partition', 'entries:target' }
local SLACK = 0.005 -- Scores are (1 + cosine) / 2, and this covers what 8 bits lose.
local MAX_REACH = 4096
local SCAN_UP_TO = 512
local MENDED_AT_ONCE = 32

local function live_entry(key, now)
  local record = call('HGET', 'entries', key)
  local expires_at = record and call('ZSCORE', 'entries:expiry', key)
  if not record or (expires_at and tonumber(expires_at) <= tonumber(now)) then return false end
  return { record, call('HGET', 'entries:asks', key) or 1 }
end

local function remove_entry(key)
  local existed, partition = call('HDEL', 'entries', key), call('HGET', 'entries:partition', key)
  if partition then
    local index = 'entries:index:' .. partition
    call('VREM', index, key)
    if not exists(index) then call('SREM', 'entries:indexes', index) end
  end
  for at = 2, #ENTRY_HASHES do call('HDEL', ENTRY_HASHES[at], key) end
  call('ZREM', 'entries:expiry', key)
  unfile('entries:asked', key)
  let_go('entries', key)
  return existed
end

local function remove_expired(now, limit)
  local keys = scored('entries:expiry', '-inf', now, limit)
  for _, key in ipairs(keys) do remove_entry(key) end
  return #keys
end

-- A damaged vector is left out, since it must not block the work behind it.
local function index_entry(key, record, partition)
  local index = 'entries:index:' .. partition
  local vector = string.sub(record, #line_of(record) + 1)
  return vector ~= '' and redis.pcall('VADD', ROOT .. index, 'FP32', vector, key) == 1
    and call('SADD', 'entries:indexes', index)
end

local function use_entry(key, tenant)
  local use = increase('uses')
  hold('entries', key, tenant, sortable(use), use)
end

local function put_entry(key, record, partition, tenant, question, target, ...)
  local expires_at, asks, capacity, now = ...
  local asked_before = call('HGET', 'entries:asks', key)
  if asked_before or call('HEXISTS', 'entries', key) == 1 then remove_entry(key) end
  call('HSET', 'entries', key, record)
  call('HSET', 'entries:asks', key, asks + (tonumber(asked_before) or 0))
  use_entry(key, tenant)
  if target ~= '' then call('HSET', 'entries:target', key, target) end
  if target == '' then file('entries:asked', key, question .. ':') end
  if expires_at ~= '' then call('ZADD', 'entries:expiry', expires_at, key) end
  if index_entry(key, record, partition) then call('HSET', 'entries:partition', key, partition) end
  local excess = math.min(held_in('entries') - capacity, LOT)
  if excess > 0 then evict('entries', excess - remove_expired(now, excess), remove_entry) end
end

local function clear_entries()
  unlink(call('SMEMBERS', 'entries:indexes'))
  unlink({ 'entries:indexes', 'entries:expiry', 'entries:asked', 'entries:asked:places' })
  unlink(ENTRY_HASHES)
  unlink(holding_keys('entries'))
end

-- Adds the nearest live entries of one vector set to `found`: `count` of them, and their near ties.
local function search(index, vector, floor, count, now, found)
  local size = call('VCARD', index)
  local least, reach, seen = (1 + floor) / 2 - SLACK, 4 * count, {}
  while size > 0 do
    local query = { 'FP32', vector, 'WITHSCORES', 'COUNT', reach, 'EF', math.max(reach, 100) }
    if size <= SCAN_UP_TO then table.insert(query, 'TRUTH') end
    local near = call('VSIM', index, unpack(query))
    for at = 1, #near, 2 do
      local key, score = near[at], tonumber(near[at + 1])
      if score < least then return end
      local entry = not seen[key] and live_entry(key, now)
      if entry then
        table.insert(found, entry)
        seen[key], count = true, count - 1
        if count <= 0 then least = math.max(least, score - SLACK) end
      end
    end
    if count <= 0 or reach >= math.min(size, MAX_REACH) then return end
    reach = reach * 4
  end
end

function reads.nearest_entries(vector, floor, count, now, ...)
  local found = {}
  for _, partition in ipairs({ ... }) do
    search('entries:index:' .. partition, vector, floor, tonumber(count), now, found)
  end
  return found
end

function reads.entries(now, ...)
  local found = {}
  for at, key in ipairs({ ... }) do found[at] = live_entry(key, now) end
  return found
end

function writes.put(unless, ...)
  if unless ~= '' and live_entry(unless, ARGV[#ARGV]) then return 0 end
  put_entry(...)
  return 1
end

function always.remove()
  local removed = 0
  for _, key in ipairs(ARGV) do removed = removed + remove_entry(key) end
  return removed
end

function always.remove_answers(question)
  local members = filed('entries:asked', question, LOT)
  for _, member in ipairs(members) do remove_entry(key_of(member)) end
  return #members
end

function always.touch()
  for at = 1, #ARGV, 2 do
    local key = ARGV[at]
    local tenant = string.match(call('HGET', 'entries:held:places', key) or '', '^%x+')
    if tenant then
      use_entry(key, tenant)
      call('HINCRBY', 'entries:asks', key, ARGV[at + 1])
    end
  end
end

function always.expire(caller, now)
  return in_turn('expire', caller, function() return remove_expired(now, LOT) == LOT end)
end

-- Checks the next few entries against their vector sets. There is more to do if any was missing.
function always.mend(caller)
  return in_turn('mend', caller, function()
    local from, mended = call('HGET', 'meta', 'swept') or '0', false
    local cursor, page = unpack(call('HSCAN', 'entries:partition', from, 'COUNT', MENDED_AT_ONCE))
    if cursor ~= from then call('HSET', 'meta', 'swept', cursor) end
    for at = 1, #page, 2 do
      local key, partition = page[at], page[at + 1]
      if not call('VEMB', 'entries:index:' .. partition, key, 'RAW') then
        mended = index_entry(key, call('HGET', 'entries', key) or '', partition) or mended
      end
    end
    return mended
  end)
end
