"""The effect after a start, against the closed form and by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import posterity as po


@pytest.fixture
def launch(rng):
    control = 100 + rng.normal(size=60).cumsum()
    sales = 20 + 2 * control + rng.normal(size=60) + 10 * (np.arange(60) >= 50)
    return pd.DataFrame({"date": pd.date_range("2020", periods=60, freq="MS"), "sales": sales, "north": control})


def test_the_effect_is_what_happened_less_the_forecast(launch):
    result = po.impact(launch, start="2024-03", end="2024-08", controls=["north"], model="1")
    forecast = po.fit(launch[:50], "north").forecast(6, future=launch)
    actual = launch.sales[50:56].to_numpy()
    low, high = actual.sum() - forecast.total().interval(0.95)[::-1]
    assert list(result.table()) == list(result.percent()) == ["estimate", "lower", "upper", "p_positive"]
    np.testing.assert_allclose(result.table().iloc[0, 1:3], [low, high], rtol=1e-10)
    np.testing.assert_array_equal(result.table().iloc[0, 1:3], result.interval())
    assert result.table(above=low, below=high).probability[0] == pytest.approx(0.95)
    assert result.percent().estimate[0] == pytest.approx(100 * (actual.sum() / forecast.mean().sum() - 1), rel=1e-9)
    np.testing.assert_allclose(result.steps()[["lower", "upper"]], actual[:, None] - forecast.interval()[:, ::-1])
    assert result.probability(above=0) == result.table().p_positive[0] == 1
    assert "It went up: over 6 months, from 2024-03-01 to 2024-08-01" in repr(result)


def test_controls_sharpen_the_default_and_gaps_are_skipped(launch):
    data = launch.drop(index=[20, 53])
    sharp, blunt = po.impact(data, "2024-03", controls="north"), po.impact(data, "2024-03", value="sales")
    low, high = sharp.interval()
    assert low < 90 < high
    assert high - low < np.ptp(blunt.interval()) / 2
    assert "over 9 months" in repr(sharp)


@pytest.mark.parametrize("model", ["auto()", "ar(1)", "trend(1) + noise(ar=1)"])
def test_an_effect_does_not_depend_on_how_long_a_neighbour_runs(launch, model):
    both = pd.concat([launch.assign(shop="long"), launch[:54].assign(shop="short")])
    together = po.impact(both, "2024-03", controls="north", model=model, by="shop")
    alone = po.impact(launch[:54], "2024-03", controls="north", model=model)
    np.testing.assert_allclose(together.interval()[1], alone.interval(), rtol=1e-10)
    assert together.steps().shop.value_counts().to_dict() == {"long": 10, "short": 4}


@pytest.mark.parametrize("model", ["1", "noise(ar=1)"])
def test_a_step_that_lacks_its_control_is_skipped(launch, model):
    lacks_control, lacks_value = (launch.assign(**{name: launch[name].drop(53)}) for name in ("north", "sales"))
    first, second = (po.impact(data, "2024-03", controls="north", model=model) for data in (lacks_control, lacks_value))
    np.testing.assert_allclose(first.interval(), second.interval(), rtol=1e-10, equal_nan=False)


def test_controls_that_end_at_the_start_are_refused(launch):
    with pytest.raises(po.PosterityError, match="both a value and north"):
        po.impact(launch.assign(north=launch.north[:50]), "2024-03", controls="north")


def test_the_interval_holds_zero_and_finds_a_step(rng):
    noise = lfilter([1], [1, -0.7], rng.normal(size=(400, 150)))[:, 50:]
    data = {"id": np.arange(400).repeat(100), "step": np.tile(np.arange(1, 101), 400), "y": noise.ravel()}
    low, high = po.impact(data, start=86, by="id", time="step").interval(0.95).T
    assert 0.92 <= np.mean((low < 0) & (high > 0)) <= 0.995
    assert np.mean(low + 15 * 5 > 0) >= 0.7  # a step moves the sum, and not the forecast


@pytest.mark.parametrize("start", ["2010-01", "2020-03", "2030-01"])
def test_a_start_that_cannot_work_says_what_would(launch, start):
    with pytest.raises(po.PosterityError, match="from 2020-07-01 to 2024-12-01 would do"):
        po.impact(launch, start, controls="north")
