#!lua flags=no-writes
local pending = call('EXISTS', 'pending:order') == 1
return {
  pending and tonumber(call('HGET', 'meta', 'pending_size')) or call('HLEN', 'curated'),
  call('ZCARD', 'entries:used') - call('ZCOUNT', 'entries:expiry', '-inf', ARGV[1]),
  call('HLEN', 'verdicts'),
  call('HLEN', 'cases:state'),
  lowest_score('cases:since') or false,
}
