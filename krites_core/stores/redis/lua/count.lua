#!lua flags=allow-oom
-- A full server still counts, or its own faults would go unseen.
for at = 1, #ARGV, 2 do call('HINCRBYFLOAT', 'counts', ARGV[at], ARGV[at + 1]) end
