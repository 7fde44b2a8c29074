-- The static tier. static.py describes how an import is written, and replica.py how it is searched.
--
--   curated            hash: id -> a line of JSON, then its wordings' keys and vectors
--   curated:order      sorted set of ids, by first write
--   curated:log        sorted set of ids, retired ones too, by last write
--   curated:numbers    hash: id -> "latest version:its revision", with no revision once retired
--   curated:versions   hash: "number:id" -> a line about the version, then the entry's line
--   curated:retired, curated:applied   sorted sets, oldest first
--   staged:<token>*    an import on its way in
--   imports            list of the latest large ones. For a while each keeps the hash
--                      staged:<token>:wordings, of wording -> its entries, for replicas that lag.
--   pending*           one that is committed. It overrides `curated`, and "" stands for retired.

local IMPORT_KEYS = { '', ':order', ':applied' }
local STATIC_KEYS = {
  'curated', 'curated:order', 'curated:log', 'curated:numbers', 'curated:versions',
  'curated:retired', 'curated:applied',
}
local LOT_BYTES = 1000000
local ABANDONED_SECONDS = 600
local IMPORTS_KEPT = 50

local function line_of(record)
  return string.sub(record, 1, string.find(record, '\n', 1, true) or -1)
end

local function curated_record(id)
  local record = call('HGET', 'pending', id) or call('HGET', 'curated', id)
  return record ~= '' and record
end

local function curated_line(id)
  local record = curated_record(id)
  return record and line_of(record)
end

local function revision_of(line)
  return string.match(line, '"revision":"(%x+)"') or ''
end

local function is_pending()
  return exists('pending:order') or exists('pending:applied')
end

local function drop_import(name)
  for _, suffix in ipairs(IMPORT_KEYS) do call('UNLINK', name .. suffix) end
end

-- Redis may evict a key whole. `meta` lists those that should be there, and those found missing.
local function notice_evictions()
  for key in string.gmatch(call('HGET', 'meta', 'static_keys') or '', '%S+') do
    if not exists(key) then call('HSET', 'meta', 'missing:' .. key, 1, 'missing', key) end
  end
end

local function note_static_keys()
  local present = {}
  for _, key in ipairs(STATIC_KEYS) do
    if exists(key) then table.insert(present, key) end
  end
  call('HSET', 'meta', 'static_keys', table.concat(present, ' '))
end

local function latest(id)
  local stored = call('HGET', 'curated:numbers', id) or ''
  local number, revision = string.match(stored, '^(%d+):(%x*)')
  return tonumber(number) or 0, revision or ''
end

local function version(id, number)
  return call('HGET', 'curated:versions', number .. ':' .. id)
end

local function drop_versions(id)
  local number = latest(id)
  while call('HDEL', 'curated:versions', number .. ':' .. id) == 1 do number = number - 1 end
  call('HDEL', 'curated:numbers', id)
end

-- `stamp` is JSON: when the change was saved, and its source.
local function add_version(id, line, retired, stamp)
  local number = latest(id) + 1
  local about = string.format('[%d,%s,%s]\n', number, tostring(retired), stamp)
  call('HSET', 'curated:versions', number .. ':' .. id, about .. line)
  call('HDEL', 'curated:versions', (number - MAX_VERSIONS) .. ':' .. id)
  call('HSET', 'curated:numbers', id, number .. ':' .. (retired and '' or revision_of(line)))
end

local function retire(id, line, stamp)
  local write = increase('writes')
  add_version(id, line, true, stamp)
  call('HDEL', 'curated', id)
  call('ZREM', 'curated:order', id)
  call('ZADD', 'curated:log', write, id)
  call('ZADD', 'curated:retired', write, id)
  if call('ZCARD', 'curated:retired') > MAX_RETIRED then
    local oldest, written = unpack(call('ZPOPMIN', 'curated:retired'))
    drop_versions(oldest)
    call('ZREM', 'curated:log', oldest)
    call('HSET', 'meta', 'log_floor', written)
  end
end

