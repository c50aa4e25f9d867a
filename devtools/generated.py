"""`make generated`: write the topics' JSON Schemas and the table of settings from their definitions."""

from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec

from ctrstream.settings import Settings
from ctrstream.wire.messages import TOPICS

_ROOT = Path(__file__).parents[1]
_TABLE_HEADER = "| Setting | Default | Meaning |\n|---|---|---|\n"


def generated_files() -> dict[Path, bytes]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {
        _ROOT / "stream" / "schemas" / f"{topic}.json": msgspec.json.format(
            msgspec.json.encode(dialect | msgspec.json.schema(kind))
        )
        + b"\n"
        for topic, kind in TOPICS.items()
    }
    page = _ROOT / "docs" / "settings.md"
    introduction = page.read_text().partition(_TABLE_HEADER)[0]
    return schemas | {
        page: (introduction + _TABLE_HEADER + "".join(map(_row, msgspec.structs.fields(Settings)))).encode()
    }


def _row(field: msgspec.structs.FieldInfo) -> str:
    kind, about = get_args(field.type)
    default = f"`{field.default}`" if field.default and field.default is not msgspec.NODEFAULT else ""
    choices = f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}." if get_origin(kind) is Literal else ""
    return (
        f"| `{field.name}` | {default} | {about.description}{choices}{'' if about.extra['flag'] else ' No flag.'} |\n"
    )


if __name__ == "__main__":
    for path, content in generated_files().items():
        path.write_bytes(content)
