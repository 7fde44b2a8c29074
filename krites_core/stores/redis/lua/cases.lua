#!lua flags=no-writes
-- uses: cases
local found = {}
for at, key in ipairs(ARGV) do
  local case = load_case(key)
  found[at] = case and case_record(case)
end
return found
