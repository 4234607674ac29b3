"""Many monthly series, table in and table out, against statsmodels and polars-ols. Prints Markdown rows.

    python benchmarks/panels.py [--series 100000] [--large 1000000] [speed] [gaps] [auto] [memory]

The command is timed whole, from starting Python to a written Parquet file. statsmodels is timed on a sample, scaled,
and credited with every core. polars-ols uses every core by itself, and polars makes its columns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import HEADER, duration, report, seconds

import posterity as po
from posterity.runtime.compiled import thread_count

MODEL, HORIZON = "trend(1) + season(12) + ar(3)", 18
MONTHS = pl.date_range(date(2013, 1, 1), date(2024, 12, 1), "1mo", eager=True)
SAMPLE = 300  # series, for statsmodels
PARTS = ("speed", "gaps", "auto", "memory")


def panel(count, first=0, missing=0.0):
    """Series of 96 to 144 months, of a trend, a season and AR(1) noise, under text keys."""
    rng, t = np.random.default_rng(first), np.arange(len(MONTHS))
    noise = rng.normal(size=(count, len(t)))
    for step in t[1:]:
        noise[:, step] += 0.6 * noise[:, step - 1]
    level, slope, swing = rng.uniform([50, -0.1, 0], [500, 0.5, 10], (count, 3)).T[..., None]
    values = level + slope * t + swing * np.sin(2 * np.pi * t / 12) + 3 * noise
    present = (t >= rng.integers(0, 49, (count, 1))) & (rng.random(values.shape) >= missing)
    series, steps = np.nonzero(present)
    keys = pl.Series([f"item_{number:07}" for number in range(first, first + count)])
    return pl.DataFrame({"id": keys.gather(series), "date": MONTHS.gather(steps), "y": values[present]})


def forecast(data, model=MODEL):
    return po.forecast(data, HORIZON, model, by="id")


def coefficients(data):
    return po.fit(data, MODEL, by="id").coefficients()


def command(verb, source, model=MODEL):
    """Run the command to a file, and give its peak memory in bytes."""
    flags = ["--by", "id", "--model", model, "--output", source.with_name("out.parquet")]
    flags += ["--horizon", str(HORIZON)] * (verb == "forecast")
    # A child's peak starts from its parent's size, so a small process stands between this one and the command.
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    arguments = [sys.executable, "-c", between, sys.executable, "-m", "posterity", verb, source, *flags]
    as_installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # or a checkout's source is compiled on every run
    done = subprocess.run(arguments, env=as_installed, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024)


def autoreg(frame):
    import pandas as pd
    from statsmodels.tsa.ar_model import AutoReg

    tables = {}
    for key, rows in frame.groupby("id"):
        y = rows["y"].to_numpy()
        fit = AutoReg(y, 3, trend="ct", seasonal=True, period=12).fit()
        tables[key] = fit.get_prediction(len(y), len(y) + HORIZON - 1).summary_frame()
    return pd.concat(tables)


def ols_columns(data):
    t = pl.int_range(1, pl.len() + 1).over("id").cast(pl.Float64)
    waves = {f"cos{k}": (t * (np.pi * k / 6)).cos() for k in range(1, 7)}
    waves |= {f"sin{k}": (t * (np.pi * k / 6)).sin() for k in range(1, 6)}
    lags = {f"ar{k}": pl.col("y").shift(k).over("id") for k in (1, 2, 3)}
    return data.select("id", "y", t=t, **waves, **lags).drop_nulls()


def polars_ols(data):
    import polars_ols

    columns = ols_columns(data)
    features = map(pl.col, columns.columns[2:])
    fit = polars_ols.compute_least_squares(pl.col("y"), *features, add_intercept=True, mode="statistics")
    return columns.group_by("id").agg(fit)


def speed(count, folder):
    data = panel(count)
    frame = data.to_pandas()
    data.write_parquet(source := folder / "panel.parquet")
    sample = panel(SAMPLE).to_pandas()
    peers = [
        ("Fit and 18 steps", forecast, "forecast", "statsmodels AutoReg"),
        ("Coefficients", coefficients, "fit", "polars-ols"),
    ]
    theirs = [
        seconds(partial(autoreg, sample), 3) * count / SAMPLE / thread_count(),
        seconds(partial(polars_ols, data), 1),
    ]
    for (work, call, verb, peer), their_time in zip(peers, theirs, strict=True):
        report(f"{work}, from pandas", seconds(partial(call, frame), 3), peer, their_time)
        report(f"{work}, from polars", seconds(partial(call, data), 3), peer, their_time)
        report(f"{work}, by the command", seconds(partial(command, verb, source), 3), peer, their_time)


def with_gaps(work, call, count, rounds):
    whole, gappy = (seconds(partial(call, panel(count, missing=share)), rounds) for share in (0, 0.05))
    report(f"{work}, 5% missing", gappy, "ourselves, none missing", whole)


def memory(counts, folder):
    import pyarrow.parquet as pq

    print("\n| `auto()`, Parquet to Parquet | Time | Peak memory |\n|---|---|---|")
    for count in counts:
        with pq.ParquetWriter(source := folder / "large.parquet", panel(1).to_arrow().schema) as writer:
            for first in range(0, count, 10_000):
                writer.write_table(panel(min(10_000, count - first), first).to_arrow())
        start = time.perf_counter()
        peak = command("forecast", source, "auto()")
        print(f"| {count:,} series | {duration(time.perf_counter() - start)} | {peak / 2**20:,.0f} MiB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--series", type=int, default=100_000)
    parser.add_argument("--large", type=int, default=1_000_000, help="the series in the larger test of memory")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", po.PosterityWarning)  # gaps can leave a short series without some month
    print(f"{chosen.series:,} series, on {thread_count()} of {os.cpu_count()} cores\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as folder:
        if "speed" in chosen.parts:
            speed(chosen.series, Path(folder))
        if "gaps" in chosen.parts:
            with_gaps("Fit and 18 steps", forecast, chosen.series, 3)
            with_gaps("Coefficients", coefficients, chosen.series, 3)
        if "auto" in chosen.parts:
            with_gaps("`auto()` and 18 steps", partial(forecast, model="auto()"), chosen.series, 1)
        if "memory" in chosen.parts:
            forecast(panel(10), "auto()")  # so that the command does not compile
            memory([min(30_000, chosen.large // 2), chosen.large], Path(folder))


if __name__ == "__main__":
    main()
