"""Covariates and holidays beside auto(): they may bend, differ by the hour or do nothing, and never explode."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import posterity as po

BAND = [0.025, 0.5, 0.975]


def frame(times, y, horizon, **covariates):
    """One series (T,) or many (S, T), without the last `horizon` values."""
    y = np.array(y, float, ndmin=2)
    y[:, y.shape[1] - horizon :] = np.nan
    columns = {name: np.broadcast_to(x, y.shape).ravel() for name, x in {"y": y, **covariates}.items()}
    table = pd.DataFrame({"date": np.tile(times, len(y)), **columns})
    return table.assign(id=np.arange(len(y)).repeat(y.shape[1])) if len(y) > 1 else table


def working_load(times, is_off):
    hour = times.hour.to_numpy()
    return 4 + np.where(
        is_off | (times.day_of_week > 4), 0.3 * np.sin(hour * np.pi / 24), 2.0 * ((hour > 7) & (hour < 18))
    )


@pytest.mark.parametrize("term", ['holidays("DE")', "working"])
def test_an_hourly_holiday_has_its_own_profile(rng, term):
    import holidays

    t = pd.date_range("2021-01-01", "2022-10-04", freq="h", inclusive="left")  # the last day is one
    is_off = t.normalize().isin(pd.to_datetime(list(holidays.country_holidays("DE", years=[2021, 2022]))))
    truth = working_load(t, is_off)
    y = truth + lfilter([1], [1, -0.8], rng.normal(0, 0.05, len(t)))
    fit = po.fit(frame(t, y, 24, working=1.0 * (~is_off & (t.day_of_week < 5))), f"auto() + {term}", value="y")
    assert_allclose(fit.forecast(24).quantile(0.5), truth[-24:], atol=0.35)


def test_a_bend_that_differs_by_the_hour_is_found_unasked(rng):
    t = pd.date_range("2021-01-01", periods=24 * 380, freq="h")
    day = np.sin((t.hour.to_numpy() - 9) * np.pi / 12)
    weather = lfilter([1], [1, -0.98], rng.normal(0, 0.8, len(t)))
    temp = 17 + 7 * np.cos(t.day_of_year.to_numpy() * 2 * np.pi / 365) + 5 * day + weather
    temp[-24:] = 33 + 8 * day[-24:]
    truth = 5 + 0.5 * day + 0.15 * (1 + 0.4 * day) * np.maximum(temp - 22, 0) + 0.06 * np.maximum(14 - temp, 0)
    fit = po.fit(frame(t, truth + rng.normal(0, 0.1, len(t)), 24, temp=temp), "auto() + temp", value="y")
    assert_allclose(fit.forecast(24).quantile(0.5), truth[-24:], rtol=0.06)
    assert "The effect of temp bends" in repr(fit)


def test_a_daily_bend_is_found(rng):
    temp = 15 + lfilter([1], [1, -0.6], rng.normal(0, 5, 400))
    truth = 100 + 4 * np.maximum(temp - 18, 0) + 3 * np.maximum(12 - temp, 0)
    data = frame(pd.date_range("2021", periods=400), truth + rng.normal(0, 2, 400), 30, temp=temp)
    assert abs(po.fit(data, "auto() + temp").forecast(30).quantile(0.5) - truth[-30:]).mean() < 2


def test_a_price_far_outside_its_past_range_has_a_sane_and_wide_effect(rng):
    price = np.hstack([rng.uniform(2.22, 2.24, (100, 20)), np.full((100, 2), 1.5)])
    y = 100 * np.exp(rng.normal(0, 0.2, price.shape))
    data = frame(pd.date_range("2021", periods=22, freq="W"), y, 2, price=price)
    for share in (True, False):
        fit = po.fit(data, "auto() + price", by="id", share=share)
        lower, median, upper = fit.forecast(2).quantile(BAND)[:, 0].T
        assert (median > 50).all()
        assert (median < 200).all()
        assert np.median(upper / np.maximum(lower, 1)) > 3
        assert upper.max() < 1500


@pytest.mark.parametrize("share", [True, False])
def test_idle_covariates_cost_little_and_never_explode(rng, share):
    t, weeks = pd.date_range("2021", periods=112, freq="W"), np.arange(112)
    y = 1000 * np.exp(0.1 * np.sin(weeks * 2 * np.pi / 52) + rng.normal(0, 0.1, (60, 112)))
    idle = {f"x{j}": rng.normal(size=y.shape) for j in range(4)}
    idle |= {f"walk{j}": 100 + rng.normal(size=y.shape).cumsum(axis=1) for j in range(3)}
    idle |= {
        f"late{j}": np.maximum(weeks - start, 0) ** 3 * rng.lognormal(size=y.shape)
        for j, start in enumerate((52, 90, 97))
    }
    data = frame(t, y, 12, **idle)
    plain, named = (
        po.fit(data, model, by="id", value="y", share=share).forecast(12).quantile(0.5)
        for model in ("auto()", " + ".join(["auto()", *idle]))
    )
    assert abs(named - y[:, -12:]).mean() < 1.07 * abs(plain - y[:, -12:]).mean()
    assert named.max() < 2 * y.max()


def test_a_holiday_never_seen_is_like_those_that_were(rng):
    import holidays

    t = pd.date_range("2021-01-01", "2021-11-30")
    y = 100 + rng.normal(0, 3, len(t)) - 60 * t.isin(pd.to_datetime(list(holidays.country_holidays("US", years=2021))))
    lower, median, upper = po.fit(frame(t, y, 30), 'auto() + holidays("US")').forecast(30).quantile(BAND).T
    assert median[24] == pytest.approx(40, abs=12)  # Thanksgiving
    assert upper[24] - lower[24] > 1.5 * (upper[20] - lower[20])


def test_a_prior_holds_an_effect_that_the_data_cannot_show(rng):
    data = frame(pd.date_range("2021", periods=60), rng.normal(100, 3, 60), 1, promo=1.0 * (np.arange(60) == 59))
    fit = po.fit(data, "auto() + promo", prior={"promo": (20, 2)})
    assert fit.forecast(1).quantile(0.5)[0] == pytest.approx(120, abs=4)
    assert fit.coefficients()["estimate"][0] == pytest.approx(20, rel=0.15)


def test_the_summary_gives_coefficients_in_the_units_of_y(rng):
    law = 1.0 * (np.arange(120) > 80)
    data = frame(
        pd.date_range("2001", periods=120, freq="MS"), 1600 * 0.8**law * rng.lognormal(0, 0.03, 120), 0, law=law
    )
    fit = po.fit(data, "auto() + law", transform="log")
    assert fit.coefficients()["estimate"][0] == pytest.approx(-320, rel=0.25)
    assert "in the units of y" in repr(fit)


@pytest.mark.parametrize("closed", ["at random", "for weeks"])
def test_a_flag_that_opens_the_business_is_followed(rng, closed):
    is_open = rng.random(414) < 0.2 if closed == "at random" else (np.arange(414) // 50 % 2 == 0)
    data = frame(pd.date_range("2021", periods=414), is_open * rng.normal(500, 20, 414), 14, open=1.0 * is_open)
    assert_allclose(po.fit(data, "auto() + open").forecast(14).quantile(0.5), 500 * is_open[-14:], atol=30)


def test_an_item_that_sells_only_on_promotion_is_forecast_to(rng):
    promo = rng.random(430) < 0.1
    data = frame(pd.date_range("2021", periods=430), rng.poisson(np.where(promo, 20, 0.1)), 30, promo=1.0 * promo)
    assert_allclose(
        po.fit(data, "auto() + promo").forecast(30).mean(), np.where(promo, 20, 0.1)[-30:], rtol=0.2, atol=0.1
    )
