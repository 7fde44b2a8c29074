#!lua flags=no-writes
-- uses: curated vectors entries
local wording, case, generated, now = unpack(ARGV)
local id = curated_ids(wording)[1]
return {
  call('HGET', 'meta', 'generation'),
  id and curated_record(id) or false,
  live_entry(case, now),
  live_entry(generated, now),
  call('HGET', 'verdicts', case),
  call('HEXISTS', 'cases:state', case),
}
