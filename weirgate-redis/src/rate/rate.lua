-- One member gives back the starts that it did not use, and asks for more.
--
-- 1. A batch is logged at the last moment when it may be used, and counts for a period after that.
--    A long log rounds times up, so it is never too lenient and has a bounded length.
-- 2. Everything is in one hash, which is lost whole or not at all. A field begins with the time
--    from which it can be forgotten.
-- 3. A server that has missed a member's statements has that member declare what they were granted.
--    It grants nothing until the others have had time to do so too.
-- 4. The fleet's clock is the server's, less its steps. Setting it back is always safe.
-- 5. What is free is shared among the members that wait, and the remainder goes to the longest waiting.
--
-- Times are in microseconds. A rate is { count, period, burst }, and no two of an account have one period.

local store, slots_meta, member = KEYS[1], KEYS[2], 'm:' .. ARGV[1]
local number, confirmed, life, grace, recovery, rules, clock, history, asks = unpack(cjson.decode(ARGV[2]))

local EXACT_ENTRIES, STEPS = 64, 128
-- How late a member's timer can be expected to fire, and how late its statement to arrive.
local TIMER_LAG, TRANSIT = 3000, 10000
-- How long free starts are kept for a member that waits. It may have a lower count, or not know of a refund.
local KEPT_FOR = 1000000

local function decode(text)
  return text and cmsgpack.unpack(text)
end

local function load(field)
  return decode(redis.call('HGET', store, field))
end

local function save(field, value)
  redis.call('HSET', store, field, cmsgpack.pack(value))
end

local time = redis.call('TIME')
local wall = time[1] * 1000000 + time[2]
local server = string.match(redis.call('INFO', 'server'), 'run_id:(%w+)') or ''
local stored = load('meta')
local meta = stored
  or { born = wall, server = server, offset = 0, last = 0, opens = 0, ends = 0, cursor = '0', unswept = 0 }

local now = wall + meta.offset
local born, least, most = unpack(clock)
if born ~= meta.born then
  least, most = 0, math.huge
end
if now > most + TRANSIT then
  now = math.max(most, meta.last)
elseif now < meta.last then
  now = math.max(least, meta.last)
end
meta.offset, meta.last = now - wall, now

local longest = 0
for _, rates in ipairs(rules) do
  for _, rate in ipairs(rates) do
    longest = math.max(longest, rate[2])
  end
end

local seen = (load(member) or { 0, 0 })[2]
if number <= seen then
  return redis.error_reply('STALE a later statement has arrived')
end
local closed_for = math.min(longest + life, recovery)
if meta.server ~= server or seen < confirmed then
  meta.server, meta.opens = server, math.max(meta.opens, now + closed_for)
elseif not stored then
  -- A newcomer cannot tell that the store was lost, but `sync.lua` knows of a restart or a flush.
  local known_server, opens = unpack(redis.call('HMGET', slots_meta, 'server', 'opens'))
  if known_server == server then
    closed_for = math.min(closed_for, (tonumber(opens) or 0) * 1000 - wall)
  end
  meta.opens = now + closed_for
end

local function finish(answers)
  meta.ends = math.max(meta.ends, now + longest + life + recovery)
  save('meta', meta)
  redis.call('PEXPIRE', store, math.ceil((meta.ends - now) / 1000))
  return { seen, meta.born, now, answers }
end

if seen < confirmed then
  return finish({})
end

-- An account is { when it can be forgotten, the members that wait, a window for each period, until
-- when each member may give starts back }.
-- A window is { when all would have been spent at an even pace, times, amounts }, with the oldest first.
local function open(name)
  local account, windows = load(name) or { 0, {}, {}, {} }, {}
  local rates = rules[name == 'all' and 1 or 2]
  for index, rate in ipairs(rates) do
    local period = string.format('%.0f', rate[2])
    local window = account[3][period] or { 0, {}, {} }
    while window[2][1] and window[2][1] + rate[2] <= now do
      table.remove(window[2], 1)
      table.remove(window[3], 1)
    end
    account[3][period], windows[index] = window, window
  end
  return account, rates, windows
end

