-- Names a command that the scripts call and the user may not, which a script's own error does not.
-- Nothing is run. Redis 6 cannot tell.

local key = ARGV[1]
local calls = {
  { 'TIME' }, { 'DEL', key }, { 'PEXPIRE', key, 0 }, { 'PEXPIREAT', key, 0 },
  { 'HDEL', key, 0 }, { 'HEXISTS', key, 0 }, { 'HGET', key, 0 }, { 'HGETALL', key },
  { 'HLEN', key }, { 'HMGET', key, 0 }, { 'HSCAN', key, 0 }, { 'HSET', key, 0, 0 },
  { 'ZADD', key, 0, 0 }, { 'ZCARD', key }, { 'ZRANGE', key, 0, 0 }, { 'ZRANGEBYSCORE', key, 0, 0 },
  { 'ZREM', key, 0 }, { 'ZSCORE', key, 0 },
}
for _, call in ipairs(calls) do
  if rawget(redis, 'acl_check_cmd') and not redis.acl_check_cmd(unpack(call)) then
    return call[1]
  end
end
