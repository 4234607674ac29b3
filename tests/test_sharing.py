"""The first stage of a fit, through every engine. A stand-in learns means and adds them, so any slip shows."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import assert_same, shops, shuffled, spoiled

import posterity as po
from posterity.cli import main
from posterity.execution import pieces, streaming
from posterity.models.written.estimate import WrittenEstimator
from posterity.panel.sharing import SampleSize, sample_rows

ROLES = {"time": "date", "value": "sales", "by": "shop"}
SIZE = SampleSize(series=8, values=500, groups=3, group_series=2, group_values=1000)
MODEL = "trend(1)"
# Some rows leave the region blank, and so does one shop throughout.
REGION = pl.when(pl.col("price") > 4, pl.col("shop") != "shop 007").then(pl.col("shop").str.tail(3).cast(int) % 4)
DATA = shops(30).with_columns(region=REGION).drop("weather")


@pytest.fixture
def samples(monkeypatch):
    """Make written models learn. Gives the keys and the last step of each sample that they learn from."""
    seen, plain = [], WrittenEstimator.estimate

    def learn(self, sample):
        block = sample.block(np.arange(len(sample)))
        seen.append((sample.keys["shop"].to_list(), sample.calendar.times(sample.last).max()))
        groups = set() if block.groups is None else set(block.groups) - {""}
        means = {group: float(np.nanmean(block.values[block.groups == group])) for group in groups}
        return means | {"": float(np.nanmean(block.values))}

    def estimate(self, block, prior):
        groups = [""] * len(block) if block.groups is None else block.groups
        shift = np.array([prior.get(group, prior.get("", 0)) for group in groups])
        return plain(self, replace(block, values=block.values + shift[:, None]), prior)

    monkeypatch.setattr(WrittenEstimator, "sample_size", lambda *_: SIZE)
    monkeypatch.setattr(WrittenEstimator, "learn", learn)
    monkeypatch.setattr(WrittenEstimator, "estimate", estimate)
    return seen


def test_the_sample_is_bounded_and_has_series_of_several_groups(samples):
    po.fit(DATA, MODEL, **ROLES)
    po.fit(DATA, MODEL, **ROLES, share="region")
    (overall, _), (grouped, _) = samples
    rows = DATA.filter(pl.col("shop").is_in(overall))
    assert len(rows.filter(pl.col("shop") != overall[-1])) < SIZE.values <= len(rows)
    assert set(overall) < set(grouped)
    assert len(grouped) <= len(overall) + SIZE.groups * SIZE.group_series
    in_groups = DATA.filter(pl.col("shop").is_in(grouped)).drop_nulls().group_by("region").agg(pl.n_unique("shop"))
    assert (in_groups["shop"] >= SIZE.group_series).sum() >= SIZE.groups


def test_nothing_is_learned_without_sharing_or_without_other_series(samples):
    apart = po.forecast(DATA, 3, MODEL, **ROLES, share=False)
    alone = po.forecast(DATA.filter(shop="shop 000"), 3, MODEL, **ROLES)
    assert not samples
    assert_same(apart.head(3), alone)
    assert (po.forecast(DATA, 3, MODEL, **ROLES)["median"] > apart["median"] + 50).all()


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@pytest.mark.parametrize(
    "options", [{}, {"share": "REGION"}, {"share": ["shop", "region"], "origin": "2015-06"}, {"missing": "zero"}]
)
def test_row_order_pieces_and_dask_give_the_same_forecasts(options, samples, tmp_path, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(pieces, "PIECE_ROWS", 400)
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 12)
    data = spoiled(DATA, *(f"shop {shop:03}" for shop in range(0, 30, 5)))
    expected = po.forecast(data, 3, MODEL, **ROLES, **options)
    assert_same(po.forecast(shuffled(data), 3, MODEL, **ROLES, **options), expected)
    data.write_parquet(source := tmp_path / "in.parquet")
    po.forecast(source, 3, MODEL, **ROLES, **options, output=tmp_path / "out.parquet")
    assert_same(pl.read_parquet(tmp_path / "out.parquet").sort("shop", maintain_order=True), expected)
    lazy = po.forecast(dd.from_pandas(shuffled(data).to_pandas(), npartitions=3), 3, MODEL, **ROLES, **options)
    found = lazy.compute(scheduler="synchronous").sort_values(["shop", "date"])
    np.testing.assert_allclose(found["median"], expected["median"], rtol=1e-12)
    assert [keys for keys, _ in samples] == [samples[0][0]] * 4


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_sifting_pieces_loses_no_row_of_the_sample(seed, count):
    def sieve(table):
        return table[sample_rows(table, ["shop"], ["region"], (table["sales"] > 100).to_numpy(), SIZE)]

    rows = DATA.with_columns(pl.col("region").max().over("shop")).sample(fraction=1, shuffle=True, seed=seed)
    found = pieces.sifted(rows.iter_slices(len(rows) // count), sieve)
    assert found.sort("shop", "date").equals(sieve(rows).sort("shop", "date"))


def test_one_series_keeps_what_it_borrowed(samples, tmp_path):
    fit = po.fit(DATA, MODEL, **ROLES, share="region")
    expected = fit.forecast(3).table().filter(shop="shop 001")
    fit["shop 001"].save(path := tmp_path / "one.posterity")
    assert_same(fit["shop 001"].forecast(3).table(), expected)
    assert_same(po.load(path).forecast(3).table(), expected)
    assert len(samples) == 1
    fit.save(path)
    assert_same(po.load(path).forecast(3).table(), fit.forecast(3).table())


def test_an_update_learns_again(samples):
    is_new = pl.col("date") > date(2017, 6, 1)
    updated = po.fit(DATA.filter(~is_new), MODEL, **ROLES, share="region").update(DATA.filter(is_new))
    assert_same(updated.forecast(3).table(), po.fit(DATA, MODEL, **ROLES, share="region").forecast(3).table())


def test_nothing_is_learned_from_after_an_origin_or_a_start(samples):
    fit = po.fit(DATA, MODEL, **ROLES)
    samples.clear()
    fit.forecast(3, origin="2014-06")
    fit["shop 001"].forecast(3, origin="2014-06")
    po.impact(DATA, "2014-07", model=MODEL, **ROLES)
    assert [last for _, last in samples] == [date(2014, 6, 1)] * 2


def test_a_backtest_equals_refitting_at_each_cutoff(samples):
    data = DATA.filter(pl.col("date") < date(2015, 1, 1))
    tested = po.backtest(data, 2, MODEL, windows=3, **ROLES, share="region").table()
    cutoff = tested["cutoff"].mode().max()
    tested = tested.filter(cutoff=cutoff)
    refit = po.forecast(data.filter(pl.col("date") <= cutoff), 2, MODEL, **ROLES, share="region")
    both = tested.join(refit, ["shop", "date"])
    assert len(both) > 40
    np.testing.assert_allclose(both["median"], both["median_right"], rtol=1e-11)


def test_a_backtest_of_series_with_many_ends_learns_nothing_from_later(samples):
    turn = date(2019, 1, 1)
    changed = DATA.with_columns(pl.col("sales") + 1000 * (pl.col("date") > turn))
    tables = [po.backtest(each, 2, MODEL, windows=3, **ROLES).table() for each in (DATA, changed)]
    before, after = (each.filter(pl.col("cutoff") <= turn).drop("actual") for each in tables)
    assert len(before) > 20
    assert_same(after, before)
    assert len(samples) < 2 * tables[0]["cutoff"].n_unique()


def test_a_group_must_be_constant_within_a_series():
    moved = DATA.with_columns(region=pl.when(shop="shop 002").then(pl.col("date").dt.year()).otherwise("region"))
    with pytest.warns(po.PosterityWarning, match="shop 002.*'region' must be the same"):
        po.fit(moved, MODEL, **ROLES, share="region")
    with pytest.raises(po.PosterityError, match="'regoin'"):
        po.fit(DATA, MODEL, **ROLES, share="regoin")
    with pytest.raises(po.PosterityError, match="share= is False, or"):
        po.fit(DATA, MODEL, **ROLES, share=[3])


def test_a_kind_of_model_may_take_series_that_have_no_value_yet(monkeypatch):
    old = DATA.filter(pl.col("date") < date(2015, 1, 1))
    new = pl.DataFrame({"shop": ["blank", "later"], "date": [date(2014, 3, 1), date(2015, 4, 1)], "region": 1})
    data, ends = pl.concat([old, new], how="diagonal_relaxed"), {}

    def estimate(self, block, prior, plain=WrittenEstimator.estimate):
        for s in np.flatnonzero(np.isnan(block.values).all(axis=1)):
            ends[block.times_text(s, block.lengths[s : s + 1] - 1)[0]] = block.groups[s]
        return plain(self, block, prior)

    with pytest.warns(po.PosterityWarning, match="no values to fit"):
        po.fit(data, MODEL, **ROLES)
    monkeypatch.setattr(WrittenEstimator, "takes_unstarted", True)
    monkeypatch.setattr(WrittenEstimator, "estimate", estimate)
    with pytest.warns(po.PosterityWarning, match="Too few rows"):
        po.fit(data, MODEL, **ROLES, share="region")
    assert ends == {"2014-12-01": "1", "2015-03-01": "1"}


@pytest.mark.parametrize(("flag", "share"), [("region", "region"), ("none", False)])
def test_the_flag(flag, share, samples, tmp_path, capsys):
    DATA.write_csv(path := tmp_path / "sales.csv")
    flags = ["--model", MODEL, "--by", "shop", "--value", "sales", "--horizon", "1", "--format", "json"]
    assert main(["forecast", str(path), *flags, "--share", flag]) == 0
    found = [row["median"] for row in json.loads(capsys.readouterr().out)]
    np.testing.assert_allclose(found, po.forecast(DATA, 1, MODEL, **ROLES, share=share)["median"])
