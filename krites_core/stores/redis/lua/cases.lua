-- The judge's queue and its budget. budget.py decides whether a call may be made.
--
--   cases          hash: key -> a line of JSON, then its vector
--   cases:state    hash: key -> JSON of what changes. Times and weights are strings in it, since
--                  JSON here keeps only 14 digits.
--   cases:since    sorted set, by the time queued     cases:why   hash: why -> how many
--   cases:leased, :open, :revived   sorted sets, by the time due, when a case becomes ready
--   cases:ready    index by lane and tenant, best first
--   cases:lanes    set. A lane holds the cases that a judge passes over together: those with the
--                  same abstentions, and asked either once or more.
--   cases:turns:<lane>   sorted set of tenants, by today's calls and then by their best case
--   cases:calls    hash: tenant -> today's calls      budget      hash: day -> calls

local WAITING_SETS = { leased = 'cases:leased', open = 'cases:open', revived = 'cases:revived' }

local function load_case(key)
  local sound, case = pcall(cjson.decode, call('HGET', 'cases:state', key))
  return sound and type(case) == 'table' and case.key == key and case
end

local function held_case(key, token)
  local case = load_case(key)
  return case and case.token == token and case
end

local function case_record(key)
  local state = call('HGET', 'cases:state', key)
  return state and { call('HGET', 'cases', key) or '', state }
end

local function rank_of(case)
  return case.weight * case.asks / 4 ^ case.attempts
end

-- Digits that sort as the rank does.
local function rank_digits(case)
  return string.format(string.rep('%03d', 8), string.byte(struct.pack('>d', rank_of(case)), 1, 8))
end

local function reversed(digits)
  return (string.gsub(digits, '%d', function(digit) return 9 - digit end))
end

local function calls_for(tenant)
  return tonumber(call('HGET', 'cases:calls', tenant)) or 0
end

local function best_ready(lane_id, tenant)
  local member = filed('cases:ready', lane_id .. ':' .. tenant, 1)[1]
  return member and key_of(member)
end

local function update_turn(lane_id, tenant)
  local key = best_ready(lane_id, tenant)
  if not key then return call('ZREM', 'cases:turns:' .. lane_id, tenant) end
  local case = load_case(key)
  local score = calls_for(tenant) + 1 / (2 + (case and rank_of(case) or 0))
  call('ZADD', 'cases:turns:' .. lane_id, score, tenant)
end

local function unschedule(key)
  for _, set in pairs(WAITING_SETS) do call('ZREM', set, key) end
  local place = unfile('cases:ready', key)
  if place then update_turn(string.match(place, '^(%x+):(%x+)')) end
end

local function make_ready(case)
  local lane = (case.asks == 1 and '1' or 'n') .. case.abstained
  local lane_id, order = redis.sha1hex(lane), reversed(rank_digits(case)) .. case.since
  call('SADD', 'cases:lanes', lane)
  file('cases:ready', case.key, lane_id .. ':' .. case.tenant .. ':' .. order)
  update_turn(lane_id, case.tenant)
end

local function save_case(case, stamp)
  call('HSET', 'cases:state', case.key, cjson.encode(case))
  local order = (case.for_people and '1' or '0') .. rank_digits(case) .. reversed(case.since)
  hold('cases', case.key, case.tenant, case.token and KEPT or order, stamp)
  unschedule(case.key)
  if case.for_people or case.state == 'parked' then return end
  if not case.due then return make_ready(case) end
  call('ZADD', WAITING_SETS[case.token and 'leased' or case.state], case.due, case.key)
end

local function count_why(why, change)
  if call('HINCRBY', 'cases:why', why, change) <= 0 then call('HDEL', 'cases:why', why) end
end

local function remove_case(key)
  local case = load_case(key)
  if case then count_why(case.why, -1) end
  unschedule(key)
  let_go('cases', key)
  call('HDEL', 'cases', key)
  call('HDEL', 'cases:state', key)
  call('ZREM', 'cases:since', key)
end

local function bump(case, asks)
  case.asks = case.asks + asks
  if case.state == 'parked' then case.state = 'revived' end
