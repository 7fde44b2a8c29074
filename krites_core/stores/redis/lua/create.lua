#!lua
local id, format = unpack(ARGV)
if call('EXISTS', 'meta') == 0 then
  call('HSET', 'meta', 'id', id, 'format', format, 'generation', 0, 'erasures', 0)
end
