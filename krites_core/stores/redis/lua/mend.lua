#!lua flags=allow-oom
-- uses: vectors entries
-- Checks the next few records against their vector sets, and returns how many it had to put back.
local AT_ONCE = 32
local mended = 0

local function sweep(hash, mend)
  local field = 'swept:' .. hash
  local cursor, page = unpack(call('HSCAN', hash, call('HGET', 'meta', field) or 0, 'COUNT', AT_ONCE))
  if cursor ~= (call('HGET', 'meta', field) or '0') then call('HSET', 'meta', field, cursor) end
  for at = 1, #page, 2 do
    if mend(page[at], page[at + 1]) then mended = mended + 1 end
  end
end

sweep('curated:vectors', function(wording, vector)
  return not call('VEMB', 'curated:index', wording, 'RAW') and add_vector('curated:index', wording, vector)
end)
sweep('entries:partition', function(key, partition)
  return not call('VEMB', 'entries:index:' .. partition, key, 'RAW')
    and index_entry(key, call('HGET', 'entries', key) or '', partition)
end)
return mended
