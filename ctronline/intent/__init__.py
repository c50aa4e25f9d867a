"""Whether a search is likely to lead to an ad click, and so whether to show it ads."""

from ctronline.intent.base import IntentModel, Score
from ctronline.intent.evaluation import Evaluation, evaluate, held_out_tradeoff
from ctronline.intent.models import METHODS, model_from_bytes, model_to_bytes, train
from ctronline.intent.shares import daily_shares, local_days
from ctronline.intent.terms import MAX_QUERY_CHARACTERS

__all__ = [
    "MAX_QUERY_CHARACTERS",
    "METHODS",
    "Evaluation",
    "IntentModel",
    "Score",
    "daily_shares",
    "evaluate",
    "held_out_tradeoff",
    "local_days",
    "model_from_bytes",
    "model_to_bytes",
    "train",
]
