#!lua flags=allow-oom
-- True for the first process to ask in each hour.
return call('HGET', 'meta', 'hour') ~= ARGV[1] and call('HSET', 'meta', 'hour', ARGV[1]) >= 0
