-- A pending import overrides the main keys. There, "" stands for a retired entry.

local IMPORT_KEYS = { '', ':order', ':keys', ':wordings', ':vectors' }

local function curated_record(id)
  local record = call('HGET', 'pending', id) or call('HGET', 'curated', id)
  return record ~= '' and record
end

local function wording_members(wording)
  local last, first = '(' .. wording .. ';', '[' .. wording .. ':'
  return call('ZRANGE', 'curated:wordings', last, first, 'BYLEX', 'REV')
end

-- The entries that have a wording, the one written last first.
local function curated_ids(wording)
  local ids = { call('HGET', 'pending:wordings', wording) or nil }
  for _, member in ipairs(wording_members(wording)) do
    local id = string.match(member, '^%x+:%d+:(.*)')
    if id ~= ids[1] and call('HEXISTS', 'pending', id) == 0 then table.insert(ids, id) end
  end
  return ids
end

local function drop_import(name)
  for _, suffix in ipairs(IMPORT_KEYS) do call('UNLINK', name .. suffix) end
end
