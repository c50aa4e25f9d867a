"""Writing a table a frame at a time. The file appears whole, or not at all."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl

from ctronline.errors import InputError
from ctronline.surface import IncidentReport, incidents_frame
from ctrstream.files.formats import format_of
from ctrstream.wire.encoding import json_lines, with_text_times

Write = Callable[[pl.DataFrame], None]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write in a scratch folder. It takes the place of `path` if the block succeeds."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    with TemporaryDirectory(prefix=".ctronline-", dir=path.resolve().parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path.resolve())


@contextmanager
def table_writer(path: Path) -> Iterator[Write]:
    """Write at least one frame, even an empty one, so that the file has its columns.

    Each is written while the caller works on the next.
    """
    with _direct_writer(path) as write, ThreadPoolExecutor(1) as thread:
        last: Future[None] = thread.submit(lambda: None)

        def hand_over(frame: pl.DataFrame) -> None:
            nonlocal last
            last.result()
            last = thread.submit(write, frame)

        yield hand_over
        last.result()


@contextmanager
def _direct_writer(path: Path) -> Iterator[Write]:
    kind = format_of(path)
    with replacing(path) as draft:
        if kind == "parquet":
            parts: list[Path] = []

            def write_part(frame: pl.DataFrame) -> None:
                parts.append(draft.with_name(f"part{len(parts)}"))
                frame.write_ipc(parts[-1])

            yield write_part
            pl.scan_ipc(parts, glob=False).sink_parquet(draft)
            return
        with draft.open("wb") as file:

            def write_text(frame: pl.DataFrame) -> None:
                if kind == "csv":
                    _without_formulas(with_text_times(frame)).write_csv(file, include_header=file.tell() == 0)
                else:
                    file.write(json_lines(frame))

            yield write_text


@contextmanager
def incident_writer(path: Path) -> Iterator[Callable[[Sequence[IncidentReport]], object]]:
    """JSON Lines are as on the alerts topic. In a table, the labels are JSON text."""
    if format_of(path) == "jsonl":
        with replacing(path) as draft, draft.open("wb") as file:
            yield lambda reports: file.write(msgspec.json.Encoder().encode_lines(reports))
    else:
        with table_writer(path) as write:
            yield lambda reports: write(incidents_frame(reports))


def write_table(path: Path, frame: pl.DataFrame) -> None:
    with table_writer(path) as write:
        write(frame)


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. A plain negative number is harmless."""
    text = pl.col(pl.String)
    risky = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-\d+$")
    return frame.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())
