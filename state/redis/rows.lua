#!lua flags=no-writes
-- Reads rows of a table, and stops early once it has some MiB of them.
--
-- KEYS is the head, the table and its index. ARGV[1] is the head's field that counts the
-- table's rows. Then comes 'get' and the keys, or 'scan', the first key and a limit.
--
-- The reply is the fold cursor, or false if the table is not whole; and for each row its
-- value. A scan has each key before its value, and ends with the next key if there is one.

---@type string, string, string
local head, rows, index = KEYS[1], KEYS[2], KEYS[3]

---@type (string|false)[]
local known = redis.call('HMGET', head, 'fold', ARGV[1])
local count = tonumber(known[2] or 0)
if redis.call('HLEN', rows) ~= count or redis.call('ZCARD', index) ~= count then return { false } end

---@type (string|false)[], integer
local reply, room = { known[1] or '0 0 0 0' }, 2 * 1024 * 1024

---@param key string
local function read(key)
  local value = redis.call('HGET', rows, key)
  reply[#reply + 1], room = value, room - #key - #(value or '')
end

if ARGV[2] == 'get' then
  for i = 3, #ARGV do
    if room > 0 then read(ARGV[i]) end
  end
  return reply
end

local limit = tonumber(ARGV[4])
for i, key in ipairs(redis.call('ZRANGE', index, '[' .. ARGV[3], '+', 'BYLEX', 'LIMIT', 0, limit + 1)) do
  reply[#reply + 1] = key
  if i > limit or room <= 0 then break end
  read(key)
end
return reply
