#!lua flags=no-writes
-- Reads from a table, and stops early once it has some MiB. table.go explains the layout.
--
-- KEYS is the head, and the table's hash, loose keys and blocks. ARGV is the table's name, the name
-- of a read, and its arguments. The reply is empty if the table is not whole. Otherwise it has
-- the fold cursor, the table's sizes, and the lists that the read returns.

---@type string, string, string, string
local head, hash, loose, blocks = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

---@type (string|false)[]
local known = redis.call('HMGET', head, 'fold', 'sizes:' .. ARGV[1], 'rows:' .. ARGV[1])
local fold = known[1] or '0 0 0 0'
local sizes = known[2] or string.format('%s %s 0 0 -', known[3] or 0, known[3] or 0)
local counts, widest = string.match(sizes, '^(%d+ %d+ %d+) (%d+) ')
if counts ~= string.format('%d %d %d', redis.call('HLEN', hash), redis.call('ZCARD', loose), redis.call('ZCARD', blocks)) then
  return {}
end

local MiB = 1024 * 1024
local room = 2 * MiB
-- So many values come to a MiB at most. Nothing is known of those that format 1 has left.
local at_once = known[3] and 1 or math.max(1, math.min(1000, math.floor(MiB / (tonumber(widest) + 1))))

-- Returns the hash's values for so many keys, or as many as there is room for, and for at least one.
---@param keys string[]
---@param count integer
---@return (string|false)[]
local function values_of(keys, count)
  ---@type (string|false)[], integer
  local values, n = {}, 0
  while n < count and (n == 0 or room > 0) do
    ---@type (string|false)[]
    local some = redis.call('HMGET', hash, unpack(keys, n + 1, math.min(count, n + at_once)))
    for i = 1, #some do
      local value = some[i]
      values[n + i] = value
      if value then room = room - #value end
    end
    n = n + #some
  end
  return values
end

-- The read 'values' returns those of the first so many keys. It is the commonest, so it does not wait for the rest to be defined.
if ARGV[2] == 'values' then
  ---@type string[]
  local keys = { cmsgpack.unpack(ARGV[3]) }
  return { fold, sizes, values_of(keys, #keys) }
end

-- Lua's own comparison follows the locale.
---@param a string
---@param b string
---@return boolean
local function less(a, b)
  local byte = string.byte
  for i = 1, math.min(#a, #b) do
    local x, y = byte(a, i), byte(b, i)
    if x ~= y then return x < y end
  end
  return #a < #b
end

---@param key string
---@return string
local function escape(key) return (string.gsub(key, '%z', '\0\255')) end

-- Yields the blocks in order, from the first that may have a key.
---@param from string
---@param step integer how many to fetch at once
---@return fun(): string?
local function blocks_from(from, step)
  ---@type string[], integer
  local some, i = redis.call('ZRANGE', blocks, '[' .. escape(from), '+', 'BYLEX', 'LIMIT', 0, step), 0
  return function()
    if i == step then some, i = redis.call('ZRANGE', blocks, '(' .. some[i], '+', 'BYLEX', 'LIMIT', 0, step), 0 end
    i = i + 1
    room = room - #(some[i] or '')
    return some[i]
  end
end

---@type table<string, fun(a: string, b: string, c: string): any[]>
local reads = {}

-- Returns the blocks that the first so many sorted keys belong in, and the last of those keys.
function reads.blocks(list)
  ---@type string[], string[], string?
  local keys, found, name = { cmsgpack.unpack(list) }, {}, nil
  for i = 1, #keys do
    local key = escape(keys[i])
    if not name or less(name, key) then
      if room <= 0 then return { found, { keys[i - 1] } } end
      ---@type string?
      local block = redis.call('ZRANGE', blocks, '[' .. key, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
      if not block then -- This key and the rest belong at the end of the last block.
        found[#found + 1] = redis.call('ZRANGE', blocks, -1, -1)[1]
        break
      end
      found[#found + 1], room = block, room - #block
      name = string.sub(block, 1, (string.find(block, '\0\0', 1, true) or 1) - 1)
    end
  end
  return { found, { keys[#keys] } }
end

-- Returns the blocks of all keys from the first to the last, or no list if those are too many.
function reads.range(first, last, most)
  local count = redis.call('ZLEXCOUNT', blocks, '[' .. escape(first), '(' .. escape(last)) + 1
  if count > tonumber(most) then return {} end
  ---@type string[]
  local found = {}
  for block in blocks_from(first, math.min(count, 64)) do
    if room <= 0 then return {} end
    found[#found + 1] = block
    if #found == count then break end
  end
  return { #found > 0 and found or redis.call('ZRANGE', blocks, -1, -1) }
end

-- Returns loose keys, and if asked the values of the first so many.
function reads.loose(from, limit, with_values)
  local keys = redis.call('ZRANGE', loose, '[' .. from, '+', 'BYLEX', 'LIMIT', 0, limit)
  return { keys, with_values == '1' and values_of(keys, #keys) or {} }
end

-- Returns the keys of blocks from a key on, and their values; and the same for loose keys. Each list of keys
-- goes on past the limit if it can, and its values may end early. A malformed block leaves no list at all.
function reads.scan(from, limit_text)
  local limit = tonumber(limit_text)
  ---@type string[], integer
  local packed, count = {}, 0
  local function is_full() return count > limit or count > 1 and room <= 0 end
  for block in blocks_from(from, math.min(16, math.floor(limit / 32) + 2)) do
    local list = string.sub(block, (string.find(block, '\0\0', 1, true) or #block) + 2)
    ---@type any[]
    local items = { pcall(cmsgpack.unpack, list) }
    if not items[1] or #items < 2 then return {} end
    for i = 2, #items do
      local key = items[i]
      if type(key) ~= 'string' then return {} end
      if count <= limit and (count > 0 or not less(key, from)) then packed[count + 1], count = key, count + 1 end
    end
    if is_full() then break end
  end
  -- Unless the blocks have ended, their last key only says where to go on.
  local stop = is_full() and packed[count]
  local keys = redis.call('ZRANGE', loose, '[' .. from, stop and '(' .. stop or '+', 'BYLEX', 'LIMIT', 0, limit + 1)
  local values = values_of(packed, stop and count - 1 or count)
  room = math.max(room, MiB)
  return { packed, values, keys, values_of(keys, math.min(#keys, limit)) }
end

return { fold, sizes, unpack(reads[ARGV[2]](ARGV[3], ARGV[4], ARGV[5])) }
