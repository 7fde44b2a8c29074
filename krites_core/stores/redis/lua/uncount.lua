#!lua flags=allow-oom
call('HDEL', 'counts', unpack(ARGV))
