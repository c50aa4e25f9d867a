"""Queries to terms. A batch is handled as one text, so that no Python runs for each query."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain
from typing import cast

import polars as pl

from ctronline.errors import InputError

MAX_QUERY_CHARACTERS = 2048

Queries = Iterable[str | None]

# Python's \w leaves out combining marks, which would cut words of Hindi or Thai to pieces.
_MARKS = "".join(
    letter
    for letter in map(chr, chain(range(0x300, 0x2E00), range(0x3000, 0x30A0), range(0xA600, 0xAC00)))
    if unicodedata.category(letter).startswith("M")
)
_OUTSIDE_WORDS = re.compile(rf"[^a-z0-9 \n\u4e00-\u9fff\w{_MARKS}]")
_SPACES = re.compile("  +")
_CHINESE = re.compile("([\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff]+)")


def as_list(queries: Queries) -> list[str]:
    """A missing query is an empty one."""
    if isinstance(queries, str):
        raise InputError("Give a list of queries, not one text.")
    listed = queries.to_list() if isinstance(queries, pl.Series) else list(queries)
    return ["" if query is None else query for query in listed] if None in listed else cast(list[str], listed)


def term_lines(queries: list[str]) -> str:
    """A line for each query: its words, case-folded, with one space between them. Each line ends in a line feed."""
    try:
        text = lines_of(queries)
    except TypeError as error:
        raise InputError(f"Queries must be text: {error}") from None
    if len(text) > MAX_QUERY_CHARACTERS and max(map(len, queries)) > MAX_QUERY_CHARACTERS:
        raise InputError(f"A query is longer than {MAX_QUERY_CHARACTERS:,} characters. Shorten it or leave it out.")
    if text.count("\n") > len(queries):
        text = lines_of([query.replace("\n", " ") for query in queries])
    text = _OUTSIDE_WORDS.sub(" ", unicodedata.normalize("NFKC", text).casefold().replace("_", " "))
    return _SPACES.sub(" ", text).replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")


def keys_of(lines: str) -> list[str]:
    """Queries with the same words in the same order are one query, and its line is its key."""
    return lines.split("\n")[:-1]


def lines_of(keys: list[str]) -> str:
    return "\n".join([*keys, ""])


def segmented(lines: str) -> str:
    """With spaces around Chinese words. The segmenter sees nothing else, since it cuts other scripts into letters."""
    parts = _CHINESE.split(lines)
    if len(parts) == 1:
        return lines
    import rjieba

    parts[1::2] = " ".join(rjieba.cut("\n".join(parts[1::2]))).split("\n")
    return " ".join(parts)
