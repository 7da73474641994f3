-- One member says what it keeps and wants, renews its lease, and learns what it may use.
--
-- 1. A statement is absolute and numbered, so one that is repeated, lost or late does no harm.
-- 2. A member's slots leave it only by its own word, or when its lease runs out by this clock.
-- 3. A free slot is offered to the waiting member with the fewest, and then to the longest waiting.
--    An offer counts as held. The member is told, and takes it or not with its next statement.
-- 4. On a server that may have lost leases, nobody is admitted until those have run out.
-- 5. A heavy call gets its slots all at once. They gather here, so no two members each hold a part.
-- 6. A lease loses at most a fifth of its length between two statements, whatever the clock does.
-- 7. The limit is the newest override, or else the lowest that a live member was built with.
-- 8. Members of 0.2.0 run their own script on these keys. It counts the keys and rewrites `shares`,
--    so all that it does not know is in more fields of `meta`, and in a member's own `numbers` entry.

local meta, leases, numbers, shares, line = unpack(KEYS)
local member, channel = ARGV[1], ARGV[2]
local number, lease, keep, want = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local built_limit, action = tonumber(ARGV[7]), ARGV[8]
local is_new_link, promised_until, believes_live = ARGV[9] == '1', tonumber(ARGV[10]), ARGV[11] == '1'
local my_least, my_weight = tonumber(ARGV[12]), tonumber(ARGV[13])
local my_override, my_override_at = tonumber(ARGV[14]), tonumber(ARGV[15])
local is_newcomer = promised_until == 0

local NO_OVERRIDE = -1
local TURNS = 2 ^ 32
local MOST_RANKED = 2 ^ 20

local last_statement = redis.call('HGET', numbers, member)
if number <= tonumber(string.match(last_statement or '0', '%d+')) then
  return redis.error_reply('STALE a later statement has arrived')
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call('HMGET', meta, 'limit', 'held', 'turn', 'share', 'opens', 'server', 'keys',
  'seen', 'decided', 'lowest', 'lowest_by', 'inherited', 'override', 'override_at', 'gathering')
local old_limit = tonumber(stored[1])
local total, turn = tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
local told_share, opens, server = tonumber(stored[4]) or 0, tonumber(stored[5]) or 0, stored[6]
local had_meta = server ~= false
local seen, decided = tonumber(stored[8]) or now, tonumber(stored[9])
local lowest, lowest_by, inherited = tonumber(stored[10]), stored[11] or '', tonumber(stored[12])
local override, override_at = tonumber(stored[13]) or NO_OVERRIDE, tonumber(stored[14]) or 0
local gathering = stored[15] or ''

local function load(id)
  local text = redis.call('HGET', shares, id) or '0 0 0 0'
  local kept, offered, wanted, since = string.match(text, '(%d+) (%d+) (%d+) (%d+)')
  return { kept = tonumber(kept), offered = tonumber(offered), wanted = tonumber(wanted), turn = tonumber(since) }
end

local function save(id, share, weight)
  local held = share.kept + share.offered
  if held + share.wanted == 0 then
    redis.call('HDEL', shares, id)
  else
    redis.call('HSET', shares, id, string.format('%d %d %d %d', share.kept, share.offered, share.wanted, share.turn))
  end
  if share.wanted == 0 then
    redis.call('ZREM', line, id)
  else
    -- Slots that are too few for its next call do not set a member back.
    redis.call('ZADD', line, (held < weight and 0 or math.min(held, MOST_RANKED)) * TURNS + share.turn, id)
  end
end

-- What a member must hold for its next call to start, and that call's weight. Zeros for a light one.
local function heavy_call(id)
  local least, weight = string.match(redis.call('HGET', numbers, id) or '', '%d+ %d+ (%d+) (%d+)')
  return tonumber(least) or 0, tonumber(weight) or 0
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

-- Live members speak six times a lease, so a longer silence may be a step of the clock.
local step = now < seen and now - seen or math.max(now - seen - math.floor(lease / 5), 0)
if step < 0 or (step > 0 and (not is_newcomer or has_subscribers())) then
  local ends = redis.call('ZRANGE', leases, 0, -1, 'WITHSCORES')
  for i = 1, #ends, 2 do
    local old = tonumber(ends[i + 1])
    -- A member of 0.2.0 may have renewed since.
    redis.call('ZADD', leases, math.min(old + step, math.max(old, now + lease)), ends[i])
  end
  if opens > math.min(seen, now) then
    opens = math.min(opens + step, math.max(opens, now + lease))
  end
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
  total, opens, last_statement = 0, math.max(opens, now + lease), false
end
-- To a newcomer, a fleet whose keys were flushed would look like one that has yet to start.
if is_newcomer and not had_meta and has_subscribers() then
  opens = math.max(opens, now + lease)
