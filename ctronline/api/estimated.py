"""Some ads after an advance, in the forms that callers need. Each is worked out only if someone asks."""

from dataclasses import dataclass
from datetime import UTC
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ctronline.api.forecasts import forecast_states, weekly_profiles
from ctronline.api.frames import rows_frame
from ctronline.api.incident_reports import IncidentReport, is_told, report
from ctronline.detection.findings import Status
from ctronline.detection.ledger import Incident
from ctronline.detection.silence import silence_after
from ctronline.engines.estimate import EXPECTED
from ctronline.estimator import Advance, Estimator
from ctronline.state.states import States


@dataclass
class Estimated:
    estimator: Estimator
    ad_ids: pl.Series
    states: States
    advance: Advance

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self._named(rows_frame(self.estimator, self.ad_ids, self.advance))

    def inside_band(self, chosen: NDArray[np.bool_] | bool = True) -> NDArray[np.bool_]:
        """For each chosen row that had impressions, whether its CTR was as expected."""
        steps, rates = self.advance.steps, self.advance.rates
        judged = chosen & (steps["impressions"] > 0)
        observed = np.minimum(steps["clicks"][judged] / steps["impressions"][judged], 1).astype(np.float32)
        return np.asarray((rates[judged, EXPECTED + 1] <= observed) & (observed <= rates[judged, EXPECTED + 2]))

    def forecast(self, horizon: int) -> pl.DataFrame:
        return self._named(forecast_states(self.estimator, self.ad_ids, self.states, horizon))

    def weekly_profiles(self) -> pl.DataFrame:
        return self._named(weekly_profiles(self.estimator, self.ad_ids, self.advance))

    def report(self, ad: int, incident: Incident) -> IncidentReport:
        return report(self.estimator, self.states, ad, incident)

    def final_incidents(self, end: int) -> list[IncidentReport]:
        """Each incident of whole histories, once. `end` is when the data ends, in epoch milliseconds."""
        remembered = [(ad, incident) for ad, extras in self.states.extras.items() for incident in extras.incidents]
        latest = {(ad, each.identity): each for ad, each in (*self.advance.announcements, *remembered)}
        return [
            self.report(ad, self._as_of(end, ad, each)) for (ad, _), each in latest.items() if self.is_told(ad, each)
        ]

    def is_told(self, ad: int, incident: Incident) -> bool:
        return is_told(self.estimator, self.states, ad, incident)

    def _named(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.rename({"ad_id": "group"}) if self.estimator.of_groups else frame

    def _as_of(self, end: int, ad: int, incident: Incident) -> Incident:
        interval, calendar = self.estimator.interval, self.estimator.calendar_of(self.states, ad)
        silence = silence_after(interval, int(self.states.windows["usual_pause"][ad]))
        silent_from = calendar.start(interval, incident.bucket).astimezone(UTC) + silence
        if incident.status == Status.OPEN and end >= silent_from.timestamp() * 1000:
            return incident.announced(Status.SILENT, self.states.accepted_events(ad))
        return incident
