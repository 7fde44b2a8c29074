#!lua flags=allow-oom
-- uses: vectors entries
remove_entries(ARGV)
