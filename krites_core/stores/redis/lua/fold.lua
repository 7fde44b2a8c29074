#!lua flags=allow-oom
-- uses: vectors curated turns
-- Moves a few pending changes into the main keys. It runs on a full server too, since the import
-- has been committed.
local WORDINGS_AT_ONCE = 16

local function add_wording(wording)
  local vector = call('HGET', 'pending:vectors', wording)
  if vector and vector ~= call('HGET', 'curated:vectors', wording) then
    call('HSET', 'curated:vectors', wording, vector)
    add_vector('curated:index', wording, vector)
  end
end

local function fold(id)
  local record, old = call('HGET', 'pending', id), call('HGET', 'curated:members', id)
  local write, members = increase('writes'), {}
  if not record then return 1 end
  for wording in string.gmatch(call('HGET', 'pending:keys', id) or '', '%x+') do
    table.insert(members, string.format('%s:%015d:', wording, write))
    call('ZADD', 'curated:wordings', 0, members[#members] .. id)
    add_wording(wording)
  end
  for member, wording in string.gmatch(old or '', '((%x+):%d+:)') do
    call('ZREM', 'curated:wordings', member .. id)
    if #wording_members(wording) == 0 then
      call('HDEL', 'curated:vectors', wording)
      call('VREM', 'curated:index', wording)
    end
  end
  if record == '' then
    call('HDEL', 'curated', id)
    call('HDEL', 'curated:members', id)
    call('ZREM', 'curated:order', id)
    call('HDEL', 'counts', '0:used:' .. id)
  else
    call('HSET', 'curated', id, record)
    call('HSET', 'curated:members', id, table.concat(members, ' '))
    call('ZADD', 'curated:order', 'NX', write, id)
  end
  call('HDEL', 'pending', id)
  return math.max(#members, 1)
end

return in_turn('fold', ARGV[1], function()
  local work = 0
  while work < WORDINGS_AT_ONCE do
    local id = call('LPOP', 'pending:order')
    if not id then break end
    work = work + fold(id)
  end
  local more = call('EXISTS', 'pending:order') == 1
  if work > 0 and not more then drop_import('pending') end
  return more
end)
