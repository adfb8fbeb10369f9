#!lua flags=no-writes
-- Returns a stream's counters and a range of its entries, or nil if it does not exist.
--
-- KEYS[1] is the stream. ARGV is the first ID, the last ID, and the most entries.

if redis.call('EXISTS', KEYS[1]) == 0 then return nil end

local flat, info = redis.call('XINFO', 'STREAM', KEYS[1]), {}
for i = 1, #flat, 2 do
  info[flat[i]] = flat[i + 1]
end
return {
  info['entries-added'],
  info['length'],
  info['first-entry'] and info['first-entry'][1] or '0-0',
  info['last-generated-id'],
  info['max-deleted-entry-id'],
  redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[2], 'COUNT', ARGV[3]),
}
