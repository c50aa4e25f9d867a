"""The demonstration."""

import sys
import time
from typing import TYPE_CHECKING

import click

from ctrstream.settings import Settings

if TYPE_CHECKING:
    from ctrstream.ui.demo import Demo

_UNATTENDED_SECONDS = 5.0
_STATUSES = {
    "open": "still open",
    "recovered": "recovered",
    "new_normal": "became the new normal",
    "silent": "ended as the ad fell silent",
    "withdrawn": "withdrawn",
}


@click.command()
@click.option("--ads", type=click.IntRange(1, 10_000), default=200, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--pace", type=click.FloatRange(0.01, 3600), default=1.5, show_default=True, help="Seconds a day takes.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 1e6),
    help=f"End after so long. Default: at Ctrl-C on a terminal, and otherwise {_UNATTENDED_SECONDS:g}.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help=f"0 takes a free one. Default: {Settings().port}, if that is free."
)
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
def demo(ads: int, seed: int, pace: float, seconds: float | None, port: int | None, open_browser: bool) -> None:
    """Stream a simulated fleet into the live page, and compare the estimates with the truth. Needs no server."""
    from ctrstream.cli import display
    from ctrstream.cli.signals import stop_on_signals
    from ctrstream.ui.demo import LIVE_DAYS, Demo
    from ctrstream.ui.web.app import make_app
    from ctrstream.ui.web.fleet import FleetReader
    from ctrstream.ui.web.server import listen, serving

    if seconds is None and not sys.stdout.isatty():
        seconds = _UNATTENDED_SECONDS
    listener = listen(Settings(), or_free_port=True) if port is None else listen(Settings(port=port))
    with display.progress("Warming up"):
        simulated = Demo(ads, seed)
    fleet = FleetReader(simulated.service.ads, simulated.service.groups, simulated.estimator, "demo", cache_seconds=0)
    stop, started = stop_on_signals(), time.monotonic()

    def stopped_by(moment: float) -> bool:
        return stop.wait(max(started + moment - time.monotonic(), 0))

    with serving(make_app(lambda: fleet, listener.access), listener):
        ending = "Ctrl-C ends it." if seconds is None else f"It ends in {seconds:g} s; --seconds changes that."
        display.say(f"Watch the fleet at {listener.url}\nA day passes every {pace:g} s. {ending}\n")
        if open_browser:
            click.launch(listener.url)
        days = LIVE_DAYS if seconds is None else min(LIVE_DAYS, int(seconds / pace))
        with display.progress("Streaming", days) as advance:
            for day in range(1, days + 1):
                if stopped_by(day * pace):
                    break
                simulated.stream()
                advance(1)
        simulated.service.groups.is_fed = False
        _summarise(simulated, ads)
        if seconds is not None:
            stopped_by(seconds)
        elif not stop.is_set():
            display.say(f"\nThe stream has ended. {listener.url} stays up until Ctrl-C.")
            stop.wait()


def _summarise(simulated: "Demo", ads: int) -> None:
    from ctrstream.cli import display

    display.say(
        f"Streamed {simulated.events:,} events of {display.counted(ads, 'simulated ad')} over {simulated.days} days."
    )
    judged = [
        (name, f"{error:.1%}", "" if held is None else f"{held:.1%}") for name, error, held in simulated.accuracy()
    ]
    display.show_table("Against the true CTR", ("Estimate", "Median error", "Truth in 95% band"), judged)
    counts = simulated.incidents()
    rows = [(words, f"{counts[status]:,}") for status, words in _STATUSES.items()]
    display.show_table(f"{display.counted(counts.total(), 'incident')} opened", ("Outcome", "Incidents"), rows)
