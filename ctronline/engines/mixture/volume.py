"""How far a bucket's impressions are from what the ad usually gets at that time.

A change of budget, bid or targeting moves volume and CTR together, so unexpected volume says much about the CTR.
"""

import math

from ctronline.engines.mixture.cloud import FAST_VOLUME, OBSERVED, SLOW_VOLUME, Cloud
from ctronline.numerics.compiling import inline

LASTING_SHARE = 0.6  # Of a surprise, the part that is expected again in the next bucket.
_PADDING = 5  # Impressions. Chance alone moves smaller counts by large factors.
_MAX_SURPRISE = 3.0
_SLOWEST_PROFILE_GAIN = 0.1
_LONG_RUN = 1000.0


@inline
def observe_volume(cloud: Cloud, impressions: int, slot: int, per_day: int) -> float:
    """Learn from a bucket's volume. Returns its surprise: the log of impressions over expected impressions."""
    scalars, profile = cloud.scalars, cloud.volume_profile
    volume = math.log(impressions + _PADDING)
    usual, visits = profile[2 * slot], profile[2 * slot + 1]
    if scalars[OBSERVED] == 0:
        scalars[SLOW_VOLUME] = scalars[FAST_VOLUME] = volume
    surprise = volume - usual - scalars[FAST_VOLUME]

    # The profile is measured against a slow average, which does not follow the cycle itself.
    scalars[OBSERVED] = min(scalars[OBSERVED] + 1, _LONG_RUN)
    slow_gain = 1 / min(scalars[OBSERVED], 4 if per_day == 1 else per_day)
    scalars[SLOW_VOLUME] += slow_gain * (volume - usual - scalars[SLOW_VOLUME])
    learned = max(1 / (visits + 1.5), _SLOWEST_PROFILE_GAIN) * (volume - usual - scalars[SLOW_VOLUME])
    profile[2 * slot], profile[2 * slot + 1] = usual + learned, min(visits + 1, _LONG_RUN)
    scalars[FAST_VOLUME] += LASTING_SHARE * surprise
    return max(-_MAX_SURPRISE, min(surprise, _MAX_SURPRISE))
