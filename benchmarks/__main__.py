"""`make bench`: run the benchmarks, or those named, and exit 1 if a target is missed."""

import argparse
import secrets
import sys
import tempfile
from pathlib import Path

from benchmarks import accuracy, bandits, commands, groups, intent, kernels, late_clicks, reading, service, serving
from benchmarks.harness import Run

_USUAL = (
    *(kernels.against_pybats, kernels.against_particles, kernels.on_other_cpus),
    *(commands.start_up, commands.file_to_file, commands.other_commands, commands.python_api, reading.platform_files),
    *(service.one_event_a_bucket, service.harder_fleets, service.raw_events, service.resent_hour),
    *(service.latency, service.two_workers, service.with_groups, service.formats),
    *(serving.feature_client, serving.publishing, serving.http_api, intent.query_intent),
    *(
        accuracy.grid_recovery,
        accuracy.fast_trends,
        accuracy.fleet_fit,
        accuracy.alerts,
        groups.group_incidents,
        late_clicks.late_clicks,
        late_clicks.without_a_past,
        bandits.bandits,
    ),
)
_LARGE = (commands.file_scale, service.worker_scale)  # These need 12 GB of memory and 10 GB of disk.


def main() -> int:
    suites = {suite.__name__: suite for suite in (*_USUAL, *_LARGE)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="name", help=f"of {', '.join(suites)}; by default all but the last two"
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments, missed = parser.parse_args(), False
    if unknown := set(arguments.names) - suites.keys():
        parser.error(f"no benchmark is called {unknown.pop()}")
    print(f"Seed {arguments.seed}")
    for suite in [suites[name] for name in arguments.names] or _USUAL:
        with tempfile.TemporaryDirectory() as folder:
            for figure in suite(Run(arguments.seed, Path(folder))):
                print(figure, flush=True)
                missed |= figure.missed
    return missed


sys.exit(main())
