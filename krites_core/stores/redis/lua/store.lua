-- Operations on the store as a whole.

function writes.create(id, format)
  if ID then return end
  -- If `meta` alone was evicted, the counters go on from what is still there.
  local function highest(key) return call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0 end
  call('HSET', 'meta', 'id', id, 'format', format, 'erasures', 0)
  call('HSET', 'meta', 'writes', highest('curated:log'), 'position', highest('verdicts:order'))
  next_generation()
end

function reads.read(...)
  return call(...)
end

function writes.set(command, name, value)
  call(command, 'meta', name, value)
  return call('HGET', 'meta', name)
end

function writes.put_blob(name, value, erasures)
  if not erased_since(erasures) then call('HSET', 'blobs', name, value) end
end

function reads.probe(case, generated, now, ...)
  return {
    GENERATION,
    live_entry(case, now),
    live_entry(generated, now),
    call('HGET', 'verdicts', case),
    call('HEXISTS', 'cases:state', case),
    newest_with_form({ ... }),
    complaints((...) or ''),
  }
end

function always.clear()
  clear_entries()
  clear_cases()
  call('UNLINK', 'sightings')
  return next_generation()
end

-- It comes first, so that no process adds what it had gathered before the erasure.
function always.begin_forgetting()
  note_erasure()
end

-- Erases a lot of a tenant's share of one part, and returns how much that was.
function always.forget_held(tenant, part)
  local remove = ({ cases = remove_case, entries = remove_entry })[part] or remove_verdict
  local members = filed(part .. ':held', tenant, LOT)
  for _, member in ipairs(members) do
    remove(key_of(member))
    call('ZREM', part .. ':held', member)
  end
  return #members
end

-- Erases an owner from one page of `served` or `feedback`, and returns the cursor of the next.
function always.forget_owned(owner, hash, cursor)
  local remove = hash == 'served' and remove_served or remove_feedback
  local next_cursor, page = unpack(call('HSCAN', hash, cursor, 'COUNT', LOT))
  for at = 1, #page, 2 do
    if string.sub(page[at + 1], 1, OWNER_LENGTH) == owner then remove(page[at]) end
  end
  return next_cursor
end

function always.end_forgetting(tenant, name)
  for _, line in ipairs(call('LRANGE', 'sightings', 0, -1)) do
    local sound, sighting = pcall(cjson.decode, line)
    if not sound or sighting.tenant == name then call('LREM', 'sightings', 1, line) end
  end
  call('HDEL', 'cases:calls', tenant)
  note_erasure()
  return next_generation()
end

-- A full server still counts, or its own faults would go unseen.
function always.count()
  for at = 1, #ARGV, 2 do call('HINCRBYFLOAT', 'counts', ARGV[at], ARGV[at + 1]) end
end

-- A page of the counters, less those of entries with `too_few` uses or fewer.
function reads.counts(cursor, too_few)
  local next_cursor, page = unpack(call('HSCAN', 'counts', cursor, 'COUNT', 1000))
  local kept, limit = {}, tonumber(too_few)
  for at = 1, #page, 2 do
    local uses = string.sub(page[at], 1, 7) == '0:used:' and tonumber(page[at + 1])
    if not (uses and uses <= limit) then
      table.insert(kept, page[at])
      table.insert(kept, page[at + 1])
    end
  end
  return { next_cursor, kept }
end

function always.uncount(...)
  call('HDEL', 'counts', ...)
end

-- True for the first process to ask in each hour.
function always.new_hour(hour)
  return call('HGET', 'meta', 'hour') ~= hour and call('HSET', 'meta', 'hour', hour) >= 0
end

function reads.sizes(now)
  local pending_size = exists('pending:order') and tonumber(call('HGET', 'meta', 'pending_size'))
  return {
    pending_size or call('HLEN', 'curated'),
    held_in('entries') - call('ZCOUNT', 'entries:expiry', '-inf', now),
    call('HLEN', 'verdicts'),
    call('HLEN', 'cases:state'),
    lowest_score('cases:since') or false,
    call('HGETALL', 'cases:why'),
  }
end
