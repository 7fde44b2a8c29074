-- Format 1. A change to these keys needs a new format version and a tested migration.
-- Each starts with "{prefix}:", a hash tag, so a cluster keeps them on one node.
--
--   meta                 hash: id, format, settings, counters, the judge's budget
--   curated              hash: id -> record           curated:order    sorted set, by first write
--   curated:wordings     sorted set of "wording:write:id", searched by prefix
--   curated:members      hash: id -> its "wording:write:" prefixes
--   curated:vectors      hash: wording -> vector      curated:index    vector set of wordings
--   staged:<token>*      an import on its way in      pending*         one that is committed
--   entries              hash: key -> record          entries:index:<partition>   vector sets
--   entries:asks, :tenant, :partition, :target        hashes by key
--   entries:used, :expiry                             sorted sets      entries:indexes   set
--   cases                stream of records            cases:state, :tenant   hashes by key
--   cases:since, :unleased, :ready, :leased, :open, :revived           sorted sets
--   verdicts             hash: key -> record          verdicts:tenant  hash by key
--   verdicts:order, :judged                           sorted sets, by position
--   sightings            list                         counts           hash: "period:name" -> sum
--   turn:<job>           who is carrying a long job on
--
-- Redis keeps the writes of a script that fails, so each script checks before it writes.

local META = KEYS[1]
local ROOT = string.sub(META, 1, -#'meta' - 1)
local LOT = 200

-- The caller names the store that it opened, which a server that came back empty no longer has.
if (redis.call('HGET', META, 'id') or '') ~= table.remove(ARGV, 1) then
  return redis.error_reply('LOST the store')
end

local function call(command, key, ...)
  return redis.call(command, ROOT .. key, ...)
end

local function increase(counter)
  return call('HINCRBY', 'meta', counter, 1)
end

local function lowest_score(key)
  return call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
end

local function due_members(key, now, limit)
  return call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
end
