#!lua flags=no-writes
return call(unpack(ARGV))
