"""totals=, and how a panel's series end."""

import json
import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import MONTHS, assert_same, shuffled

import posterity as po
from posterity.cli import main
from posterity.distributions.mixture import Distributions
from posterity.distributions.reconciling import Move, Moved, coherent_means, coupled
from posterity.panel.totals import summing_matrix

KEYS = ["state", "town", "kind"]
ROLES = {"time": "date", "value": "sales", "by": KEYS}
TOTALS = [["state"], ["kind"], []]
OPTIONS = {**ROLES, "totals": TOTALS}
END = MONTHS[59]


def regions(seed=0, common=4.0, months=60, towns=6):
    """Two kinds of sale in towns of two states. Every series has the same `common` noise, beside 3 of its own."""
    rng = np.random.default_rng(seed)
    shared, tables = rng.normal(0, common, months), []
    for town in range(towns):
        for kind in ("food", "fuel"):
            price = rng.normal(5, 1, months)
            sales = rng.uniform(80, 200) + 0.2 * np.arange(months) - 2 * price + shared + rng.normal(0, 3, months)
            keys = {"state": "NS"[town % 2], "town": town, "kind": kind}
            tables.append(pl.DataFrame({**keys, "date": MONTHS[:months], "sales": sales, "price": price}))
    return pl.concat(tables)


DATA = regions()


def assert_adds_up(keys, array):
    rows = keys.rows()
    for total, row in enumerate(rows):
        parts = [
            part
            for part, other in enumerate(rows)
            if None not in other and all(key in (None, each) for key, each in zip(row, other, strict=True))
        ]
        np.testing.assert_allclose(array[total], array[parts].sum(axis=0), rtol=1e-11)


@pytest.mark.parametrize("model", ["auto()", "trend(1) + ar(1)", "trend(1) + noise()"])
def test_means_and_paths_add_up(model):
    forecast = po.fit(DATA, model, **OPTIONS).forecast(6)
    assert len(forecast.keys) == 12 + 2 + 2 + 1
    assert forecast.keys.row(-1) == (None, None, None)
    for array in (forecast.mean(), forecast.paths(7, seed=0), forecast.total("quarter").mean()):
        assert_adds_up(forecast.keys, array)
    np.testing.assert_allclose(forecast.probability(below=forecast.quantile(0.3)), 0.3, atol=1e-6)


def test_a_linear_model_agrees_already_so_each_node_is_as_if_alone():
    table = po.forecast(DATA, 4, "trend(1)", **OPTIONS).filter(pl.col("kind").is_null(), state="N")
    summed = DATA.filter(state="N").group_by("date").agg(pl.sum("sales"))
    assert_same(table.drop(*KEYS, "problem"), po.forecast(summed, 4, "trend(1)"), 1e-9)


def test_all_is_every_distinct_grouping():
    keys = po.fit(DATA, "trend(0)", **ROLES, totals="all").keys
    kept = {tuple(name for name, key in row.items() if key is not None) for row in keys.rows(named=True)}
    assert kept == {(), ("state",), ("kind",), ("state", "kind"), ("state", "town"), tuple(KEYS)}


def test_the_intervals_of_a_total_allow_for_series_that_move_together():
    data = pl.concat([regions(seed, months=48, towns=4).with_columns(world=seed) for seed in range(60)])
    options = {**ROLES, "by": ["world", *KEYS], "totals": [["world"], ["world", "state"]]}
    tested = po.backtest(data, 4, "trend(1)", windows=2, step=4, **options).table().filter(pl.col("state").is_null())
    assert len(tested) == 60 * 8
    assert 0.92 < tested.select(pl.col("actual").is_between("lower_95", "upper_95").mean()).item() < 0.98


@pytest.mark.parametrize("opposed", [False, True])
def test_joint_paths_have_the_intervals_of_the_table_at_every_node(opposed):
    data = DATA
    if opposed:  # what one kind of sale gains, the other loses
        swing = pl.col("date").to_physical().hash(1).mod(1000) / 50
        data = regions(common=0).with_columns(pl.col("sales") + pl.when(kind="food").then(swing).otherwise(-swing))
    forecast = po.fit(data, "trend(1)", **OPTIONS).forecast(3)
    bounds, paths = forecast.interval(0.9), forecast.paths(4000, seed=0)
    drawn = np.moveaxis(np.quantile(paths, [0.05, 0.95], axis=1), 0, -1)
    assert (np.abs(drawn - bounds) / np.ptp(bounds, axis=-1, keepdims=True)).max() < 0.06


