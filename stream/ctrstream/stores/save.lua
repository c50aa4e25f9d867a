-- Check and write one group's keys as a unit. Returns 1, or 0 having written nothing.
--
-- ARGV[1] and ARGV[2] count the checks and the values; one argument follows for each. A checked key must start with its
-- argument, or be absent if that is empty. Each remaining key has a command, a count, and so many arguments.
-- Lua does not roll back, so all checks come first. Once a script has written, a full Redis lets it finish.
local checks, values = tonumber(ARGV[1]), tonumber(ARGV[2])
for index = 1, checks do
  local expected = ARGV[index + 2]
  local found = redis.pcall('GETRANGE', KEYS[index], 0, math.max(#expected - 1, 0))
  if (type(found) == 'string' and found or '') ~= expected then
    return 0
  end
end
for index = checks + 1, checks + values do
  redis.call('SET', KEYS[index], ARGV[index + 2])
end
local place = checks + values + 3
for index = checks + values + 1, #KEYS do
  local count = tonumber(ARGV[place + 1])
  redis.call(ARGV[place], KEYS[index], unpack(ARGV, place + 2, place + 1 + count))
  place = place + 2 + count
end
return 1
