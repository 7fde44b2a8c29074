#!lua flags=no-writes
-- uses: vectors entries
local vector, floor, count, now = unpack(ARGV)
local found = {}
for at = 5, #ARGV do
  search('entries:index:' .. ARGV[at], vector, floor, tonumber(count), function(key)
    local entry = live_entry(key, now)
    if entry then table.insert(found, entry) end
    return entry and 1 or 0
  end)
end
return found
