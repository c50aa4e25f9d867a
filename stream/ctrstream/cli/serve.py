"""The API and the live page."""

from contextlib import closing

import click

from ctrstream.cli.options import with_settings
from ctrstream.errors import UnavailableError
from ctrstream.settings import Settings, stated_settings


@click.command()
@with_settings("serve", "calendar", "model", "names", "redis")
def serve(settings: Settings) -> None:
    """Serve the fleet in Redis as an HTTP API and a live page. It only reads.

    The interval, engine and time zone are the workers' unless you set them. Give it their model and holidays.
    """
    from ctrstream.logs import log, start_logging
    from ctrstream.web.app import make_app
    from ctrstream.web.following import RedisFleet
    from ctrstream.web.server import listen, serving, stop_on_signals

    start_logging(settings.log_level)
    flags = click.get_current_context().params
    listener = listen(settings)
    with listener.socket, closing(RedisFleet(settings, stated_settings(flags, flags["config"]).keys())) as fleet:
        try:
            fleet()  # Settings that cannot read the state end the command here.
        except UnavailableError as error:
            log.warning("The API answers 503 until Redis is back", extra={"cause": str(error)})
        stop = stop_on_signals()
        with serving(make_app(fleet, listener.access), listener):
            click.echo(f"Serving on {listener.url}")
            stop.wait()
