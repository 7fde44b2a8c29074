#!lua flags=allow-oom
-- uses: cases
for at = 1, #ARGV, 2 do bump_case(ARGV[at], ARGV[at + 1]) end