def test_joint_paths_keep_their_persistence():
    walks = DATA.with_columns(pl.col("sales").sub(pl.mean("sales")).cum_sum().over(KEYS))
    forecast = po.fit(walks, "ar(1)", **OPTIONS).forecast(8)
    for paths in forecast.paths(1000, seed=0):
        assert np.corrcoef(paths[:, -1], paths[:, -2])[0, 1] > 0.8


def test_nothing_passes_a_bound():
    low = DATA.with_columns(sales=(pl.col("sales") - pl.mean("sales").over(KEYS)).clip(0, 9))
    for model, options in (("auto()", {}), ("trend(1)", {"lower": 0, "upper": 9})):
        forecast = po.fit(low, model, **OPTIONS, **options).forecast(6)
        paths = forecast.paths(200, seed=0)
        assert min(paths.min(), forecast.quantile(0.001).min(), forecast.mean().min()) >= 0
        assert_adds_up(forecast.keys, paths)
    assert paths[forecast.keys["town"].is_not_null().to_numpy()].max() == 9 < paths[-1].max()


@given(st.integers(0, 10_000))
def test_the_means_are_those_of_dense_weighted_least_squares(seed):
    rng = np.random.default_rng(seed)
    owners = np.array([np.arange(24) // 4, 6 + np.arange(24) % 4, np.full(24, 10)])
    summing = summing_matrix(owners, 11)
    means, variances = rng.normal(size=(35, 2)), rng.lognormal(0, 2, (35, 2))
    found = coherent_means(
        summing, (means[:24], variances[:24]), (means[24:], variances[24:]), np.full(24, -np.inf), np.inf
    )
    design = np.vstack([np.eye(24), summing.toarray()])
    for step, weights in enumerate(variances.T**-0.5):
        expected = np.linalg.lstsq(design * weights[:, None], means[:, step] * weights)[0]
        np.testing.assert_allclose(found[:, step], expected, atol=1e-4)


def test_counts_stay_whole_and_keep_their_means(rng):
    from scipy.stats import poisson

    class Poisson(Distributions):
        def quantile(self, q):
            return poisson.ppf(q, rates[..., None])

        def cdf(self, x):
            return poisson.cdf(x, rates)

    rates = np.array([[0.4], [3.0], [9.0]])
    move = Move.between(rates, rates * [[1.2], [0.8], [1.3]], np.zeros(3), np.full(3, np.inf), np.ones(3, bool))
    moved, draws = Moved(Poisson(), move), rng.poisson(rates[..., None], (3, 1, 20_000))
    upper = moved.quantile([0.9])[..., 0]
    assert (upper % 1 == 0).all()
    assert ((moved.cdf(upper - 1) < 0.9) & (moved.cdf(upper) >= 0.9)).all()
    draws = move.applied(draws, rng.random(draws.shape))[:, 0]
    np.testing.assert_allclose(draws.mean(axis=1), move.means[:, 0], rtol=0.03)
    wanted = 1.25 * draws.sum(axis=0).std()
    joint = coupled(draws, [summing_matrix(np.zeros((1, 3), int), 1)], [np.array([wanted])], rng)
    np.testing.assert_array_equal(np.sort(joint), np.sort(draws))
    assert joint.sum(axis=0).std() == pytest.approx(wanted, rel=0.04)


def test_every_way_to_the_forecast_gives_the_same(tmp_path, capsys):
    fit = po.fit(DATA, **OPTIONS)
    expected = fit.forecast(4).table(mean=True)
    assert_same(po.forecast(shuffled(DATA), 4, mean=True, **OPTIONS).drop("problem"), expected, 1e-9)
    assert_same(pickle.loads(pickle.dumps(fit)).forecast(4).table(mean=True), expected)
    assert_same(fit[None, None, None].forecast(4).table(mean=True), expected.tail(4))
    assert_same(fit["N", 0, "food"].forecast(4).table(mean=True), expected.head(4))
    po.fit(DATA.filter(pl.col("date") < END), **OPTIONS).save(path := tmp_path / "fit.posterity")
    assert_same(po.load(path).update(DATA.filter(date=END)).forecast(4).table(mean=True), expected)
    DATA.write_parquet(source := tmp_path / "in.parquet")
    po.forecast(source, 4, mean=True, output=tmp_path / "out.parquet", **OPTIONS)
    assert_same(pl.read_parquet(tmp_path / "out.parquet").drop("problem"), expected)
    flags = ["--by", ",".join(KEYS), "--value", "sales", "--horizon", "4", "--mean", "--format", "json"]
    assert main(["forecast", str(source), *flags, "--totals", "state", "--totals", "KIND", "--totals", "total"]) == 0
    np.testing.assert_allclose([row["mean"] for row in json.loads(capsys.readouterr().out)], expected["mean"])
    assert po.forecast(DATA.to_pandas(), 4, **OPTIONS)["town"].isna().sum() == 5 * 4


def test_a_backtest_equals_a_refit_though_a_series_starts_late():
    data = DATA.filter((pl.col("town") > 0) | (pl.col("date") > MONTHS[55]))
    tested = po.backtest(data.filter(pl.col("town") > 0), 3, windows=2, **OPTIONS).table()
    refit = po.forecast(data.filter(pl.col("date") <= MONTHS[55]), 3, **OPTIONS)
    np.testing.assert_allclose(tested.filter(cutoff=MONTHS[55])["median"], refit["median"], rtol=1e-9)
    with pytest.warns(po.PosterityWarning):
        late = po.backtest(data, 4, windows=1, **OPTIONS).table().drop_nulls("median")
    np.testing.assert_allclose(
        late["median"], po.forecast(data.filter(pl.col("date") <= MONTHS[55]), 4, **OPTIONS)["median"]
    )


def test_the_plan_for_a_total_is_the_sum_of_the_plans():
    tested = po.backtest(
        DATA.with_columns(plan=pl.col("sales") + 1), 2, "trend(1)", windows=2, against="plan", **OPTIONS
    )
    top = tested.table().filter(pl.all_horizontal(pl.col(KEYS).is_null()), model="plan")
    np.testing.assert_allclose(top["median"] - top["actual"], [12] * 4)


def test_a_total_takes_the_mean_of_a_covariate_and_of_its_future():
    history, future = DATA.filter(pl.col("date") < MONTHS[56]), DATA.filter(pl.col("date") >= MONTHS[56]).drop("sales")
    fit = po.fit(history, "trend(1) + price", **OPTIONS)
    expected = po.forecast(pl.concat([history, future], how="diagonal"), 4, "trend(1) + price", **OPTIONS)
    assert_same(fit.forecast(4, future).table(), expected.drop("problem"))
    assert_same(
        fit["S", None, None].forecast(4, future).table(), expected.filter(pl.col("town").is_null(), state="S")[:, :-1]
    )
    summed = history.group_by("date").agg(pl.sum("sales"), pl.mean("price"))
    assert_same(
        fit[None, None, None].coefficients().drop(KEYS), po.fit(summed, "trend(1) + price").coefficients(), 1e-9
    )


def test_a_gap_does_not_lower_a_total():
    gappy = DATA.filter((pl.col("town") > 0) | (pl.col("kind") == "fuel") | (pl.col("date").dt.month() != 12))
    whole, found = (po.fit(each, "trend(1)", **OPTIONS)[None, None, None].residuals() for each in (DATA, gappy))
    np.testing.assert_allclose(found["actual"], whole["actual"], rtol=0.015)


@pytest.mark.parametrize("fault", [np.inf, None])
def test_a_total_fails_with_a_series_that_it_sums(fault):
    is_bad = (pl.col("town") == 0) & (pl.col("kind") == "food") & (pl.col("date") < END)
    data = DATA.with_columns(sales=pl.when(is_bad).then(fault).otherwise("sales"))
    with pytest.warns(po.PosterityWarning, match="4 of 17"):
        table = po.forecast(data, 1, "trend(1)", **OPTIONS)
    with pytest.warns(po.PosterityWarning, match="4 of 17"):
        forecast = po.fit(data, "trend(1)", **OPTIONS).forecast(1)
    assert "includes state=N, town=0, kind=food" in table["problem"][-1]
    assert table["median"].is_null().equals(table["problem"].is_not_null())
    np.testing.assert_array_equal(np.isnan(forecast.paths(3)).any(axis=(1, 2)), table["median"].is_null())


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"totals": [["region"]]}, "not among the keys"),
        (DATA, {"totals": 3}, "totals= lists"),
        (DATA.filter(town=0, kind="food"), {"by": None}, "name those with by="),
        (DATA.with_columns(pl.col("state").replace("N", None)), {}, "has blanks"),
        (DATA, {"freq": "irregular"}, "no grid"),
        (DATA.filter((pl.col("town") > 0) | (pl.col("date") < MONTHS[40])), {}, 'missing="zero".*missing="gap"'),
    ],
)
def test_totals_that_make_no_sense_are_refused(data, options, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(data, "trend(1)", **OPTIONS | options)


def test_what_needs_all_the_series_is_refused_without_them(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(po.PosterityError, match="one machine"):
        po.forecast(dd.from_pandas(DATA.to_pandas()), 3, **OPTIONS)
    with pytest.raises(po.PosterityError, match="without the rest"):
        po.fit(DATA, "trend(1)", **OPTIONS)["N", 0, "food"].save(tmp_path / "one.posterity")


def test_pictures_and_reports_lead_with_the_totals(tmp_path):
    fit = po.fit(DATA, "trend(1)", **OPTIONS)
    titles = [chart.title for chart in fit.forecast(6)._picture().charts]
    assert titles[:2] == ["total", "total, state=N"]
    assert "total, state=S" in fit.forecast(6).report(tmp_path / "all.html").read_text(encoding="utf-8")
    assert "for total" in fit[None, None, None].report(tmp_path / "one.html").read_text(encoding="utf-8")


# How series end


def test_zeros_run_to_the_last_time_of_the_panel(rng, tmp_path):
    whole = DATA.with_columns(sales=pl.Series(rng.poisson(0.3, len(DATA))) + (pl.col("date") == MONTHS[0]))
    export, options = whole.filter(pl.col("sales") > 0), {**ROLES, "missing": "zero"}
    assert export.group_by(KEYS).agg(pl.max("date"))["date"].n_unique() > 3
    expected = po.forecast(whole, 3, "trend(0)", **ROLES)
    assert_same(po.forecast(export, 3, "trend(0)", **options), expected)
    fit = po.fit(export.filter(pl.col("date") < MONTHS[50]), "trend(0)", **options)
    fit = fit.update(export.filter(pl.col("date") >= MONTHS[50]))
    assert_same(fit.forecast(3).table(), expected.drop("problem"))
    for key in fit.keys.rows()[:4]:
        fit[key].save(path := tmp_path / "one.posterity")
        assert po.load(path).forecast(3).table()["date"][0] == MONTHS[60]


def test_a_mistyped_year_does_not_add_zeros_to_the_other_series():
    typo = DATA.head(1).with_columns(date=date(2051, 1, 1))
    with pytest.warns(po.PosterityWarning, match="mistyped"):
        table = po.forecast(pl.concat([DATA, typo]), 1, "trend(0)", **ROLES, missing="zero")
    assert table["date"].drop_nulls().unique().to_list() == [MONTHS[60]]


def test_the_table_says_that_a_series_ended_long_before_the_rest(caplog):
    ends = pl.when(town=0).then(MONTHS[30]).when(town=1).then(MONTHS[58]).otherwise(END)
    table = po.forecast(DATA.filter(pl.col("date") <= ends), 6, "trend(1)", **ROLES)
    assert table["problem"].is_not_null().equals(table["town"] == 0)
    assert "ends at 2012-07-01 and others at 2014-12-01" in table["problem"][0]
    assert table["median"].null_count() == 0
    assert "2 of 12 series end early" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_takings_on_scattered_days_raise_the_question_and_readings_do_not(seed):
    rng, days = np.random.default_rng(seed), pl.date_range(date(2023, 1, 1), date(2023, 12, 31), eager=True)
    days = days.filter(rng.random(365) < 0.4)
    takings = [rng.gamma(2, 25, len(days)), rng.normal(50, 10, len(days)), rng.lognormal(4, 1, len(days))][seed]
    with pytest.raises(po.PosterityError, match=r'missing="zero".*missing="gap"'):
        po.fit({"day": days, "revenue": takings.round(2)}, "trend(0)")
    assert not len(po.fit({"day": days, "weight": rng.normal(80, 2, len(days))}, "trend(0)").problems)


def test_a_total_is_no_less_certain_than_its_parts_when_one_has_just_opened(rng):
    sales = [*rng.normal(100, 5, (4, 48)), rng.normal(300, 5, 3)]
    data = pl.concat(pl.DataFrame({"shop": s, "date": MONTHS[48 - len(y) : 48], "y": y}) for s, y in enumerate(sales))
    forecast = po.fit(data, by="shop", totals=[[]]).forecast(5)
    lower, median, upper = forecast.quantile([0.025, 0.5, 0.975])[:, -1].T
    assert upper[-1] - lower[-1] <= 1.02 * (upper - lower)[:-1].sum()
    assert median[-1] == pytest.approx(700, rel=0.08)


def test_a_total_does_not_pull_down_a_large_series_that_has_just_begun(rng):
    sales = [*rng.normal(100, 5, (6, 48)), [5000.0]]
    data = pl.concat(pl.DataFrame({"shop": s, "date": MONTHS[48 - len(y) : 48], "y": y}) for s, y in enumerate(sales))
    assert po.fit(data, by="shop", totals=[[]]).forecast(6).mean()[-2:, -1] == pytest.approx([5000, 5600], rel=0.1)
