"""Which of a table's columns serves for what."""

from collections.abc import Sequence
from functools import cached_property

from ctrstream.files.columns import Column, Role, key_of, match_columns
from ctrstream.files.grids import Grid, cell
from ctrstream.files.headings import EVENT_TIMES
from ctrstream.files.hierarchy import Hierarchy, find_hierarchy


class Matching:
    def __init__(self, grid: Grid, wanted: Sequence[Column]) -> None:
        self.header, self.keys, self.wanted = grid.header, list(map(key_of, grid.header)), wanted
        self.places = match_columns(grid.header, grid.sample, wanted)  # By the wanted columns' names.
        self.hierarchy = self._find_hierarchy(grid)

    @property
    def found(self) -> list[Column]:
        return [column for column in self.wanted if column.name in self.places]

    @property
    def unread(self) -> dict[int, str]:
        """Headings by place. A label's column is among them, as it may serve for something else too."""
        read = {place for column in self.found if column.role != "labels" for place in self.places[column.name]}
        return {place: heading for place, heading in enumerate(self.header) if place not in read}

    @cached_property
    def is_export(self) -> bool:
        """Whether it is headed as a platform's export is, not as events are."""
        counts = [column.name for column in self.found if column.role == "count"]
        is_by_period = any(self.keys[place] not in EVENT_TIMES for place in self.places_of("time"))
        return is_by_period or any(self.keys[self.places[name][0]] != key_of(name) for name in counts)

    def places_of(self, *roles: Role) -> list[int]:
        columns = [column for role in roles for column in self.found if column.role == role]
        return [place for column in columns for place in self.places[column.name]]

    def cells_of(self, *roles: Role) -> list[str]:
        return list(map(cell, self.places_of(*roles)))

    def _find_hierarchy(self, grid: Grid) -> Hierarchy | None:
        column = next((each for each in self.wanted if each.is_hierarchy and not each.chosen), None)
        if column and (found := find_hierarchy(self.unread, grid.sample, self.places_of("time"))):
            self.places[column.name] = [found.ad]
            return found
        return None
