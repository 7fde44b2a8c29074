local ENTRY_HASHES = {
  'entries', 'entries:asks', 'entries:tenant', 'entries:partition', 'entries:target',
}

local function live_entry(key, now)
  local record, expires_at = call('HGET', 'entries', key), call('ZSCORE', 'entries:expiry', key)
  if not record or (expires_at and tonumber(expires_at) <= tonumber(now)) then return false end
  return { record, call('HGET', 'entries:asks', key) or 1 }
end

local function remove_entry(key)
  local partition = call('HGET', 'entries:partition', key)
  if partition then
    local index = 'entries:index:' .. partition
    call('VREM', index, key)
    if call('EXISTS', index) == 0 then call('SREM', 'entries:indexes', index) end
  end
  for _, hash in ipairs(ENTRY_HASHES) do call('HDEL', hash, key) end
  call('ZREM', 'entries:used', key)
  call('ZREM', 'entries:expiry', key)
end

local function remove_entries(keys)
  for _, key in ipairs(keys) do remove_entry(key) end
  return #keys
end

local function index_entry(key, record, partition)
  local index, vector = 'entries:index:' .. partition, string.match(record, '\n(.+)')
  return vector and add_vector(index, key, vector) and call('SADD', 'entries:indexes', index)
end

local function put_entry(key, record, partition, tenant, target, expires_at, asks, capacity, now)
  asks = asks + (tonumber(call('HGET', 'entries:asks', key)) or 0)
  remove_entry(key)
  call('HSET', 'entries', key, record)
  call('HSET', 'entries:asks', key, asks)
  call('HSET', 'entries:tenant', key, tenant)
  call('ZADD', 'entries:used', increase('uses'), key)
  if target ~= '' then call('HSET', 'entries:target', key, target) end
  if expires_at ~= '' then call('ZADD', 'entries:expiry', expires_at, key) end
  if index_entry(key, record, partition) then call('HSET', 'entries:partition', key, partition) end
  local excess = math.min(call('ZCARD', 'entries:used') - capacity, LOT)
  if excess <= 0 then return end
  excess = excess - remove_entries(due_members('entries:expiry', now, excess))
  if excess > 0 then remove_entries(call('ZRANGE', 'entries:used', 0, excess - 1)) end
end
