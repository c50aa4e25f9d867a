"""`make schemas`: write each topic's JSON Schema from its message type."""

from pathlib import Path

import msgspec

from ctrstream.messages import TOPICS

FOLDER = Path(__file__).parents[1] / "stream" / "schemas"


def schemas() -> dict[Path, bytes]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        FOLDER / f"{topic}.json": msgspec.json.format(msgspec.json.encode(dialect | msgspec.json.schema(kind))) + b"\n"
        for topic, kind in TOPICS.items()
    }


if __name__ == "__main__":
    for path, content in schemas().items():
        path.write_bytes(content)
