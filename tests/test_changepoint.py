"""changepoint(), against a regression at every time."""

import datetime
from itertools import compress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dense_mixture import ar1_covariances, assert_agrees, autoregression, part, weights, with_gaps

import posterity as po
from posterity.models.mixed import search


def design(t, at, kind):
    return np.column_stack([t**0, t, np.maximum(t - at, 0) if kind == "slope" else t >= at])


def test_the_population_changed_where_the_course_found(public_data):
    fit = po.fit(public_data / "files/fred_POPTHM.csv", "trend(1) + changepoint()")
    step = fit.coefficients().row(-1, named=True)
    assert (step["term"], step["estimate"]) == ("changepoint.step", 298)
    assert step["stderr"] == pytest.approx(9, abs=0.5)
    best = fit.posterior.parts[fit.posterior.weights.argmax()]
    np.testing.assert_allclose(best.coef[1:], [191.173841, 32.346330], atol=1e-6)
    assert fit.changepoint()["estimate"][0] == fit.changepoint()["most_probable"][0] == datetime.date(1983, 10, 1)
    assert repr(fit).index("most probably changed at 1983-10-01") < repr(fit).index("intercept")


@pytest.mark.parametrize("kind", ["slope", "level"])
@pytest.mark.parametrize("size", [0, 1])
def test_it_equals_a_regression_at_every_time(kind, size):
    t = np.arange(1.0, 74)
    y = design(t[:70], 40, kind) @ [5, 0.1, size * (0.2 if kind == "slope" else 3)] + autoregression(1, 70, 0)
    y = with_gaps(y, 7, 38, 39, 50)
    parts = [part(y, design(t, at, kind), varying=1) for at in range(2, 70 + (kind == "level"))]
    fit = po.fit(y, f'trend(1) + changepoint("{kind}")')
    np.testing.assert_allclose(fit.changepoint_posterior()["probability"], weights(parts), atol=1e-9)
    assert_agrees(fit, parts, 1e-4)


@pytest.mark.parametrize("kind", ["slope", "level"])
def test_with_noise_it_equals_the_dense_mixture(kind):
    t = np.arange(1.0, 44)
    y = design(t[:40], 25, kind) @ [5, 0.1, 0.4 if kind == "slope" else 3] + autoregression(2, 40, 0.6)
    y, times = with_gaps(y, 7, 23, 38), range(2, 40 + (kind == "level"))
    parts = [part(y, design(t, at, kind), K, prior, 1) for K, prior in ar1_covariances(43, 48) for at in times]
    fit = po.fit(y, f'trend(1) + changepoint("{kind}") + noise(ar=1)')
    expected = weights(parts).reshape(-1, len(times)).sum(axis=0)
    np.testing.assert_allclose(fit.changepoint_posterior()["probability"], expected, atol=1e-3)
    assert_agrees(fit, parts, 0.02)


def test_with_no_change_its_size_keeps_its_long_tails(monkeypatch):
    """They come from the few times near the ends. A long series' shortcut must keep them too."""
    t, y = np.arange(1.0, 124), autoregression(15, 120, 0)
    noises = list(ar1_covariances(123, 30))
    parts = [part(y, design(t, at, "slope"), K, prior, 1) for K, prior in noises for at in range(2, 120)]
    parts = list(compress(parts, weights(parts) > 1e-7))
    for long in (search.LONG, 100):
        monkeypatch.setattr(search, "LONG", long)
        assert_agrees(po.fit(y, "trend(1) + changepoint() + noise(ar=1)"), parts, 0.02)


def test_times_on_no_grid():
    t = np.random.default_rng(3).uniform(0.2, 2, 50).cumsum()
    y = design(t, 30, "slope") @ [1, 0, 0.3] + autoregression(3, 50, 0)
    found = po.fit(pl.DataFrame({"time": t, "y": y}), "trend(1) + changepoint()").changepoint_posterior()
    np.testing.assert_allclose(found["time"], t[1:-1])
    expected = weights([part(y, design(t, at, "slope"), varying=1) for at in t[1:-1]])
    np.testing.assert_allclose(found["probability"], expected, atol=1e-9)


def test_a_long_series_keeps_its_digits():
    t = np.arange(1.0, 100_001)
    y = design(t, 61_234, "slope") @ [1e6, 3, 1e-3] + autoregression(4, len(t), 0)
    found = po.fit(y, "trend(1) + changepoint()").changepoint_posterior()["probability"].to_numpy()
    times = np.arange(61_200, 61_270, 23)
    squares = np.array([po.regress(y, design(t, at, "slope")).sigma ** 2 for at in times])
    expected = -(len(t) - 3) / 2 * np.log(squares / squares[0])
    np.testing.assert_allclose(np.log(found[times - 2] / found[times[0] - 2]), expected, atol=0.01)


def test_a_change_without_noise_is_found_exactly():
    fit = po.fit(np.repeat([2.0, 7.0], [30, 20]), 'changepoint("level")')
    np.testing.assert_allclose(fit.coefficients()["estimate"], [2, 5, 31])
    np.testing.assert_allclose(fit.forecast(2).interval(), 7, atol=1e-5)


def test_it_says_when_there_may_be_no_change():
    assert "none" in repr(po.fit(autoregression(5, 100, 0), "trend(1) + changepoint()"))


def test_a_panel_gives_dates_and_keeps_a_failed_series():
    days = pl.date_range(datetime.date(2024, 1, 1), datetime.date(2024, 2, 29), eager=True)
    shops = {"a": (0, 60, 20), "b": (10, 60, 45), "c": (0, 3, 1)}
    frames = [
        pl.DataFrame({"shop": shop, "day": days, "y": 9 * (np.arange(60) >= at) + autoregression(6, 60, 0)})[start:stop]
        for shop, (start, stop, at) in shops.items()
    ]
    with pytest.warns(po.PosterityWarning, match="Too few rows: 3"):
        fit = po.fit(pl.concat(frames), 'changepoint("level")', by="shop")
    assert fit.changepoint().rows() == [("a", *[days[20]] * 4), ("b", *[days[45]] * 4), ("c", *[None] * 4)]
    assert fit.coefficients().filter(term="changepoint.step")["estimate"].to_list() == [21, 36, None]


def test_a_model_without_one_has_no_date():
    with pytest.raises(po.PosterityError, match="has no changepoint"):
        po.fit(np.arange(9.0) ** 2, "trend(1)").changepoint()


def test_the_estimated_time_is_the_median_as_among_the_coefficients(rng):
    fit = po.fit(rng.normal(size=50), 'changepoint("level")')
    posterior, step = fit.changepoint_posterior(), fit.coefficients().row(-1, named=True)
    likeliest = posterior["time"][posterior["probability"].arg_max()]
    assert fit.changepoint().row(0) == (step["estimate"], step["lower"], step["upper"], likeliest)


def test_the_dates_are_of_the_type_of_the_time(rng):
    months = pd.period_range("2020-01", periods=30, freq="M")
    fit = po.fit(pd.Series(rng.normal(size=30) + 50 * (np.arange(30) >= 14), months), 'changepoint("level")')
    assert fit.changepoint().iloc[0].tolist() == [pd.Period("2021-03")] * 4
