"""Removing ads from Redis."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ctronline.surface import StateCodec, current_names, whole_sums
from ctrstream.stores.connection import Connection
from ctrstream.stores.incidents import IncidentWrites
from ctrstream.stores.keys import AD_KEYS, Keys
from ctrstream.stores.sums import write_sums
from ctrstream.stores.view import TOKEN_BYTES, RedisView
from ctrstream.stores.writes import Write, apply
from ctrstream.wire.update import Subject, subjects_of


def remove_ads(
    redis: Connection,
    keys: Keys,
    codec: StateCodec,
    ad_ids: Sequence[str],
    keep_if: Callable[[float], bool] | None = None,
) -> list[str]:
    """Withdraws their open incidents too. Returns the ads that a worker wrote meanwhile, which are left.

    `keep_if` is given each ad's activity score. Without it the ads are reset, and their windows leave their groups.
    """
    groups, window_keys = keys.groups_of(ad_ids), keys.of_ads("window", ad_ids)
    windows = redis.get_many(window_keys)  # Before the scores: any later change of an ad also changes its token.
    scores = redis.send(
        ("ZSCORE", keys.of_group(group, "ads"), ad_id) for group, ad_id in zip(groups, ad_ids, strict=True)
    )
    incidents = {Subject.of(report): report for report in RedisView(redis, keys).incidents_of(subjects_of(ad_ids))}
    writes: dict[int, Write] = defaultdict(Write)
    states, _ = codec.decode_sound(ad_ids, [window and window[TOKEN_BYTES:] for window in windows], {})
    if not keep_if:
        sums, ads = whole_sums(states, range(len(states)), -1)
        write_sums(writes, keys, sums, np.array(groups, np.int64)[ads])
    for ad, (ad_id, group, key, window, score) in enumerate(
        zip(ad_ids, groups, window_keys, windows, scores, strict=True)
    ):
        if score is not None and keep_if and keep_if(float(score)):
            continue
        write = writes[group]
        for name in current_names(states, ad):
            write.add("ZREM", keys.of_members(group, name), ad_id)
        write.checks[key] = (window or b"")[:TOKEN_BYTES]
        for kind in AD_KEYS:
            write.add("UNLINK", *keys.of_ads(kind, [ad_id]))
        write.add("ZREM", keys.of_group(group, "ads"), ad_id)
        for report in filter(None, map(incidents.get, subjects_of([ad_id]))):
            withdrawal = IncidentWrites(write, keys, group)
            withdrawal.set_open(Subject.of(report), None)
            withdrawal.announce(report.withdrawn(), 0)
    refused = apply(redis, writes)
    return [ad_id for ad_id, group in zip(ad_ids, groups, strict=True) if group in refused]
