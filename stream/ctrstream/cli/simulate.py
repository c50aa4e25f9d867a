"""Commands that turn files into files."""

import time
from datetime import datetime, timedelta
from pathlib import Path

import click

from ctrstream.cli.options import INPUT_FILE, OUTPUT_FILE, refuse_overwrite, with_settings
from ctrstream.settings import Settings


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, required=True, help="Where the estimates go: .csv, .parquet or .jsonl.")
@with_settings("calendar", "model", "events", "files")
def run(file: Path, out: Path, settings: Settings) -> None:
    """Estimate each ad's CTR from a file of events.

    FILE is CSV, Parquet or JSON Lines, with ad_id, timestamp, impressions and clicks, in any order. The exit status is
    3 if some rows could not be used.
    """
    from ctrstream.assembly import make_estimator
    from ctrstream.cli import display
    from ctrstream.files.writing import table_writer
    from ctrstream.pipeline import Batch, Pipeline
    from ctrstream.sinks.frames import FrameSink
    from ctrstream.sources.files import FileSource
    from ctrstream.stores.memory import MemoryStore

    refuse_overwrite(file, out)
    started, estimator = time.perf_counter(), make_estimator(settings)
    ads = rows = judged = inside = 0
    with table_writer(out) as write:
        with display.progress("Reading"):
            source = FileSource(file, settings, list(estimator.calendars))
        pipeline = Pipeline[Batch](estimator, MemoryStore(estimator.codec), FrameSink(write))
        with display.progress("Estimating", source.size) as advance:
            for batch in source.batches():
                result = pipeline.process(batch)
                bands = result.inside_band()
                ads, rows = ads + result.rows["ad_id"].n_unique(), rows + result.rows.height
                judged, inside = judged + len(bands), inside + bands.sum()
                advance(len(batch.events))
        source.require_some(rows)
    seconds = time.perf_counter() - started
    display.say(f"Wrote {display.counted(rows, 'row')} for {display.counted(ads, 'ad')} to {out} in {seconds:.1f} s.")
    if judged:
        display.say(f"{inside / judged:.1%} of buckets were inside their expected 95% band.")
    display.exit_on_problems(source.problems)


@click.command()
@click.option("--out", type=OUTPUT_FILE, help="Write the events, with their true CTR: .csv, .parquet or .jsonl.")
@click.option("--publish", is_flag=True, help="Send the events to Kafka.")
@click.option("--pace", type=click.FloatRange(0), default=0.0, help="Seconds between buckets, with --publish.")
@click.option("--ads", type=click.IntRange(1), default=100, show_default=True)
@click.option("--days", type=click.IntRange(1), help="[default: 120 for days, 14 for hours]")
@click.option("--start", type=click.DateTime(["%Y-%m-%d"]), help="First day. By default the last is yesterday.")
@click.option("--drops", type=click.FloatRange(0, 1), default=0.1, show_default=True, help="Share of ads with a drop.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@with_settings("calendar", "names", "kafka")
def simulate(
    out: Path | None,
    publish: bool,
    pace: float,
    ads: int,
    days: int | None,
    start: datetime | None,
    drops: float,
    seed: int,
    settings: Settings,
) -> None:
    """Make up a fleet of ads whose true CTR is known."""
    if not (out or publish):
        raise click.UsageError("Give --out FILE, --publish, or both.")
    from ctronline import simulation
    from ctrstream.assembly import make_calendar
    from ctrstream.cli import display
    from ctrstream.files.writing import write_table
    from ctrstream.publishing import publisher
    from ctrstream.sources.frames import replay

    calendar, days = make_calendar(settings), days or (120 if settings.interval == "day" else 14)
    first = (start or datetime.now(calendar.zone) - timedelta(min(days, 100_000))).date()
    with display.progress("Simulating"):
        frame = simulation.simulate(
            simulation.Fleet(ads, days, settings.interval, first, calendar, drops=drops, seed=seed)
        )
    made = f"{display.counted(frame.height, 'event')} of {display.counted(frame['ad_id'].n_unique(), 'ad')}"
    if out:
        write_table(out, frame)
        display.say(f"Wrote {made} to {out}.")
    if publish:
        with publisher(settings, []) as send, display.progress("Publishing", frame.height) as advance:
            for batch in replay(frame, [], replace=True):  # As totals, so that a restarted feed counts nothing twice.
                advance(send(batch))
                time.sleep(pace)
        display.say(f"Published {made} to {settings.topic('events')}.")
