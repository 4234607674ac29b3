"""A series' result depends on nothing but the series: not on neighbours, order, blocks, threads or processes."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import WRITTEN, assert_same, future_of, shops, shuffled, spoiled

import posterity as po
from posterity.execution.pieces import sifted
from posterity.panel import sampling, series
from posterity.panel.grouping import group_rows

ROLES = {"time": "date", "value": "sales", "by": "shop"}
DATA = pl.concat([shops(10), shops(2, seed=1, gaps=0).with_columns(pl.col("shop") + " whole")])
FUTURE = future_of(DATA, 5)
MODELS = [
    WRITTEN,
    "trend(2) + price + weather",
    'trend(1) + holidays("US") + ar(1)',
    "trend(1) + noise(ar=1)",
    "trend(1) + changepoint()",
    "cycle()",
    "trend(1) + ridge(price + weather)",
    "auto()",
    'auto() + price + holidays("US")',
]


def answers(data, model, **options):
    """Tables with the key first, for every kind of result that involves a choice of points or draws."""
    fit = po.fit(data, model, **ROLES, **options)
    steps = fit.forecast(5, FUTURE if "price" in model else None)
    paths = fit.keys.hstack(pl.DataFrame(steps.paths(4, seed=7).reshape(len(fit.keys), -1)))
    return [fit.coefficients(), steps.table(mean=True), steps.total().table(), paths]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("share", [True, False])
def test_a_result_depends_only_on_its_series_and_what_is_shared(model, share, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = answers(DATA, model, share=share)

    def check(data):
        for actual, whole in zip(answers(data, model, share=share), expected, strict=True):
            assert_same(actual, whole.filter(pl.col("shop").is_in(data["shop"].unique().implode())), 1e-9)

    for shop in () if share and "auto" in model else ("shop 004", "shop 001 whole"):
        check(DATA.filter(shop=shop))
    check(shuffled(DATA))
    monkeypatch.setattr(series, "_BLOCK_SERIES", 2)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    check(DATA)


@pytest.mark.parametrize("model", [WRITTEN, "auto()"])
def test_twin_series_have_independent_paths(model):
    twins = pl.concat([shops(1).with_columns(shop=pl.lit(name)) for name in "ab"])
    first, second = po.fit(twins, model, **ROLES).forecast(1).paths(4000, seed=0)[..., 0]
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


@pytest.mark.parametrize("model", [WRITTEN, "auto()"])
def test_bad_series_change_nothing_for_the_rest(model):
    one = shops(1, seed=2)
    faults = {
        "empty": one.with_columns(sales=None),
        "infinite": spoiled(one, "shop 000"),
        "off the calendar": one.with_columns(pl.col("date") + pl.duration(days=pl.int_range(pl.len()) % 11)),
        "twice": pl.concat([one, one[3]]),
        "untimed": one.with_columns(date=pl.when(pl.int_range(pl.len()) != 5).then("date")),
    }
    if model == "auto()":  # which forecasts a new series from the others
        del faults["empty"]
    bad = [table.with_columns(shop=pl.lit(name)) for name, table in faults.items()]
    data = pl.concat([*bad, DATA], how="vertical_relaxed")
    with pytest.warns(po.PosterityWarning, match=f"{len(faults)} of {12 + len(faults)} series failed") as warned:
        table, again = (po.forecast(each, 3, model, **ROLES) for each in (data, shuffled(data)))
    assert [each.filename for each in warned] == [__file__] * 2
    assert_same(again, table)
    assert set(table.filter(pl.col("problem").is_not_null())["shop"]) == set(faults)
    assert table.filter(pl.col("problem").is_not_null())["median"].is_null().all()
    assert_same(table.filter(pl.col("problem").is_null()), po.forecast(DATA, 3, model, **ROLES))


@given(st.lists(st.tuples(st.sampled_from([None, "a", "b", "c"]), st.integers(0, 1), st.integers(0, 9)), min_size=1))
def test_grouping_agrees_with_sorting(rows):
    table = pl.DataFrame(rows, {"name": pl.String, "number": pl.Int64, "time": pl.Int64}, orient="row").with_row_index()
    expected = table.sort(pl.col("index").min().over("name", "number"), "time", "index")
    assert group_rows(table, ["name", "number"], "time").keyed_table()[table.columns].equals(expected)


def test_the_sample_for_the_calendar_is_the_same_however_the_rows_are_cut(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 1500)
    data = shops(60)
    whole = sampling.thinned(data, ["shop"])
    assert 1500 <= len(whole) < 1630
    from_pieces = sifted(shuffled(data).iter_slices(300), lambda piece: sampling.thinned(piece, ["shop"]))
    assert_same(from_pieces, whole, check_row_order=False)


def test_calls_from_several_threads(tmp_path):
    def work(number):
        po.forecast(DATA, 5, [WRITTEN, "auto()"][number % 2], output=tmp_path / f"{number}.parquet", **ROLES)
        return pl.read_parquet(tmp_path / f"{number}.parquet")

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(8)))
    expected = work(0), work(1)
    assert all(result.equals(expected[number % 2]) for number, result in enumerate(results))


def in_a_worker(data, fit):
    with warnings.catch_warnings(record=True, action="always") as warned:
        table = po.forecast(data, 5, WRITTEN, **ROLES)
    with pytest.raises(po.PosterityError, match="horizon"):
        fit.forecast(0)
    return table, len(warned), fit.forecast(5).total().table(), repr(fit["shop 001"]), fit.keys


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_in_a_worker_process_after_calls_in_its_parent(method):
    arguments = spoiled(DATA, "shop 002"), po.fit(DATA, WRITTEN, **ROLES)
    expected = in_a_worker(*arguments)
    with multiprocessing.get_context(method).Pool(1) as pool:
        answered = pool.apply_async(in_a_worker, arguments).get(timeout=120)
    for actual, each in zip(answered, expected, strict=True):
        assert actual.equals(each) if isinstance(each, pl.DataFrame) else actual == each
