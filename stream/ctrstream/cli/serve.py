"""The API and the live page."""

from contextlib import closing
from pathlib import Path

import click

from ctrstream.cli.options import with_settings
from ctrstream.errors import UnavailableError
from ctrstream.settings import Settings, stated_settings


@click.command()
@with_settings("serve", "calendar", "model", "names", "redis")
def serve(settings: Settings) -> None:
    """Serve the fleet in Redis as an HTTP API and a live page. It only reads.

    It takes the calendars, the model and the lag that the workers recorded there.
    """
    from ctrstream.cli.signals import stop_on_signals
    from ctrstream.files.intent_models import read_intent_model
    from ctrstream.logs import log, start_logging
    from ctrstream.ui.web.app import make_app
    from ctrstream.ui.web.following import RedisFleet
    from ctrstream.ui.web.intent import intent_router
    from ctrstream.ui.web.server import listen, serving

    start_logging(settings.log_level)
    routers = [intent_router(read_intent_model(Path(settings.intent_model)))] if settings.intent_model else []
    flags = click.get_current_context().params
    listener = listen(settings)
    with listener.socket, closing(RedisFleet(settings, stated_settings(flags, flags["config"]).keys())) as fleet:
        try:
            fleet()  # Settings that cannot read the state end the command here.
        except UnavailableError as error:
            log.warning("The API answers 503 until Redis is back", extra={"cause": str(error)})
        stop = stop_on_signals()
        with serving(make_app(fleet, listener.access, routers), listener):
            click.echo(f"Serving on {listener.url}")
            stop.wait()
