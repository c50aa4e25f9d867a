"""Which format a file's name stands for."""

from pathlib import Path
from typing import Literal

from ctronline.errors import InputError

Format = Literal["csv", "parquet", "jsonl"]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_READABLE: dict[str, Format | Literal["xlsx"]] = {**_BY_SUFFIX, ".tsv": "csv", ".txt": "csv", ".xlsx": "xlsx"}


def format_of(path: Path) -> Format:
    try:
        return _BY_SUFFIX[path.suffix.lower()]
    except KeyError:
        raise InputError(f"Cannot tell the format of {path}. End its name with {', '.join(_BY_SUFFIX)}.") from None


def input_format(path: Path) -> Format | Literal["xlsx"]:
    kind = _READABLE.get(unzipped(path).suffix.lower())
    if kind is None or (unzipped(path) != path and kind not in ("csv", "jsonl")):
        raise InputError(
            f"Cannot tell the format of {path}. End its name with {', '.join(_READABLE)}; text may add .gz to that."
        )
    return kind


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path
