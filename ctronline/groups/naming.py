"""Groups' names."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ctronline.events.labels import label_name

ALL = "all"
WATCHED = "="  # Before an ad's id, it names the series that watches this one ad's volume. No label has an empty name.
DEFAULT_MOST_GROUPS = 10_000


class Grouping(NamedTuple):
    by: tuple[str, ...] = ()  # Labels.
    watched: frozenset[str] = frozenset()  # Ads.
    most: int = DEFAULT_MOST_GROUPS
    sources: tuple[str, ...] = ()  # The labels as they were given, which may be columns' names.

    @classmethod
    def of(cls, sources: Sequence[str], watched: Collection[str] = (), most: int = DEFAULT_MOST_GROUPS) -> "Grouping":
        return cls(
            tuple(dict.fromkeys(map(label_name, sources))), frozenset(watched), most, tuple(dict.fromkeys(sources))
        )

    def names_of(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        return tuple([f"{label}={labels[label]}" for label in self.by if label in labels])

    def too_many(self, names: list[str]) -> str:
        label, count = Counter(name.partition("=")[0] for name in names).most_common(1)[0]
        return (
            f"There are more than {self.most:,} groups, {count:,} of them by the label {label!r}. "
            "Group by a label with fewer values, or raise max_groups."
        )


def labels_of_group(name: str) -> dict[str, str]:
    label, _, value = name.partition("=")
    return {label: value} if label and value else {}
