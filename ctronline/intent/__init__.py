"""Whether a search is likely to lead to an ad click, and so whether to show it ads."""

from ctronline.intent.base import IntentModel, Score
from ctronline.intent.evaluation import Evaluation, evaluate
from ctronline.intent.models import METHODS, model_from_bytes, model_to_bytes, train

__all__ = ["METHODS", "Evaluation", "IntentModel", "Score", "evaluate", "model_from_bytes", "model_to_bytes", "train"]
