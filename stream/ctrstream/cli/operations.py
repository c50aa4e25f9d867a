"""Operators' commands."""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ctronline.errors import StateError
from ctrstream.cli.options import FILE_SECTIONS, INPUT_FILE, OUTPUT_FILE, with_settings
from ctrstream.settings import Settings

if TYPE_CHECKING:
    from ctrstream.operations.backfill import Overlap

_LEFT_ALONE = {
    "live": "have history that the files would replace. Add --rebuild to do that",
    "gap": "have settled buckets after the files' last. Add newer files",
}


@click.command()
@click.argument("files", type=INPUT_FILE, nargs=-1, required=True)
@click.option("--rebuild", is_flag=True, help="Also replace the history of ads that already have one.")
@click.option("--overlap", type=click.Choice(["last", "add"]), help="What to do where two files count the same time.")
@with_settings(*FILE_SECTIONS, "alerts", "groups", "names", "redis")
def backfill(files: tuple[Path, ...], rebuild: bool, overlap: "Overlap | None", settings: Settings) -> None:
    """Load history files into Redis, for the workers to carry on from.

    Use the workers' settings. They may keep running. If this is stopped, run it again: it skips the ads that are done.
    """
    from ctrstream.cli import display
    from ctrstream.factory import make_estimator, read_model_file
    from ctrstream.operations.backfill import Backfill, Options
    from ctrstream.operations.group_backfill import GroupBackfill
    from ctrstream.sources.files import FileSource, digest_of
    from ctrstream.stores.claims import Claim
    from ctrstream.stores.layout import require_no_eviction
    from ctrstream.stores.opening import open_redis
    from ctrstream.stores.roster import Roster

    model_file, written = read_model_file(settings), min(max(path.stat().st_mtime for path in files), time.time())
    estimator, distinct = make_estimator(settings, model_file=model_file), {digest_of(path): path for path in files}
    digest = settings.digest(FILE_SECTIONS, list(distinct), overlap, estimator.engine.fingerprint, *settings.group_by)
    with open_redis(settings) as (redis, keys):
        require_no_eviction(redis)
        claim = Claim.of(settings, estimator, redis, keys, model_file)
        claim.check(redis, keys)
        Roster(redis, keys, claim.layout.settings).join()
        claim.record(redis, keys)
        with display.progress("Reading"):
            source = FileSource(list(distinct.values()), settings)
        display.say_each(source.notes())
        options = Options(digest, rebuild, overlap, int(1000 * written))
        job, groups = Backfill(redis, keys, estimator, options), GroupBackfill(redis, keys, estimator, options)
        with display.progress("Backfilling", source.size) as advance:
            for batch in source.batches(min(estimator.ads_at_once, 1000)):
                job.add(batch)
                groups.count(batch)
                advance(len(batch.events))
        groups.finish()
        job.serve_young_ads()
    built, rebuilt, done = job.fates["built"], job.fates["rebuilt"], job.fates["done before"]
    display.say(f"Built {display.counted(built, 'ad')} and rebuilt {rebuilt:,}. {done:,} had these files already.")
    kept = groups.fates["live"] + groups.fates["gap"]
    display.say(
        f"Built {display.counted(groups.fates['built'] + groups.fates['rebuilt'], 'group')}."
        + f" {kept:,} keep their own history: replacing it takes --rebuild, and recent files of all their ads."
        * bool(kept)
    )
    if job.unfinished_rows:
        display.say(
            f"Left out {display.counted(job.unfinished_rows, 'row')} of buckets that have not ended. Publish those."
        )
    left = {fate: count for fate, count in job.fates.items() if fate in _LEFT_ALONE}
    for fate, count in left.items():
        display.errors.print(
            f"Left alone {display.counted(count, 'ad')}, such as {job.examples[fate]!r}, that {_LEFT_ALONE[fate]}."
        )
    display.exit_on_problems(source.problems)
    if left:
        sys.exit(display.SOME_ROWS_UNUSABLE)


@click.command()
@click.option("--reason", multiple=True, help="Only events rejected for this reason. May be repeated.")
@click.option("--rejected-topic", help="Default: PREFIX.rejected.")
@with_settings("events", "names", "kafka", "redis")
def replay(reason: tuple[str, ...], rejected_topic: str | None, settings: Settings) -> None:
    """Send rejected events to the events topic again, once each, after mending the cause."""
    from ctrstream import brokers
    from ctrstream.operations.replay import replay_rejected
    from ctrstream.stores.opening import open_redis

    settings = msgspec.structs.replace(settings, rejected_topic=rejected_topic or settings.rejected_topic)
    with open_redis(settings) as (redis, keys), closing(brokers.connect(settings)) as broker:
        counts = replay_rejected(settings, broker, redis, keys, reason)
    click.echo(", ".join(f"{counts[fate]:,} {fate}" for fate in ("sent", "replayed before", "still unusable")) + ".")


