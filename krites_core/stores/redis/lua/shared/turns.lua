-- A long job is carried on by one process at a time. If a whole fleet joined in, each request would
-- wait behind one lot from every process.

local TURN_MILLISECONDS = 500

-- Runs one lot of `work`, which says whether there is more.
-- Returns 1 if there is, 0 if not, and -1 if it is another caller's turn.
local function in_turn(job, caller, work)
  local key = 'turn:' .. job
  local holder = call('GET', key)
  if holder and holder ~= caller then return -1 end
  if work() then return call('SET', key, caller, 'PX', TURN_MILLISECONDS) and 1 end
  if holder then call('DEL', key) end
  return 0
end