end
-- A step of the clock can expire the keys, and pass `promised_until` with them.
if believes_live and (now < promised_until or not had_meta) and not redis.call('ZSCORE', leases, member) then
  opens = math.max(opens, now + lease)
end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
  remove(id)
  last_statement = id ~= member and last_statement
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
  save(member, mine, my_weight)
  redis.call('ZADD', leases, now + lease, member)
  redis.call('HSET', numbers, member, string.format('%d %d %d %d', number, built_limit, my_least, my_weight))
end

local function set_override(value, after)
  override, override_at = value, math.max(now, override_at + 1, after + 1)
end

if not last_statement or old_limit ~= decided or redis.call('HEXISTS', numbers, lowest_by) == 0 then
  local entries = redis.call('HGETALL', numbers)
  local old_member, had_new_member = nil, last_statement ~= false
  lowest, lowest_by = nil, ''
  for i = 1, #entries, 2 do
    local id, built = entries[i], tonumber(string.match(entries[i + 1], ' (%d+)'))
    if not built then
      old_member = id
    else
      had_new_member = had_new_member or id ~= member
      if not lowest or built < lowest then
        lowest, lowest_by = built, id
      end
    end
  end
  if not had_new_member then
    -- Members of 0.2.0 do not say what they were built with, so the limit that they had stands for it.
    inherited = old_limit
    if is_newcomer then
      override, override_at = NO_OVERRIDE, 0
    end
  elseif old_limit and decided and old_limit ~= decided then
    -- One of them has called `set_limit`.
    set_override(old_limit, 0)
  end
  inherited = old_member and inherited
  if inherited and (not lowest or inherited < lowest) then
    lowest, lowest_by = inherited, old_member
  end
end
-- Each member carries the override, so that it outlives the keys.
if action == 'limit' then
  set_override(my_override, my_override_at)
elseif my_override_at > override_at then
  override, override_at = my_override, my_override_at
end
local limit = override ~= NO_OVERRIDE and override or lowest or old_limit or built_limit
if action == 'limit' or (limit ~= old_limit and (old_limit or not is_newcomer or has_subscribers())) then
  redis.call('PUBLISH', channel, 'limit')
  -- One that has only just joined listens on its own channel alone.
  for _, id in ipairs(redis.call('ZRANGE', leases, 0, -1)) do
    if id ~= member then
      redis.call('PUBLISH', channel .. ':' .. id, 'limit')
    end
  end
end

-- While others wait, a member may keep this many slots for as long as it uses them.
local function fair_share()
  return math.floor(limit / math.max(redis.call('HLEN', shares), 1))
end

if gathering ~= '' and not redis.call('ZSCORE', line, gathering) then
  gathering = ''
end
local was_gathering, gathered = gathering, 0
while now >= opens do
  local id = gathering ~= '' and gathering or redis.call('ZRANGE', line, 0, 0)[1]
  if not id then
    break
  end
  local least, weight = heavy_call(id)
  local free = limit - total
  if free <= 0 and least == 0 and gathering == '' then
    break
  end
  local share = id == member and mine or load(id)
  local held = share.kept + share.offered
  local missing = math.min(math.min(least, limit) - held, share.wanted)
  if missing > math.max(free, 0) then
    -- It keeps its place until it is served, unless it can do with the slots that are its due.
    if gathering == id or held < math.max(weight, fair_share()) then
      gathering, gathered = id, held + missing
    end
    break
  end
  gathering = ''
  if free <= 0 then
    break
  end
  local slots = math.max(missing, math.min(share.wanted, math.ceil(free / redis.call('ZCARD', line))))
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
  save(id, share, weight)
end

local share = fair_share()
if gathering ~= '' then
  -- The others make room for the heavy call.
  share = math.min(share, math.floor(math.max(limit - gathered, 0) / math.max(redis.call('HLEN', shares) - 1, 1)))
end
local waiting = redis.call('ZCARD', line)
if gathering ~= '' and (gathering ~= was_gathering or share ~= told_share) then
  told_share = share
  redis.call('PUBLISH', channel, string.format('share %d %s', share, gathering))
elseif mine.wanted > 0 and not was_waiting and (waiting <= 2 or share ~= told_share) then
  told_share = share
  redis.call('PUBLISH', channel, string.format('share %d %s', share, member))
end

local keys = 1 + redis.call('EXISTS', leases, numbers, shares, line)
redis.call('HSET', meta, 'limit', limit, 'held', total, 'turn', turn, 'share', told_share,
  'opens', opens, 'server', server, 'keys', keys, 'seen', now, 'decided', limit,
  'lowest', lowest or '', 'lowest_by', lowest_by, 'inherited', inherited or '',
  'override', override, 'override_at', override_at, 'gathering', gathering)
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
return { mine.kept, usable, mine.wanted, others_wait, share, look_in, limit, total, members,
  now < opens and 1 or 0, now + lease, override, override_at }
