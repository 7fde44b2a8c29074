#!lua flags=allow-oom
-- uses: vectors entries cases
local others = {
  'entries:used', 'entries:expiry', 'entries:indexes',
  'cases', 'cases:state', 'cases:tenant', 'cases:since', 'sightings',
}
for _, keys in ipairs({ call('SMEMBERS', 'entries:indexes'), ENTRY_HASHES, CASE_SETS, others }) do
  for _, key in ipairs(keys) do call('UNLINK', key) end
end
increase('generation')
