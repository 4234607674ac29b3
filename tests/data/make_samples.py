"""Writes the saved fits that every later release must open, each with the forecast that it gave.

    python tests/data/make_samples.py

A sample that exists is left alone, because its age is its point. Delete one only if it was never released.
"""

import sys
from pathlib import Path

import posterity as po
from posterity.execution.saving import VERSION

HERE = Path(__file__).parent
MODELS = {
    "written": "trend(1) + season(12, harmonics=2) + ar(2) + price + weather",
    "mixed": "trend(1) + season(12, harmonics=2) + price + noise()",
    "auto": "auto() + price",
}

if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))
    import polars as pl
    from panels import future_of, shops

    data = shops(2).with_columns(pl.col("sales", "price").round(2))
    data = pl.concat([data, future_of(data, 6)], how="diagonal")
    for name in sys.argv[1:] or MODELS:
        if not (path := HERE / f"version-{VERSION}-{name}.posterity").exists():
            fit = po.fit(data, MODELS[name], time="date", value="sales", by="shop", exclude=[("2015-03", "2015-05")])
            fit.forecast(6).table().write_csv(path.with_suffix(".csv"))
            fit.save(path)
