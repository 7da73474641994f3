-- One member says what it keeps and wants, renews its lease, and learns what it may use.
--
-- 1. A statement is absolute and numbered, so one that is repeated, lost or late does no harm.
-- 2. A member's slots leave it only by its own word, or when its lease runs out by this clock.
-- 3. A free slot is offered to the waiting member with the fewest, and then to the longest waiting.
--    An offer counts as held. The member is told, and takes it or not with its next statement.
-- 4. On a server that may have lost leases, nobody is admitted until those have run out.

local meta, leases, numbers, shares, line = unpack(KEYS)
local member, channel = ARGV[1], ARGV[2]
local number, lease, keep, want = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local known_limit, action = tonumber(ARGV[7]), ARGV[8]
local is_new_link, promised_until = ARGV[9] == '1', tonumber(ARGV[10])

local TURNS = 2 ^ 32
local MOST_RANKED = 2 ^ 20

if number <= (tonumber(redis.call('HGET', numbers, member)) or 0) then
  return redis.error_reply('STALE a later statement has arrived')
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call('HMGET', meta, 'limit', 'held', 'turn', 'share', 'opens', 'server', 'keys')
local limit = tonumber(stored[1]) or known_limit
local total, turn = tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
local told_share, opens, server = tonumber(stored[4]) or 0, tonumber(stored[5]) or 0, stored[6]
local had_meta = server ~= false

local function load(id)
  local text = redis.call('HGET', shares, id) or '0 0 0 0'
  local kept, offered, wanted, since = string.match(text, '(%d+) (%d+) (%d+) (%d+)')
  return { kept = tonumber(kept), offered = tonumber(offered), wanted = tonumber(wanted), turn = tonumber(since) }
end

local function save(id, share)
  local held = share.kept + share.offered
  if held + share.wanted == 0 then
    redis.call('HDEL', shares, id)
  else
    redis.call('HSET', shares, id, string.format('%d %d %d %d', share.kept, share.offered, share.wanted, share.turn))
  end
  if share.wanted == 0 then
    redis.call('ZREM', line, id)
  else
    redis.call('ZADD', line, math.min(held, MOST_RANKED) * TURNS + share.turn, id)
  end
end

local function next_turn()
  turn = (turn + 1) % TURNS
  return turn
end

local function remove(id)
  local share = load(id)
  total = total - share.kept - share.offered
  redis.call('HDEL', shares, id)
  redis.call('HDEL', numbers, id)
  redis.call('ZREM', line, id)
  redis.call('ZREM', leases, id)
end

-- Members subscribe once they have joined, and a subscription outlives the keys.
local function has_subscribers()
  local counts = redis.pcall('PUBSUB', 'NUMSUB', channel)
  return (counts[2] or 0) > 0
end

-- A restart or a failover breaks every link, so only a new link has to ask which server this is.
if is_new_link or not server then
  local info = redis.call('INFO', 'server')
  local id = string.match(info, 'run_id:(%w+)') or ''
  if not server then
    -- The uptime is in whole seconds, and may be up to one too many.
    local uptime = (tonumber(string.match(info, 'uptime_in_seconds:(%d+)')) or 0) - 1
    opens = math.max(opens, now + lease - math.max(uptime, 0) * 1000)
  elseif server ~= id then
    opens = math.max(opens, now + lease)
  end
  server = id
end
-- The keys make sense only together, and a server that is short of memory evicts them one by one.
if redis.call('EXISTS', unpack(KEYS)) ~= (tonumber(stored[7]) or 0) then
  redis.call('DEL', unpack(KEYS))
  total, opens = 0, math.max(opens, now + lease)
end
-- To a newcomer, a fleet whose keys were flushed would look like one that has yet to start.
if number == 1 and not had_meta and has_subscribers() then
  opens = math.max(opens, now + lease)
end
if now < promised_until and not redis.call('ZSCORE', leases, member) then
  opens = math.max(opens, now + lease)
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
  remove(id)
end

if action == 'limit' then
  limit = known_limit
  redis.call('PUBLISH', channel, 'limit')
elseif redis.call('EXISTS', leases) == 0 then
  limit = known_limit
end

local mine = load(member)
local was_waiting = mine.wanted > 0
if action == 'leave' then
  remove(member)
  mine = load(member)
else
  local taken = math.min(mine.offered, want)
  total = total - mine.kept - mine.offered + keep + taken
  mine = { kept = keep + taken, offered = 0, wanted = want - taken, turn = was_waiting and mine.turn or next_turn() }
  save(member, mine)
  redis.call('ZADD', leases, now + lease, member)
  redis.call('HSET', numbers, member, number)
end

while now >= opens and total < limit do
  local id = redis.call('ZRANGE', line, 0, 0)[1]
  if not id then
    break
  end
  local share = id == member and mine or load(id)
  local slots = math.min(share.wanted, math.ceil((limit - total) / redis.call('ZCARD', line)))
  if id == member then
    share.kept = share.kept + slots
  elseif share.offered > 0 or redis.call('PUBLISH', channel .. ':' .. id, 'offer') > 0 then
    share.offered = share.offered + slots
  else
    -- Nobody listens. It will ask again if it comes back.
    slots, share.wanted = 0, 0
  end
  share.wanted, share.turn = share.wanted - slots, next_turn()
  total = total + slots
  save(id, share)
end

-- While others wait, a member may keep this many slots for as long as it uses them.
local share = math.floor(limit / math.max(redis.call('HLEN', shares), 1))
local waiting = redis.call('ZCARD', line)
if mine.wanted > 0 and not was_waiting and (waiting <= 2 or share ~= told_share) then
  told_share = share
  redis.call('PUBLISH', channel, string.format('share %d %s', share, member))
end

local keys = 1 + redis.call('EXISTS', leases, numbers, shares, line)
redis.call('HSET', meta, 'limit', limit, 'held', total, 'turn', turn, 'share', told_share,
  'opens', opens, 'server', server, 'keys', keys)
local last_lease = tonumber(redis.call('ZRANGE', leases, -1, -1, 'WITHSCORES')[2]) or now
for _, key in ipairs(KEYS) do
  redis.call('PEXPIREAT', key, math.max(last_lease, opens) + lease)
end

-- Nobody announces that a lease has run out, so those who wait are told when to look.
local first_lease = tonumber(redis.call('ZRANGE', leases, 0, 0, 'WITHSCORES')[2]) or now
local look_in = (now < opens and opens or first_lease) - now + 1
local usable = now < opens and 0 or math.max(mine.kept - math.max(total - limit, 0), 0)
local others_wait = waiting - (mine.wanted > 0 and 1 or 0)
local members = redis.call('ZCARD', leases)
return { mine.kept, usable, mine.wanted, others_wait, share, look_in, limit, total, members, now + lease }
