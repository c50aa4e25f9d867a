"""How large a file's parts may be. Its number of rows has no limit."""

from ctronline.errors import InputError

MAX_LINE_CHARACTERS = 16 << 20
MAX_COLUMNS = 2000
MAX_TITLE_ROWS = 100
MAX_FOOTER_ROWS = 1000
MAX_LINES_IN_ROW = 100  # A quote that stays open for longer was never meant to span lines.
MAX_SHEETS = 200
MAX_SHEET_ROWS = 1 << 20
MAX_WORKBOOK_BYTES = 512 << 20  # Unpacked.
MAX_SHEET_ROW_BYTES = 2 << 20  # Of its XML, which is parsed whole.
MAX_EXPANSION = 500  # Real tables shrink 5 to 50 times.

_ANY_EXPANSION_BYTES = 16 << 20
_ORDINARY_ROW_BYTES = 1024
_ANY_PADDING_CELLS = 2_000_000


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(f"it unpacks to over {MAX_EXPANSION} times its size. If you trust it, give it as plain CSV.")


def check_text_expansion(packed: int, text_bytes: int, rows: int) -> None:
    """Parquet stores a repeated text once, so ordinary rows may well pass `MAX_EXPANSION`. Long ones may not."""
    if text_bytes > _ORDINARY_ROW_BYTES * rows:
        check_expansion(packed, text_bytes)


def check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns. Export fewer.")


def check_padding(cells: int, characters: int) -> None:
    """Each cell of a real row takes a character. Short lines under a wide header would swell when filled out."""
    if cells > max(_ANY_PADDING_CELLS, characters):
        raise InputError("most of its lines have far fewer cells than its header. Is it a table?")
