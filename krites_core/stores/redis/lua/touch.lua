#!lua flags=allow-oom
for at = 1, #ARGV, 2 do
  local key, asks = ARGV[at], ARGV[at + 1]
  if call('ZADD', 'entries:used', 'XX', 'CH', increase('uses'), key) == 1 then
    call('HINCRBY', 'entries:asks', key, asks)
  end
end
