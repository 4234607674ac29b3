"""fit.update against fitting everything again."""

import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import WRITTEN, assert_same, future_of, shops, shuffled, spoiled

import posterity as po
from posterity.regression import gram

ROLES = {"time": "date", "value": "sales", "by": "shop"}
DATA = shops(6)
IS_OLD = pl.col("date") < pl.col("date").max().over("shop").dt.offset_by("-7mo")


def assert_same_fit(updated, refitted, future=None):
    for answer in (po.Fit.coefficients, po.Fit.diagnostics, lambda fit: fit.forecast(4, future).table()):
        actual, expected = answer(updated), answer(refitted)
        if isinstance(expected, pd.DataFrame):
            pd.testing.assert_frame_equal(actual, expected, rtol=1e-8, atol=1e-8)
        else:
            assert_same(pl.DataFrame(actual), pl.DataFrame(expected), 1e-8)


def check(old, new, model, future=None, whole=None, **options):
    whole = pl.concat([old, new]) if whole is None else whole
    assert_same_fit(po.fit(old, model, **options).update(new), po.fit(whole, model, **options), future)


@pytest.fixture
def rows_summed(monkeypatch):
    """The number of rows in each pass of the solver."""
    counts, original = [], gram._sum_rows

    def counted(*arguments, **options):
        count, products = original(*arguments, **options)
        counts.append(int(count.sum()))
        return count, products

    monkeypatch.setattr(gram, "_sum_rows", counted)
    return counts


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (WRITTEN, {}),
        ("trend(3) + ar([1, 12])", {"transform": "log"}),
        ("trend(1) + lag(price, 2) + weather", {"exclude": [("2014-03", "2014-09"), "2019-05"]}),
        ('trend(1, knots=["2018-06"]) + step("2019-01") + event(["2019-08"])', {}),
        ("trend(1) + ar(1)", {"missing": "zero"}),
        ("trend(1) + ar(1)", {"origin": "2018-12"}),
        ('trend(1) + holidays("GB") + ar(1)', {}),
        ("trend(1) + noise(ar=1)", {}),
        ("trend(1) + changepoint()", {}),
        ("auto()", {}),
        ("auto() + price", {}),
    ],
)
def test_an_update_equals_a_refit(model, options):
    future = future_of(DATA, 4) if "price" in model else None
    check(DATA.filter(IS_OLD), shuffled(DATA.filter(~IS_OLD)), model, future, **ROLES, **options)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0.02, 0.9), st.booleans())
def test_any_split_of_the_rows_gives_the_same_fit(seed, share, only_late):
    is_new = pl.Series(np.random.default_rng(seed).random(len(DATA)) < share) & (~IS_OLD if only_late else True)
    is_new &= pl.int_range(len(DATA)) >= 8  # or no series might have rows enough for the first fit
    with warnings.catch_warnings(action="ignore", category=po.PosterityWarning):
        check(DATA.filter(~is_new), DATA.filter(is_new), "trend(1) + ar(1)", **ROLES)


def test_the_work_does_not_grow_with_the_history(rng, rows_summed):
    hours = pl.datetime_range(datetime(2020, 1, 1), datetime(2024, 1, 1), "1h", time_zone="Europe/Paris", eager=True)
    data = pl.DataFrame({"time": hours, "load": rng.normal(size=len(hours)).cumsum()})[:-4000]  # ends in summer
    model = 'trend(2) + season("day", harmonics=2) + ar([1, 24]) + holidays("FR")'
    fit = po.fit(data[:-30], model)
    rows_summed.clear()
    for start in (-30, -20, -10):
        fit = fit.update(data.slice(start, 10))
    assert rows_summed == [10, 10, 10]
    assert_same_fit(fit, po.fit(data, model))


def test_only_the_new_rows_of_a_panel_are_summed(rows_summed):
    fit = po.fit(DATA.filter(IS_OLD), "trend(1) + price", **ROLES)
    new = pl.concat([DATA.filter(~IS_OLD, pl.col("shop") != "shop 002"), shops(1).with_columns(shop=pl.lit("a"))])
    rows_summed.clear()
    assert len(fit.update(new).keys) == 7
    assert sum(rows_summed) == len(new)


def test_the_old_fit_is_unchanged():
    fit = po.fit(DATA.filter(IS_OLD), WRITTEN, **ROLES)
    before = fit.forecast(3).table()
    fit.update(DATA.filter(~IS_OLD))
    assert fit.forecast(3).table().equals(before)
    assert fit.update(DATA.clear()).forecast(3).table().equals(before)


def test_new_rows_are_copied(rng):
    y = rng.normal(size=30)
    fit = po.fit(y[:20], "trend(1)").update(y[20:])
    expected = po.fit(np.r_[y, 1.0], "trend(1)").fitted(), po.fit(y, "trend(1)").residuals()
    y[:] = 0
    assert_same(fit.update([1.0]).fitted(), expected[0])
    assert_same(fit.residuals(), expected[1])


def test_new_series_and_new_levels():
    new = DATA.filter(~IS_OLD | (pl.col("shop") == "shop 000")).with_columns(
        pl.col("weather").replace("fog", "drizzle")
    )
    old = DATA.filter(IS_OLD, pl.col("shop") != "shop 000")
    check(old, new, "trend(1) + weather", future_of(DATA, 4), **ROLES)


