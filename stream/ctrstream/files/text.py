"""A text file, gzipped or not, in blocks of whole lines."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

from ctronline.errors import InputError
from ctrstream.files.formats import unzipped
from ctrstream.files.limits import MAX_LINE_CHARACTERS, check_expansion

BLOCK_CHARACTERS = MAX_LINE_CHARACTERS  # No larger, so that only a block's last line can be too long.


def read_blocks(path: Path, size: int | None = None, errors: str = "strict", encoding: str = "") -> Iterator[bytes]:
    """As UTF-8, with every line ending in a line feed."""
    try:
        with path.open("rb") as file:
            content = file if unzipped(path) == path else gzip.GzipFile(fileobj=file)
            stated = (
                codecs.lookup(encoding).name.replace("shift_jis", "cp932") if encoding else ""
            )  # As Windows has it.
            with io.TextIOWrapper(content, stated or json.detect_encoding(content.peek(4)), errors) as text:
                while block := text.read(size or BLOCK_CHARACTERS):
                    room = MAX_LINE_CHARACTERS - (len(block) - block.rfind("\n") - 1)
                    rest = text.readline(room + 1)
                    if len(rest.removesuffix("\n")) > room:
                        raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
                    check_expansion(file.tell(), content.tell())
                    block += rest
                    block += "" if block.endswith("\n") else "\n"
                    yield block.encode(errors=errors)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding or 'UTF-8 or UTF-16'} text. Give its own encoding, as in --encoding windows-1252 or "
            "--encoding shift-jis, save it as 'CSV UTF-8', or mend its name."
        ) from None
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding of text. Try windows-1252 or shift-jis.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"it is not a whole gzip file ({error}). Fetch it again.") from None
