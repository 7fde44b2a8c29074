#!lua
call('LPUSH', 'sightings', ARGV[1])
call('LTRIM', 'sightings', 0, ARGV[2] - 1)
