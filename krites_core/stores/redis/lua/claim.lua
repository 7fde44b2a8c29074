#!lua
-- uses: cases
-- A full server refuses this, so no call is paid for whose verdict could not be kept.
local token, now, lease_until = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local day_seconds, per_day, gap = ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])

-- Counts one call against the limits, or says why it has to wait.
local function charge()
  local day = math.floor(now / day_seconds)
  local spent = call('HMGET', 'meta', 'day', 'calls', 'next_call_at')
  local calls = tonumber(spent[1]) == day and tonumber(spent[2]) or 0
  local allowed_at = tonumber(spent[3]) or 0
  if per_day and calls >= per_day then return { 'daily', (day + 1) * day_seconds } end
  -- A time further off than one gap was set by a clock that has since gone back.
  if gap and now < allowed_at and allowed_at <= now + gap + 60 then return { 'rate', spent[3] } end
  call('HSET', 'meta', 'day', day, 'calls', calls + 1, 'next_call_at', now + (gap or 0))
end

local function case_of(member)
  local case = load_case(key_of(member))
  if case and case.member == member then return case end
  if not case then remove_case(key_of(member)) end
  unfile(member)
end

for _, set in ipairs({ 'cases:leased', 'cases:open', 'cases:revived' }) do
  for _, member in ipairs(due_members(set, now, LOT)) do
    local case = case_of(member)
    call('ZREM', set, member)
    if case then call('ZADD', 'cases:ready', score_of(case), member) end
  end
end

while lowest_score('cases:ready') do
  local case = case_of(call('ZRANGE', 'cases:ready', 0, 0)[1])
  if case then
    local wait = charge()
    if wait then return wait end
    if case.state ~= 'open' then case.attempts = 0 end
    case.token, case.due, case.state = token, lease_until, 'open'
    save_case(case)
    return { 'claimed', key_of(case.member), case_record(case) }
  end
end
local backoff, lease = lowest_score('cases:open'), lowest_score('cases:leased')
return backoff and { 'backoff', backoff } or lease and { 'leased', lease } or { 'empty' }
