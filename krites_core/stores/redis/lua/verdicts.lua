-- Verdicts. Tenants hold them in two parts: `judged` by a judge, and `decided` by a person.
--
--   verdicts         hash: key -> a line of JSON, then its vector
--   verdicts:order   sorted set, by position          verdicts:forms   index by form and position

local function remove_verdict(key)
  call('ZREM', 'verdicts:order', key)
  unfile('verdicts:forms', key)
  let_go('judged', key)
  let_go('decided', key)
  return call('HDEL', 'verdicts', key)
end

local function put_verdict(position, key, record, tenant, part, form)
  remove_verdict(key)
  call('HSET', 'verdicts', key, record)
  call('ZADD', 'verdicts:order', position, key)
  hold(part, key, tenant, sortable(position), position)
  if form ~= '' then file('verdicts:forms', key, form .. ':' .. sortable(position)) end
end

local function newest_with_form(forms)
  local newest
  for _, form in ipairs(forms) do
    local member = filed_last('verdicts:forms', form, 0, 1)[1]
    local placed = member and string.sub(member, #form + 2)
    if placed and not (newest and newest > placed) then newest = placed end
  end
  return newest and call('HGET', 'verdicts', key_of(newest)) or false
end

-- After these come the arguments of `enqueue`, empty if there is no follow-up, and then those of
-- `put_entry` if there is a pointer.
function writes.settle(key, record, tenant, part, form, own_form, capacity, token, revisions)
  if token ~= '' and not held_case(key, token) then return 0 end
  for id, revision in pairs(cjson.decode(revisions)) do
    if revision_of(curated_line(id) or '') ~= revision then return 0 end
  end
  local case = load_case(key)
  remove_case(key)
  put_verdict(increase('position'), key, record, tenant, part, form)
  local excess = evict('judged', call('ZCARD', 'verdicts:order') - capacity, remove_verdict)
  if part == 'decided' then
    if held_in('judged') == 0 then evict('decided', excess, remove_verdict) end
    for _, member in ipairs(filed('complaints', own_form, -1)) do
      unfile('complaints', key_of(member))
    end
  end
  if ARGV[13] then
    if case then remove_entry(case.replaces) end
    put_entry(unpack(ARGV, 13))
  else
    remove_entry(key)
  end
  if ARGV[10] ~= '' then enqueue(unpack(ARGV, 10, 12)) end
  return 1
end

-- Takes ZRANGE's arguments for the positions wanted.
function reads.verdicts(...)
  local order, page = call('ZRANGE', 'verdicts:order', ...), {}
  for at = 1, #order, 2 do
    table.insert(page, { tonumber(order[at + 1]), call('HGET', 'verdicts', order[at]) or '' })
  end
  return page
end

function always.withdraw(key)
  if call('HEXISTS', 'entries:target', key) == 1 then remove_entry(key) end
  if remove_verdict(key) == 1 then note_erasure() end
end
