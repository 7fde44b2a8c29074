#!lua flags=allow-oom
-- uses: vectors entries turns
local caller, now = unpack(ARGV)
return in_turn('expire', caller, function()
  return remove_entries(due_members('entries:expiry', now, LOT)) == LOT
end)
