"""The command that makes up data."""

import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from ctrstream.cli.options import OUTPUT_FILE, with_settings
from ctrstream.settings import Settings


@click.command()
@click.option("--out", type=OUTPUT_FILE, help="Write the events, with their true CTR: .csv, .parquet or .jsonl.")
@click.option("--publish", is_flag=True, help="Send the events to Kafka.")
@click.option(
    "--pace", type=click.FloatRange(0), default=0.0, help="Seconds between buckets or arrivals, with --publish."
)
@click.option("--ads", type=click.IntRange(1), default=100, show_default=True)
@click.option("--days", type=click.IntRange(1), help="[default: 120 for days, 14 for hours]")
@click.option("--start", type=click.DateTime(["%Y-%m-%d"]), help="First day. By default the last is yesterday.")
@click.option("--drops", type=click.FloatRange(0, 1), default=0.1, show_default=True, help="Share of ads with a drop.")
@click.option(
    "--case",
    "cases",
    type=click.Choice(["sharp_hours", "sources", "schedules", "promotions", "fraud", "outages"]),
    multiple=True,
    help="Plant this in a fifth of the ads. May be repeated.",
)
@click.option("--campaigns", type=click.IntRange(0), default=0, help="Give the ads the labels campaign and placement.")
@click.option(
    "--click-delay", type=click.FloatRange(0, 48), help="Send a stream, with clicks so many hours behind on average."
)
@click.option(
    "--delay-shape",
    type=click.Choice(["exponential", "fixed", "long-tailed"]),
    default="exponential",
    show_default=True,
)
@click.option(
    "--stall",
    type=click.FloatRange(0),
    nargs=2,
    help="Hold up all clicks: from so many hours after the start, for so many.",
)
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
    cases: tuple[str, ...],
    campaigns: int,
    click_delay: float | None,
    delay_shape: Any,
    stall: tuple[float, float] | None,
    seed: int,
    settings: Settings,
) -> None:
    """Make up a fleet of ads whose true CTR is known."""
    if not (out or publish):
        raise click.UsageError("Give --out FILE, --publish, or both.")
    import ctronline
    from ctronline.surface import Delivery, as_stream
    from ctrstream.cli import display
    from ctrstream.factory import make_calendar
    from ctrstream.files.writing import write_table
    from ctrstream.operations.publishing import publisher
    from ctrstream.sources.frames import replay

    calendar, days = make_calendar(settings), days or (120 if settings.interval == "day" else 14)
    first = (start or datetime.now(calendar.zone) - timedelta(min(days, 100_000))).date()
    shares: dict[str, Any] = dict.fromkeys(cases, 0.2)
    with display.progress("Simulating"):
        frame = ctronline.simulate(
            ctronline.Fleet(
                ads, days, settings.interval, first, calendar, drops=drops, seed=seed, campaigns=campaigns, **shares
            )
        )
        if is_stream := click_delay is not None or bool(stall):
            frame = as_stream(
                frame, settings.interval, delivery := Delivery(click_delay or 0, delay_shape, stall, seed=seed)
            )
    made = f"{display.counted(frame.height, 'event')} of {display.counted(frame['ad_id'].n_unique(), 'ad')}"
    if out:
        write_table(out, frame)
        display.say(f"Wrote {made} to {out}.")
    if publish:
        source = f"simulated {ads} {days} {first} {drops} {seed}" + " ".join(("", *sorted(set(cases))))
        source += f" {delivery}" if is_stream else ""
        with publisher(settings, source) as topic, display.progress("Publishing", frame.height) as advance:
            for batch in replay(frame, []):
                topic.send(batch)
                advance(len(batch.events))
                time.sleep(pace)
        display.say(f"Published {made} to {settings.topic('events')}.")
