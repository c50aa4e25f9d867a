import polars as pl

import ctronline


def final_counts(*events):
    columns = ["timestamp", "impressions", "clicks", "mode", "event_id"]
    return ctronline.estimate(pl.DataFrame(list(events), columns, orient="row"))["impressions", "clicks"].rows()


def test_a_restatement_that_reuses_its_id_with_other_counts_is_no_repeat():
    first, corrected = (("2026-01-05", 1000, clicks, "replace", "x") for clicks in (20, 19))
    late, added = ("2026-01-05", 0, 5, "add", None), ("2026-01-05", 1000, 20, "add", "x")
    assert final_counts(first, corrected) == [(1000, 19)]
    assert final_counts(first, corrected, first) == [(1000, 20)]
    assert final_counts(first, late, first) == [(1000, 25)]
    assert final_counts(added, corrected, added) == [(1000, 19)]
