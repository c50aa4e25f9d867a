"""The Redis commands that a worker needs, checked before it needs them."""

from ctronline.errors import InputError
from ctrstream.logs import log
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys

# Each is tried on a scratch key, which the last two remove. A wrong type is no matter, since rights are checked first.
_TRIALS = (
    *(
        "APPEND KEY a",
        "ZREVRANGE KEY 0 0",
        "HSET KEY a b",
        "HGETALL KEY",
        "HKEYS KEY",
        "HLEN KEY",
        "HMGET KEY a",
        "LPUSH KEY a",
        "LTRIM KEY 1 0",
    ),
    *(
        "HDEL KEY a",
        "EXISTS KEY",
        "GETRANGE KEY 0 0",
        "MGET KEY",
        "MSET KEY a",
        "SET KEY a XX",
        "TIME",
        "ZADD KEY XX 0 a",
    ),
    *("ZCARD KEY", "ZCOUNT KEY 0 0", "ZRANGEBYSCORE KEY 0 0", "ZREM KEY a", "ZSCORE KEY a", "DEL KEY", "UNLINK KEY"),
)
_SCRIPT = """
local lacking = {}
for _, trial in ipairs(ARGV) do
  local call = {}
  for word in string.gmatch(trial, '%S+') do call[#call + 1] = word == 'KEY' and KEYS[1] or word end
  local reply = redis.pcall(unpack(call))
  local cause = type(reply) == 'table' and reply.err or ''
  if cause:find('ACL failure') or cause:find('NOPERM') or cause:find('user executing') then
    lacking[#lacking + 1] = call[1]
  end
end
return lacking
"""


def require_redis_rights(redis: Connection, keys: Keys) -> None:
    (lacking,) = redis.send([("EVAL", _SCRIPT, 1, keys.of_fleet("scratch"), *_TRIALS)])
    if lacking:
        raise InputError(
            f"Redis at {redis.address} must also allow this worker {', '.join(map(bytes.decode, lacking))}, "
            f"on the keys {keys.prefix}:*."
        )
    if not redis.memory_reports():
        log.warning("Redis's eviction policy cannot be checked without INFO. It must not be an allkeys one")
