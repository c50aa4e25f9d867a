"""Commands that learn which searches lead to ad clicks."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ctronline.errors import InputError
from ctrstream.cli.options import INPUT_FILE, OUTPUT_FILE, refuse_overwrite, with_settings
from ctrstream.settings import Settings

if TYPE_CHECKING:
    from ctronline.intent import IntentModel

_METHOD = click.Choice(("logistic", "rank", "bayes"))
_QUERY_FLAGS = ("query_field", "sheet", "totals")
_COUNT_FLAGS = (*_QUERY_FLAGS, "impressions_field", "clicks_field", "decimal_mark")
_DAY_FLAGS = (*_COUNT_FLAGS, "all_clicks_field", "organic_clicks_field", "timestamp_field", "date_order", "timezone")
_SECTIONS = ("intent", "events", "files", "calendar")


@click.group()
def intent() -> None:
    """Learn which searches are worth showing ads to.

    FILE is CSV, xlsx, Parquet, JSON Lines or a search-term report. The exit status is 3 if some rows could not be used.
    """


def _command(flags: tuple[str, ...]) -> Callable[[Callable[..., None]], click.Command]:
    """A command on a file. Its help leaves out the reader's flags that mean nothing to it."""

    def decorate(function: Callable[..., None]) -> click.Command:
        command = intent.command()(click.argument("file", type=INPUT_FILE)(with_settings(*_SECTIONS)(function)))
        idle = set(Settings.names_in(*_SECTIONS)) - set(flags)
        for option in command.params:
            if isinstance(option, click.Option) and option.name in idle:
                option.hidden = True
        return command

    return decorate


@_command(_COUNT_FLAGS)
@click.option("--out", type=OUTPUT_FILE, required=True, help="The model file.")
@click.option("--method", type=_METHOD, help="[default: logistic]")
@click.option("--model", type=INPUT_FILE, help="Continue this model, which may be --out too.")
@click.option("--threshold", type=float, help="Show ads from this probability up, in place of the method's own.")
def train(
    file: Path, out: Path, method: str | None, model: Path | None, threshold: float | None, settings: Settings
) -> None:
    """Learn from a log of query, impressions and clicks."""
    from ctronline import intent
    from ctrstream.cli import display
    from ctrstream.files.intent_models import read_intent_model
    from ctrstream.files.searches import Searches
    from ctrstream.files.writing import replacing

    refuse_overwrite(file, out)
    learned, searches = read_intent_model(model) if model else None, Searches(file, settings)
    if learned and method not in (None, learned.method):
        raise InputError(f"{model} uses the method {learned.method}. Leave out --method to continue it.")
    with replacing(out) as draft, display.progress("Learning"):
        queries, impressions, clicks = searches.by_query()
        if learned:
            learned.learn(queries, impressions, clicks, refit=True)
        else:
            learned = intent.train(queries, impressions, clicks, method or "logistic")
        if threshold is not None:
            learned.threshold = threshold
        draft.write_bytes(intent.model_to_bytes(learned))
    searched, clicked = (int(values.sum()) for values in learned.log.counts.capped())
    display.say(f"Wrote {out}. Queries: {len(learned.log):,}; searches: {searched:,}; with an ad click: {clicked:,}.")
    display.say(_about_threshold(learned))
    display.exit_on_problems(searches.problems)


def _about_threshold(model: "IntentModel") -> str:
    from ctronline.intent import held_out_tradeoff

    if model.chosen_threshold is not None:
        return f"It shows ads from a probability of {model.threshold:.3g} up, as chosen with --threshold."
    if not (counts := model.log.counts.capped()).has_both_classes:
        which = "Every" if counts.clicks.any() else "No"
        return f"{which} search had an ad click, so the model cannot tell queries apart. It shows ads for all."
    if not model.threshold:
        return "It shows ads for every query: there are too few clicks to be sure of losing under 1% of them."
    saved, lost = held_out_tradeoff(model)
    return (
        f"It shows ads from a probability of {model.threshold:.3g} up. "
        f"On held-out queries, that saves {saved:.1%} of ad impressions and loses {lost:.1%} of clicks."
    )


