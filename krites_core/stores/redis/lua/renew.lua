#!lua flags=allow-oom
-- uses: cases
for at = 2, #ARGV, 2 do
  local case = held_case(ARGV[at], ARGV[at + 1])
  if case then
    case.due = ARGV[1]
    save_case(case)
  end
end