def test_series_recover_and_fail():
    old = DATA.filter(IS_OLD).filter((pl.col("shop") != "shop 001") | (pl.col("date").rank().over("shop") < 3))
    new = spoiled(DATA.join(old, ["shop", "date"], "anti"), "shop 002")
    new = new.with_columns(sales=pl.when(shop="shop 003").then(0.0).otherwise("sales"))
    with pytest.warns(po.PosterityWarning):
        fit = po.fit(old, WRITTEN, transform="log", **ROLES)
    with pytest.warns(po.PosterityWarning):
        updated, refitted = fit.update(new), po.fit(pl.concat([old, new]), WRITTEN, transform="log", **ROLES)
    assert fit.problems["shop"].to_list() == ["shop 001"]
    assert updated.problems["shop"].to_list() == ["shop 002", "shop 003"]
    assert updated.problems.equals(refitted.problems)
    assert_same_fit(updated, refitted)


def test_values_fill_in_rows_that_held_future_covariates_or_gaps():
    is_known = IS_OLD & (pl.col("date") != date(2015, 6, 1))
    planned = DATA.with_columns(sales=pl.when(is_known).then("sales"))
    came = DATA.filter(~is_known)
    for new in (came, came.with_columns(price=None)):
        check(planned, new, "trend(1) + ar(1) + price", future_of(DATA, 4), whole=DATA, **ROLES)


def test_a_time_that_has_a_value_is_refused():
    with pytest.raises(po.PosterityError, match=rf"already has a value at {DATA['date'][5]}, for shop=shop"):
        po.fit(DATA, "trend(1)", **ROLES).update(DATA[5])


def test_the_options_of_a_fit_cannot_be_changed():
    with pytest.raises(po.PosterityError, match="not transform="):
        po.fit(DATA.filter(IS_OLD), "trend(1)", **ROLES).update(DATA.filter(~IS_OLD), transform="log")


def test_the_calendar_is_found_again():
    days = pl.date_range(date(2024, 1, 1), date(2024, 3, 1), eager=True)
    data = pl.DataFrame({"date": days, "y": np.sin(np.arange(len(days)))}).filter(pl.col("date").dt.weekday() < 6)
    check(data[:4], data[4:], "trend(1)")
    uneven = data.with_columns(date=pl.Series(np.random.default_rng(0).uniform(0, 9, len(data))).sort())
    check(uneven[:20], uneven[20:], "trend(1)", time="date")


@pytest.mark.parametrize("kind", [np.asarray, list, pd.Series, pl.Series])
def test_arrays_grow_at_the_end(kind, rng):
    y = rng.normal(size=50).cumsum()
    assert_same_fit(po.fit(kind(y[:40]), WRITTEN).update(kind(y[40:])), po.fit(kind(y), WRITTEN))


def test_every_kind_of_table_and_file(tmp_path):
    old, new = DATA.filter(IS_OLD), DATA.filter(~IS_OLD)
    new.write_csv(tmp_path / "new.csv")
    for kind in (pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame):
        fit, refitted = po.fit(kind(old), WRITTEN, **ROLES), po.fit(kind(DATA), WRITTEN, **ROLES)
        for rows in (new, new.to_pandas(), new.to_pandas().set_index("date"), new.to_arrow(), tmp_path / "new.csv"):
            assert type(fit.update(rows).keys) is type(kind(old))
            assert_same_fit(fit.update(rows), refitted)


def test_a_pandas_series_and_categorical_keys(rng):
    series = pd.Series(rng.normal(size=40), pd.period_range("2020-01", periods=40, freq="M"))
    assert_same_fit(po.fit(series[:30], WRITTEN).update(series[30:]), po.fit(series, WRITTEN))
    old, new = (each.to_pandas().astype({"shop": "category"}) for each in DATA.partition_by("shop")[:2])
    assert_same_fit(po.fit(old, WRITTEN, **ROLES).update(new), po.fit(pd.concat([old, new]), WRITTEN, **ROLES))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop("shop"), "no column 'shop'"),
        (lambda rows: rows.drop("sales"), "no column 'sales'"),
        (lambda rows: rows.drop("price"), "price"),
        (lambda rows: rows.drop("date"), "need the columns"),
        (lambda rows: rows.with_columns(shop=1), "'shop' holds Int"),
    ],
)
def test_rows_that_do_not_match_are_refused(change, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(DATA.filter(IS_OLD), "price", **ROLES).update(change(DATA.filter(~IS_OLD)))


def test_years_and_labels_are_the_same_in_a_file_as_in_a_table(tmp_path, rng):
    whole = pl.DataFrame({"shop": ["12"] * 9 + ["A1"] * 9 + ["12"], "year": [*range(2001, 2010)] * 2 + [2010]})
    whole = whole.with_columns(sales=rng.normal(size=19))
    old, new = whole[:-1], whole[-1:].cast({"shop": pl.Int64})
    old.write_csv(tmp_path / "old.csv")
    new.write_csv(tmp_path / "new.csv")
    expected = po.fit(whole, "trend(1)", by="shop").forecast(2).interval()
    for first, more in ((tmp_path / "old.csv", new), (old, tmp_path / "new.csv")):
        np.testing.assert_allclose(po.fit(first, "trend(1)", by="shop").update(more).forecast(2).interval(), expected)


def test_a_table_of_new_rows_has_the_order_of_day_and_month_that_was_settled():
    old = pl.DataFrame({"day": [f"{day:02}/01/2020" for day in range(1, 32)], "sales": np.arange(31.0) % 4})
    fit = po.fit(old, "1").update({"day": ["01/02/2020"], "sales": [1.0]})
    assert fit.forecast(1).table()["day"].to_list() == [date(2020, 2, 2)]
