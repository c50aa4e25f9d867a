"""Commands that talk to Kafka."""

import os
import sys
import time
from pathlib import Path

import click

from ctronline.errors import CtrOnlineError
from ctrstream.cli.options import INPUT_FILE, with_settings
from ctrstream.settings import Settings


@click.command()
@with_settings("calendar", "model", "alerts", "groups", "events", "names", "kafka", "redis", "worker")
def worker(settings: Settings) -> None:
    """Run the service: events from Kafka, state in Redis, estimates to Kafka.

    Start more workers with the same settings to share the work. SIGTERM ends one after its batch.
    """
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # More cores are used by more workers.
    from ctrstream.cli.signals import stop_on_signals
    from ctrstream.logs import log, start_logging
    from ctrstream.worker.wiring import run_worker

    start_logging(settings.log_level)
    try:
        run_worker(settings, stop_on_signals())
    except CtrOnlineError as error:
        log.error(str(error))
        sys.exit(1)
    except Exception:
        log.exception("The worker failed")
        sys.exit(1)


@click.command()
@click.argument("file", type=INPUT_FILE)
@with_settings("calendar", "events", "files", "names", "kafka")
def publish(file: Path, settings: Settings) -> None:
    """Send a file's events to Kafka, oldest first and keyed by ad.

    Sending the same file again, as after an interruption, counts nothing twice. Rows of whole days or hours are
    totals: they replace what was counted before, so files may overlap, and the one published last wins.
    """
    from ctrstream.cli import display
    from ctrstream.operations.publishing import publisher
    from ctrstream.sources.files import FileSource, digest_of

    # The same file read another way, as with --mode replace, is another set of events.
    started, identity = time.perf_counter(), settings.digest(("events", "files"), digest_of(file))
    with display.progress("Reading"):
        source = FileSource([file], settings, order="time")
    display.say_each(source.notes())
    with publisher(settings, identity) as topic, display.progress("Publishing", source.size) as advance:
        for batch in source.batches():
            topic.send(batch, batch.event_ids)
            advance(len(batch.events))
    seconds = time.perf_counter() - started
    display.say(f"Published {display.counted(topic.sent, 'event')} to {settings.topic('events')} in {seconds:.1f} s.")
    if settings.mode != "add" and (period := source.periods.length):
        display.say(
            f"Its rows are totals, so each replaces its {period}'s counts. For further counts, give --mode add."
        )
    elif settings.mode == "replace":
        display.say("Each row replaces its bucket's counts, unless it states a mode or a type.")
    else:
        display.say("Its rows add to the counts so far, unless they state a mode.")
    display.exit_on_problems(source.problems)
