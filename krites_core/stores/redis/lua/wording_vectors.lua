#!lua flags=no-writes
local vectors = {}
for at, wording in ipairs(ARGV) do
  vectors[at] = call('HGET', 'pending:vectors', wording) or call('HGET', 'curated:vectors', wording)
end
return vectors
