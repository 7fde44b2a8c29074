#!lua flags=allow-oom
-- uses: cases
local key, token = unpack(ARGV)
if held_case(key, token) then
  remove_case(key)
  if call('HINCRBY', 'meta', 'calls', -1) < 0 then increase('calls') end
end
