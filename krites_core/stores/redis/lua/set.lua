#!lua
local command, name, value = unpack(ARGV)
call(command, 'meta', name, value)
return call('HGET', 'meta', name)
