-- Renew one member's entry, unless ARGV[2] is empty, and drop those that have lapsed. Returns the entries.
-- ARGV: the member's id, what it says of itself, and the seconds that this lasts. An entry starts with its end.
local now = redis.call('TIME')
now = now[1] + now[2] / 1e6
if ARGV[2] ~= '' then
  redis.call('HSET', KEYS[1], ARGV[1], string.format('%.3f ', now + ARGV[3]) .. ARGV[2])
end
local fields, live = redis.call('HGETALL', KEYS[1]), {}
for index = 1, #fields, 2 do
  if (tonumber(string.match(fields[index + 1], '^%S+')) or 0) < now then
    redis.call('HDEL', KEYS[1], fields[index])
  else
    live[#live + 1] = fields[index + 1]
  end
end
return live
