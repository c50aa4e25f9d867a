"""What other ads say of one that is not known. Light to import: serving processes do."""

PRIOR_CLICKS = 0.8  # What a group's CTR is worth for one of its ads, whose logits differ by about 1.2.


def prior_beta(ctr: float) -> tuple[float, float]:
    ctr = min(max(ctr, 1e-9), 0.5)
    return PRIOR_CLICKS, PRIOR_CLICKS * (1 - ctr) / ctr
