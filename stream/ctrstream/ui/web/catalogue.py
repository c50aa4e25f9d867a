"""The ads, or the groups, of a fleet. What grows with their number is cached; rows are read only when asked for."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ctronline.surface import WATCHED, Estimator, IncidentReport, labels_in
from ctrstream.stores.fleet_view import FleetView
from ctrstream.ui.web.caching import Cached
from ctrstream.ui.web.window import ROW_DECODERS, read_window
from ctrstream.wire.update import Subject, subjects_of

_WINDOWS_AT_ONCE = 5000


class Catalogue:
    def __init__(self, view: FleetView, estimator: Estimator, cache_seconds: float) -> None:
        self.view, self.estimator = view, estimator
        self.names = Cached(self._read_names, cache_seconds, longest=15 * cache_seconds)
        self.silent = Cached(lambda: set(view.silent_ids()), cache_seconds, longest=15 * cache_seconds)
        self.labels = Cached(self._read_labels, cache_seconds, longest=150 * cache_seconds)
        self.open = Cached(self._read_open, cache_seconds, longest=5 * cache_seconds)
        self.ended = Cached(self._read_ended, cache_seconds)

    def search(self, text: str, labels: Sequence[str] = (), silent: bool | None = None) -> pl.Series:
        """Those whose name contains `text`, whatever its case and accents. By name, with an exact match first."""
        found, name = self.names(), pl.col("name")
        for label in labels:
            found = found.filter(name.is_in(self.labels().filter(label=label)["name"].implode()))
        if silent is not None:
            found = found.filter(name.is_in(list(self.silent())) == silent)
        if text := text.strip():
            wanted, lowered = _folded(pl.Series([text]))[0], pl.col("lowered")
            found = found.filter(lowered.str.contains(wanted, literal=True))
            found = found.sort(lowered != wanted, maintain_order=True)
        return found["name"]

    def rows(self, names: Sequence[str]) -> list[Any]:
        decode = ROW_DECODERS[self.estimator.of_groups].decode
        return [decode(row) if row else None for row in self.view.feed("row", names)]

    def first_incidents(self, names: Sequence[str]) -> list[IncidentReport | None]:
        incidents = self.open()
        return [next(filter(None, map(incidents.get, subjects_of([name]))), None) for name in names]

    def incidents_of(self, name: str) -> list[IncidentReport]:
        """Open, or recently ended."""
        return [
            *filter(None, map(self.open().get, subjects_of([name]))),
            *(each for each in self.ended() if each.series == name),
        ]

    def window(self, name: str, horizon: int | None, more: Sequence[IncidentReport] = ()) -> Any:
        if (stored := self.view.state(name)) is None:
            return None
        window = read_window(self.estimator, name, stored, horizon, self.rows([name])[0])
        listed = (*self.incidents_of(name), *more)
        incidents = {each.incident_id: each for each in (*listed, *window.incidents)}
        window.incidents, window.silent = sorted(incidents.values(), key=lambda each: each.onset), name in self.silent()
        return window

    def _read_names(self) -> pl.DataFrame:
        names = pl.Series(self.view.ad_ids(), dtype=pl.String).sort()
        names = names.filter(~names.str.starts_with(WATCHED)) if self.estimator.of_groups else names
        return pl.DataFrame({"name": names, "lowered": _folded(names)})

    def _read_labels(self) -> pl.DataFrame:
        """A row for each label of each ad, written as `campaign=spring`."""
        frames = [pl.DataFrame(schema={"name": pl.String, "label": pl.String})]
        for part in self.names().iter_slices(_WINDOWS_AT_ONCE):
            names = part["name"].to_list()
            found = zip(names, labels_in(self.view.windows(names)), strict=True)
            rows = [(name, f"{label}={value}") for name, labels in found for label, value in labels.items()]
            frames.append(pl.DataFrame(rows, frames[0].schema, orient="row"))
        return pl.concat(frames)

    def _read_open(self) -> dict[Subject, IncidentReport]:
        return {Subject.of(each): each for each in sorted(self.view.open_incidents(), key=worst_first)}

    def _read_ended(self) -> list[IncidentReport]:
        """Late data can end an incident twice, or open it again. Its highest revision counts."""
        reports = sorted([*self.view.ended_incidents(), *self.open().values()], key=lambda each: each.revision)
        return [each for each in {each.incident_id: each for each in reports}.values() if each.status != "open"]


def _folded(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().str.normalize("NFKD").str.replace_all(r"[\x{300}-\x{36f}]", "").str.to_lowercase()


def worst_first(report: IncidentReport) -> tuple[bool, bool, int, str]:
    return report.group is None, report.signal == "spike", -abs(report.clicks_lost), report.series
