"""History files into Redis, for live workers to carry on from.

The files are the truth for each ad up to its last finished bucket there. A live ad keeps its other buckets, and the
worker rejects events that would add to the files' ones, so nothing is counted twice whichever comes first.
"""

import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from ctronline.errors import InputError
from ctronline.surface import (
    AS_STORED,
    NO_BUCKET,
    NO_CALENDAR,
    YOUNG_CLICKS,
    Estimator,
    Outcome,
    Records,
    Regrouped,
    States,
    TimeKind,
    Want,
    blank_events,
    current_names,
    whole_sums,
)
from ctrstream.errors import UnavailableError
from ctrstream.pipeline import Batch, Pipeline
from ctrstream.sinks.nowhere import NoSink
from ctrstream.sources.files import FileBatch
from ctrstream.stores.connection import Connection
from ctrstream.stores.keys import Keys
from ctrstream.stores.redis import RedisStore
from ctrstream.wire import outlook
from ctrstream.wire.update import Update

Overlap = Literal["add", "last"]
Fate = Literal["built", "rebuilt", "done before", "live", "gap", "nothing finished"]

_ATTEMPTS = 50


@dataclass(frozen=True)
class Options:
    digest: str  # Of the files and the model. An ad that has it is done.
    rebuild: bool
    overlap: Overlap | None
    written: int  # When the newest of the files was, in epoch milliseconds.


