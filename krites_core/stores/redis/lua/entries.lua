#!lua flags=no-writes
-- uses: vectors entries
local now, found = table.remove(ARGV, 1), {}
for at, key in ipairs(ARGV) do found[at] = live_entry(key, now) end
return found
