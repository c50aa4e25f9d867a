"""The `ctronline` command. Commands import what is heavy only when they run, so that help is instant."""

import atexit
import gc
import os
import re
import shlex
from typing import Any

import click

from ctronline.errors import CtrOnlineError
from ctrstream.cli import analysis, demo, intent, kafka, operations, report, run, serve, simulate
from ctrstream.errors import FlagsNeededError


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except FlagsNeededError as error:
            command = re.sub(r"//\S*@", "//LOGIN@", shlex.join(["ctronline", *ctx.meta["arguments"], *error.flags]))
            raise click.ClickException(f"{error}\n\n  {command}") from None
        except (CtrOnlineError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        *(demo.demo, simulate.simulate, run.run, run.forecast, analysis.fit, analysis.backtest, report.report),
        *(kafka.worker, kafka.publish, serve.serve, operations.backfill, operations.replay, operations.state),
        intent.intent,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="ctronline")
def main() -> None:
    """Each ad's true click-through rate as it moves.

    Settings come from flags, then CTRONLINE_* variables, then the TOML file given by --config.
    """
    gc.set_threshold(100_000)  # Imports and batches make many objects, and no garbage cycles to speak of.
    atexit.register(gc.freeze)  # Otherwise leaving walks all of numba's objects.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin.