@_command(_QUERY_FLAGS)
@click.option("--model", type=INPUT_FILE, required=True, help="A model file from `ctronline intent train`.")
@click.option("--out", type=OUTPUT_FILE, required=True, help="Where the rows go: .csv, .parquet or .jsonl.")
@click.option("--threshold", type=float, help="Show ads from this probability up, in place of the model's own.")
def predict(file: Path, model: Path, out: Path, threshold: float | None, settings: Settings) -> None:
    """Give each row's query its probability of an ad click, and say whether to show ads."""
    import polars as pl

    from ctrstream.cli import display
    from ctrstream.files.grids import FAULT
    from ctrstream.files.intent_models import read_intent_model
    from ctrstream.files.searches import Searches
    from ctrstream.files.writing import table_writer

    refuse_overwrite(file, out)
    refuse_overwrite(model, out)
    judge, searches, written, hidden = read_intent_model(model), Searches(file, settings), 0, 0
    if threshold is not None:
        judge.threshold = threshold
    with table_writer(out) as write, display.progress("Scoring"):
        write(pl.DataFrame(schema={"query": pl.String, **judge.predict([]).schema}))
        for rows in searches.queries():
            usable = rows[FAULT].is_null()
            scores = judge.predict(rows["query"].set(~usable, None)).select(pl.when(usable).then(pl.all()).name.keep())
            write(rows.select("query").hstack(scores))
            written, hidden = written + rows.height, hidden + int((~scores["show_ads"]).sum())
    display.say(f"Wrote {display.counted(written, 'row')} to {out}, {hidden:,} without ads.")
    display.exit_on_problems(searches.problems)


@_command(_COUNT_FLAGS)
@click.option("--method", type=_METHOD, default="logistic", show_default=True, help="Whose thresholds to list.")
@click.option("--splits", type=click.IntRange(2, 100), default=5, show_default=True, help="Of the queries.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def evaluate(file: Path, method: str, splits: int, seed: int, settings: Settings) -> None:
    """Compare the methods on held-out queries, and list what each threshold saves and loses."""
    from ctronline import intent
    from ctrstream.cli import display
    from ctrstream.files.searches import Searches

    searches = Searches(file, settings)
    with display.progress("Evaluating", 1) as advance:
        queries, impressions, clicks = searches.by_query()
        found = intent.evaluate(queries, impressions, clicks, splits=splits, seed=seed, advance=advance)

    def outcome(threshold: float, saved: float, lost: float) -> tuple[str, ...]:
        return f"{threshold:.3g}", f"{saved:.1%}", f"{lost:.1%}"

    header = ("Threshold", "Impressions saved", "Clicks lost")
    rows = [
        (name, f"{ratio:.3f}", "-" if auc is None else f"{auc:.3f}", *outcome(*rest))
        for name, ratio, auc, *rest in found.methods.iter_rows()
    ]
    title = f"On held-out queries, over {splits} splits (log loss as a share of a constant's; below 1 is better)"
    display.show_table(title, ("Method", "Log loss", "AUC", *header), rows)
    rows = [outcome(*row) for _, *row in found.thresholds.filter(method=method).iter_rows()]
    display.show_table(f"Hiding ads below a threshold, with {method} (choose one with --threshold)", header, rows)
    display.exit_on_problems(searches.problems)


@_command(_DAY_FLAGS)
@click.option("--out", type=OUTPUT_FILE, required=True, help="Where the events go: .csv, .parquet or .jsonl.")
def events(file: Path, out: Path, settings: Settings) -> None:
    """Write each day's share of searches with an ad click as events, for `run` or `publish`."""
    from ctronline.intent import daily_shares
    from ctrstream.cli import display
    from ctrstream.files.searches import Searches
    from ctrstream.files.writing import write_table

    refuse_overwrite(file, out)
    searches = Searches(file, settings)
    write_table(out, shares := daily_shares(searches.by_day()))
    names = " and ".join(shares["ad_id"].unique(maintain_order=True))
    display.say(f"Wrote {display.counted(shares['timestamp'].n_unique(), 'day')} of {names} to {out}.")
    display.exit_on_problems(searches.problems)
