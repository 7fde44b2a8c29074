-- The stream holds each case's record, and `cases:state` what changes: asks, attempts, due, token
-- and state (open, parked, or revived by a new ask). A consumer group would hand cases out in the
-- order they came, so sorted sets do that:
--
--   unleased, ready        by negated rank: what a full queue may drop, and what may be claimed
--   leased, open, revived  by the time it is due, when a claim moves it to ready
--
-- Their members start with the time queued, so the oldest wins a tie. Times and weights stay
-- strings, since JSON here keeps only 14 digits.

local CASE_SETS = { 'cases:unleased', 'cases:ready', 'cases:leased', 'cases:open', 'cases:revived' }

local function key_of(member)
  return string.match(member, '^[^:]*:%d+:(.*)')
end

local function load_case(key)
  local sound, case = pcall(cjson.decode, call('HGET', 'cases:state', key))
  return sound and type(case) == 'table' and case.member ~= nil and case
end

local function held_case(key, token)
  local case = load_case(key)
  return case and case.token == token and case
end

local function case_record(case)
  local item = call('XRANGE', 'cases', case.id, case.id)[1]
  return { item and item[2][2] or '', case.asks, case.attempts }
end

local function score_of(case)
  return -case.weight * case.asks / 4 ^ case.attempts
end

local function unfile(member)
  for _, set in ipairs(CASE_SETS) do call('ZREM', set, member) end
end

local function save_case(case)
  call('HSET', 'cases:state', key_of(case.member), cjson.encode(case))
  unfile(case.member)
  if case.token then return call('ZADD', 'cases:leased', case.due, case.member) end
  call('ZADD', 'cases:unleased', score_of(case), case.member)
  if not case.due then return call('ZADD', 'cases:ready', score_of(case), case.member) end
  if case.state ~= 'parked' then call('ZADD', 'cases:' .. case.state, case.due, case.member) end
end

local function bump_case(key, asks)
  local case = load_case(key)
  if case then
    case.asks = case.asks + asks
    if case.state == 'parked' then case.state = 'revived' end
    save_case(case)
  end
  return case
end

local function remove_case(key)
  local case = load_case(key)
  if case then
    call('XDEL', 'cases', case.id)
    unfile(case.member)
  end
  call('HDEL', 'cases:state', key)
  call('HDEL', 'cases:tenant', key)
  call('ZREM', 'cases:since', key)
end