end

local function enqueue(record, state, capacity)
  local case = cjson.decode(state)
  local known = load_case(case.key)
  if known then
    bump(known, 1)
    if case.urgency > known.urgency then
      count_why(known.why, -1)
      count_why(case.why, 1)
      for _, name in ipairs({ 'why', 'urgency', 'for_people', 'audits', 'weight' }) do
        known[name] = case[name]
      end
      if case.forecast ~= '' then known.forecast = case.forecast end
      if case.for_people then known.token = nil end
    end
    save_case(known)
    return 'known'
  end
  local number = increase('cases')
  call('HSET', 'cases', case.key, record)
  call('ZADD', 'cases:since', case.since, case.key)
  case.since = string.format('%020.6f', case.since) .. sortable(number)
  count_why(case.why, 1)
  save_case(case, number)
  local excess = held_in('cases') - capacity
  if excess <= 0 then return 'queued' end
  evict('cases', excess, remove_case)
  return 'dropped'
end

local function clear_cases()
  for _, lane in ipairs(call('SMEMBERS', 'cases:lanes')) do
    call('UNLINK', 'cases:turns:' .. redis.sha1hex(lane))
  end
  for _, set in pairs(WAITING_SETS) do call('UNLINK', set) end
  unlink({ 'cases', 'cases:state', 'cases:since', 'cases:why', 'cases:lanes' })
  unlink({ 'cases:ready', 'cases:ready:places' })
  unlink(holding_keys('cases'))
end

local function count_calls(day, tenant, calls)
  if call('HINCRBY', 'budget', day, calls) < 0 then call('HSET', 'budget', day, 0) end
  if call('HINCRBY', 'cases:calls', tenant, calls) <= 0 then call('HDEL', 'cases:calls', tenant) end
  for _, lane in ipairs(call('SMEMBERS', 'cases:lanes')) do
    update_turn(redis.sha1hex(lane), tenant)
  end
end

local function start_day(day)
  if call('HSETNX', 'budget', day, 0) == 0 then return end
  for _, other in ipairs(call('HKEYS', 'budget')) do
    if math.abs(other - day) > DAYS_KEPT then call('HDEL', 'budget', other) end
  end
  call('UNLINK', 'cases:calls')
  for _, lane in ipairs(call('SMEMBERS', 'cases:lanes')) do
    local turns = 'cases:turns:' .. redis.sha1hex(lane)
    local served = call('ZRANGE', turns, 1, '+inf', 'BYSCORE', 'WITHSCORES')
    for at = 1, #served, 2 do call('ZADD', turns, served[at + 1] % 1, served[at]) end
  end
end

local function is_due(case, now)
  local due = tonumber(case.due) or now
  if case.for_people or case.state == 'parked' then return false end
  return due <= now or (case.state == 'open' and due > now + FURTHEST_DUE_SECONDS)
end

local function wake_due_cases(now)
  for name, set in pairs(WAITING_SETS) do
    local furthest = string.format('(%f', now + FURTHEST_DUE_SECONDS)
    local too_far = name ~= 'revived' and scored(set, furthest, '+inf', LOT) or {}
    for _, keys in ipairs({ scored(set, '-inf', now, LOT), too_far }) do
      for _, key in ipairs(keys) do
        local case = load_case(key)
        call('ZREM', set, key)
        if case then make_ready(case) else remove_case(key) end
      end
    end
  end
end

-- The best case of the tenant whose turn it is, among those that `wanted` accepts.
local function best_in_lane(lane_id, now, wanted)
  local turns, least = 'cases:turns:' .. lane_id, 0
  while true do
    local tenant = scored(turns, least, '+inf', 1)[1]
    if not tenant then return end
    local key = best_ready(lane_id, tenant)
    local case = key and load_case(key)
    if not case then
      if key then
        call('ZREM', 'cases:ready', filed('cases:ready', lane_id .. ':' .. tenant, 1)[1])
        remove_case(key)
      end
      update_turn(lane_id, tenant)
    elseif not is_due(case, now) then
      -- A process whose clock is ahead made it ready.
      save_case(case)
    elseif wanted(case) then
      return case
    else
      least = math.floor(call('ZSCORE', turns, tenant)) + 1
    end
  end
