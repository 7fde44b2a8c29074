#!lua
-- uses: cases
local key, record, tenant, replaces, weight, queued_at, asks, attempts, capacity = unpack(ARGV)
if bump_case(key, 1) then return 'known' end
local case = {
  weight = weight, asks = tonumber(asks), attempts = tonumber(attempts), state = 'open',
  replaces = replaces,
}
local room, outcome = capacity - call('HLEN', 'cases:state'), 'queued'
if room < 1 then
  outcome = 'dropped'
  local lower, most = string.format('(%.17g', score_of(case)), math.min(1 - room, LOT)
  local worst = call('ZRANGE', 'cases:unleased', '+inf', lower, 'BYSCORE', 'REV', 'LIMIT', 0, most)
  for _, member in ipairs(worst) do
    remove_case(key_of(member))
    unfile(member)
  end
  if room + #worst < 1 then return outcome end
end
case.id = call('XADD', 'cases', '*', 'record', record)
case.member = string.format('%020.6f:%015d:', queued_at, increase('cases')) .. key
call('HSET', 'cases:tenant', key, tenant)
call('ZADD', 'cases:since', queued_at, key)
save_case(case)
return outcome
