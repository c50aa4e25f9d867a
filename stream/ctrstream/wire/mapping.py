"""Where the settings say that an event's fields are, in messages and files alike."""

from collections.abc import Iterable, Sequence

import polars as pl

from ctronline.errors import InputError
from ctronline.surface import MAX_LABELS, Outcome, Records, label_name, read_events
from ctrstream.settings import Settings

NOWHERE = ("none",)  # In place of a name: do not read this field, even if something has its usual name.


def sources_of(field: str, settings: Settings) -> tuple[str, ...]:
    """The columns or paths given for a field. Empty if the settings leave it alone."""
    given: str | tuple[str, ...] = getattr(settings, f"{field}_field", "")
    return (given,) if given and isinstance(given, str) else tuple(given)


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}-field"


def joined_id(parts: Sequence[pl.Series]) -> pl.Series:
    """The parts with `|` between them, escaped so that different parts never give one id. Null if one is empty."""
    if len(parts) == 1:
        return parts[0]
    escaped = [part.cast(pl.String).replace("", None).str.replace_many(["\\", "|"], ["\\\\", "\\|"]) for part in parts]
    return pl.select(pl.concat_str(escaped, separator="|")).to_series()


def check_label_sources(sources: Sequence[str]) -> None:
    if len(sources) > MAX_LABELS or len(set(map(label_name, sources))) < len(sources):
        raise InputError(
            f"{flag_of('labels')} takes up to {MAX_LABELS} fields, whose names must differ in letters or digits."
        )


def with_types(frame: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The user's type words become ours, and events that say nothing get the implied type."""
    if settings.type_words and "type" in frame.columns:
        frame = frame.with_columns(type=_meanings(frame, settings).fill_null(frame["type"].cast(pl.String)))
    if settings.implied_type:
        stated = [pl.col(name).is_not_null() for name in ("impressions", "clicks") if name in frame.columns]
        implied = pl.when(~pl.any_horizontal(*stated, False)).then(pl.lit(settings.implied_type))
        frame = frame.with_columns(type=pl.coalesce(pl.col("^type$"), implied))
    return frame


def read_mapped(
    frame: pl.DataFrame, settings: Settings, calendar_names: Sequence[str], faulty: Iterable[int]
) -> tuple[pl.Series, Records, Sequence[dict[str, str]]]:
    """As `read_events`. Those whose type word is to be ignored are skipped, and the `faulty` rows are malformed."""
    ad_ids, events, labels = read_events(
        with_types(frame, settings), calendar_names, replace=settings.mode == "replace"
    )
    if "ignore" in settings.type_words.values() and "type" in frame.columns:
        events["outcome"][(_meanings(frame, settings) == "ignore").arg_true().to_numpy()] = Outcome.SKIPPED
    events["outcome"][list(faulty)] = Outcome.MALFORMED
    return ad_ids, events, labels


def _meanings(frame: pl.DataFrame, settings: Settings) -> pl.Series:
    words = {word.strip().lower(): kind for word, kind in settings.type_words.items()}
    return frame["type"].cast(pl.String).str.strip_chars().str.to_lowercase().replace_strict(words, default=None)
