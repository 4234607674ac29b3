"""Bias, WAPE, scores by key, and a column of someone else's forecasts."""

import io

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.cli import main

KEYS = ["store", "item"]


@pytest.fixture
def sales(rng):
    keys = [["north", "south"], [1, 2, 3], pd.date_range("2020", periods=40, freq="MS")]
    data = pd.MultiIndex.from_product(keys, names=[*KEYS, "date"]).to_frame(index=False)
    data["sales"] = 50 * data["item"] + rng.normal(0, 4, len(data))
    data["plan"] = 55.0 * data["item"]
    return data


def backtest(data, **options):
    return po.backtest(data, 3, "trend(1)", by=KEYS, value="sales", windows=4, **options)


@pytest.mark.parametrize("by", [[], ["store"], ["item"], ["item", "store"], ["store", "step"]])
def test_bias_and_wape_are_shares_of_the_actual_sum(sales, by):
    test = backtest(sales, against="plan")
    rows = test.table().assign(error=lambda t: t["median"] - t.actual, size=lambda t: t.error.abs())
    rows["step"] = rows.groupby(["model", *KEYS, "cutoff"]).cumcount() + 1
    sums = rows.groupby(["model", *by])[["error", "size", "actual"]].sum()
    scores = test.scores(by).set_index(["model", *by]).loc[sums.index]
    np.testing.assert_allclose(scores.bias, sums.error / sums.actual)
    np.testing.assert_allclose(scores.wape, sums["size"] / sums.actual)


def test_a_key_s_other_scores_are_the_means_of_its_series(sales):
    test = backtest(sales)
    columns = ["mase", "quantile_loss", "coverage_80"]
    means = test.scores("series").groupby(["model", "store"])[columns].mean()
    np.testing.assert_allclose(test.scores("Store").set_index(["model", "store"]).loc[means.index, columns], means)
    with pytest.raises(po.PosterityError, match="'store', 'item'"):
        test.scores("region")


def test_a_plan_is_scored_as_a_model_and_changes_no_other(sales, tmp_path):
    test = backtest(sales, against="plan")
    scores = test.scores().set_index("model")
    assert list(scores.index) == ["trend(1)", "plan", "seasonal naive"]
    assert scores.bias["plan"] == pytest.approx(0.1, abs=0.02)
    assert np.isnan(scores.coverage_95["plan"])
    pd.testing.assert_frame_equal(scores.drop("plan"), backtest(sales).scores().set_index("model"))
    assert f"against {scores.wape['plan']:.1%} for plan" in " ".join(str(test).split())
    assert "By store" in test.report(tmp_path / "test.html").read_text()


def test_all_are_scored_on_the_values_that_the_plan_has(sales):
    sales.loc[sales.store == "south", "plan"] = np.nan
    north = backtest(sales[sales.store == "north"], against="plan").scores()
    pd.testing.assert_frame_equal(backtest(sales, against="plan").scores(), north)


def test_a_plan_that_cannot_be_scored_is_refused(sales):
    with pytest.raises(po.PosterityError, match="no forecast for any"):
        backtest(sales.assign(plan=sales.plan.where(sales.date < "2021")), against="plan")
    with pytest.raises(po.PosterityError, match="holds text"):
        backtest(sales.assign(plan="high"), against="plan")
    with pytest.raises(po.PosterityError, match="budget"):
        backtest(sales, against="budget")


def test_the_command_scores_a_plan_by_key(sales, tmp_path, capsys):
    sales.to_csv(path := tmp_path / "sales.csv", index=False)
    flags = "--horizon 3 --model trend(1) --by store,item --windows 4 --against plan --scores-by store --format csv"
    assert main(["backtest", str(path), *flags.split()]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(printed.wape, backtest(sales, against="plan").scores("store").wape)