local function save_curated(id, record, write, stamp)
  local line, _, revision = line_of(record), latest(id)
  if revision ~= revision_of(line) then add_version(id, line, false, stamp) end
  call('HSET', 'curated', id, record)
  call('ZADD', 'curated:order', 'NX', write, id)
  call('ZADD', 'curated:log', write, id)
  call('ZREM', 'curated:retired', id)
end

local function add_applied(key)
  call('ZADD', 'curated:applied', increase('applied'), key)
  if call('ZCARD', 'curated:applied') > SPARE_APPLIED + 2 * call('HLEN', 'curated') then
    call('ZPOPMIN', 'curated:applied', 2)
  end
end

-- Moves a lot of pending changes into the main keys, and says whether there are more.
local function fold()
  if not is_pending() then return false end
  notice_evictions()
  local stamp, bytes = call('HGET', 'meta', 'pending_stamp'), 0
  for _ = 1, LOT do
    local id = bytes < LOT_BYTES and call('LPOP', 'pending:order')
    if not id then break end
    local record = call('HGET', 'pending', id)
    if record == '' then
      local old = call('HGET', 'curated', id)
      if old then retire(id, line_of(old), stamp) end
      call('HDEL', 'counts', '0:used:' .. id)
    elseif record then
      save_curated(id, record, increase('writes'), stamp)
      bytes = bytes + #record
    end
    call('HDEL', 'pending', id)
  end
  if not exists('pending:order') then
    for _, key in ipairs(call('LPOP', 'pending:applied', LOT) or {}) do add_applied(key) end
  end
  note_static_keys()
  return is_pending()
end

local function keep_staged(stage)
  for _, suffix in ipairs(IMPORT_KEYS) do call('EXPIRE', stage .. suffix, ABANDONED_SECONDS) end
  call('EXPIRE', stage .. ':wordings', ABANDONED_SECONDS)
end

-- Takes ids and their records in turn, and returns how many entries the tier gains.
function writes.stage(stage)
  local growth = 0
  for at = 2, #ARGV, 2 do
    local id, record = ARGV[at], ARGV[at + 1]
    call('HSET', stage, id, record)
    call('RPUSH', stage .. ':order', id)
    growth = growth + (record ~= '' and 1 or 0) - (curated_record(id) and 1 or 0)
  end
  keep_staged(stage)
  return growth
end

function writes.stage_applied(stage, ...)
  call('RPUSH', stage .. ':applied', ...)
  keep_staged(stage)
end

function writes.stage_wordings(stage, ...)
  call('HSET', stage .. ':wordings', ...)
  keep_staged(stage)
end

function always.unstage(stage)
  drop_import(stage)
  if not call('LPOS', 'imports', stage) then call('UNLINK', stage .. ':wordings') end
end

-- Returns nothing if an earlier import has to be folded first, the id and number of an entry that
-- is not at its base, or else the new generation.
function writes.commit(stage, size, applied, growth, stamp, bases)
  if is_pending() then return false end
  for id, base in pairs(cjson.decode(bases)) do
    if latest(id) ~= base then return { id, (latest(id)) } end
  end
  local sizes = {
    call('HLEN', stage), call('LLEN', stage .. ':order'), call('LLEN', stage .. ':applied'),
  }
  if table.concat(sizes, ' ') ~= table.concat({ size, size, applied }, ' ') then
    return redis.error_reply('ERR part of the import expired or was evicted, so none was written')
  end
  for _, suffix in ipairs(IMPORT_KEYS) do
    if call('PERSIST', stage .. suffix) == 1 then
      call('RENAME', stage .. suffix, ROOT .. 'pending' .. suffix)
    end
  end
  if exists(stage .. ':wordings') then
    call('LPUSH', 'imports', stage)
    call('LTRIM', 'imports', 0, IMPORTS_KEPT - 1)
  end
  call('HSET', 'meta', 'pending_size', call('HLEN', 'curated') + growth, 'pending_stamp', stamp)
  fold()
  return next_generation()
end

-- It runs on a full server too, since the import has been committed. No caller means out of turn.
function always.fold(caller)
  if caller == '' then return fold() and 1 or 0 end
  return in_turn('fold', caller, fold)
end

function reads.curated()
  local lines = {}
  for at, id in ipairs(ARGV) do lines[at] = curated_line(id) end
  return lines
end

