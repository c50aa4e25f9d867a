"""Revisions, which order the versions of a row or of an incident.

A revision is 4 x the ad's accepted events so far, plus a stage from 0 to 3 that orders versions at one event count. For
example, the row of an ad's tenth event has revision 41 when it is complete, and 43 when it has settled.
"""

from typing import Any

from numba.extending import register_jitable

_STAGES = 4
INCOMPLETE, COMPLETE, SMOOTHED_EARLY, SETTLED = range(_STAGES)  # A row's stages.
OPENED, FELL_SILENT, ENDED = range(3)  # An incident's.


@register_jitable  # type: ignore[untyped-decorator]
def revision_at(events: int, stage: int) -> int:
    return _STAGES * events + stage


def events_of(revision: Any) -> Any:
    return revision // _STAGES


def stage_of(revision: Any) -> Any:
    """Of a number, an array or a polars expression."""
    return revision % _STAGES
