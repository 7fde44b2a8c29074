-- Format 2. A change to the keys needs a new format version and a tested migration.
-- Each key starts with "{prefix}:", a hash tag, so a cluster keeps them on one node. Each file
-- lists the keys of its subject. These belong to the store as a whole:
--
--   meta          hash: id, format, settings and counters
--   generations   sorted set of the latest generations
--   counts        hash: "period:name" -> sum          blobs   hash: name -> bytes
--   turn:<job>    who is carrying a long job on
--
-- Redis keeps the writes of a script that fails, so each operation checks before it writes.

local META = KEYS[1]
local ROOT = string.sub(META, 1, -#'meta' - 1)
local LOT = 200
local GENERATIONS_KEPT = 1000
local TURN_MILLISECONDS = 500

-- The operations, by what a server that is out of memory does with them. See scripts.py.
local reads, writes, always = {}, {}, {}

local function call(command, key, ...)
  return redis.call(command, ROOT .. key, ...)
end

local function exists(key)
  return call('EXISTS', key) == 1
end

local function increase(counter)
  return call('HINCRBY', 'meta', counter, 1)
end

local function lowest_score(key)
  return call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
end

local function scored(key, least, most, limit)
  return call('ZRANGE', key, least, most, 'BYSCORE', 'LIMIT', 0, limit)
end

local function unlink(keys)
  for _, key in ipairs(keys) do call('UNLINK', key) end
end

-- The caller names the store that it opened and a generation that it has seen. A server that came
-- back empty lacks the first, and one that came back from an older snapshot lacks the second.
local ID, GENERATION = unpack(call('HMGET', 'meta', 'id', 'generation'))
do
  local id, seen = table.remove(ARGV, 1), table.remove(ARGV, 1)
  local lost = (ID or '') ~= id
  if not lost and seen ~= '' and seen ~= GENERATION and not call('ZSCORE', 'generations', seen) then
    lost = call('ZCARD', 'generations') < GENERATIONS_KEPT
      or tonumber(seen) > tonumber(lowest_score('generations'))
  end
  if lost then return redis.error_reply('LOST the store') end
end

-- Generations follow the server's clock, so that none comes twice when a snapshot is put back.
local function next_generation()
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  GENERATION = string.format('%.0f', math.max(now, (GENERATION or 0) + 1))
  call('HSET', 'meta', 'generation', GENERATION)
  call('ZADD', 'generations', GENERATION, GENERATION)
  call('ZREMRANGEBYRANK', 'generations', 0, -GENERATIONS_KEPT - 1)
  return GENERATION
end

local function note_erasure()
  call('UNLINK', 'blobs')
  increase('erasures')
end

local function erased_since(erasures)
  return call('HGET', 'meta', 'erasures') ~= erasures
end

-- A long job is carried on by one process at a time. If a whole fleet joined in, each request would
-- wait behind one lot from every process. This runs one lot of `work`, which says whether there is
-- more. It returns 1 if there is, 0 if not, and -1 if it is another caller's turn.
local function in_turn(job, caller, work)
  local key = 'turn:' .. job
  local holder = call('GET', key)
  if holder and holder ~= caller then return -1 end
  if work() then return call('SET', key, caller, 'PX', TURN_MILLISECONDS) and 1 end
  if holder then call('DEL', key) end
  return 0
end

-- An index files keys in the order of their places, which start with a group and a colon. It is a
-- sorted set of "place|key", and the hash <index>:places says where each key is.

local function sortable(number)
  return string.format('%015d', number)
end

local function unfile(index, key)
  local place = call('HGET', index .. ':places', key)
  if place then
    call('ZREM', index, place .. '|' .. key)
    call('HDEL', index .. ':places', key)
  end
  return place
end

local function file(index, key, place)
  local before = call('HGET', index .. ':places', key)
  if before then call('ZREM', index, before .. '|' .. key) end
  call('ZADD', index, 0, place .. '|' .. key)
  call('HSET', index .. ':places', key, place)
  return before
end

local function key_of(member)
  return string.match(member, '|(.*)')
end

local function filed(index, group, limit)
  return call('ZRANGE', index, '[' .. group .. ':', '(' .. group .. ';', 'BYLEX', 'LIMIT', 0, limit)
end

local function filed_last(index, group, offset, limit)
  local last, first = '(' .. group .. ';', '[' .. group .. ':'
  return call('ZRANGE', index, last, first, 'BYLEX', 'REV', 'LIMIT', offset, limit)
end

-- Entries, cases, judges' verdicts and people's are each a part that tenants hold shares of. The
-- index <part>:held files keys by tenant, those to evict first at the front. The sorted set
-- <part>:holders scores a tenant by minus its share, plus a fraction for when it last added one.

local PARTS = { 'entries', 'cases', 'judged', 'decided' }
local KEPT = '~' -- An order that starts with this is never evicted.

local function hold(part, key, tenant, order, stamp)
  local new = not file(part .. ':held', key, tenant .. ':' .. order)
  if not stamp then return end
  local share = math.floor(call('ZSCORE', part .. ':holders', tenant) or 0) - (new and 1 or 0)
  call('ZADD', part .. ':holders', share + stamp % 2 ^ 30 / 2 ^ 31, tenant)
end

local function let_go(part, key)
  local tenant = string.match(unfile(part .. ':held', key) or '', '^%x+')
  if tenant and tonumber(call('ZINCRBY', part .. ':holders', 1, tenant)) >= 0 then
    call('ZREM', part .. ':holders', tenant)
  end
end

local function held_in(part)
  return call('ZCARD', part .. ':held')
end

-- Removes up to a lot from whichever tenant holds most, and returns the excess that is left.
local function evict(part, excess, remove)
  local passed_over = 0
  for _ = 1, LOT do
    local tenant = excess > 0 and call('ZRANGE', part .. ':holders', passed_over, passed_over)[1]
    if not tenant then break end
    local member = filed(part .. ':held', tenant, 1)[1]
    if member and string.sub(member, #tenant + 2, #tenant + 2) ~= KEPT then
      remove(key_of(member))
      excess = excess - 1
    else
      passed_over = passed_over + 1
    end
  end
  return excess
end

local function holding_keys(part)
  return { part .. ':held', part .. ':held:places', part .. ':holders' }
end
