"""Commands that learn from a file's history, or judge the estimates on it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ctronline.errors import InputError
from ctrstream.cli.options import FILE_SECTIONS, INPUT_FILE, OUTPUT_FILE, refuse_overwrite, with_settings
from ctrstream.settings import Settings

if TYPE_CHECKING:
    from ctronline.surface import Model
    from ctrstream.cli.file_histories import FileHistories

_ADS_SHOWN = 500


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, default="model.json", show_default=True, help="The model file, for --model.")
@click.option("--grid", is_flag=True, help="Search each ad's sigmas for the bootstrap engine instead.")
@click.option("--horizon", type=click.IntRange(1, 60), help="With --grid: judge predictions this many days ahead.")
@click.option("--table", type=OUTPUT_FILE, help="With --grid: also write every ad's sigmas here.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@with_settings("calendar", "events", "files")
def fit(
    file: Path, out: Path, grid: bool, horizon: int | None, table: Path | None, seed: int, settings: Settings
) -> None:
    """Learn from a fleet's history what its new ads should start from."""
    if not grid and (horizon or table):
        raise click.UsageError("--horizon and --table go with --grid.")
    if grid and settings.interval != "day":
        raise InputError("The reference model, and so --grid, is for daily buckets.")
    import msgspec

    from ctronline import model_to_bytes
    from ctrstream.cli import display
    from ctrstream.cli.file_histories import FileHistories
    from ctrstream.files.writing import replacing

    refuse_overwrite(file, out, table)
    with replacing(out) as draft:
        settings = msgspec.structs.replace(settings, model="")  # It may be the file that we are making.
        history = FileHistories(file, settings, "Searching" if grid else "Sampling")
        draft.write_bytes(
            model_to_bytes(_search_grid(history, horizon or 1, table) if grid else _fit_fleet(history, seed))
        )
    display.say(f"\nWrote {out}. Give it to `run` or `worker` with --model.")
    history.finish()


def _fit_fleet(history: "FileHistories", seed: int) -> "Model":
    import math

    from ctronline.surface import FIRST_BUCKETS, default_model, fit_fleet
    from ctrstream.cli import display

    sample = history.sample(seed)
    with display.progress("Fitting", 1) as advance:
        model, ads, gain = fit_fleet(default_model(history.estimator.interval), sample, seed, advance)
    low, middle, high = (1 / (1 + math.exp(-model.level - z * model.level_deviation)) for z in (-1.96, 0, 1.96))
    display.say(
        f"Learned from {display.counted(ads, 'ad')}. A new one starts at {middle:.2%} ({low:.2%} to {high:.2%})."
    )
    if gain:
        rows = [(f"first {FIRST_BUCKETS}", f"{gain.first_buckets:.3f}"), ("later", f"{gain.later_buckets:.3f}")]
        title = f"On {display.counted(gain.ads, 'ad')} that the fit did not see (below 1 is better)"
        display.show_table(title, ("Buckets", "Deviance / default model's"), rows)
    return model


def _search_grid(history: "FileHistories", horizon: int, table: Path | None) -> "Model":

    from ctronline.surface import model_of
    from ctrstream.cli import display
    from ctrstream.files.writing import write_table

    found = history.search_grid(horizon)
    model = model_of(found)
    rows = ((ad, f"{days:,}", f"{v:.2f}", str(d), str(e)) for ad, days, v, d, e in found.head(_ADS_SHOWN).iter_rows())
    header = ("Ad", "Days", "sigma_v", "log sigma_delta", "log sigma_epsilon")
    display.show_table(f"Sigmas that best predict {display.counted(horizon, 'day')} ahead", header, rows)
    if table:
        write_table(table, found)
    elif found.height > _ADS_SHOWN:
        display.say(f"... and {found.height - _ADS_SHOWN:,} more, which --table FILE writes.")
    return model


@click.command()
@click.argument("file", type=INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, help="Also write the scores here.")
@with_settings(*FILE_SECTIONS)
def backtest(file: Path, out: Path | None, settings: Settings) -> None:
    """Score next-bucket predictions on your own ads, beside a trailing average."""
    import msgspec

    from ctronline.surface import trailing_buckets
    from ctrstream.cli import display
    from ctrstream.cli.file_histories import FileHistories
    from ctrstream.files.writing import write_table

    refuse_overwrite(file, out)
    history = FileHistories(file, msgspec.structs.replace(settings, lag=0))  # Nothing needs smoothing.
    scores = history.backtest()
    rows = [
        (
            row["volume"],
            *(f"{row[name]:,}" for name in ("ads", "buckets")),
            *(f"{row[name] / row[f'trailing_{name}']:.2f}" for name in ("deviance", "interval_score")),
            *(f"{row[name]:.1%}" for name in ("coverage", "trailing_coverage")),
        )
        for row in scores.iter_rows(named=True)
    ]
    header = ("Impressions", "Ads", "Buckets", "Deviance ratio", "Interval ratio", "In our 95% band", "In its band")
    trailing = display.counted(trailing_buckets(history.estimator.interval), settings.interval)
    display.show_table(f"Against the CTR of the last {trailing} (ratios below 1 favour ctronline)", header, rows)
    if out:
        write_table(out, scores)
    history.finish()
