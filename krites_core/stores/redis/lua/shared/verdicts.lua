local function remove_verdict(key)
  call('HDEL', 'verdicts', key)
  call('HDEL', 'verdicts:tenant', key)
  call('ZREM', 'verdicts:order', key)
  call('ZREM', 'verdicts:judged', key)
end
