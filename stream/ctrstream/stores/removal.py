"""Removing ads from Redis."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from ctrstream.stores.connection import Connection
from ctrstream.stores.incidents import IncidentWrites
from ctrstream.stores.keys import AD_KEYS, Keys
from ctrstream.stores.view import TOKEN_BYTES, RedisView
from ctrstream.stores.writes import Write, apply
from ctrstream.wire.update import Subject, subjects_of


def remove_ads(
    redis: Connection, keys: Keys, ad_ids: Sequence[str], keep_if: Callable[[float], bool] = lambda _: False
) -> list[str]:
    """Withdraws their open incidents too. Returns the ads that a worker wrote meanwhile, which are left.

    `keep_if` is given each ad's activity score.
    """
    groups, window_keys = keys.groups_of(ad_ids), keys.of_ads("window", ad_ids)
    windows = redis.get_many(window_keys)  # Before the scores: any later change of an ad also changes its token.
    scores = redis.send(
        ("ZSCORE", keys.of_group(group, "ads"), ad_id) for group, ad_id in zip(groups, ad_ids, strict=True)
    )
    incidents = {Subject.of(report): report for report in RedisView(redis, keys).incidents_of(subjects_of(ad_ids))}
    writes: dict[int, Write] = defaultdict(Write)
    for ad_id, group, key, window, score in zip(ad_ids, groups, window_keys, windows, scores, strict=True):
        if score is not None and keep_if(float(score)):
            continue
        write = writes[group]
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
