"""Candidates' Beta distributions, from one read of the feed. Light to import: serving processes do."""

from collections.abc import Mapping, Sequence

from ctronline.priors import prior_beta
from ctrstream.wire.outlook import Beta, combined, group_ctr, look_up_betas

Groups = Mapping[str, Sequence[str] | str]  # By ad: such as `campaign=spring`.

_USUAL_CTR = 0.02  # Before the fleet has had any clicks.


def groups_to_read(groups: Groups) -> list[str]:
    return ["all", *{name for names in groups.values() for name in _names(names)}]


def betas_of(
    ad_ids: Sequence[str],
    stored: Sequence[bytes | None],
    at: int,
    groups: Groups,
    of_groups: Mapping[str, bytes | None],
) -> list[Beta]:
    """An unknown ad gets its groups' prior, or else the fleet's."""
    ctrs = {name: group_ctr(betas) for name, betas in of_groups.items()}
    fleet = ctrs["all"] or _USUAL_CTR
    unknown = [prior_beta(fleet)] * len(ad_ids)
    for place, ad_id in enumerate(ad_ids if groups else ()):
        if not stored[place] and ad_id in groups:
            unknown[place] = prior_beta(combined([ctrs[name] for name in _names(groups[ad_id])]) or fleet)
    return look_up_betas(stored, at, unknown)


def _names(given: Sequence[str] | str) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
