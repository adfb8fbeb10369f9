-- Replaces a ledger's head and runs some steps, if the head is as the writer last saw it.
--
-- KEYS[1] is the head. ARGV is the version to expect, then the new version, record and
-- fold cursor, and then the steps. A step is its name, the number of its key, the number
-- of its arguments, and those. A script cannot be undone, so the checks come first.

---@type string
local head = KEYS[1]

---@alias Step fun(key: string, next_key: string, from: integer, to: integer, third_key: string): string?
---@type table<string, Step>
local steps = {}

function steps.holds(entry, _, from)
  if redis.call('HGET', entry, 'id') ~= ARGV[from] then return 'diverged' end
end

function steps.staged(staged, _, from, to)
  for i = from, to do
    if redis.call('HEXISTS', staged, ARGV[i]) == 0 then return 'diverged' end
  end
end

function steps.unheld(holds, _, from)
  if redis.call('ZCOUNT', holds, ARGV[from], '+inf') > 0 then return 'held' end
end

-- The size of the widest value of each table that has been found whole.
---@type table<string, string>
local widest_of = {}

---@param hash string
---@param loose string
---@param blocks string
---@return string
local function counts_of(hash, loose, blocks)
  return string.format('%d %d %d', redis.call('HLEN', hash), redis.call('ZCARD', loose), redis.call('ZCARD', blocks))
end

-- Its arguments are a table's name, and perhaps the stamp that it must still have.
function steps.whole(hash, loose, from, to, blocks)
  local name = ARGV[from]
  ---@type (string|false)[]
  local known = redis.call('HMGET', head, 'sizes:' .. name, 'rows:' .. name)
  local sizes = known[1] or string.format('%s %s 0 0 -', known[2] or 0, known[2] or 0)
  local counts, widest, stamp = string.match(sizes, '^(%d+ %d+ %d+) (%d+) (.*)')
  if counts ~= counts_of(hash, loose, blocks) then return 'sizes:' .. name end
  widest_of[name] = widest
  if to > from and stamp ~= ARGV[to] then return 'changed' end
end

-- Its arguments are a table's name, and the size of the widest value that has been written. It follows a step 'whole'.
function steps.count(hash, loose, from, to, blocks)
  local field, counts = 'sizes:' .. ARGV[from], counts_of(hash, loose, blocks)
  if counts == '0 0 0' then
    redis.call('HDEL', head, field, 'rows:' .. ARGV[from])
    return
  end
  local widest = math.max(tonumber(widest_of[ARGV[from]]), tonumber(ARGV[to]))
  redis.call('HSET', head, field, string.format('%s %d %s', counts, widest, ARGV[2]))
end

-- Runs a command once for each list of arguments.
function steps.each(key, _, from, to)
  for i = from + 1, to do redis.call(ARGV[from], key, cmsgpack.unpack(ARGV[i])) end
end

-- Writes short lists of rows, and makes the new keys loose. HSET says only how many are new. So if a list has
-- both kinds, all its keys become loose, which does no harm, and rows go one by one until a list is all new.
function steps.put(hash, loose, from, to)
  ---@type string[], integer, boolean
  local members, n, mixed = {}, 0, false
  for list = from, to do
    local added = mixed and 0 or redis.call('HSET', hash, cmsgpack.unpack(ARGV[list]))
    if mixed or added > 0 then
      ---@type string[]
      local rows = { cmsgpack.unpack(ARGV[list]) }
      for i = 1, #rows, 2 do
        local new = mixed and redis.call('HSET', hash, rows[i], rows[i + 1]) or 0
        if new > 0 or not mixed then members[n + 1], members[n + 2], n = '0', rows[i], n + 2 end
        added = added + new
      end
      mixed = 2 * added < #rows
    end
    if n > 0 and (n > 2000 or list == to) then
      redis.call('ZADD', loose, 'NX', unpack(members, 1, n))
      n = 0
    end
  end
end

-- Renames a field of a hash.
function steps.rename(hash, _, from, to)
  local value = redis.call('HGET', hash, ARGV[from])
  redis.call('HDEL', hash, ARGV[from], ARGV[to])
  if value then redis.call('HSET', hash, ARGV[to], value) end
end

function steps.move(key, to)
  redis.call('UNLINK', to)
  if redis.call('EXISTS', key) == 1 then redis.call('RENAME', key, to) end
end

if (redis.call('HGET', head, 'version') or '') ~= ARGV[1] then return 'stale' end

---@type string[][]
local needs = {
  { 'HSET', 'f', 'v' }, { 'HDEL', 'f' }, { 'ZADD', '0', 'm' }, { 'ZREM', 'm' }, { 'ZREMRANGEBYLEX', '-', '+' },
  { 'UNLINK' }, { 'RENAME', head }, { 'EXISTS' },
}
for _, need in ipairs(needs) do
  if not redis.acl_check_cmd(need[1], head, unpack(need, 2)) then return redis.error_reply('NOPERM the user may not run ' .. need[1]) end
end

local at = 5
while at <= #ARGV do
  local name, key, from = ARGV[at], tonumber(ARGV[at + 1]), at + 3
  at = from + tonumber(ARGV[at + 2])
  if steps[name] then
    local refusal = steps[name](KEYS[key], KEYS[key + 1], from, at - 1, KEYS[key + 2])
    if refusal then return refusal end
  else
    redis.call(name, KEYS[key], unpack(ARGV, from, at - 1))
  end
end

redis.call('HSET', head, 'version', ARGV[2], 'record', ARGV[3], 'fold', ARGV[4])
return 'done'
