-- From format 1 to format 2. migration.py describes the steps. What is still to be moved is listed
-- in the sorted sets old:curated, old:entries, old:cases and old:verdicts.

local OLD_KEYS = {
  'curated:members', 'curated:vectors', 'curated:wordings', 'curated:index', 'entries:tenant',
  'cases:tenant', 'cases:unleased', 'verdicts:tenant', 'verdicts:judged',
  'old:stream', 'old:state', 'old:vectors',
}

local function rename(key, to)
  if exists(key) then call('RENAME', key, ROOT .. to) end
end

-- An import that format 1 had committed, and not yet moved into its main keys.
local function finish_import()
  for _, id in ipairs(call('LRANGE', 'pending:order', 0, -1)) do
    local record, write = call('HGET', 'pending', id), increase('writes')
    if record == '' then
      call('HDEL', 'curated', id)
      call('ZREM', 'curated:order', id)
      call('HDEL', 'counts', '0:used:' .. id)
    elseif record then
      call('HSET', 'curated', id, record)
      call('HSET', 'curated:members', id, ':' .. write .. ':')
      call('ZADD', 'curated:order', 'NX', write, id)
    end
  end
  rename('pending:vectors', 'old:vectors')
  unlink({ 'pending', 'pending:order', 'pending:keys', 'pending:wordings' })
end

-- The new id shuts out every process of the older release, at its next call.
function always.begin_migration(id, format, drop_policy)
  finish_import()
  call('COPY', 'curated:order', ROOT .. 'old:curated')
  call('COPY', 'verdicts:order', ROOT .. 'old:verdicts')
  rename('entries:used', 'old:entries')
  rename('cases:since', 'old:cases')
  rename('cases', 'old:stream')
  rename('cases:state', 'old:state')
  unlink({ 'cases:ready', 'cases:leased', 'cases:open', 'cases:revived' })
  local day, calls = unpack(call('HMGET', 'meta', 'day', 'calls'))
  if day and calls then call('HSET', 'budget', day, calls) end
  call('HDEL', 'meta', 'day', 'calls', 'swept:curated:vectors', 'swept:entries:partition')
  if drop_policy == '1' then call('HDEL', 'meta', 'policy') end
  call('HSET', 'meta', 'id', id, 'format', format, 'migrating', 1)
  next_generation()
end

-- The next lot of one part: each key, with its record and whatever else that needs.
function reads.next_to_migrate(part)
  local lot = {}
  for at, key in ipairs(call('ZRANGE', 'old:' .. part, 0, LOT - 1)) do
    if part == 'cases' then
      local state = call('HGET', 'old:state', key) or ''
      local id = string.match(state, '"id":"([%d-]+)"')
      local item = id and call('XRANGE', 'old:stream', id, id)[1]
      lot[at] = { key, item and item[2][2] or '', state }
    else
      lot[at] = { key, call('HGET', part, key) or '' }
    end
  end
  return lot
end

function reads.old_vectors()
  local vectors = {}
  for at, wording in ipairs(ARGV) do
    vectors[at] = call('HGET', 'old:vectors', wording) or call('HGET', 'curated:vectors', wording)
  end
  return vectors
end

local moves = {}

function moves.curated(id, record, applied, stamp)
  local write = string.match(call('HGET', 'curated:members', id) or '', ':(%d+):')
  save_curated(id, record, tonumber(write) or increase('writes'), stamp)
  add_applied(applied)
end

function moves.entry(key, tenant, question)
  use_entry(key, tenant)
  if question ~= '' then file('entries:asked', key, question .. ':') end
end

function moves.verdict(key, ...)
  put_verdict(tonumber(call('ZSCORE', 'verdicts:order', key)), key, ...)
end

function moves.case(key, record, state)
  if not load_case(key) then enqueue(record, state, math.huge) end
end

function moves.abstention(key, ...)
  remove_verdict(key)
  moves.case(key, ...)
end

function moves.damaged(key, part)
  if part == 'curated' then
    call('HDEL', 'curated', key)
    call('ZREM', 'curated:order', key)
  end
  if part == 'entries' then remove_entry(key) end
  if part == 'verdicts' then remove_verdict(key) end
end

-- Takes six arguments for each record: its move, its key, and four for the move. One that another
-- process has moved already is left alone.
function always.migrate(part)
  for at = 2, #ARGV, 6 do
    if call('ZREM', 'old:' .. part, ARGV[at + 1]) == 1 then
      moves[ARGV[at]](unpack(ARGV, at + 1, at + 5))
    end
  end
end

function always.end_migration()
  if call('HDEL', 'meta', 'migrating') == 1 then
    unlink(OLD_KEYS)
    note_static_keys()
  end
end
