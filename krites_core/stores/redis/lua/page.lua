#!lua flags=no-writes
-- Curated entries or verdicts in the order written, each with its position.
local hash, position, count = unpack(ARGV)
local range = { '(' .. position, '+inf', 'BYSCORE', 'LIMIT', 0, count, 'WITHSCORES' }
local order = call('ZRANGE', hash .. ':order', unpack(range))
local page = {}
for at = 1, #order, 2 do
  table.insert(page, { tonumber(order[at + 1]), call('HGET', hash, order[at]) or '' })
end
return page
