#!lua
-- Adds entries to a stream and moves a sink's mark over them, if the mark is as expected.
--
-- KEYS are the stream and the mark. ARGV is the mark to expect and the new one, and then,
-- for each entry, the number of its names and values, and those. It returns the mark that
-- it found. A script cannot be undone, so only its first write may fail.

local found = redis.call('GET', KEYS[2]) or ''
if found ~= ARGV[1] then return found end
if not redis.acl_check_cmd('SET', KEYS[2], ARGV[2]) then
  return redis.error_reply('NOPERM the user may not set the mark')
end

local at = 3
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 1, last))
  at = last + 1
end
redis.call('SET', KEYS[2], ARGV[2])
return found
