"""The series that need a look are found and named, and sound ones are left alone."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")

DAYS = pd.date_range("2024-01-01", periods=140)


def table_of(values):
    rows = pd.MultiIndex.from_product([range(len(values)), DAYS], names=["shop", "day"])
    return pd.DataFrame({"sales": values.ravel()}, rows).reset_index()


@pytest.fixture
def values(rng):
    return 100 + 10 * np.sin(np.arange(len(DAYS)) * 2 * np.pi / 7) + rng.normal(0, 2, (150, len(DAYS)))


@pytest.mark.parametrize("model", ["season(7)", "auto()"])
def test_each_kind_of_trouble_is_named_and_the_worst_come_first(values, model):
    values[140, 1:] = np.nan
    values[[30, 20], -1] += 60, 30
    values[10, -20:] = 0
    values[11, -15:] = np.nan
    values[12, 70:] += 25
    values[13, 50:53] = 0
    reasons = po.fit(table_of(values), model, by="shop", share=False).attention().set_index("shop").reason
    assert reasons.index[0] == 140
    assert list(reasons.index).index(30) < list(reasons.index).index(20) < list(reasons.index).index(12)
    assert "A latest value" in reasons[20]
    assert "has not changed since 2024-04-30" in reasons[10]
    assert "ends 15 steps before" in reasons[11]
    assert "jumps at 2024-03-11" in reasons[12]
    assert "One of its values, at 2024-02-2" in reasons[13]
    assert len(reasons) <= 11


def test_a_poor_backtest_is_a_reason_and_there_is_no_cap(values):
    values[:60] += 0.01 * np.arange(len(DAYS)) ** 2
    reasons = po.fit(table_of(values), "season(7)", by="shop").attention().set_index("shop").reason
    assert reasons[range(60)].str.contains("In a backtest").all()
    assert len(reasons) <= 64


@pytest.mark.parametrize("kind", ["walks", "counts", "rare counts"])
def test_sound_series_seldom_seem_to_jump_or_stick(rng, kind):
    shape = (300, len(DAYS))
    values = (
        rng.normal(size=shape).cumsum(axis=1) if kind == "walks" else rng.poisson(3 if kind == "counts" else 0.1, shape)
    )
    reasons = po.fit(table_of(values), "ar(1)", by="shop").attention().reason
    assert reasons.str.contains("jumps|stopped").sum() <= 3


def test_one_series_has_no_keys(values):
    assert po.fit(values[0], "season(7)").attention().shape == (0, 1)
    assert po.fit(np.r_[values[0], 500], "season(7)").attention()["reason"][0].startswith("A latest value")


def test_the_command(values, tmp_path, capsys):
    values[3, 70:] += 25
    table_of(values[:5]).to_csv(path := tmp_path / "sales.csv", index=False)
    assert main(["attention", str(path), "--by", "shop", "--model", "season(7)", "--plot", f"{path}.svg"]) == 0
    printed = capsys.readouterr().out
    assert "1 of them needs a look" in printed
    assert "jumps at 2024-03-11" in printed


def test_series_that_lean_on_the_panel_are_named(values):
    values[0], values[1, :-2] = np.nan, np.nan
    reasons = po.fit(table_of(values[:20]), by="shop").attention().set_index("shop").reason
    assert reasons[0].startswith("It has no value yet")
    assert reasons[1].startswith("It has only a value or two")
