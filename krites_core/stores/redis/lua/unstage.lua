#!lua flags=allow-oom
-- uses: curated
drop_import(ARGV[1])
