"""upper=, and exclude= by a column."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from panels import WRITTEN, assert_same, shops
from scipy import stats

import posterity as po
from posterity.cli import main
from posterity.execution import pieces

ROLES = {"time": "date", "value": "sales", "by": "shop"}
SHARE = 80 + 0.45 * np.arange(40) + np.random.default_rng(0).normal(0, 0.7, 40)
MARKED = shops(6).with_columns(out=(pl.col("price") > 6) & (pl.col("date") < pl.col("date").max().over("shop")))


@pytest.mark.parametrize("model", ["auto()", "trend(1)", "trend(1) + ar(1)", "trend(1) + noise()"])
def test_a_ceiling_cuts_off_everything_about_a_forecast(model):
    free, fit = po.fit(SHARE, model).forecast(20), po.fit(SHARE, model, upper=100)
    capped, q = pickle.loads(pickle.dumps(fit)).forecast(20), [0.025, 0.5, 0.975]
    assert free.quantile(0.975).max() > 105
    np.testing.assert_array_equal(capped.quantile(q), np.minimum(free.quantile(q), 100))
    np.testing.assert_array_equal(capped.paths(50, seed=1), np.minimum(free.paths(50, seed=1), 100))
    np.testing.assert_array_equal(capped.probability(above=100), 0)
    np.testing.assert_allclose(capped.probability(below=100), free.probability(below=100))
    assert capped.total().quantile(0.99) <= 2000
    assert fit.fitted(20)["upper"].max() == 100


def test_the_mean_under_a_ceiling_is_that_of_the_censored_t():
    middle, high = po.fit(SHARE, "trend(1)").forecast(8).quantile([0.5, 0.975]).T
    expected = [
        stats.t(38, centre, (bound - centre) / stats.t.ppf(0.975, 38)).expect(lambda y: min(y, 100))
        for centre, bound in zip(middle, high, strict=True)
    ]
    np.testing.assert_allclose(po.fit(SHARE, "trend(1)", upper=100).forecast(8).mean(), expected, atol=5e-3)


def test_auto_holds_a_column_of_percentages_under_100(tmp_path):
    (path := tmp_path / "share.csv").write_text(
        "day,share\n" + "".join(f"{t + 1},{y:.1f}%\n" for t, y in enumerate(SHARE))
    )
    assert po.forecast(path, 24)["upper_95"].max() == 100 < po.forecast(path, 24, upper=None)["upper_95"].max()
    assert po.forecast(path, 24, "trend(1)")["median"].max() > 100


def test_a_ceiling_lasts_through_an_update_and_a_save(tmp_path):
    po.fit(SHARE[:30], "trend(1)", upper=100).save(path := tmp_path / "share.posterity")
    found = po.load(path).update(SHARE[30:]).forecast(20).table()
    assert_same(found, po.forecast(SHARE, 20, "trend(1)", upper=100))


@pytest.mark.parametrize(
    "options", [{"upper": "high"}, {"upper": np.nan}, {"upper": -np.inf}, {"upper": 1, "lower": 1}]
)
def test_a_senseless_ceiling_is_refused(options):
    with pytest.raises(po.PosterityError, match="upper="):
        po.fit(SHARE, "trend(1)", **options)


@pytest.mark.parametrize(
    "spelled",
    [
        pl.col("out"),
        pl.col("out").cast(int).replace(0, None),
        pl.when("out").then(pl.lit("Yes")).otherwise(pl.lit("no")),
    ],
)
def test_rows_that_a_column_marks_are_as_if_missing(spelled):
    blanked = MARKED.with_columns(sales=pl.when(~pl.col("out")).then("sales"))
    expected = po.forecast(blanked, 4, WRITTEN, **ROLES, exclude="2014")
    assert_same(po.forecast(MARKED.with_columns(out=spelled), 4, WRITTEN, **ROLES, exclude=["OUT", "2014"]), expected)


def test_marks_last_through_pieces_an_update_and_a_save(tmp_path, monkeypatch):
    options = {**ROLES, "exclude": "out"}
    expected, is_late = (
        po.forecast(MARKED, 4, "trend(1) + ar(1)", **options),
        pl.col("date").rank(descending=True).over("shop") < 9,
    )
    po.fit(MARKED.filter(~is_late), "trend(1) + ar(1)", **options).save(path := tmp_path / "sales.posterity")
    assert_same(po.load(path).update(MARKED.filter(is_late)).forecast(4).table(), expected.drop("problem"), 1e-8)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 200)
    MARKED.sort("shop", "date").write_parquet(source := tmp_path / "in.parquet")
    po.forecast(source, 4, "trend(1) + ar(1)", **options, output=tmp_path / "out.parquet")
    assert_same(pl.read_parquet(tmp_path / "out.parquet"), expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [("price", "must hold true and false"), ("weather", "must hold true"), ("shop", "is a key"), ("uot", "'uot'")],
)
def test_a_column_that_is_no_mark_is_refused(name, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(MARKED, "trend(1)", **ROLES, exclude=name)


def test_the_flags(tmp_path, capsys):
    data = MARKED.filter(shop="shop 000").select("date", "sales", pl.col("out").cast(int))
    data.write_csv(path := tmp_path / "sales.csv")
    flags = ["--model", "trend(1)", "--exclude", "out", "--upper", "130", "--horizon", "60", "--format", "json"]
    assert main(["forecast", str(path), *flags]) == 0
    found = [row["median"] for row in json.loads(capsys.readouterr().out)]
    np.testing.assert_allclose(
        found, po.forecast(data.filter(out=0).drop("out"), 60, "trend(1)")["median"].clip(0, 130)
    )
