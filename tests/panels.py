"""Invented panels for the tests of many series."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from posterity.terms import Column, Term

WRITTEN = "trend(1) + season(12) + ar(2)"
MONTHS = pl.date_range(date(2010, 1, 1), date(2024, 12, 1), "1mo", eager=True)


@dataclass(frozen=True, repr=False)
class Decay(Term):
    """A term of the user's own."""

    def columns(self, block):
        yield Column("decay", 0.9**block.t)

    def __str__(self):
        return "decay"


def shops(count=24, seed=0, gaps=0.04):
    """Monthly series of unequal starts and lengths, grouped by shop but not sorted by it."""
    rng = np.random.default_rng(seed)
    tables = []
    for shop in rng.permutation(count):
        start, length = rng.integers(0, 40), rng.integers(60, 130)
        t = np.arange(length)
        price, weather = rng.normal(5, 1, length), rng.choice(["fog", "rain", "sun"], length)
        sales = 100 + 0.3 * t + 8 * np.sin(t * np.pi / 6) - 2 * price + 3 * (weather == "sun") + rng.normal(size=length)
        rows = {"date": MONTHS[start : start + length], "sales": sales, "price": price, "weather": weather}
        present = (rng.random(length) >= gaps) | (t == 0) | (t > length - 5)
        tables.append(pl.DataFrame({"shop": [f"shop {shop:03}"] * length, **rows}).filter(present))
    return pl.concat(tables, rechunk=True)


def future_of(data, horizon):
    """Each shop's covariates for the months after its last."""
    last = data.group_by("shop", maintain_order=True).agg(pl.col("date").max())
    steps = (last.with_columns(pl.col("date").dt.offset_by(f"{step}mo")) for step in range(1, horizon + 1))
    future = pl.concat(steps).with_row_index()
    weather = pl.when(pl.col("index") % 2 == 0).then(pl.lit("sun")).otherwise(pl.lit("rain"))
    return future.with_columns(price=4.0 + pl.col("index") % 3, weather=weather).drop("index")


def spoiled(data, *shops):
    """The data with an infinite value in each of these shops."""
    is_bad = pl.col("shop").is_in(shops) & (pl.col("date") == pl.col("date").max().over("shop"))
    return data.with_columns(sales=pl.when(is_bad).then(np.inf).otherwise("sales"))


def shuffled(data):
    return data.sample(fraction=1.0, shuffle=True, seed=1)


def assert_same(actual, expected, tolerance=1e-11, **options):
    assert_frame_equal(actual, expected, rel_tol=tolerance, abs_tol=tolerance, **options)


def payments(count=2000):
    """A log of three months, in order of time. Shop c has few payments."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.uniform(0, 91 * 86_400, count)).round()
    return pl.DataFrame(
        {
            "shop": rng.choice(["a", "b", "c"], count, p=[0.6, 0.35, 0.05]),
            "at": np.datetime64("2024-01-01", "us") + seconds.astype("m8[s]"),
            "till": rng.choice(["left", "right"], count),
            "price": rng.uniform(1, 3, count).round(2),
            "amount": rng.choice([9, 15, 40], count),
        }
    )
