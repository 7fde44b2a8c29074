#!lua flags=allow-oom
-- uses: vectors entries
-- Says whether more may have expired.
return remove_entries(due_members('entries:expiry', ARGV[1], LOT)) == LOT
