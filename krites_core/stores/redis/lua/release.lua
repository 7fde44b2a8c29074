#!lua flags=allow-oom
-- uses: cases
local key, token, due, failures, state = unpack(ARGV)
local case = held_case(key, token)
if case then
  case.token, case.due, case.attempts, case.state = nil, due, case.attempts + failures, state
  save_case(case)
end
