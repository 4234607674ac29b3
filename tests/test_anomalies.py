"""Anomalies and filled gaps, by simulation and against forecasts."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

import posterity as po
from posterity.cli import main

MODELS = ["trend(1) + ar(1)", "trend(0) + noise()", "auto()"]
COLUMNS = ["actual", "median", "lower", "upper", "probability"]


def long(values, first=0):
    series, steps = np.indices(values.shape).reshape(2, -1)
    return pl.DataFrame({"id": series, "t": first + steps, "y": values.ravel()})


def fit(values, model, **options):
    return po.fit(long(values), model, by="id", time="t", **options)


@pytest.fixture
def values(rng):
    return 100 + lfilter([1], [1, -0.6], rng.normal(size=(100, 160)))


@pytest.fixture
def hourly(rng):
    hours = pd.date_range("2024-03-01", periods=24 * 21, freq="h")
    return pd.DataFrame({"hour": hours, "load": 100 + 30 * np.sin(hours.hour / 24 * 2 * np.pi) + rng.normal(0, 2, 504)})


@pytest.mark.parametrize("model", MODELS)
def test_sound_values_are_flagged_as_often_as_the_level_says(values, model):
    fitted = fit(values[:, :150], model)
    assert 0.5 < len(fitted.anomalies(level=0.99)) / (0.01 * values[:, :150].size) < 2
    assert 0.5 < len(fitted.anomalies(long(values[:, 150:], 150), level=0.9)) / (0.1 * values[:, 150:].size) < 2


def test_that_holds_where_a_model_has_many_columns_for_its_rows(rng):
    found = fit(rng.normal(size=(300, 36)), "trend(1) + season(12)").anomalies(level=0.99)
    assert len(found) == pytest.approx(108, rel=0.3)


@pytest.mark.parametrize("rate", [0.2, 3, 30])
def test_and_for_counts(rng, rate):
    counts = rng.poisson(rate * rng.uniform(0.5, 2, (100, 1)), (100, 150))
    assert 0.5 < len(fit(counts, "auto()").anomalies(level=0.99)) / 150 < 2
    counts[0, 100] = 5 * rate + 15
    assert (0, 100) in fit(counts[:3], "auto()").anomalies()["id", "t"].rows()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("fitted", [160, 151, 148])
def test_one_anomaly_neither_hides_the_next_nor_blames_its_neighbour(values, model, fitted):
    values, times = values[:10], [150, 152, 153, 158]
    values[:, times] += 300, 12, -12, 12
    found = fit(values[:, :fitted], model).anomalies(long(values[:, fitted:], fitted) if fitted < 160 else None)
    wanted = [time for time in times if time >= fitted % 160]
    assert found["t"].is_in(wanted).sum() == 10 * len(wanted)
    assert len(found) <= 10 * len(wanted) + 5


@pytest.mark.parametrize(("model", "transform"), [('season("day") + ar(1)', "log"), ("auto()", None)])
def test_an_outage_is_flagged_throughout_and_its_end_is_not(hourly, model, transform):
    hourly.loc[470:481, "load"] = 0
    found = po.fit(hourly[:460], model, transform=transform).anomalies(hourly[460:])
    assert list(found) == ["hour", *COLUMNS]
    assert found.hour.tolist() == hourly.hour[470:482].tolist()


def test_a_lasting_shift_becomes_the_new_level(hourly):
    hourly.loc[300:, "load"] += 40
    found = po.fit(hourly).anomalies().hour
    assert hourly.hour[300] in found.tolist()
    assert (found > hourly.hour[340]).sum() <= 2


def test_each_new_row_has_the_forecast_from_the_rows_before_it(values):
    y, model = values[0, :54], "trend(1) + ar(2)"
    found = po.fit(y[:50], model).anomalies(y[50:], level=0.01)
    assert len(found) == 4
    for row, (_, actual, *bounds, probability) in enumerate(found.rows(), 50):
        forecast = po.fit(y[:row], model).forecast(1)
        np.testing.assert_allclose(bounds, forecast.quantile([0.5, 0.495, 0.505])[0])
        above = forecast.probability(above=actual)[0]
        assert probability == pytest.approx(2 * min(above, 1 - above))
    assert po.fit(y, model).anomalies(since=found[0, 0], level=0.01).equals(found)


def test_late_rows_and_new_series_are_judged_or_owned_up_to(values):
    values = values[:3, :60]
    values[0, [30, 45]] += 20
    values[2, 50] += 20
    rows, is_late = long(values), (pl.col("id") == 2) | (pl.col("id") == 0) & (pl.col("t") == 30)
    fitted = po.fit(rows.filter(~is_late), "trend(0)", by="id", time="t")
    with pytest.warns(po.PosterityWarning, match="8 values could not be judged, the first of them for id=2"):
        assert fitted.anomalies(rows.filter(is_late))["id", "t"].rows() == [(0, 30), (2, 50)]
    assert fitted.anomalies(rows[:0]).columns == ["id", "t", *COLUMNS]


@pytest.mark.parametrize("model", ["trend(1)", "auto()"])
def test_a_constant_has_no_anomaly_but_the_value_that_differs(model):
    y = np.full(60, 0.3)
    assert po.fit(y, model).anomalies().is_empty()
    y[40] = 5
    assert po.fit(y, model).anomalies()["actual"].to_list() == [5]


@pytest.mark.parametrize("model", [*MODELS, "trend(0) + noise(white=True)", "ridge(ar(3))"])
def test_filled_values_hold_the_truth_and_use_both_sides(values, rng, model):
    is_gap = (rng.random(values.shape) < 0.1) & (np.arange(160) % 159 > 0)
    table = fit(np.where(is_gap, np.nan, values), model).filled(0.8)
    assert table.columns == ["id", "t", "value", "lower", "upper", "filled"]
    np.testing.assert_array_equal(table["filled"], is_gap.ravel())
    np.testing.assert_array_equal(table.filter(~pl.col("filled"))["value"], values[~is_gap])
    value, lower, upper = table.filter("filled")["value", "lower", "upper"].to_numpy().T
    assert ((lower < values[is_gap]) & (values[is_gap] < upper)).mean() == pytest.approx(0.8, abs=0.06)
    assert np.std(value - values[is_gap]) < 0.98  # from one side it would be over 1


def test_excluded_values_are_filled_and_a_gap_without_its_covariate_is_not(hourly, rng):
    data = hourly.assign(price=rng.normal(size=len(hourly)), down=hourly.index == 100).drop(index=200)
    data.loc[100, "load"] = 0
    table = po.fit(data, 'season("day") + price', value="load", exclude="down").filled()
    assert table.index[table.filled].tolist() == [100]
    assert table.value[100] == pytest.approx(hourly.load[100], abs=8)
    assert np.isnan(table.value[200])


def test_the_commands(hourly, tmp_path, capsys):
    hourly.loc[[400, 500], "load"] += 50
    data, rows, saved, page = (str(tmp_path / name) for name in ("load.csv", "new.csv", "fit.posterity", "page.html"))
    hourly.drop(index=10).to_csv(data, index=False)
    model = ["--model", 'season("day")']
    assert main(["anomalies", data, *model, "--since", "2024-03-21", "--report", page]) == 1
    assert "1 of 24 values lies outside" in capsys.readouterr().out
    assert main(["anomalies", data, *model, "--since", "2024-03-21 21:00"]) == 0
    po.fit(hourly[:500], model[1]).save(saved)
    hourly[500:].to_csv(rows, index=False)
    assert main(["anomalies", saved, "--rows", rows, "--output", f"{rows}.xlsx"]) == 1
    assert main(["fill", data, *model, "--report", page]) == 0
    assert "1 of 504 values is missing" in capsys.readouterr().out
    assert main(["fit", data, *model, "--report", page]) == 0
    assert "The most surprising is at" in (tmp_path / "page.html").read_text()


def test_what_recurs_with_the_hour_or_the_week_is_no_anomaly(hourly, rng):
    hour, day = hourly.hour.dt.hour, hourly.hour.dt.day_of_week
    hourly["load"] += 150 * (hour == 2) - 30 * (day > 4) + 6 * (hour == 12) * rng.normal(size=len(hourly))
    hourly.loc[hour > 20, "load"] = 0
    assert len(po.fit(hourly[:450]).anomalies()) <= 2
    hourly.loc[458, "load"] -= 150  # the nightly job has not run
    found = po.fit(hourly[:450]).anomalies(hourly[450:]).hour.tolist()
    assert hourly.hour[458] in found
    assert len(found) <= 2


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@pytest.mark.parametrize("model", ["trend(1) + price", "auto() + price"])
@pytest.mark.parametrize("options", [{"totals": [[]]}, {"upper": 500}, {"freq": "irregular"}, {"transform": "sqrt"}])
def test_they_go_with_the_other_options(rng, model, options):
    data = long(100 + rng.normal(size=(3, 70))).with_columns(price=rng.normal(size=210))
    data = data.with_columns(y=pl.col("y") + 10 * pl.col("price") + 40 * (pl.col("t") == 65) * (pl.col("id") == 1))
    fitted = po.fit(data.filter(pl.col("t") < 60), model, by="id", time="t", exclude=[30], **options)
    assert (1, 65) in fitted.anomalies(data.filter(pl.col("t") >= 60))["id", "t"].rows()
    assert len(fitted.anomalies()) <= 2
    filled = fitted.filled().filter("filled").drop_nulls("id")
    np.testing.assert_allclose(filled["value"], data.filter(t=30)["y"], atol=6)
    assert len(fitted.attention()) <= 1


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@pytest.mark.parametrize("model", ["ar(2)", "trend(0) + noise()", "auto()"])
def test_series_of_any_shape_get_an_answer_without_a_warning(rng, model):
    values = rng.normal(size=(9, 40))
    values[0], values[1, 1:], values[2, 4:], values[3, 1:-1:2], values[4] = 0, np.nan, np.nan, np.nan, np.nan
    values[5], values[6], values[7] = 1e150 * values[5], np.arange(40), values[7] > 1.5
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        fitted = fit(values, model)
        assert len(fitted.anomalies().filter(pl.col("id") != 7)) <= 2
        assert 6 not in fitted.anomalies(long(np.full((9, 1), 40.0), 40))["id"]
        assert fitted.filled().filter(id=8)["value"].to_list() == values[8].tolist()
        assert 4 in fitted.attention()["id"] or model == "auto()"


def test_the_report_of_a_long_history_describes_its_end(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("posterity.presentation.reports.fits._DESCRIBED", 100)
    y = 50 + rng.normal(size=300)
    y[[20, 280]] = 90, 70
    text = po.fit(y).report(tmp_path / "long.html").read_text()
    assert "describes the latest 100 steps" in text
    assert "1 of 100 values lies outside" in text


def test_an_outage_of_a_whole_working_day_is_flagged(rng):
    hours = pd.date_range("2021-01-04", periods=168 * 8, freq="h")
    load = rng.normal(100, 8, len(hours)) * ((hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 5))
    load[down := np.flatnonzero(load)[-16:-8]] = 0
    table = pd.DataFrame({"hour": hours, "load": load})
    found = po.fit(table[: down[0]]).anomalies(table[down[0] :])
    assert list(found.query("actual == 0")["hour"]) == list(hours[down])


def test_neither_the_time_before_a_launch_nor_the_start_of_a_steady_rise_is_flagged(rng):
    hours = pd.date_range("2021-01-04", periods=720, freq="h")
    for y in (rng.normal(100, 8, 720) * (np.arange(720) >= 300), 100 + rng.normal(1, 0.3, 720).cumsum()):
        assert len(po.fit(pd.DataFrame({"hour": hours, "y": y})).anomalies()) <= 4


def test_a_missing_monthly_payment_is_filled_as_one(rng):
    days = pd.date_range("2021-01-01", periods=400)
    table = pd.DataFrame({"day": days, "y": rng.normal(1000, 50, 400) * (days.day == 1)})
    assert po.fit(table, exclude=["2022-01-01"]).filled()["value"][365] == pytest.approx(1000, rel=0.1)
