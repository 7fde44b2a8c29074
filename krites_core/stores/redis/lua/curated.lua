#!lua flags=no-writes
-- uses: curated
local records = {}
for at, id in ipairs(ARGV) do records[at] = curated_record(id) end
return records
