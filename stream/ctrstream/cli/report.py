"""The command that turns a file of events into a page to look at."""

from itertools import chain
from pathlib import Path

import click

from ctrstream.cli.options import FILE_SECTIONS, INPUT_FILE, OUTPUT_FILE, refuse_overwrite, with_settings
from ctrstream.settings import Settings

_DEFAULT_HORIZONS = {"day": 14, "hour": 48}


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, default="report.html", show_default=True, help="Where the page goes.")
@click.option("--horizon", type=click.IntRange(1, 10_000), help="Buckets to forecast.  [default: 14 days, or 48 hours]")
@with_settings(*FILE_SECTIONS, "alerts", "groups")
def report(file: Path, out: Path, horizon: int | None, settings: Settings) -> None:
    """Write one HTML page, which opens offline, with the charts of the fleet, its groups and every ad.

    FILE is as for `run`. The exit status is 3 if some rows could not be used.
    """
    from ctronline.surface import GroupHistories, Want
    from ctrstream.cli import display
    from ctrstream.cli.file_histories import FileHistories
    from ctrstream.files.writing import replacing
    from ctrstream.ui.report.writer import ReportWriter

    refuse_overwrite(file, out)
    horizon = horizon or _DEFAULT_HORIZONS[settings.interval]
    with replacing(out) as draft, draft.open("wb") as page:
        history = FileHistories(file, settings)
        writer = ReportWriter(page, history.estimator, history.source, horizon)
        history.groups, want = GroupHistories(history.estimator, with_causes=True), Want(finish=True, states=True)
        for estimated in chain(history.estimated(want, horizon), history.groups.estimated(want)):
            writer.add(estimated)
        writer.finish(click.format_filename(file, shorten=True))
    display.say(f"Wrote a report on {display.counted(history.ads, 'ad')} to {out} ({out.stat().st_size / 1e6:.1f} MB).")
    if writer.shortened:
        display.say(
            f"To keep it quick to open, the charts of {display.counted(writer.shortened, 'ad')} show only the newest "
            f"{display.counted(writer.most_rows, settings.interval)} with events. Estimates and totals use all of them."
        )
    history.finish()
