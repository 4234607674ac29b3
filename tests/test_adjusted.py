"""A series without its seasons and calendar effects."""

import numpy as np
import pandas as pd
import pytest
from dense_mixture import autoregression

import posterity as po
from posterity.cli import main

MONTHS, T = pd.date_range("2010", periods=144, freq="MS"), np.arange(144)
PATTERN = np.tile([-3, -2, 0, 1, 2, 4, 5, 3, 0, -2, -5, -3], 12)


@pytest.mark.parametrize(
    "model",
    ["trend(1) + season(12)", "trend(1) + season(12) + ar(2)", "trend(1) + ridge(season(12)) + noise(ar=1)", "auto()"],
)
def test_the_season_goes_and_the_rest_stays(model):
    rest = 50 + 0.1 * T + 0.3 * autoregression(0, 144, 0.8)
    table = po.fit(pd.Series(rest + PATTERN, MONTHS).drop(MONTHS[60]), model).adjusted()
    assert list(table)[1:] == ["actual", "adjusted"]
    assert table.adjusted.isna().sum() == 1
    assert np.nanmax(np.abs(table.adjusted - rest)) < 0.7


def test_under_the_log_it_divides_and_an_excluded_value_is_adjusted_too():
    rest = np.exp(T / 50)
    fit = po.fit(
        pd.Series(rest * np.exp(PATTERN / 20), MONTHS), "trend(1) + season(year)", transform="log", exclude=["2015"]
    )
    np.testing.assert_allclose(fit.adjusted().adjusted, rest)


def test_events_go_and_covariates_and_the_usual_working_days_stay(rng):
    days = po.fit(pd.Series(T + 0.0, MONTHS), "working_days(US)").design().iloc[:, -1].to_numpy()
    table = pd.DataFrame({"month": MONTHS, "price": rng.normal(size=144)})
    table = table.assign(y=2 * days + 5 * table.price + 9 * (T == 30))
    fit = po.fit(table, 'price + working_days(US) + event("2012-07", name="fair")')
    np.testing.assert_allclose(fit.adjusted().adjusted, 2 * days.mean() + 5 * table.price)


def test_the_command_adjusts_a_panel(tmp_path):
    pd.DataFrame({"month": MONTHS, "a": 20 + PATTERN, "b": 30 - PATTERN}).to_csv(
        path := tmp_path / "two.csv", index=False
    )
    assert (
        main(["adjusted", str(path), "--value", "all", "--model", "season(12)", "--output", str(tmp_path / "out.csv")])
        == 0
    )
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").adjusted, np.repeat([20, 30], 144))
