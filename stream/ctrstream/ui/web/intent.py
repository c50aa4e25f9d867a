"""The routes that say whether a search is worth showing ads to."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from ctronline.intent import MAX_QUERY_CHARACTERS, IntentModel

MAX_BATCH = 1000

Search = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS, coerce_numbers_to_str=True)]


class IntentsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    queries: list[Search] = Field(max_length=MAX_BATCH, fail_fast=True)


class Intent(BaseModel):
    query: str
    probability: float = Field(description="That a search for it leads to an ad click.")
    show_ads: bool = Field(description="Whether that is at or above the model's threshold.")


class Intents(BaseModel):
    queries: list[Intent] = Field(description="In the order asked for.")


def intent_router(model: IntentModel) -> APIRouter:
    router = APIRouter(prefix="/api")
    model.score("广告")  # Loads the kernels or the segmenter now, so that no request waits for them.

    @router.get("/intent")
    def one_intent(query: Search) -> Intent:
        """How likely a search is to lead to an ad click."""
        return Intent(query=query, **model.score(query)._asdict())

    @router.post("/intent", response_model=Intents)
    def many_intents(asked: IntentsRequest) -> Response:
        """How likely each search is to lead to an ad click."""
        rows = model.predict(asked.queries).insert_column(0, pl.Series("query", asked.queries, pl.String))
        return Response(f'{{"queries":{rows.write_json()}}}', media_type="application/json")

    return router