function reads.curated_with_vectors()
  local records = {}
  for at, id in ipairs(ARGV) do records[at] = curated_record(id) end
  return records
end

-- What a replica needs next: the generation, the log's floor, how many changes are not yet folded,
-- how many are past `position`, and a lot of those, unless there are more than `most` in all.
function reads.follow(position, most)
  local after, changes, bytes = '(' .. position, {}, 0
  local pending = call('LLEN', 'pending:order')
  local backlog = call('ZCOUNT', 'curated:log', after, '+inf')
  if pending + backlog <= tonumber(most) then
    local range = { after, '+inf', 'BYSCORE', 'LIMIT', 0, LOT, 'WITHSCORES' }
    local log = call('ZRANGE', 'curated:log', unpack(range))
    for at = 1, #log, 2 do
      if bytes >= LOT_BYTES then break end
      local record = call('HGET', 'curated', log[at]) or ''
      table.insert(changes, { log[at], tonumber(log[at + 1]), record })
      bytes = bytes + #record
    end
  end
  local floor, width = unpack(call('HMGET', 'meta', 'log_floor', 'width'))
  return { GENERATION, tonumber(floor) or 0, tonumber(width) or 0, pending, backlog, changes }
end

-- From each of the latest large imports, newest first, the entries that have a wording.
function reads.imported_holders(wording)
  local found = {}
  for at, stage in ipairs(call('LRANGE', 'imports', 0, -1)) do
    found[at] = call('HGET', stage .. ':wordings', wording)
  end
  return found
end

-- These return nothing while an import is pending, and the caller folds it first.

-- As JSON, which a client reads many times faster than a long reply.
function reads.curated_ids(set)
  return not is_pending() and cjson.encode(call('ZRANGE', 'curated:' .. set, 0, -1))
end

function reads.applied(...)
  return not is_pending() and call('ZMSCORE', 'curated:applied', ...)
end

function reads.versions(id)
  if is_pending() then return false end
  local found = {}
  for number = latest(id), math.max(latest(id) - MAX_VERSIONS + 1, 1), -1 do
    table.insert(found, version(id, number))
  end
  return found
end

function reads.latest_versions()
  if is_pending() then return false end
  local found = {}
  for at, id in ipairs(ARGV) do found[at] = version(id, (latest(id))) end
  return found
end

function writes.put_versions(histories)
  if is_pending() then return false end
  notice_evictions()
  for _, history in ipairs(cjson.decode(histories)) do
    local id, number, revision, versions = unpack(history)
    drop_versions(id)
    for _, one in ipairs(versions) do
      call('HSET', 'curated:versions', one[1] .. ':' .. id, one[2])
    end
    call('HSET', 'curated:numbers', id, number .. ':' .. revision)
    if revision == '' then call('ZADD', 'curated:retired', increase('writes'), id) end
  end
  note_static_keys()
  return 1
end

-- Returns the name of a key that was evicted, if there is one.
function always.find_eviction()
  notice_evictions()
  return call('HGET', 'meta', 'missing')
end

-- Files entries again after an eviction. One whose record went is retired, and keeps its history.
function always.refile(stamp, ...)
  for _, id in ipairs({ ... }) do
    local record, number, revision = call('HGET', 'curated', id), latest(id)
    local last = version(id, number)
    if record then
      if not last then call('HSET', 'curated:numbers', id, number .. ':') end
      save_curated(id, record, call('ZSCORE', 'curated:log', id) or increase('writes'), stamp)
    elseif last and revision ~= '' then
      retire(id, string.match(last, '\n(.*)'), stamp)
    elseif last then
      call('ZADD', 'curated:retired', 'NX', increase('writes'), id)
    else
      call('ZREM', 'curated:order', id)
    end
  end
end

-- A new id has every process open the store again, and apply `curated=` if the records went.
function always.end_refiling(id)
  if call('HEXISTS', 'meta', 'missing:curated') == 1 then call('UNLINK', 'curated:applied') end
  for _, key in ipairs(STATIC_KEYS) do call('HDEL', 'meta', 'missing:' .. key) end
  call('HDEL', 'meta', 'missing')
  call('HSET', 'meta', 'id', id)
  note_static_keys()
end
