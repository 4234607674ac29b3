"""What the summary says of residuals that are not independent normal noise of one size, and the predictive check."""

import numpy as np
import pandas as pd
import pytest
from dense_mixture import autoregression

import posterity as po

T = np.arange(240)
FAULTS = ("autocorrelated", "variance grows", "variance shrinks", "variance is seasonal", "heavy tails")


def named(y, model="trend(1)", **options):
    """The share of the series whose summary names each fault."""
    months = pd.date_range("2000", periods=y.shape[1], freq="MS")
    texts = [" ".join(repr(po.fit(pd.Series(each, months), model, **options)).split()) for each in y]
    return {fault: np.mean([fault in text for text in texts]) for fault in FAULTS}


@pytest.mark.parametrize(
    ("fault", "noise"),
    [
        (None, lambda rng, shape: rng.normal(size=shape)),
        ("variance grows", lambda rng, shape: rng.normal(size=shape) * np.exp(T / 60)),
        ("variance shrinks", lambda rng, shape: rng.normal(size=shape) * (260 - T)),
        ("variance is seasonal", lambda rng, shape: rng.normal(size=shape) * np.where(T % 12 > 9, 5, 1)),
        ("heavy tails", lambda rng, shape: rng.standard_t(2.5, shape)),
        ("autocorrelated", lambda rng, shape: autoregression(0, shape, 0.9)),
    ],
)
def test_each_fault_is_given_its_own_name(rng, fault, noise):
    shares = named(T + noise(rng, (25, len(T))))
    assert shares.pop(fault, 1) > 0.85
    assert max(shares.values()) <= 0.12


def test_the_remedy_for_noise_that_grows_with_the_level_works(rng):
    y = np.exp(T / 100 + rng.normal(0, 0.1, len(T)))
    assert 'transform="log"' in repr(po.fit(y, "trend(3)"))
    assert "variance" not in repr(po.fit(y, "trend(1)", transform="log"))


def test_sigma_under_white_noise_is_the_size_of_one_steps_error(rng):
    fit = po.fit(rng.normal(0, 0.02, 600).cumsum() + rng.normal(0, 0.06, 600), "noise(ar=1, white=True)")
    one_step = np.ptp(fit.forecast(1).interval(0.6827)) / 2
    assert fit.diagnostics()["sigma"][0] == pytest.approx(one_step, rel=0.03)
    assert fit.posterior.sigma == pytest.approx(one_step, rel=0.03)


@pytest.mark.parametrize("model", ["trend(1)", "ar(1)", "trend(1) + changepoint() + noise(ar=1)", "auto()"])
def test_the_predictive_check_holds_sound_data(rng, model):
    y = 20 + 0.01 * T + rng.normal(size=len(T))
    y[50] = np.nan
    over_time, *_ = po.fit(y, model)._picture(kind="predictive").charts
    band, shown = over_time.marks[0], y[-len(over_time.marks[0].x) :]
    known = ~np.isnan(band.lower + shown)
    assert 0.88 < np.mean(((band.lower < shown) & (shown < band.upper))[known]) <= 1
    assert np.median((band.upper - band.lower)[known]) < 6


def test_the_predictive_check_shows_heavy_tails(rng):
    band, data = po.fit(rng.standard_t(2, 500), "1")._picture(kind="predictive").charts[2].marks
    assert np.mean((data.y < band.lower) | (data.y > band.upper)) > 0.5
