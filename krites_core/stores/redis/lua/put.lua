#!lua
-- uses: vectors entries
local unless, now = ARGV[1], ARGV[#ARGV]
if unless ~= '' and live_entry(unless, now) then return 0 end
put_entry(unpack(ARGV, 2))
return 1
