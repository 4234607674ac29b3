"""Tables, paths, totals and future covariates agree with each other and with the dense formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po

MONTHS = pd.date_range("2018-01-01", periods=70, freq="MS")


@pytest.fixture
def priced(rng):
    price = rng.normal(10, 1, 70)
    return pd.DataFrame(
        {"date": MONTHS, "sales": 200 + np.arange(70) - 4 * price + rng.normal(size=70), "price": price}
    )


@pytest.mark.parametrize(("model", "transform"), [("trend(1)", None), ("trend(1) + ar(2)", "log"), ("auto()", None)])
def test_tables_paths_and_totals_agree(priced, model, transform):
    forecast = po.fit(priced, model, value="sales", transform=transform).forecast(6)
    table, paths = forecast.table(mean=True, above=230), forecast.paths(20_000, seed=1)
    assert list(table) == ["date", "median", "lower_80", "upper_80", "lower_95", "upper_95", "mean", "probability"]
    np.testing.assert_array_equal(table[["lower_95", "upper_95"]], forecast.interval(0.95))
    width = (table.upper_95 - table.lower_95).max()
    np.testing.assert_allclose(
        np.quantile(paths, [0.1, 0.5, 0.9], axis=0).T, forecast.quantile([0.1, 0.5, 0.9]), atol=0.02 * width
    )
    np.testing.assert_allclose(paths.mean(axis=0), forecast.mean(), atol=0.02 * width)
    np.testing.assert_allclose((paths > 230).mean(axis=0), table.probability, atol=0.02)
    low, high = forecast.total().interval(0.9)
    np.testing.assert_allclose(np.quantile(paths.sum(axis=1), [0.05, 0.95]), [low, high], atol=0.04 * (high - low))
    assert forecast.total().probability(above=low, below=high) == pytest.approx(0.9, abs=0.002)
    pd.testing.assert_frame_equal(po.forecast(priced, 6, model, value="sales", transform=transform), forecast.table())


def test_paths_are_fresh_unless_seeded_and_independent_between_series(priced):
    twins = pd.concat([priced.assign(id="a"), priced.assign(id="b")])
    forecast = po.fit(twins, "trend(1)", value="sales", by="id").forecast(3)
    paths = forecast.paths(4000, seed=0)
    assert paths.shape == (2, 4000, 3)
    np.testing.assert_array_equal(paths, forecast.paths(4000, seed=0))
    assert not np.array_equal(forecast.paths(5), forecast.paths(5))
    assert abs(np.corrcoef(paths[:, :, 0])[0, 1]) < 0.06


def test_a_begun_quarter_counts_its_observed_part_and_an_unfinished_one_is_left_out(priced):
    y, t = priced.sales.to_numpy(), np.arange(1, 77)  # the data ends in October
    design = np.c_[t**0, t]
    coef, (squares,), *_ = np.linalg.lstsq(design[:70], y)
    table = po.fit(priced, "trend(1)", value="sales").forecast(6).total("quarter").table(0.95)
    assert table.date.tolist() == [pd.Timestamp("2023-10-01"), pd.Timestamp("2024-01-01")]
    for row, (observed, steps) in enumerate([(y[-1], slice(70, 72)), (0, slice(72, 75))]):
        x = design[steps].sum(axis=0)
        scale = np.sqrt(squares / 68 * (x[0] + x @ np.linalg.solve(design[:70].T @ design[:70], x)))
        np.testing.assert_allclose(table.iloc[row, 2:].tolist(), stats.t.interval(0.95, 68, observed + x @ coef, scale))


def test_a_total_that_cannot_be_known_is_refused(priced):
    fit = po.fit(priced.drop(index=65), "trend(1)", value="sales")
    with pytest.raises(po.PosterityError, match="2023-06-01"):
        fit.forecast(2).total("year").table()
    with pytest.raises(po.PosterityError, match="do not finish a year"):
        fit.forecast(1).total("year")
    with pytest.raises(po.PosterityError, match="began before"):
        po.fit(priced[-5:], "1", value="sales").forecast(2).total("year").table()


def test_future_covariates_are_joined_by_time_and_name(priced, tmp_path):
    history, future = priced[:64], priced[64:].drop(columns="sales")
    fit = po.fit(history, "trend(1) + price")
    expected = fit.posterior.predict(np.c_[np.ones(4), np.arange(65, 69), future.price[:4]]).interval(0.95)
    future.to_csv(tmp_path / "future.csv", index=False)
    for given in (future, future[::-1][["price", "date"]], priced, future.set_index("date"), tmp_path / "future.csv"):
        np.testing.assert_allclose(fit.forecast(4, future=given).interval(0.95), expected)
    later_rows = pd.concat([history, future])
    np.testing.assert_allclose(po.fit(later_rows, "trend(1) + price").forecast(4).interval(0.95), expected)
    np.testing.assert_allclose(po.fit(priced, "trend(1) + price").forecast(4, origin="2023-04").interval(), expected)
    np.testing.assert_allclose(po.fit(priced, "trend(1) + price", origin="2023-04").forecast(4).interval(), expected)


def test_a_lacking_future_names_the_column_and_the_dates(priced):
    fit = po.fit(priced[:64], "price")
    with pytest.raises(po.PosterityError, match=r"'price'.*2023-05-01 to 2023-08-01"):
        fit.forecast(4)
    with pytest.raises(po.PosterityError, match="'price' for 2023-06-01"):
        fit.forecast(4, future=priced.drop(index=65))
    with pytest.raises(po.PosterityError, match="two rows for 2023-06-01"):
        fit.forecast(4, future=pd.concat([priced, priced[65:66]]))
    with pytest.raises(po.PosterityError, match="joined by time"):
        fit.forecast(4, future=priced[["price"]])
    assert len(po.fit(priced, "lag(price, 2)").forecast(2).table()) == 2


def test_a_future_serves_each_series_by_key_or_all_alike(priced):
    panel = pd.concat([priced[:64].assign(id=1), priced[:64].assign(id=2)])
    fit, future = po.fit(panel, "price", by="id"), priced[64:].drop(columns="sales")
    shared = fit.forecast(3, future).quantile(0.5)
    np.testing.assert_array_equal(shared[0], shared[1])
    with pytest.warns(po.PosterityWarning, match="'price'"):
        partial = fit.forecast(3, future.assign(id=2))
    np.testing.assert_array_equal(partial.quantile(0.5), [[np.nan] * 3, shared[1]])
    assert partial.problems.id.tolist() == [1]


def test_without_times_the_future_follows_in_order(rng):
    data = {"y": rng.normal(size=20), "weather": ["sun", "rain"] * 10}
    fit = po.fit(data, "weather")
    medians = fit.forecast(2, {"weather": ["rain", "sun"]}).quantile(0.5)
    np.testing.assert_allclose(medians, [data["y"][1::2].mean(), data["y"][::2].mean()])
    with pytest.raises(po.PosterityError, match="'snow', which the history lacks"):
        fit.forecast(1, {"weather": ["snow"]})


def test_sizes_past_the_limits_are_refused():
    fit = po.fit([1.0, 3, 2, 5], "1")
    for call in (
        lambda: fit.forecast(0),
        lambda: fit.forecast(2.5),
        lambda: fit.forecast(10**9),
        lambda: fit.forecast(1000).paths(10**7),
        lambda: fit.forecast(1).table(levels=[95]),
        lambda: fit.forecast(1, origin=10**12),
    ):
        with pytest.raises(po.PosterityError):
            call()


def test_a_begun_period_with_a_gap_is_reported_and_spoils_no_other(rng):
    months = pd.date_range("2020", periods=26, freq="MS")
    whole = pd.DataFrame({"shop": "a", "date": months, "y": rng.normal(size=26)})
    forecast = po.fit(pd.concat([whole, whole.assign(shop="b").drop(index=24)]), "trend(1)", by="shop").forecast(4)
    with pytest.warns(po.PosterityWarning, match="1 of 2 series"):
        total = forecast.total("quarter")
    assert total.keys.shop.tolist() == ["a", "b"]
    assert total.problems.shop.tolist() == ["b"]
    assert "no value for 2022-01-01" in total.problems.message[0]
    assert np.isnan(total.quantile(0.5)).tolist() == [[False, False], [True, False]]
