"""A frame of events, such as a simulated fleet's, replayed one bucket or one arrival at a time."""

from collections.abc import Iterator, Sequence

import polars as pl

from ctronline.surface import read_events
from ctrstream.pipeline import Batch


def replay(frame: pl.DataFrame, calendar_names: Sequence[str]) -> Iterator[Batch]:
    for moment in frame.partition_by("arrival" if "arrival" in frame.columns else "timestamp", maintain_order=True):
        ad_ids, events, labels = read_events(_labelled(moment), calendar_names)
        yield Batch(ad_ids=ad_ids, events=events, labels=labels)


def _labelled(events: pl.DataFrame) -> pl.DataFrame:
    return events.with_columns(labels=pl.struct("campaign", "placement")) if "campaign" in events.columns else events
