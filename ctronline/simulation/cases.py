"""Things that happen to real ads, each planted in a share of a fleet."""

import numpy as np

from ctronline.events.records import Records


class Cases:
    """Each method gives an array (buckets, ads). They have random numbers of their own, so the rest stays as it was."""

    def __init__(self, seed: int, shape: tuple[int, int], day: Records, hour: Records, per_day: int) -> None:
        self._random, (self._buckets, self._ads) = np.random.default_rng([seed, 1]), shape
        self._day, self._hour, self._per_day = day[:, None], hour[:, None], per_day

    def sharp_hours(self, share: float) -> Records:
        """In logits: a step that lasts some hours, a peak in one hour, and a little of its own in each."""
        since = (self._hour - self._whole(0, 23)) % 24
        step = (since < self._whole(2, 10)) * self._some(0.6) * self._random.normal(-0.2, 0.5, self._ads)
        peak = (self._hour == self._whole(0, 23)) * self._some(0.5) * self._random.normal(0.2, 0.45, self._ads)
        own = self._random.standard_normal((24, self._ads))[self._hour[:, 0]] * self._random.uniform(0, 0.1, self._ads)
        return self._some(share * (self._per_day > 1)) * (step + peak + own)

    def sources(self, share: float) -> tuple[Records, Records]:
        """Sources of traffic that come for a few hours, each with a CTR of its own. The factors on volume and CTR."""
        volume, clicks = np.ones((2, self._buckets, self._ads))
        rate, some = np.exp(self._random.uniform(-4, -2, self._ads)), self._some(share * (self._per_day > 1))
        for bucket, ad in zip(*np.nonzero(some & (self._random.random(volume.shape) < rate)), strict=True):
            size, during = np.exp(self._random.normal(-1.2, 1)), slice(bucket, bucket + self._random.geometric(1 / 6))
            volume[during, ad] += size
            clicks[during, ad] += size * np.exp(self._random.normal(-0.4, 0.6))
        return volume, clicks / volume

    def schedules(self, share: float) -> Records:
        """Whether the ad runs."""
        days = (self._day - self._some(0.2) * self._whole(1, 6)) % 7 < self._whole(2, 5)
        hours = (self._hour >= self._whole(6, 10)) & (self._hour < self._whole(16, 21)) | self._some(0.3)
        return ~self._some(share) | (days & (hours | (self._per_day == 1)))

    def promotions(self, share: float) -> Records:
        """The factor on its CTR."""
        during = self._spell(share, self._whole(3, 7) * self._per_day)
        return np.where(during, self._random.uniform(2, 3, self._ads), 1.0)

    def fraud(self, share: float) -> Records:
        """The factor on its clicks."""
        return np.where(self._spell(share, 1), np.exp(self._random.uniform(1.1, 3.9, self._ads)).astype(np.int64), 1)

    def outages(self, share: float) -> Records:
        """Whether its clicks are counted."""
        return ~self._spell(share, self._whole(1, 3))

    def _spell(self, share: float, buckets: Records | int) -> Records:
        since = np.arange(self._buckets)[:, None] - self._whole(int(0.4 * self._buckets), int(0.75 * self._buckets))
        return self._some(share) & (since >= 0) & (since < buckets)

    def _some(self, share: float) -> Records:
        return self._random.random(self._ads) < share

    def _whole(self, low: int, high: int) -> Records:
        return self._random.integers(low, high, self._ads, endpoint=True)
