-- The contract on Redis. ARGV is an operation, the store's id, and the operation's arguments.
-- A script has no rollback, so each operation checks everything before its first write.
--
-- meta      hash: id, format, and the journal's head as number and stamp
-- records   hash from "kind:name" to version, sort, expiry, uses, label and payload
-- index     sorted set in byte order, of kind \0 shelf \0 sort name. A record is on the shelves
--           "a" (all), "o" + tenant, "t" + each tag, and "e" (by expiry)
-- commits   sorted set by number, of the stamp and the ids changed, one on each line
-- counters  hash
--
-- `records` and `index` always hold the member "", so that the eviction of either is noticed.

local meta, records, index, commits, counters = unpack(KEYS)
local call, HEAD, HEAD_BYTES = redis.call, '>ddddI4', 36
local store, format, number, stamp = unpack(call('HMGET', meta, 'id', 'format', 'number', 'stamp'))
local whole = number and call('EXISTS', records, index, commits) == 3
local operations, taken = {}, 2

local function take()
  taken = taken + 1
  return ARGV[taken]
end

-- Runs once for each item of a list in ARGV, which starts with its length.
local function each(action)
  local length = tonumber(take())
  for at = 0, length - 1 do action(take(), at / length) end
end

-- A record's value, or false. One whose head is damaged reads as blank, with no version.
local function load(id)
  local value = call('HGET', records, id)
  if not value then return false end
  if #value > HEAD_BYTES then
    local version, sort, expiry, uses, length = struct.unpack(HEAD, value)
    local finite = math.abs(version + sort + uses) < 2 ^ 60 and expiry == expiry
    if finite and length > 0 and HEAD_BYTES + length <= #value then return value end
  end
  return struct.pack(HEAD, 0, 0, -1, 0, 0)
end

local function version_of(value)
  return value and struct.unpack('>d', value) or 0
end

-- Adds a record to its shelves with ZADD, or takes it off with ZREM.
local function shelve(command, id, value)
  if version_of(value) == 0 then return end
  local _, sort, expiry, _, length = struct.unpack(HEAD, value)
  local kind, name = string.match(id, '^([^:]*):(.*)$')
  local members, lines = {}, 0
  local function on(shelf, place)
    if command == 'ZADD' then table.insert(members, 0) end
    table.insert(members, kind .. '\0' .. shelf .. '\0' .. struct.pack('>d', place) .. name)
  end
  local label = string.sub(value, HEAD_BYTES + 1, HEAD_BYTES + length)
  for line in string.gmatch(label .. '\n', '(.-)\n') do
    lines = lines + 1
    on(lines == 1 and 'a' or (lines == 2 and 'o' or 't') .. line, sort)
  end
  if expiry >= 0 then on('e', expiry) end
  call(command, index, unpack(members))
end

local function replace(id, value)
  shelve('ZREM', id, load(id))
  if not value then return call('HDEL', records, id) end
  call('HSET', records, id, value)
  shelve('ZADD', id, value)
end

local function advance(new_stamp, ids, past)
  number = math.max(tonumber(number) or 0, past or 0) + 1
  call('HSET', meta, 'number', number, 'stamp', new_stamp)
  call('ZADD', commits, number, new_stamp .. ids)
end

