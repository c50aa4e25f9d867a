"""The HTML around the payloads. Users' text is only ever inside those."""

import base64
import hashlib
from importlib.resources import files
from string import Template

_STYLES = ("chart/theme.css", "chart/chart.css", "chart/stories.css", "report/static/report.css")
_SCRIPTS = (
    *(f"chart/{name}.js" for name in ("dom", "terms", "route", "format", "scales", "layers", "legend", "cursor")),
    *(f"chart/{name}.js" for name in ("chart", "incidents", "stories")),
    *(
        f"report/static/{name}.js"
        for name in ("unpack", "data", "search", "table", "timelines", "effects", "groups", "ad", "main")
    ),
)


def frame() -> tuple[bytes, bytes]:
    """What comes before the payloads, and what comes after."""
    style, script = _read(*_STYLES), '"use strict";\n' + _read(*_SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    before, after = (
        Template(part).substitute(policy=policy, style=style, script=script).encode()
        for part in _read("report/static/page.html").split("$payloads")
    )
    return before, after


def payload(name: str, packed: bytes) -> bytes:
    return b'<script type="text/plain" id="%b">%b</script>\n' % (name.encode(), packed)


def _read(*names: str) -> str:
    return "\n".join(files("ctrstream.ui").joinpath(name).read_text("utf-8") for name in names)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
