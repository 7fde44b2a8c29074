#!lua flags=no-writes
-- uses: vectors curated
local found, seen = {}, {}
search('curated:index', ARGV[1], -1, tonumber(ARGV[2]), function(wording)
  local new, vector = 0, call('HGET', 'curated:vectors', wording) or ''
  for _, id in ipairs(curated_ids(wording)) do
    table.insert(found, { curated_record(id) or '', wording, vector })
    if not seen[id] then new, seen[id] = new + 1, true end
  end
  return new
end)
return found
