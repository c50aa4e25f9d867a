import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from ctronline.engines.bootstrap.randomness import draw_normals, stream
from ctronline.numerics import lane_math
from ctronline.numerics.lanes import as_rows, largest, splat
from ctronline.numerics.limits import Z95, forecast_limit

SMALL = np.geomspace(1e-12, 0.9, 512)


@pytest.mark.parametrize(
    ("name", "exact", "values"),
    [
        ("exp", np.exp, np.linspace(-60, 60, 4096)),
        ("expm1", np.expm1, np.concatenate([SMALL, -SMALL, np.linspace(-30, 30, 512)])),
        ("log", np.log, np.concatenate([np.geomspace(1e-30, 1e30, 4096), np.linspace(0.5, 2, 512)])),
        ("log1p", np.log1p, np.concatenate([SMALL, -SMALL, 1 / SMALL])),
        ("expit", expit, np.linspace(-50, 50, 1024)),
    ],
)
def test_lane_functions_are_as_good_as_float32(name, exact, values):
    function, values = getattr(lane_math, name), values.astype(np.float32)

    @numba.njit
    def apply(values):
        for row in range(len(values) // 16):
            as_rows(values)[row] = function(as_rows(values)[row])
        return values

    assert apply(values.copy()) == pytest.approx(exact(values.astype(np.float64)), rel=6e-7, abs=0)


def test_transposing_agrees_with_numpy():
    square = np.arange(256, dtype=np.float32).reshape(16, 16)
    turned = square.copy()
    numba.njit(lambda rows, spare: lane_math.transpose(as_rows(rows), as_rows(spare)))(turned, square.copy())
    assert (turned == square.T).all()


def test_limits_without_doubt_about_the_rate_are_the_binomials():
    limit = numba.njit(lambda n, mean, z: largest(forecast_limit(splat(n), splat(mean), splat(0), z)))
    errors = [
        round(limit(n, mean, z) * n) - stats.binom.ppf(stats.norm.cdf(z), n, expit(mean))
        for n in (1, 3, 10, 30, 100, 1000, 10**5)
        for mean in np.linspace(-8, 8, 41)
        for z in (-Z95, Z95)
    ]
    assert np.abs(errors).max() <= 1
    assert np.mean(np.array(errors) == 0) > 0.93


def test_normal_draws_are_normal_and_unrelated_across_ads_buckets_and_purposes():
    @numba.njit
    def draw(seed, bucket, purpose):
        draws = np.empty(160_000, np.float32)
        draw_normals(draws, stream(seed, bucket, purpose), 1.0)
        return draws

    samples = np.array([draw(*key) for key in ((1, 1, 0), (2, 1, 0), (1, 2, 0), (1, 1, 1), (1, -5, 0))])
    assert min(stats.kstest(sample, "norm").pvalue for sample in samples) > 0.001
    assert np.abs(np.corrcoef([*samples, np.roll(samples[0], 1)]) - np.eye(6)).max() < 0.012