class Backfill(RedisStore[FileBatch]):
    def __init__(self, redis: Connection, keys: Keys, estimator: Estimator, options: Options) -> None:
        super().__init__(redis, keys, estimator.codec)
        self._estimator, self._options = estimator, options
        self._pipeline = Pipeline(estimator, self, NoSink(), Want(outlook=outlook.BUCKETS[estimator.interval]))
        self.fates, self.examples, self.unfinished_rows = Counter[Fate](), dict[Fate, str](), 0
        self._young: list[str] = []
        self._fates: list[Fate] = []
        self._through = np.empty(0, np.int64)
        self._unfinished, self._live = np.empty(0, bool), estimator.codec.new([])
        self._known: set[tuple[int, object]] = set()

    def add(self, batch: FileBatch) -> None:
        """Ads that a worker writes meanwhile are done again."""
        _settle_overlaps(batch, self._options.overlap)
        waiting = np.ones(len(batch.ad_ids), bool)
        for _ in range(_ATTEMPTS):
            attempt = replace(batch, events=batch.events.copy())
            attempt.events["outcome"][~waiting[batch.events["ad"]]] = Outcome.SKIPPED
            self._pipeline.process(attempt)
            refused = np.isin(self.groups, list(self.refused))
            for ad in np.flatnonzero(waiting & ~refused).tolist():
                self.fates[self._fates[ad]] += 1
                self.examples.setdefault(self._fates[ad], batch.ad_ids[ad])
            # The files' events kept their order among the live ones that were merged in.
            outcomes, done = (
                attempt.events["outcome"][attempt.places["line"] > 0],
                (waiting & ~refused)[batch.events["ad"]],
            )
            batch.events["outcome"][done] = outcomes[done]
            self.unfinished_rows += int(np.count_nonzero(self._unfinished & done))
            if not (waiting := waiting & refused).any():
                return
        raise UnavailableError("Workers keep changing these ads. Stop them for a moment, and run the backfill again.")

    def load(self, batch: FileBatch) -> States:
        """New states, and in the batch the live buckets that the files lack."""
        probe = replace(batch, events=blank_events(0))  # A damaged state is simply replaced.
        live, events = super().load(probe), batch.events
        is_live, calendars = live.windows["size"] > 0, self._estimator.calendars
        windows = live.windows.copy()
        calendars.place(windows, events)
        kept = windows["calendar"][events["ad"]]
        now = calendars.buckets(kept, np.full(len(events), int(time.time() * 1000)))
        self._unfinished = (events["outcome"] == Outcome.ACCEPTED) & (events["bucket"] >= now)
        events["outcome"][self._unfinished] = Outcome.SKIPPED
        usable, self._through = events["outcome"] == Outcome.ACCEPTED, np.full(len(live), NO_BUCKET)
        np.maximum.at(self._through, events["ad"][usable], events["bucket"][usable])

        self._fates = [self._fate(live, ad) for ad in range(len(live))]
        chosen = np.isin(self._fates, ("built", "rebuilt"))
        events["outcome"][usable & ~chosen[events["ad"]]] = Outcome.SKIPPED
        events["calendar"] = np.where(events["calendar"] == NO_CALENDAR, kept, events["calendar"])
        self._merge(batch, self._live_events(live, chosen & is_live, events.compress(usable)))

        states = self._codec.new(batch.ad_ids.to_list())
        for ad in np.flatnonzero(chosen).tolist():
            states.windows["absorbed_events"][ad] = live.accepted_events(ad)  # So that revisions keep rising.
            states.extras[ad] = msgspec.structs.replace(
                live.extras[ad], history=self._options.digest, groups=[], volume=b""
            )
        self._known = {(ad, incident.identity) for ad, extras in states.extras.items() for incident in extras.incidents}
        states.windows["cloud_changed"] = chosen
        self._through = np.maximum(self._through, live.windows["backfilled"])
        self._live = live
        return states

    def save(self, batch: FileBatch, update: Update) -> None:
        states, live = update.states, self._live
        states.windows["backfilled"] = self._through
        states.windows["files_written"] = np.maximum(live.windows["files_written"], self._options.written)
        self._keep_live_ids(states)
        current = self._known | {
            (ad, each.identity) for ad, extras in states.extras.items() for each in extras.incidents
        }
        update.advance.announcements = [
            (ad, each) for ad, each in update.advance.announcements if (ad, each.identity) in current
        ]
        super().save(batch, update)
        is_young = (states.windows["lifetime_clicks"] < YOUNG_CLICKS) & states.windows["changed"]
        self._young += batch.ad_ids.filter(is_young).to_list()

    def serve_young_ads(self) -> None:
        """Their feed starts from their groups, which are built after them. A worker that is quicker does it itself."""
        store, most = RedisStore[Batch](self.redis, self.keys, self._codec), self._estimator.ads_at_once
        again = Pipeline(self._estimator, store, NoSink(), self._pipeline.want._replace(finish=True))
        for first in range(0, len(self._young), most):
            again.process(Batch(ad_ids=pl.Series(self._young[first : first + most]), arrival=AS_STORED))

    def _sums_of(self, regrouped: Regrouped, states: States) -> tuple[Records, Records]:
        """The buckets that live events can still change, less what the live ad had given. See `GroupBackfill`."""
        live, (sums, ads) = self._live, regrouped.sums
        rebuilt = np.flatnonzero((states.windows["size"] > 0) & (live.windows["size"] > 0)).tolist()
        first = states.counts["bucket"][:, 0].copy()
        first[rebuilt] = np.minimum(first, live.counts["bucket"][:, 0])[rebuilt]
        for ad in rebuilt:
            regrouped.left[ad] = current_names(live, ad)
        taken, from_ads = whole_sums(live, rebuilt, -1)
        recent = sums["bucket"] >= first[ads]
        return np.concatenate([sums[recent], taken]), np.concatenate([ads[recent], from_ads])

    def _keep_live_ids(self, states: States) -> None:
        """The ids to remember are the topic's, not the files'."""
        live = self._live
        for name in ("seen_start", "seen_size", "id_pages", "first_remembered"):
            states.windows[name] = live.windows[name]
        states.seen = live.seen
        states.counts[["ids", "by_hours", "restated"]] = 0, False, 0
        for ad in np.flatnonzero(live.windows["size"]).tolist():
            ours, theirs = states.window_counts(ad), live.window_counts(ad)
            _, here, there = np.intersect1d(ours["bucket"], theirs["bucket"], return_indices=True)
            ours["ids"][here], ours["restated"][here] = theirs["ids"][there], theirs["restated"][there]
            ours["by_hours"][here] = theirs["by_hours"][there] & (theirs["bucket"][there] > self._through[ad])

    def _fate(self, live: States, ad: int) -> Fate:
        if self._through[ad] == NO_BUCKET:
            return "nothing finished"
        if not live.windows["size"][ad]:
            return "built"
        if live.extras[ad].history == self._options.digest:
            return "done before"
        if live.monitors.stored["observed"][ad]:  # The cloud has absorbed some buckets, and their counts are gone.
            if not self._options.rebuild:
                return "live"
            if live.monitors.stored["bucket"][ad] > self._through[ad]:
                return "gap"
        return "rebuilt"

    def _live_events(self, live: States, chosen: Records, from_files: Records) -> Records:
        ads, places = np.nonzero(chosen[:, None] & (np.arange(live.counts.shape[1]) < live.windows["size"][:, None]))
        counts, windows = live.counts[ads, places], live.windows[ads]
        events = blank_events(len(ads))
        events["ad"], events["bucket"], events["calendar"] = ads, counts["bucket"], windows["calendar"]
        events["time"] = 1000 * self._estimator.calendars.starts(windows["calendar"], counts["bucket"])
        events["time_kind"], events["has_impressions"] = TimeKind.INSTANT, True
        events["impressions"], events["clicks"] = counts["impressions"], counts["clicks"]
        events["has_clicks"] = ~(windows["filling"] & (places == windows["size"] - 1))  # Its clicks count all the same.
        return events.compress(~np.isin(_ad_and_bucket(events), _ad_and_bucket(from_files)))

    @staticmethod
    def _merge(batch: FileBatch, added: Records) -> None:
        """Insert each before the first of its ad's later events."""
        usable = batch.events["outcome"] == Outcome.ACCEPTED
        floor = _ad_and_bucket(batch.events, np.where(usable, batch.events["bucket"], NO_BUCKET))
        places = np.searchsorted(np.maximum.accumulate(floor), _ad_and_bucket(added))
        batch.events, batch.places = np.insert(batch.events, places, added), np.insert(batch.places, places, 0)


def _ad_and_bucket(events: Records, buckets: Records | None = None) -> Records:
    return (
        (events["ad"].astype(np.int64) << 32) + (events["bucket"] if buckets is None else buckets) - np.int64(NO_BUCKET)
    )


def _settle_overlaps(batch: FileBatch, overlap: Overlap | None) -> None:
    """Totals for one ad and time in two files may be two parts of the traffic, or the same part exported twice."""
    events, files = batch.events, batch.places["file"]
    starts = np.flatnonzero(np.concatenate([[True], (np.diff(events["ad"]) != 0) | (np.diff(events["time"]) != 0)]))
    last_file = np.repeat(np.maximum.reduceat(files, starts), np.diff(starts, append=len(events)))
    earlier = (files < last_file) & events["has_impressions"] & events["has_clicks"] & ~events["replace"]
    if overlap is None and earlier.any():
        raise InputError(
            f"Two files have counts for the ad {batch.ad_ids[int(events['ad'][earlier][0])]!r} at the same time. "
            "Give --overlap last to believe the file named last, or --overlap add to sum them."
        )
    if overlap == "last":
        events["outcome"][earlier] = Outcome.DUPLICATE
