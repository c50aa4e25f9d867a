"""Keep Feast's online store at each ad's newest complete row of the estimates topic."""

import argparse
import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
from feast import FeatureStore
from kafka import KafkaConsumer

Row = dict[str, Any]


def order(row: Row) -> tuple[datetime, int]:
    """Parsed, because hours do not sort as text when the clocks go back."""
    return datetime.fromisoformat(row["bucket"]), row["revision"]


def push(store: FeatureStore, rows: Iterable[Row]) -> int:
    """Returns how many ads moved. Rows may repeat, and come in any order."""
    newest = {row["ad_id"]: row for row in sorted((row for row in rows if row["complete"]), key=order)}
    if not newest:
        return 0
    held = store.get_online_features(["ad_ctr:bucket", "ad_ctr:revision"], {"ad_id": list(newest)}).to_dict()
    for ad_id, bucket, revision in zip(held["ad_id"], held["bucket"], held["revision"], strict=True):
        if bucket is not None and order({"bucket": bucket, "revision": revision}) >= order(newest[ad_id]):
            del newest[ad_id]
    if newest:
        # Stamped with its bucket, a revised row would be no newer than the last, and Feast would skip it.
        store.push("ctr_estimates", pd.DataFrame(newest.values()).assign(pushed_at=datetime.now(UTC)))
    return len(newest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", default="127.0.0.1:9092", help="brokers as HOST:PORT, separated by commas")
    parser.add_argument("--topic", default="ctr.estimates")
    parser.add_argument("--group", default="ctr-feast", help="a new one reads the topic from its start")
    arguments = parser.parse_args()
    store = FeatureStore(str(Path(__file__).parent))
    with KafkaConsumer(
        arguments.topic,
        bootstrap_servers=arguments.kafka.split(","),
        group_id=arguments.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    ) as consumer:
        while True:
            if records := consumer.poll(timeout_ms=5000, max_records=5000):
                moved = push(store, (json.loads(each.value) for batch in records.values() for each in batch))
                consumer.commit()  # After the push, so that a crash repeats rows and loses none.
                print(f"Ads updated: {moved}", flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
