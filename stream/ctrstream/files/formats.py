"""Which format a file's name stands for."""

from pathlib import Path
from typing import Literal

from ctronline.errors import InputError

Format = Literal["csv", "parquet", "jsonl"]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def format_of(path: Path) -> Format:
    try:
        return _BY_SUFFIX[path.suffix.lower()]
    except KeyError:
        raise InputError(f"Cannot tell the format of {path}. End its name with {', '.join(_BY_SUFFIX)}.") from None
