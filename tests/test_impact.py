"""The effect after a start, against the closed form and by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import posterity as po
from posterity.cli import main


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


def markets(rng, count, length, runs=1):
    """Long, with a walk that a run's markets share, and noise of their own."""
    values = 100 + rng.normal(1, 0.3, (runs, count, 1)) * rng.normal(0, 2, (runs, 1, length)).cumsum(axis=2)
    return values + rng.normal(size=values.shape)


def long(values):
    count, length = values.shape
    return pd.DataFrame(
        {"id": np.arange(count).repeat(length), "t": np.tile(np.arange(length), count), "y": values.ravel()}
    )


@pytest.mark.parametrize(("before", "count", "related"), [(26, 30, True), (15, 200, False), (40, 1, False)])
def test_controls_find_no_effect_where_there_is_none(rng, before, count, related):
    runs, length = 60, before + 6
    values = markets(rng, count + 1, length, runs) if related else rng.normal(size=(runs, count + 1, length)).cumsum(2)
    table = pd.DataFrame(values.swapaxes(1, 2).reshape(-1, count + 1)).add_prefix("x")
    table = table.assign(run=np.arange(runs).repeat(length), t=np.tile(np.arange(length), runs))
    low, high = po.impact(table, before, controls=list(table)[1:-2], value="x0", by="run", time="t").interval().T
    assert np.mean((low > 0) | (high < 0)) <= 0.1
    assert np.mean(low + 6 * (5 if related else 10) > 0) > 0.9


def test_one_control_that_matters_is_found_among_many(rng):
    walks = rng.normal(0, 5, (70, 100)).cumsum(axis=0)
    table = pd.DataFrame(walks).add_prefix("x").assign(y=walks[:, 7] + rng.normal(size=70) + 4 * (np.arange(70) >= 60))
    low, high = po.impact(table, 61, controls=list(table)[:-1], value="y").interval()
    assert 20 < low < 40 < high < 60


@pytest.mark.parametrize("model", ["auto() + north", "auto() + ridge(north)"])
def test_a_column_beside_auto_is_a_control(launch, model):
    expected = po.impact(launch, "2024-03", controls="north").interval()
    np.testing.assert_array_equal(po.impact(launch, "2024-03", model=model, controls="north").interval(), expected)


def test_the_other_series_are_the_controls_and_the_placebos(rng, tmp_path):
    values = markets(rng, 8, 40)[0]
    values[3, 32:] -= 6
    table, wide = long(values), pd.DataFrame(values.T).add_prefix("x").assign(t=range(40))
    result = po.impact(table.sample(frac=1, random_state=0), 32, by="id", time="t", treated=3)
    as_columns = po.impact(wide, 32, value="x3", time="t", controls=[f"x{j}" for j in range(8) if j != 3])
    np.testing.assert_allclose(result.interval()[0], as_columns.interval(), rtol=1e-9)
    assert result.interval()[0, 0] < -48 < result.interval()[0, 1] < 0
    placebos, first = result.placebos(), po.impact(table[table.id != 3], 32, by="id", time="t", treated=0)
    assert placebos.id.to_list() == [0, 1, 2, 4, 5, 6, 7]
    np.testing.assert_allclose(placebos.loc[0, ["lower", "upper"]].to_list(), first.interval()[0], rtol=1e-9)
    assert result.table().p_placebo.to_list() == [1 / 8]
    assert "Of 7 placebos, none" in " ".join(repr(result).split())
    assert "Placebos" in result.report(tmp_path / "impact.html").read_text()
    charts = result._picture().charts
    assert len({chart.x_range for chart in charts}) == 1
    assert "Fit before the start" in [mark.style.label for mark in charts[0].marks]


def test_control_series_may_have_gaps_and_several_may_be_treated(rng):
    table = long(markets(rng, 9, 40)[0])
    ragged = table[(table.id != 8) | (table.t < 30)].drop(index=[5, 50, 75, 170, 250])
    result = po.impact(ragged, 32, by="id", time="t", treated=[3, "4"])
    assert result.table().id.to_list() == [3, 4]
    assert result.steps().estimate.notna().all()
    assert "6 other series; 1 more had too few" in " ".join(repr(result).split())
    assert po.impact(table[table.id < 2], 32, by="id", time="t", treated=0).placebos().empty


def test_a_treated_series_that_is_not_there_is_refused(rng, launch):
    table = long(markets(rng, 3, 20)[0])
    with pytest.raises(po.PosterityError, match="There is no series 9"):
        po.impact(table, 15, by="id", time="t", treated=9)
    with pytest.raises(po.PosterityError, match="No other series can be a control"):
        po.impact(table[(table.id == 0) | (table.t < 12)], 15, by="id", time="t", treated=0)
    with pytest.raises(po.PosterityError, match="leave out totals="):
        po.impact(table, 15, by="id", time="t", treated=0, totals="all")
    with pytest.raises(po.PosterityError, match="by="):
        po.impact(launch, "2024-03", value="sales", treated="CA")
    with pytest.raises(po.PosterityError, match="treated="):
        po.impact(launch, "2024-03", value="sales").placebos()


def test_the_command_shows_the_placebos(rng, tmp_path):
    long(markets(rng, 5, 30)[0]).to_csv(path := tmp_path / "long.csv", index=False)
    flags = ["--by", "id", "--time", "t", "--treated", "2", "--show", "placebos", "--output", str(tmp_path / "out.csv")]
    assert main(["impact", str(path), "--start", "25", *flags]) == 0
    assert pd.read_csv(tmp_path / "out.csv").id.to_list() == [0, 1, 3, 4]


def test_controls_take_weights_and_an_exact_fit_has_no_effect(launch):
    plain, weighted = (
        po.impact(launch.assign(n=4), "2024-03", controls="north", value="sales", weights=each) for each in (None, "n")
    )
    np.testing.assert_allclose(weighted.interval(), plain.interval(), rtol=1e-6)
    assert "No clear effect" in repr(po.impact(launch.assign(sales=0.3 * launch.north), "2024-03", controls="north"))
