-- Check and write one group's keys as a unit. Returns 1, or 0 having written nothing.
--
-- ARGV[1] and ARGV[2] count the checks and the values; one argument follows for each. A checked key must start with its
-- argument, or be absent if that is empty. Each remaining key has a command, a count, and so many arguments.
-- Lua does not roll back, so all checks come first. Once a script has written, a full Redis lets it finish.
local checks, values = tonumber(ARGV[1]), tonumber(ARGV[2])
-- Redis is slow to turn a number into an argument, so each is made text once.
local lasts = setmetatable({}, {__index = function(known, length)
  known[length] = tostring(math.max(length - 1, 0))
  return known[length]
end})
for index = 1, checks do
  local expected = ARGV[index + 2]
  local found = redis.pcall('GETRANGE', KEYS[index], '0', lasts[#expected])
  if (type(found) == 'string' and found or '') ~= expected then
    return 0
  end
end
for first = checks + 1, checks + values, 1000 do
  local pairs, size = {}, 0
  for index = first, math.min(first + 999, checks + values) do
    pairs[size + 1], pairs[size + 2], size = KEYS[index], ARGV[index + 2], size + 2
  end
  redis.call('MSET', unpack(pairs))
end
local place = checks + values + 3
for index = checks + values + 1, #KEYS do
  local count = tonumber(ARGV[place + 1])
  if ARGV[place] == 'BEHEAD' then -- Ours: drop so many bytes from the start of a string.
    redis.call('SET', KEYS[index], redis.call('GETRANGE', KEYS[index], ARGV[place + 2], '-1'))
  else
    redis.call(ARGV[place], KEYS[index], unpack(ARGV, place + 2, place + 1 + count))
  end
  place = place + 2 + count
end
return 1
