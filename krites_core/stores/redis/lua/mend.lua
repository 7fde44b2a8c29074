#!lua flags=allow-oom
-- uses: vectors entries turns
-- Checks the next few records against their vector sets. There is more to do if any was missing.
local AT_ONCE = 32

local function sweep(hash, mend)
  local field, mended = 'swept:' .. hash, false
  local from = call('HGET', 'meta', field) or '0'
  local cursor, page = unpack(call('HSCAN', hash, from, 'COUNT', AT_ONCE))
  if cursor ~= from then call('HSET', 'meta', field, cursor) end
  for at = 1, #page, 2 do mended = mend(page[at], page[at + 1]) or mended end
  return mended
end

local function mend_wording(wording, vector)
  return not call('VEMB', 'curated:index', wording, 'RAW')
    and add_vector('curated:index', wording, vector)
end

local function mend_entry(key, partition)
  return not call('VEMB', 'entries:index:' .. partition, key, 'RAW')
    and index_entry(key, call('HGET', 'entries', key) or '', partition)
end

return in_turn('mend', ARGV[1], function()
  local static = sweep('curated:vectors', mend_wording)
  return sweep('entries:partition', mend_entry) or static
end)
