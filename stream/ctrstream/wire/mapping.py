"""Where the settings say that an event's fields are, in messages and files alike."""

from collections.abc import Sequence

import polars as pl

from ctronline.errors import InputError
from ctronline.surface import MAX_LABELS, label_name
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
