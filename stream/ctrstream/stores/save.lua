-- Check and write one group's keys as a unit. Returns 1, or 0 having written nothing.
--
-- ARGV[1] counts the checks. Each of the first that many keys must start with its argument, or be absent if that is
-- empty. Every other key is set to its argument. Lua does not roll back, so all checks come before any write.
local checks = tonumber(ARGV[1])
for index = 1, checks do
  local expected = ARGV[index + 1]
  if redis.call('GETRANGE', KEYS[index], 0, math.max(#expected - 1, 0)) ~= expected then
    return 0
  end
end
for index = checks + 1, #KEYS do
  redis.call('SET', KEYS[index], ARGV[index + 1])
end
return 1
