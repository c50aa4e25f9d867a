"""The rows of a file of search queries. In one, a word like `total` is a query, and so is a lone cell."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from ctronline.errors import InputError
from ctronline.intent import MAX_QUERY_CHARACTERS
from ctrstream.files.columns import Column, match_columns
from ctrstream.files.counts import Counts
from ctrstream.files.delimited import delimited_grid
from ctrstream.files.formats import input_format
from ctrstream.files.grids import FAULT, LINE, cell, located, parquet_grid, with_fault
from ctrstream.files.tables import naming_errors, read_table
from ctrstream.files.text import read_blocks
from ctrstream.files.totals import LABEL
from ctrstream.files.workbooks import workbook_grid
from ctrstream.settings import Settings
from ctrstream.wire.mapping import NOWHERE, flag_of, sources_of

QUERY = Column(
    "query",
    "id",
    (
        "search term|search terms|search query|customer search term|queries|top queries|terme de recherche"
        "|suchbegriff|término de búsqueda|termo de pesquisa|termine di ricerca|zoekterm|検索語句|検索クエリ"
        "|搜索字词|搜索词|查询|검색어|поисковый запрос",
        "term|search|keyword",
    ),
    required=True,
)


def counted_rows(path: Path, columns: Sequence[Column], settings: Settings) -> Iterator[pl.DataFrame]:
    """Those of the columns that the file has, with LINE and FAULT."""
    columns = [replace(column, chosen=sources_of(column.name, settings)) for column in columns]
    frames = _json_rows(path, columns) if input_format(path) == "jsonl" else _table_rows(path, columns, settings)
    for rows in frames:
        if "query" in rows.columns:
            rows = _with_length_checked(rows)
            rows = rows if settings.totals == "keep" else rows.filter(~_is_platform_total(pl.col("query")))
        yield rows


def query_rows(path: Path, settings: Settings) -> Iterator[pl.DataFrame]:
    """`query`, LINE and FAULT for every row. `read_table` would skip rows without counts, as titles or footers."""
    kind, columns = input_format(path), [replace(QUERY, chosen=sources_of("query", settings))]
    if kind == "jsonl":
        yield from counted_rows(path, columns, settings)
        return
    with naming_errors(path):
        if kind == "xlsx":
            grid = workbook_grid(path, columns, settings.sheet)
        else:
            grid = parquet_grid(path) if kind == "parquet" else delimited_grid(path, columns)
        query = pl.col(cell(match_columns(grid.header, grid.sample, columns)["query"][0])).cast(pl.String)
        for frame in grid.frames():
            rows = frame.filter(_is_query_row(frame, grid.header, query, settings)) if grid.padded else frame
            rows = rows.select(LINE, FAULT, query=query.str.strip_chars() if grid.padded else query)
            yield _with_length_checked(rows)


def _is_query_row(frame: pl.DataFrame, header: Sequence[str], query: pl.Expr, settings: Settings) -> pl.Expr:
    """Not blank, the header again, or a platform's total. In a single column, `""` is an empty query."""
    cells = [pl.col(name) for name in frame.columns if name not in (LINE, FAULT)]
    texts = [text.str.strip_chars() for text in cells]
    if len(cells) == 1:
        skipped = query.is_null() | ((texts[0] == "") & (query != ""))
    else:
        repeated = [text.fill_null("") == heading.strip() for text, heading in zip(texts, header, strict=False)]
        skipped = pl.all_horizontal(text.fill_null("") == "" for text in texts) | pl.all_horizontal(repeated)
    if settings.totals == "keep":
        return ~skipped
    nameless = ~query.str.contains(r"\w").fill_null(False)
    labelled = nameless & pl.any_horizontal(map(_is_platform_total, texts))
    return ~(skipped | labelled | _is_platform_total(query.str.strip_chars()))


def _is_platform_total(text: pl.Expr) -> pl.Expr:
    """Such as `Total: Search terms` or `合計: アカウント`. Platforms write queries in lower case."""
    return (text.str.contains(r"^[^\p{Ll}].*[:\x{ff1a}]") & text.str.contains(LABEL)).fill_null(False)


def _with_length_checked(rows: pl.DataFrame) -> pl.DataFrame:
    too_long = pl.col("query").str.len_chars() > MAX_QUERY_CHARACTERS
    return with_fault(rows, too_long, f"the query is longer than {MAX_QUERY_CHARACTERS:,} characters")


def _table_rows(path: Path, columns: Sequence[Column], settings: Settings) -> Iterator[pl.DataFrame]:
    for frame, lines, faults, *_ in read_table(path, columns, msgspec.structs.replace(settings, totals="keep")):
        reasons = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        reasons = reasons.scatter(list(faults), list(faults.values())) if faults else reasons
        yield frame.cast({pl.selectors.by_name("query", require_all=False): pl.String}).with_columns(
            pl.Series(LINE, lines), reasons.alias(FAULT)
        )


def _json_rows(path: Path, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
    wanted = [column for column in columns if column.chosen != NOWHERE and column.role != "hour"]
    unseen, first_line, counts = [c for c in wanted if c.required or c.chosen], 1, Counts("point", (), list)
    with naming_errors(path):
        for block in read_blocks(path):
            lines = pl.DataFrame({"json": block.decode().split("\n")[:-1]}).select(pl.all().str.strip_chars())
            rows = located(lines, first_line + pl.int_range(lines.height)).filter(pl.col("json") != "")
            is_object = pl.col("json").str.json_path_match("$").str.starts_with("{").fill_null(False)
            rows = with_fault(rows, ~is_object, "the line is not a JSON object")
            for column in wanted:
                keys = column.chosen[0].split(".") if column.chosen else [column.name]
                texts = rows["json"].str.json_path_match(
                    "$" + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in keys)
                )
                values = counts.read(texts, rows[LINE]) if column.role == "count" else texts
                rows = with_fault(rows, values.is_null() & texts.is_not_null(), f"{column.name} must be a whole number")
                rows = rows.with_columns(values.alias(column.name))
            unseen, first_line = [c for c in unseen if rows[c.name].is_null().all()], first_line + lines.height
            yield rows.drop("json")
        if unseen:
            name = (*unseen[0].chosen, unseen[0].name)[0]
            raise InputError(f"no line has {name!r}. Name the field with {flag_of(unseen[0].name)}.")
