"""Which open incidents page: one for each cause."""

from collections.abc import Iterable, Sequence

from ctronline.surface import ALL, IncidentReport


def paging_groups(reports: Iterable[IncidentReport], with_mix: bool) -> list[IncidentReport]:
    """`all` stands for every group. Of two that are mostly each other's ads, the one that moved more pages."""
    waiting = sorted((each for each in reports if each.group and (with_mix or each.cause != "mix")), key=_rank)
    by_name = {(each.group, each.signal): each for each in waiting if each.cause != "mix"}

    def is_muted(report: IncidentReport) -> bool:
        others = [by_name.get((name, report.signal)) for name in (ALL, *report.within) if name != report.group]
        return report.group != ALL and any(
            other.group == ALL or report.group not in other.within or _rank(other) < _rank(report)
            for other in filter(None, others)
        )

    return [each for each in waiting if not is_muted(each)]


def muting(reports: Sequence[IncidentReport]) -> set[tuple[str, str]]:
    """The groups that stand for their ads' incidents, each with its signal."""
    return {(each.group, each.signal) for each in reports if each.group and each.cause != "mix"}


def _rank(report: IncidentReport) -> tuple[float, int, str]:
    return -round(abs(report.drop), 2), abs(report.clicks_lost), report.series
