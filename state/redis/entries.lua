#!lua flags=no-writes
-- Reads the entries that KEYS names, up to the first that is missing, or until their
-- sizes reach ARGV[1]. The reply has each one's commit id, size and first part.

---@type string[], number
local reply, room = {}, tonumber(ARGV[1])

for _, key in ipairs(KEYS) do
  ---@type (string|false)[]
  local entry = redis.call('HMGET', key, 'id', 'size', 'data')
  if room <= 0 or not (entry[1] and entry[2] and entry[3]) then break end
  for _, field in ipairs(entry) do reply[#reply + 1] = field end
  room = room - tonumber(entry[2])
end
return reply