local function close(name, account, rates, windows)
  for index, window in ipairs(windows) do
    account[1] = math.max(account[1], (window[2][#window[2]] or 0) + rates[index][2])
  end
  save(name, account)
end

local function rounded(at, period)
  local step = math.ceil(period / STEPS)
  return math.ceil(at / step) * step
end

local function spend(rate, window, at, amount)
  local times, amounts = window[2], window[3]
  at = #times < EXACT_ENTRIES and at or rounded(at, rate[2])
  local index = #times
  while index > 0 and times[index] > at do
    index = index - 1
  end
  if times[index] == at then
    amounts[index] = amounts[index] + amount
  else
    table.insert(times, index + 1, at)
    table.insert(amounts, index + 1, amount)
  end
end

local function refund(rate, window, at, amount)
  -- Its own entry may have gone, and the rounded one would be that of other starts.
  if at + rate[2] <= now then
    return
  end
  local times, amounts, later = window[2], window[3], rounded(at, rate[2])
  local found
  for index = #times, 1, -1 do
    if times[index] < at then
      break
    elseif (times[index] == at or times[index] == later) and amounts[index] >= amount then
      found = index
    end
  end
  if found then
    amounts[found] = amounts[found] - amount
    if amounts[found] == 0 then
      table.remove(times, found)
      table.remove(amounts, found)
    end
    window[1] = window[1] - amount * rate[2] / rate[1]
  end
end

local function logged(window)
  local sum = 0
  for _, amount in ipairs(window[3]) do
    sum = sum + amount
  end
  return sum
end

-- When `amount` starts will have been possible, if nobody else takes any.
local function ready_at(rates, windows, amount)
  local ready = meta.opens
  for index, window in ipairs(windows) do
    local count, period, burst = unpack(rates[index])
    local excess = logged(window) + math.min(amount, count) - count
    for entry, at in ipairs(window[2]) do
      if excess <= 0 then
        break
      end
      ready, excess = math.max(ready, at + period), excess - window[3][entry]
    end
    if burst < count then
      ready = math.max(ready, window[1] + (amount - burst) * period / count)
    end
  end
  return ready
end

-- A repeated declaration has been counted already.
if seen == confirmed then
  for _, declared in ipairs(history) do
    local name, batches = unpack(declared)
    local account, rates, windows = open(name)
    for index, rate in ipairs(rates) do
      for _, batch in ipairs(batches) do
        if batch[1] < rate[2] then
          spend(rate, windows[index], now - batch[1], batch[2])
        end
      end
    end
    close(name, account, rates, windows)
  end
end

local answers = {}
for _, ask in ipairs(asks) do
  local name, needed, wanted, unused = unpack(ask)
  local account, rates, windows = open(name)

  local line, place = {}, nil
  for _, waiter in ipairs(account[2]) do
    if waiter[1] == member and needed > 0 then
      place = #line
    elseif waiter[2] > now then
      line[#line + 1] = waiter
    end
  end
  local lag = place and TIMER_LAG or 0
  place = place or #line

  local free = now < meta.opens and 0 or math.huge
  for index, window in ipairs(windows) do
    local count, period, burst = unpack(rates[index])
    for _, batch in ipairs(unused) do
      refund(rates[index], window, batch[1], batch[2])
    end
    free = math.min(free, count - logged(window))
    if burst < count then
      window[1] = math.max(window[1], now - (period / count < 100000 and lag or 0))
      free = math.min(free, math.floor(burst + (now - window[1]) * count / period))
    end
  end
  free = math.max(free, 0)

  local sharers, ahead = 1, 0
  for index, waiter in ipairs(line) do
    if waiter[2] <= now + KEPT_FOR then
      sharers, ahead = sharers + 1, ahead + (index <= place and 1 or 0)
    end
  end
  local share = math.floor(free / sharers) + (ahead < free % sharers and 1 or 0)
  -- Starts that nobody waits for yet are kept from others for a while, so they are a small part.
  local granted = math.min(wanted, share, needed + math.floor(share / 8))
  if granted > 0 then
    for index, window in ipairs(windows) do
      local count, period, burst = unpack(rates[index])
      spend(rates[index], window, now + life, granted)
      window[1] = window[1] + (burst < count and granted * period / count or 0)
    end
    place = #line
  end

  local returns, first_return = account[4], math.huge
  returns[member] = nil
  for other, ends in pairs(returns) do
    if ends > now then
      first_return = math.min(first_return, ends)
    else
      returns[other] = nil
    end
  end
  -- A caller that has two accounts to pass may be held by the other.
  if granted > needed or (granted > 0 and #rules[1] > 0 and #rules[2] > 0) then
    returns[member] = now + 2 * life + grace
  end

  local wait = 0
  if granted < needed then
    -- Those ahead may never come, so it looks again when they have had their chance.
    local first = math.max(ready_at(rates, windows, 1), now)
    local ready = math.min(ready_at(rates, windows, place + 1), first + grace, first_return)
    wait = math.ceil(math.max(ready - now, 1000))
    table.insert(line, place + 1, { member, now + wait + grace })
    account[1] = math.max(account[1], now + wait + grace)
  end
  account[2] = line
  close(name, account, rates, windows)
  answers[#answers + 1] = { granted, wait }
end

save(member, { now + longest + life + recovery, number })

-- The sweep goes faster than fields are added, and a member that has nothing to ask speeds it up.
meta.unswept = meta.unswept + (#asks > 0 and 2 * #asks or 512)
if meta.unswept >= 128 then
  local cursor, fields = unpack(redis.call('HSCAN', store, meta.cursor, 'COUNT', meta.unswept))
  meta.cursor, meta.unswept = cursor, 0
  for index = 1, #fields, 2 do
    if fields[index] ~= 'meta' and decode(fields[index + 1])[1] <= now then
      redis.call('HDEL', store, fields[index])
    end
  end
end
return finish(answers)
