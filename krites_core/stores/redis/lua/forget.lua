#!lua flags=allow-oom
-- uses: vectors entries cases verdicts
-- Erases a tenant from one page of one part, and returns the cursor of the next.
local tenant, part, cursor = unpack(ARGV)
local remove = ({ cases = remove_case, verdicts = remove_verdict, entries = remove_entry })[part]
local next_cursor, page = unpack(call('HSCAN', part .. ':tenant', cursor, 'COUNT', LOT))
for at = 1, #page, 2 do
  if page[at + 1] == tenant then remove(page[at]) end
end
return next_cursor
