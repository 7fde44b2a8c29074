#!lua
-- uses: curated
-- Returns 0 if an earlier import has to be folded first.
local stage, size, growth = ARGV[1], tonumber(ARGV[2]), ARGV[3]
if call('EXISTS', 'pending:order') == 1 then return 0 end
local whole = call('HLEN', stage) == size and call('HLEN', stage .. ':keys') == size
if not (whole and call('LLEN', stage .. ':order') == size) then
  return redis.error_reply('ERR part of the import expired or was evicted, so none was written')
end
for _, suffix in ipairs(IMPORT_KEYS) do
  if call('PERSIST', stage .. suffix) == 1 then
    call('RENAME', stage .. suffix, ROOT .. 'pending' .. suffix)
  end
end
call('HSET', 'meta', 'pending_size', call('HLEN', 'curated') + growth)
return increase('generation')
