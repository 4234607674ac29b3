"""The time and the memory of the largest answers, and of the calls that are run every day.

    python benchmarks/operations.py [NAME ...]

Each case runs in a process of its own, after a small one has loaded the compiled code.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import posterity as po


def load(rows: int, freq: str = "h", series: int = 1) -> pl.DataFrame:
    times, rng = pd.date_range("2022-01-03", periods=rows, freq=freq), np.random.default_rng(0)
    y = 100 + 20 * np.sin(times.hour.to_numpy() / 24 * 2 * np.pi) + rng.normal(0, 3, (series, rows))
    table = pl.DataFrame({"time": np.tile(times, series), "y": y.ravel()})
    return table.with_columns(id=np.repeat(np.arange(series), rows)) if series > 1 else table


def paths(share: float, folder: Path) -> Callable[[], object]:
    forecast = po.fit(load(120, "MS")).forecast(12)
    return lambda: forecast.paths(int(2_000_000 * share))


def monthly_totals(share: float, folder: Path) -> Callable[[], object]:
    fit = po.fit(load(8760))
    return lambda: fit.forecast(max(int(8760 * share), 750)).total("month").table()


def long_total(share: float, folder: Path) -> Callable[[], object]:
    fit = po.fit(load(2000))
    return lambda: fit.forecast(int(100_000 * share)).total().table()


def long_report(share: float, folder: Path) -> Callable[[], object]:
    data = load(max(int(105_120 * share), 3000), "5min")
    return lambda: po.fit(data).report(folder / "report.html")


def new_rows(share: float, folder: Path) -> Callable[[], object]:
    data = load(673, series=int(10_000 * share))
    is_new = pl.col("time") == pl.col("time").max()
    po.fit(data.filter(~is_new), by="id").save(folder / "fit.posterity")
    return lambda: po.load(folder / "fit.posterity").anomalies(data.filter(is_new))


def workbook(share: float, folder: Path) -> Callable[[], object]:
    data = load(48, series=int(5_000 * share))
    return lambda: po.forecast(data, 20, "trend(1)", by="id", output=folder / "forecasts.xlsx")


CASES = {
    paths: "2 million paths of 12 steps, which are 183 MiB",
    monthly_totals: "Monthly totals of a year of hours",
    long_total: "The total of 100,000 steps",
    long_report: "The fit and report of a year of five-minute data",
    new_rows: "Loading 10,000 series of four weeks of hours, and judging a new row of each",
    workbook: "100,000 rows of forecasts to Excel",
}


def measure(case: Callable[[float, Path], Callable[[], object]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        case(0.002, Path(folder))()
        work = case(1, Path(folder))
        before, start, cpu = _most_memory(), time.perf_counter(), time.process_time()
        work()
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"| {CASES[case]} | {seconds:.1f} s ({cpu:.1f} s of CPU) | {_most_memory():,} MiB, from {before:,} |")


def _most_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


if __name__ == "__main__":
    chosen = [case for case in CASES if case.__name__ in sys.argv[1:] or len(sys.argv) == 1]
    if len(chosen) == 1:
        measure(chosen[0])
    else:
        for case in chosen:
            subprocess.run([sys.executable, __file__, case.__name__], check=True)