function operations.read()
  local found, rows, changed, seen = {}, {}, {}, {}
  each(function(id) table.insert(found, { id, load(id) }) end)
  local kinds = {}
  each(function(kind) kinds[kind] = true end)
  local journal = call('ZRANGE', commits, take(), take(), 'BYSCORE', 'WITHSCORES')
  for at = 3, #journal, 2 do
    for id, kind in string.gmatch(journal[at], '\n(([^:]*):[^\n]*)') do
      if kinds[kind] then
        table.insert(rows, id)
        seen[id] = #rows
      end
    end
  end
  for at, id in ipairs(rows) do
    if seen[id] == at then table.insert(changed, { id, load(id) }) end
  end
  local function position(at)
    return journal[at] and { journal[at + 1], string.match(journal[at], '^[^\n]*') } or false
  end
  return { { number, stamp }, found, position(1), position(#journal - 1), changed }
end

-- A damaged record cannot be taken off its shelves when it goes, so a scan drops what it left.
function operations.scan()
  local kind, start, bodies, command = take(), tonumber(take()), take() == '1', take()
  local range, found, dropped = { take(), take(), 'LIMIT', take(), take() }, {}, 1
  while dropped > 0 do
    found, dropped = {}, 0
    for _, member in ipairs(call(command, index, unpack(range))) do
      local id = kind .. ':' .. string.sub(member, start + 9)
      local place, value = struct.unpack('>d', member, start + 1), load(id)
      local version, sort, expiry, _, length = struct.unpack(HEAD, value or string.rep('\0', 36))
      if value and (version == 0 or place == sort or place == expiry) then
        local wanted = bodies and value or string.sub(value, 1, HEAD_BYTES + length)
        table.insert(found, { id, string.sub(member, start + 1, start + 8), wanted })
      else
        dropped = dropped + call('ZREM', index, member)
      end
    end
  end
  return found
end

function operations.count()
  return call('ZLEXCOUNT', index, take(), take())
end

-- The distinct words that follow a prefix in the index, each with its number of members.
function operations.groups()
  local prefix, from, found = take(), take(), {}
  local last = '(' .. prefix .. '\255'
  while #found < 1000 do
    local member = call('ZRANGEBYLEX', index, '[' .. prefix .. from, last, 'LIMIT', 0, 1)[1]
    if not member then break end
    local word = string.match(member, '^[^%z]*', #prefix + 1)
    from = word .. '\1'
    local members = call('ZLEXCOUNT', index, '[' .. prefix .. word .. '\0', '(' .. prefix .. from)
    table.insert(found, { word, members })
  end
  return found
end

function operations.commit()
  local holds = true
  each(function(id) holds = version_of(load(id)) == tonumber(take()) and holds end)
  if not holds then return false end
  advance(take(), take())
  each(function(id) replace(id, nil) end)
  each(function(id, fraction)
    local sort = tonumber(take()) or number + fraction
    replace(id, struct.pack('>dd', number, sort) .. take())
  end)
  return number
end

function operations.add()
  advance(take(), '')
  each(function(name) call('HINCRBYFLOAT', counters, name, take()) end)
  each(function(name) call('HDEL', counters, name) end)
  each(function(id, fraction)
    local value, more = load(id), take()
    if version_of(value) == 0 then return end
    local version, _, expiry, uses = struct.unpack(HEAD, value)
    local head = struct.pack('>dddd', version, number + fraction, expiry, uses + more)
    replace(id, head .. string.sub(value, #head + 1))
  end)
end

function operations.counters()
  return call('HSCAN', counters, take(), 'COUNT', 1000)
end

function operations.trim()
  call('ZREMRANGEBYSCORE', commits, '-inf', number - take() - 1)
end

function operations.skip()
  call('UNLINK', commits)
  advance(take(), '', tonumber(take()))
end

-- Creates the store, or mends one that has lost a key, a page of its records at a time. Returns the
-- cursor of the next page. The store has no head, and so takes no other call, until the last.
function operations.create()
  if whole then return '0' end
  local new_id, new_format, cursor = take(), take(), take()
  if format and format ~= new_format then call('HSET', meta, 'old_format', format) end
  call('HDEL', meta, 'number')
  if call('EXISTS', records) == 0 then call('UNLINK', index) end
  local next_cursor, page = unpack(call('HSCAN', records, cursor, 'COUNT', 200))
  local highest = math.max(tonumber(call('HGET', meta, 'highest')) or 0, tonumber(number) or 0)
  for at = 1, #page, 2 do
    local value = load(page[at])
    shelve('ZADD', page[at], value)
    highest = math.max(highest, version_of(value))
  end
  call('HSET', meta, 'id', new_id, 'format', new_format, 'highest', highest)
  if next_cursor == '0' then
    call('HSET', records, '', '')
    call('ZADD', index, 0, '')
    call('UNLINK', commits)
    advance(new_id, '', highest)
  end
  return next_cursor
end

function operations.migrated()
  local new_id, position = take(), tonumber(take())
  each(function(name) call('HSET', counters, name, take()) end)
  call('UNLINK', meta, commits)
  call('HSET', meta, 'id', new_id, 'format', format, 'leftovers', 1)
  advance(new_id, '', position)
end

if ARGV[1] ~= 'create' and not (whole and store == ARGV[2]) then return redis.error_reply('LOST') end
return operations[ARGV[1]]()
