#!lua flags=allow-oom
-- Ends an erasure: drops the tenant's sightings, and lets every process know.
for _, line in ipairs(call('LRANGE', 'sightings', 0, -1)) do
  local sound, sighting = pcall(cjson.decode, line)
  if not sound or sighting.tenant == ARGV[1] then call('LREM', 'sightings', 1, line) end
end
increase('generation')
increase('erasures')
