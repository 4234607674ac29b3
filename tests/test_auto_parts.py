"""The pieces of auto(): its candidates, its search for periods, and its cleaning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from posterity.models.auto.adjusting.departures import departures
from posterity.models.auto.seasons import Season, Shape, calendar_shape, detect_periods
from posterity.models.auto.structural.candidates import Candidates
from posterity.models.auto.structural.priors import family_of
from posterity.statespace.filter import predict


def test_the_monthly_candidates_have_the_documented_covariance(rng):
    family, t = family_of("monthly"), np.arange(40)
    system = Candidates(family, Shape("monthly", (Season("year", 12, "year"),))).system(40)
    y, apart, (layer,), j = rng.normal(size=40), abs(t[:, None] - t), family.layers, np.arange(1.0, 7)
    found = predict(system, y[None, None], np.array([40]), keep_errors=True)
    for k in range(len(system)):
        angle, rate = family.swing_angle[k], family.swing_rate[k]
        swing = np.exp(-rate * t) * (np.cos(angle * t) + np.tanh(rate) / np.tan(angle) * np.sin(angle * t))
        shares = (j + layer.knee[k]) ** -layer.falloff[k] * [1, 1, 1, 1, 1, 0.5]
        season = np.exp(-np.outer(t, layer.rate[k] * j ** layer.rate_power[k])) * np.cos(np.outer(t, j) * np.pi / 6)
        steady = family.memory[k] * np.exp(-family.memory_rate[k] * t) + family.noise[k] * (t == 0)
        steady += family.swing[k] * swing + layer.size[k] * season @ shares / shares.sum()
        slopes = family.level[k] * (t == 0) + family.drift[k] + family.slope[k] * np.exp(-family.slope_rate[k] * t)
        factor = np.linalg.cholesky(np.diff(np.diff(steady[apart]), axis=0) + slopes[apart[1:, 1:]])
        assert_allclose(found.errors[0, 0, 1:, k], np.linalg.solve(factor, np.diff(y)), rtol=1e-6, atol=1e-6)
        assert_allclose(found.log_variances[0, 0, k], 2 * np.log(np.diag(factor)).sum(), atol=1e-6)


@pytest.mark.parametrize(
    ("day", "week", "year", "family", "periods"),
    [
        (None, None, 1, "yearly", ()),
        (None, None, 4, "quarterly", (4,)),
        (1 / 7, 1, 52.18, "weekly", (52.18,)),
        (1, 5, 261, "daily", (5, 261)),
        (96, 672, 35_064, "hourly", (96, 672, 35_064)),
    ],
)
def test_a_calendar_suggests_its_seasons(day, week, year, family, periods):
    shape = calendar_shape({"day": day, "week": week, "year": year})
    assert (shape.family, shape.periods) == (family, periods)


@pytest.mark.parametrize(
    ("length", "periods"), [(40, (4,)), (72, (12,)), (1500, (7, 365.25)), (2000, (24, 168)), (5000, (100,))]
)
def test_periods_are_detected(rng, length, periods):
    t = np.arange(length)
    y = sum(3 * np.sin(2 * np.pi * t / period) for period in periods) + 0.02 * t + rng.normal(size=length)
    assert detect_periods(y) == periods


def test_noise_and_walks_seldom_have_a_period_or_a_shock(rng):
    y = rng.normal(size=(200, 120))
    y[100:] = y[100:].cumsum(axis=1)
    found = departures(y, np.full(200, 120), (12,))
    assert sum(bool(detect_periods(each)) for each in y) <= 4
    assert (found.aside | found.restarts).any(axis=1).sum() <= 4


def test_a_peak_that_comes_every_year_is_no_shock(rng):
    y = 100 + rng.normal(size=(1, 800))
    y[0, [100, 465, 600]] = 200
    assert np.flatnonzero(departures(y, np.array([800]), (7, 365.25)).aside).tolist() == [600]
