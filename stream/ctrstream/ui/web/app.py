"""Putting the API and the page together."""

import mimetypes
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from ctronline.errors import CtrOnlineError, InputError
from ctrstream.ui.web import api
from ctrstream.ui.web.answers import ANSWERS, SCHEMA_REFERENCE, Json, Problem
from ctrstream.ui.web.fleet import FleetReader
from ctrstream.ui.web.guard import Access, Guard

MAX_BODY_BYTES = 4 << 20  # The longest batch of the longest ids fits, even with every character escaped.

# Otherwise Windows' registry decides, and a browser runs no script that is served as text/plain.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
_STATIC = Path(__file__).with_name("static")
_CHART = Path(__file__).parent.with_name("chart")


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        _, schemas = msgspec.json.schema_components(ANSWERS, ref_template=SCHEMA_REFERENCE)
        document["components"]["schemas"] |= schemas
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}] if self.state.needs_token else []
        return document


def make_app(fleet: Callable[[], FleetReader], access: Access, routers: Sequence[APIRouter] = ()) -> FastAPI:
    """Further `routers` get the same guard and size limit. `InputError` answers 422, and our other errors 503."""
    for suffix, kind in _TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = _App(
        title="ctronline",
        summary="Each ad's true click-through rate as it moves.",
        version=version("ctronline"),
        docs_url=None,  # Both viewers load from a CDN.
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={CtrOnlineError: _explain_error, RequestValidationError: _explain_invalid},
    )
    app.state.fleet, app.state.needs_token = fleet, bool(access.token)
    app.add_middleware(Guard, access)
    for router in (api.router, *routers):
        app.include_router(router)
    app.mount("/static/chart", StaticFiles(directory=_CHART))
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/healthz", openapi_extra={"security": []})
    async def alive() -> Json:
        """200 while the server runs, whatever the state of Redis."""
        return Json({"status": "ok"})

    @app.get("/readyz", openapi_extra={"security": []})
    def ready() -> Json:
        """200 while the fleet can be read, and otherwise 503."""
        try:
            fleet()
        except CtrOnlineError:  # Its message names our Redis, and this route needs no token.
            return Json(Problem("The fleet cannot be read. /api/fleet says why."), 503)
        return Json({"status": "ok"})

    return app


async def _explain_error(_: Request, error: CtrOnlineError) -> Json:
    if isinstance(error, InputError):
        return Json(Problem(str(error)), 422)
    return Json(Problem(str(error)), 503, {"Retry-After": "2"})


async def _explain_invalid(_: Request, error: RequestValidationError) -> Json:
    """The first fault only, and without the input, which may be megabytes."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return Json(Problem(f"{place!a:.100}: {first['msg']}. /openapi.json describes the request."), 422)
