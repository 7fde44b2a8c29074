#!lua
-- uses: curated vectors entries cases verdicts
local key, record, tenant, by_person, capacity, token, revisions, pointer = unpack(ARGV)
if token ~= '' and not held_case(key, token) then return 0 end
for id, revision in pairs(cjson.decode(revisions)) do
  local field = '"revision":"' .. revision .. '"'
  if not string.find(curated_record(id) or '', field, 1, true) then return 0 end
end

local case, position = load_case(key), increase('position')
remove_case(key)
remove_verdict(key)
call('HSET', 'verdicts', key, record)
call('HSET', 'verdicts:tenant', key, tenant)
call('ZADD', 'verdicts:order', position, key)
if by_person == '0' then call('ZADD', 'verdicts:judged', position, key) end
for _, set in ipairs({ 'verdicts:judged', 'verdicts:order' }) do
  local excess = math.min(call('ZCARD', 'verdicts:order') - capacity, LOT)
  if excess > 0 then
    for _, oldest in ipairs(call('ZRANGE', set, 0, excess - 1)) do remove_verdict(oldest) end
  end
end

if pointer then
  if case then remove_entry(case.replaces) end
  put_entry(unpack(ARGV, 8))
else
  remove_entry(key)
end
return 1