end

local function best_case(now, judge, wanted)
  local best, first
  for _, lane in ipairs(call('SMEMBERS', 'cases:lanes')) do
    local lane_id = redis.sha1hex(lane)
    local case = not string.find(lane, judge, 1, true) and best_in_lane(lane_id, now, wanted)
    local order = case
      and sortable(calls_for(case.tenant)) .. reversed(rank_digits(case)) .. case.since
    if case and not (first and first < order) then best, first = case, order end
    if not exists('cases:turns:' .. lane_id) then call('SREM', 'cases:lanes', lane) end
  end
  return best
end

local function why_wait(key, wanted)
  for _, pair in ipairs({ { 'backoff', 'cases:open' }, { 'leased', 'cases:leased' } }) do
    local reason, set = unpack(pair)
    for _, waiting in ipairs(key ~= '' and { key } or call('ZRANGE', set, 0, LOT)) do
      local case, due = load_case(waiting), call('ZSCORE', set, waiting)
      if case and due and wanted(case) then return { reason, due } end
    end
  end
  return { 'empty' }
end

-- The first half of a claim: the next case and what has been spent, or why there is none.
function always.peek(now, day, judge, least_rank, key)
  local function wanted(case)
    local ranked = case.asks > 1 or rank_of(case) >= tonumber(least_rank)
    return ranked and not string.find(case.abstained, judge, 1, true)
  end
  now = tonumber(now)
  wake_due_cases(now)
  if exists('cases:state') then start_day(day) end
  local case
  if key == '' then case = best_case(now, judge, wanted) else case = load_case(key) end
  if not (case and is_due(case, now) and wanted(case)) then return why_wait(key, wanted) end
  local tenants = 0
  for _, part in ipairs(PARTS) do tenants = math.max(tenants, call('ZCARD', part .. ':holders')) end
  local charges, next_call_at = unpack(call('HMGET', 'meta', 'charges', 'next_call_at'))
  local calls = tonumber(call('HGET', 'budget', day))
  local own_calls = calls_for(case.tenant)
  return { 'due', case.key, charges or '', tenants, calls, own_calls, next_call_at or 0 }
end

-- The second half. It returns nothing if another process has been charged since the first. A full
-- server refuses it, so no call is paid for whose verdict could not be kept.
function writes.lease(key, charges, token, now, day, lease_until, next_call_at)
  local case = load_case(key)
  if (call('HGET', 'meta', 'charges') or '') ~= charges then return false end
  if not (case and is_due(case, tonumber(now))) then return false end
  if case.state ~= 'open' then case.attempts = 0 end
  case.token, case.due, case.state, case.day = token, lease_until, 'open', day
  save_case(case)
  increase('charges')
  call('HSET', 'meta', 'next_call_at', next_call_at)
  count_calls(day, case.tenant, 1)
  return case_record(key)
end

function writes.enqueue(record, state, capacity)
  return enqueue(record, state, capacity)
end

function always.bump()
  for at = 1, #ARGV, 2 do
    local case = load_case(ARGV[at])
    if case then
      bump(case, ARGV[at + 1])
      save_case(case)
    end
  end
end

function always.renew(lease_until)
  for at = 2, #ARGV, 2 do
    local case = held_case(ARGV[at], ARGV[at + 1])
    if case then
      case.due = lease_until
      save_case(case)
    end
  end
end

function always.release(key, token, due, failures, state, abstained)
  local case = held_case(key, token)
  if case then
    case.token, case.due, case.attempts = nil, due, case.attempts + failures
    case.state, case.abstained = state, abstained
    save_case(case)
  end
end

function always.dismiss(key, token)
  local case = held_case(key, token)
  if case then
    remove_case(key)
    count_calls(case.day, case.tenant, -1)
  end
end

function reads.cases()
  local found = {}
  for at, key in ipairs(ARGV) do found[at] = case_record(key) end
  return found
end
