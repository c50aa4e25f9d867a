"""Plans: the walks that an engine must take, each from an ad's stored cloud or its head to its newest bucket."""

from typing import Any, NamedTuple

import numpy as np

from ctronline.events.records import Records

STEP = np.dtype(
    [
        ("impressions", "i8"),  # While clicks are still to come, only the share whose clicks are in.
        ("clicks", "i8"),
        ("revision", "i8"),
        ("ad", "i4"),
        ("bucket", "i4"),
        ("slot", "i2"),
        ("next_slot", "i2"),
        ("back", "i2"),  # How many of the ad's buckets come after it.
        ("dry", "u2"),  # These two are its COUNTS'.
        ("wet", "?"),
        ("complete", "?"),
        ("judged", "?"),  # Enough of its clicks are in for incidents to open and end.
        ("feeds", "?"),  # It goes out, and is the newest that says anything of the CTR. The outlook starts from it.
        ("report", "?"),  # Whether this step's row goes out.
        ("latest", "?"),  # It goes out, and is the walk's last complete one.
        ("future", "?"),  # It is a forecast, after the ad's last bucket.
        ("growing", "?"),  # The newest bucket of an ad that gets several events in each.
    ],
    align=True,
)

# Steps [start, stop) of one ad. The cloud is stored after those before `absorbed`. [unsmoothed, smoothed) are smoothed.
# After those before `kept`, it becomes the head numbered `head`, unless `kept` is before `start`.
_POSITIONS = ("start", "absorbed", "unsmoothed", "smoothed", "kept", "stop")

WALK = np.dtype([(name, "i8") for name in ("ad", "seed", "rest_day", "head", "from_head", *_POSITIONS)], align=True)


class Plan(NamedTuple):
    """An ad's walks are adjacent and in order: each starts from the cloud that the one before saved."""

    walks: Records
    steps: Records

    def only(self, chosen: Any) -> "Plan":
        """These walks as ads 0, 1, ..., with nothing to absorb or smooth."""
        walks = self.walks[chosen]
        lengths = walks["stop"] - walks["start"]
        starts = np.cumsum(lengths) - lengths
        steps = self.steps.take(np.arange(lengths.sum()) + np.repeat(walks["start"] - starts, lengths))
        walks["ad"], walks["stop"], steps["ad"] = (
            np.arange(len(walks)),
            starts + lengths,
            np.repeat(np.arange(len(walks)), lengths),
        )
        walks["start"] = walks["absorbed"] = walks["unsmoothed"] = walks["smoothed"] = starts
        walks["kept"] = -1
        return Plan(walks, steps)

    def reporting(self, chosen: Any) -> "Plan":
        """With only these steps reported. The plan must smooth nothing."""
        steps = self.steps.copy()
        steps["report"], steps["latest"], steps["feeds"] = chosen, False, False
        return Plan(self.walks, steps)

    def split(self, parts: int) -> list["Plan"]:
        """Plans of about equal length that share no ad."""
        ads = self.walks["ad"]
        middles = np.searchsorted(self.walks["stop"], np.arange(1, parts) * len(self.steps) // parts)
        plans = []
        for walks in filter(len, np.split(self.walks.copy(), np.searchsorted(ads, ads[middles]))):
            first, stop = int(walks[0]["start"]), int(walks[-1]["stop"])
            for name in _POSITIONS:
                walks[name] -= first
            plans.append(Plan(walks, self.steps[first:stop]))
        return plans
