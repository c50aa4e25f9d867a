"""The API's routes. Ids go in the query or the body, since clients and proxies rewrite `/` and `..` in a path."""

import time
from contextlib import suppress
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from ctronline.errors import InputError
from ctronline.surface import MAX_ID_BYTES, MAX_LABELS, TimeKind, parse_timestamp
from ctrstream.ui.web.answers import (
    Ad,
    AdPage,
    Ads,
    Ctr,
    Ctrs,
    Distributions,
    GroupPage,
    GroupWindow,
    IncidentPage,
    Json,
    Summary,
    Window,
    documented,
)
from ctrstream.ui.web.fleet import FleetReader, Scope

MAX_BATCH = 1000
MAX_HORIZON = 400

_ABOUT_TIME = "ISO 8601 with a zone, or epoch seconds or milliseconds. Default: now."
_Found = TypeVar("_Found")


def _current_fleet(request: Request) -> FleetReader:
    fleet: FleetReader = request.app.state.fleet()
    return fleet


Fleet = Annotated[FleetReader, Depends(_current_fleet)]
AdId = Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES, coerce_numbers_to_str=True)]
Text = Annotated[str, Field(max_length=MAX_ID_BYTES)]
Horizon = Annotated[int | None, Query(ge=1, le=MAX_HORIZON, description="Default: 14 days, or 24 hours.")]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=MAX_BATCH)]


class AdsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    ad_ids: list[AdId] = Field(max_length=MAX_BATCH, fail_fast=True)


class CtrsRequest(AdsRequest):
    at: str | None = Field(None, max_length=64, coerce_numbers_to_str=True, description=_ABOUT_TIME)


class DistributionsRequest(CtrsRequest):
    groups: dict[str, Annotated[list[Text], Field(max_length=MAX_LABELS)]] = Field(
        {}, max_length=MAX_BATCH, description="For ads that may be unknown: their groups, such as campaign=spring."
    )


router = APIRouter(prefix="/api")


@router.get("/fleet", responses=documented(Summary))
def fleet_summary(fleet: Fleet) -> Json:
    """How many ads and open incidents there are."""
    return Json(fleet.summary())


@router.get("/ads", responses=documented(AdPage))
def search_ads(
    fleet: Fleet,
    search: Text = "",
    label: Annotated[
        list[Text], Query(max_length=MAX_LABELS, description="Such as campaign=spring. May be repeated.")
    ] = [],
    silent: bool | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Json:
    """Ads whose id contains `search`, in any case, and that have each `label`. By id, with an exact match first."""
    return Json(fleet.search(search, offset, limit, label, silent))


@router.get("/groups", responses=documented(GroupPage))
def search_groups(fleet: Fleet, search: Text = "", by: Text = "", offset: Offset = 0, limit: Limit = 50) -> Json:
    """Groups of the label `by` whose name contains `search`: `all`, those with an incident, and then by name."""
    return Json(fleet.groups(search, by, offset, limit))


@router.get("/group-window", responses=documented(GroupWindow))
def group_window(fleet: Fleet, group: Text, horizon: Horizon = None) -> Json:
    """As /api/window, for a group such as `all` or `campaign=spring`."""
    if (found := fleet.group_window(group, horizon)) is None:
        raise HTTPException(404, f"There is no group {group!r}.")
    return Json(found)


@router.post("/ads", responses=documented(Ads))
def many_ads(fleet: Fleet, asked: AdsRequest) -> Json:
    """Each ad's newest complete row and open incident."""
    return Json(Ads(fleet.ads(asked.ad_ids)))


@router.get("/ad", responses=documented(Ad))
def one_ad(fleet: Fleet, ad_id: AdId) -> Json:
    """An ad's newest complete row and open incident."""
    return Json(_require(fleet.ads([ad_id])[0], ad_id))


@router.get("/ctr", responses=documented(Ctr))
def one_ctr(
    fleet: Fleet, ad_id: AdId, at: Annotated[str | None, Query(max_length=64, description=_ABOUT_TIME)] = None
) -> Json:
    """An ad's CTR at a time, as the feature feed gives it."""
    return Json(_require(fleet.ctrs([ad_id], _seconds(at))[0], ad_id, " with an estimate"))


@router.post("/ctr", responses=documented(Ctrs))
def many_ctrs(fleet: Fleet, asked: CtrsRequest) -> Json:
    """Each ad's CTR at a time, as the feature feed gives it."""
    return Json(Ctrs(fleet.ctrs(asked.ad_ids, _seconds(asked.at))))


@router.post("/beta", responses=documented(Distributions))
def distributions(fleet: Fleet, asked: DistributionsRequest) -> Json:
    """The Beta distribution of each ad's CTR at a time, and a draw from it, for bandits."""
    return Json(Distributions(fleet.distributions(asked.ad_ids, _seconds(asked.at), asked.groups)))


@router.get("/window", responses=documented(Window))
def window_and_forecast(fleet: Fleet, ad_id: AdId, horizon: Horizon = None) -> Json:
    """An ad's unsettled rows, the buckets after them, and its incidents."""
    return Json(_require(fleet.window(ad_id, horizon), ad_id))


@router.get("/incidents", responses=documented(IncidentPage))
def incidents(
    fleet: Fleet, status: Literal["open", "ended"] = "open", scope: Scope = "ads", offset: Offset = 0, limit: Limit = 50
) -> Json:
    """Open incidents by clicks lost, or recently ended ones, newest first."""
    return Json(fleet.incidents(status, offset, limit, scope))


def _require(found: _Found | None, ad_id: str, condition: str = "") -> _Found:
    if found is None:
        raise HTTPException(404, f"There is no ad {ad_id!r}{condition}.")
    return found


def _seconds(at: str | None) -> int:
    if at is None:
        return int(time.time())
    given: str | float = at
    with suppress(ValueError):
        given = float(at)
    milliseconds, kind = parse_timestamp(given)
    if kind != TimeKind.INSTANT:
        raise InputError(
            f"at: {at!r} is not a moment. Give a time with its zone, such as 2027-01-05T13:00:00Z, or epoch seconds "
            "or milliseconds. In a URL, write + as %2B."
        )
    return milliseconds // 1000
