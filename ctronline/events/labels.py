"""Labels: a few names and values that events give their ad, such as its campaign."""

from typing import Annotated

import msgspec
from msgspec import Meta

MAX_LABELS, MAX_LABEL_LENGTH = 8, 128

Labels = Annotated[
    dict[
        Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_]*\Z", max_length=64)],
        Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] | int | None,
    ],
    Meta(max_length=MAX_LABELS),
]


def parse_labels(text: str) -> dict[str, str] | None:
    """None if the JSON is not a valid map of labels."""
    try:
        labels = msgspec.json.decode(text, type=Labels | None)
    except (msgspec.DecodeError, RecursionError):
        return None
    return {name: str(value) for name, value in (labels or {}).items() if value not in (None, "")}