@click.group()
def state() -> None:
    """Inspect, export, import, reset, resume or move the state in Redis."""


@state.command()
@click.argument("ad_id", required=False)
@with_settings("calendar", "model", "names", "redis")
def inspect(ad_id: str | None, settings: Settings) -> None:
    """Print the fleet's summary, or one ad's window, as JSON."""
    from ctrstream.operations.repairs import describe_ad, describe_fleet
    from ctrstream.stores.opening import open_redis

    with open_redis(settings, as_stored=True) as (redis, keys):
        found = describe_ad(redis, keys, settings, ad_id) if ad_id else describe_fleet(redis, keys)
    click.echo(msgspec.json.format(msgspec.json.encode(found)))


@state.command()
@click.argument("file", type=OUTPUT_FILE)
@with_settings("names", "redis")
def export(file: Path, settings: Settings) -> None:
    """Write all state, with its place in Kafka, to FILE. Stop the workers first."""
    from ctrstream.cli import display
    from ctrstream.operations.snapshots import export_state
    from ctrstream.stores.opening import open_redis

    with open_redis(settings, as_stored=True) as (redis, keys), display.progress("Exporting") as advance:
        ads = export_state(redis, keys, file, advance)
    display.say(f"Wrote {display.counted(ads, 'ad')} to {file}.")


@state.command("import")
@click.argument("file", type=INPUT_FILE)
@with_settings("names", "redis")
def import_(file: Path, settings: Settings) -> None:
    """Load an export into an unused prefix. Workers then read Kafka from where it was made."""
    from ctrstream.cli import display
    from ctrstream.operations.snapshots import import_state
    from ctrstream.stores.opening import open_redis

    with open_redis(settings) as (redis, keys), display.progress("Importing") as advance:
        ads = import_state(redis, keys, file, advance)
    display.say(f"Imported {display.counted(ads, 'ad')}.")


@state.command()
@click.argument("ad_ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every ad and position. Workers then rebuild from Kafka.")
@click.option("--yes", is_flag=True, help="Do not ask before --all.")
@with_settings("names", "redis")
def reset(ad_ids: tuple[str, ...], everything: bool, yes: bool, settings: Settings) -> None:
    """Forget these ads, so that each starts anew from its next event."""
    if bool(ad_ids) == everything:
        raise click.UsageError("Name some ads, or give --all.")
    from ctrstream.factory import make_estimator
    from ctrstream.operations.repairs import remove_everything
    from ctrstream.stores.claims import recorded_estimator
    from ctrstream.stores.layout import read_layout
    from ctrstream.stores.opening import open_redis
    from ctrstream.stores.removal import remove_ads
    from ctrstream.stores.view import RedisView

    with open_redis(settings, as_stored=not everything) as (redis, keys):
        if everything:
            if not yes:
                click.confirm(f"Delete all state under {keys.prefix!r} at {redis.address}?", abort=True)
            click.echo(f"Deleted {remove_everything(redis, keys):,} keys.")
            return
        if unknown := [ad_id for ad_id in ad_ids if RedisView(redis, keys).state(ad_id) is None]:
            raise StateError(f"There is no state for the ad {unknown[0]!r}. Nothing was reset.")
        layout = read_layout(redis, keys.prefix)
        estimator = recorded_estimator(redis, keys, layout, settings) if layout else make_estimator(settings)
        if busy := remove_ads(redis, keys, estimator.codec, ad_ids):
            raise StateError(f"A worker wrote {', '.join(map(repr, busy))} meanwhile. Reset those again.")
    click.echo(f"Reset {', '.join(map(repr, ad_ids))}.")


@state.command()
@with_settings("names", "kafka", "redis")
def resume(settings: Settings) -> None:
    """Keep the state, and carry on from what Kafka has: after retention, a new topic or a lost Redis."""
    from ctrstream.operations.repairs import resume_reading

    _reposition(settings, resume_reading)


@state.command()
@with_settings("names", "kafka", "redis")
def move(settings: Settings) -> None:
    """Keep the state, and read another topic or Kafka cluster from its start. Stop the old workers first."""
    from ctrstream.operations.repairs import move_deployment

    _reposition(settings, move_deployment)


def _reposition(settings: Settings, repair: Callable[..., list[str]]) -> None:
    from ctrstream import brokers
    from ctrstream.stores.opening import open_redis

    with open_redis(settings, as_stored=True) as (redis, keys), closing(brokers.connect(settings)) as broker:
        moves = repair(redis, keys, broker, settings.event_topics)
    click.echo("\n".join(moves) or "Every position was valid already.")
