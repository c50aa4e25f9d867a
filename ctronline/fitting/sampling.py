"""Ads' whole histories as one plan, cut down to what a fit needs."""

from collections.abc import Iterable

import numpy as np

from ctronline.errors import InputError
from ctronline.window.plan import Plan

_MOST_STEPS, _MOST_STEPS_AN_AD = 250_000, 1500


def sample_ads(plans: Iterable[Plan], seed: int) -> Plan:
    """Every ad has the same chance to be kept. Each plan has one walk for each of its ads."""
    random = np.random.default_rng(seed)
    kept: Plan | None = None
    for plan in plans:
        plan.walks["seed"] = random.integers(2**62, size=len(plan.walks))  # The lowest stay.
        plan.walks["stop"] = np.minimum(plan.walks["stop"], plan.walks["start"] + _MOST_STEPS_AN_AD)
        if kept is not None:
            for name in ("start", "stop"):
                plan.walks[name] += len(kept.steps)
            plan = Plan(np.concatenate([kept.walks, plan.walks]), np.concatenate([kept.steps, plan.steps]))
        order = np.argsort(plan.walks["seed"])
        kept = plan.only(order[np.cumsum((plan.walks["stop"] - plan.walks["start"])[order]) <= _MOST_STEPS])
    if kept is None or not kept.steps["impressions"].any():
        raise InputError("There are no impressions to learn from.")
    return kept
