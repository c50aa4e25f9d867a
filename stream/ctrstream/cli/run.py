"""Commands that turn a file of events into a file of estimates."""

import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import click

from ctrstream.cli.options import FILE_SECTIONS, INPUT_FILE, OUTPUT_FILE, refuse_overwrite, with_settings
from ctrstream.settings import Settings


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, required=True, help="Where the estimates go: .csv, .parquet or .jsonl.")
@click.option("--alerts", type=OUTPUT_FILE, help="Also write one row for each incident here.")
@click.option("--groups-out", type=OUTPUT_FILE, help="Also write the estimates of `all` and of each group here.")
@click.option("--components", is_flag=True, help="Add the weekday, hour and holiday effects, and the residual.")
@with_settings(*FILE_SECTIONS, "alerts", "groups")
def run(
    file: Path, out: Path, alerts: Path | None, groups_out: Path | None, components: bool, settings: Settings
) -> None:
    """Estimate each ad's CTR from a file of events.

    FILE is CSV, Parquet, JSON Lines or an ad platform's export, with its rows in any order. The exit status is 3 if
    some rows could not be used.
    """
    from ctronline.surface import GroupHistories, Want, shown
    from ctrstream.cli import display
    from ctrstream.cli.file_histories import FileHistories
    from ctrstream.files.writing import incident_writer, table_writer

    refuse_overwrite(file, out, alerts, groups_out)
    if settings.group_by and not (alerts or groups_out):
        display.errors.print("--group-by has no effect without --groups-out or --alerts.")
    started, judged, inside, groups, incidents = time.perf_counter(), 0, 0, 0, []
    with ExitStack() as files:
        write = files.enter_context(table_writer(out))
        write_incidents = files.enter_context(incident_writer(alerts)) if alerts else None
        write_groups = files.enter_context(table_writer(groups_out)) if groups_out else None
        history, want = FileHistories(file, settings), Want(finish=True, states=components)
        if alerts or groups_out:
            history.groups = GroupHistories(history.estimator, with_causes=bool(alerts))
        for estimated in chain(history.estimated(want), history.groups.estimated(want) if history.groups else ()):
            if not estimated.estimator.of_groups:
                write(estimated.rows)
                bands = estimated.inside_band()
                judged, inside = judged + len(bands), inside + bands.sum()
            elif write_groups:
                write_groups(rows := shown(estimated.rows))
                groups += rows["group"].n_unique()
            if write_incidents:
                found = estimated.final_incidents(history.source.end)
                write_incidents(found)
                incidents += [each.status for each in found]
    wrote = f"{display.counted(history.rows, 'row')} for {display.counted(history.ads, 'ad')}"
    display.say(f"Wrote {wrote} to {out} in {time.perf_counter() - started:.1f} s.")
    if judged:
        display.say(f"{inside / judged:.1%} of buckets were inside their expected 95% band.")
    if groups_out:
        display.say(f"Wrote {display.counted(groups, 'group')} to {groups_out}.")
    if alerts:
        display.say(
            f"Wrote {display.counted(len(incidents), 'incident')} to {alerts}, {incidents.count('open'):,} still open."
        )
    history.finish()


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--horizon", type=click.IntRange(1, 10_000), required=True, help="How many buckets ahead.")
@click.option("--out", type=OUTPUT_FILE, required=True, help="Where the forecasts go: .csv, .parquet or .jsonl.")
@click.option("--groups-out", type=OUTPUT_FILE, help="Also write the forecasts of `all` and of each group here.")
@with_settings(*FILE_SECTIONS, "groups")
def forecast(file: Path, horizon: int, out: Path, groups_out: Path | None, settings: Settings) -> None:
    """Forecast each ad's CTR, with 95% bands, from its last bucket on."""
    from ctronline.surface import GroupHistories, Want, shown
    from ctrstream.cli import display
    from ctrstream.cli.file_histories import FileHistories
    from ctrstream.files.writing import table_writer

    refuse_overwrite(file, out, groups_out)
    with table_writer(out) as write:
        history = FileHistories(file, settings)
        history.groups = GroupHistories(history.estimator, with_causes=False) if groups_out else None
        for forecasts in history.forecasts(horizon):
            write(forecasts)
        if groups_out and history.groups:
            with table_writer(groups_out) as write_groups:
                for groups in history.groups.estimated(Want()):
                    write_groups(shown(groups.forecast(horizon)))
    display.say(
        f"Wrote {display.counted(horizon, settings.interval)} ahead for {display.counted(history.ads, 'ad')} to {out}."
    )
    history.finish()
