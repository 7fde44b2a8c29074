#!lua
-- uses: curated
-- Takes, for each change: an id, a record, how many wordings, and each one's key and vector.
-- Returns how many entries the tier gains.
local ABANDONED_SECONDS = 600
local stage, at, growth = ARGV[1], 2, 0
while ARGV[at] do
  local id, record, wordings = ARGV[at], ARGV[at + 1], {}
  for number = 1, ARGV[at + 2] do
    local wording, vector = ARGV[at + 1 + 2 * number], ARGV[at + 2 + 2 * number]
    wordings[number] = wording
    call('HSET', stage .. ':wordings', wording, id)
    if vector ~= '' then call('HSET', stage .. ':vectors', wording, vector) end
  end
  call('HSET', stage, id, record)
  call('HSET', stage .. ':keys', id, table.concat(wordings, ' '))
  call('RPUSH', stage .. ':order', id)
  growth = growth + (record ~= '' and 1 or 0) - (curated_record(id) and 1 or 0)
  at = at + 3 + 2 * #wordings
end
for _, suffix in ipairs(IMPORT_KEYS) do call('EXPIRE', stage .. suffix, ABANDONED_SECONDS) end
return growth
