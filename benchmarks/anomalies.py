"""Precision and recall of anomalies() on spikes, outages and shifts that are put into real series.

    python benchmarks/anomalies.py FOLDER

FOLDER holds Parquet files with the columns id, time and y. Prophet's intervals are scored too, if it is installed.
A flag anywhere else counts as false, though real series have anomalies of their own, so precision is a lower bound.
"""

import logging
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import posterity as po

# Each set's rows in a season, and how many of its first rows are taken from each of its first few series.
SETS = {
    "load_zones": (24, 1344),
    "pedestrians": (24, 1344),
    "it_metrics_hourly": (24, 1344),
    "road_speed": (288, 2016),
    "transit": (7, 730),
    "web_traffic": (7, 500),
    "retail_turnover": (12, 240),
}
SERIES, LEVEL = 4, 0.999
KINDS = ("spike", "outage", "shift")


def with_events(y: np.ndarray, season: int, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[str, range]]]:
    """Four spikes, an outage of 4 rows and a lasting shift. A size is 8 median changes over a season, or 5.4 σ."""
    y, size = y.copy(), 8 * np.nanmedian(np.abs(y[season:] - y[:-season]))
    slots = np.linspace(len(y) // 4, len(y) - 30, 7).astype(int)
    starts = rng.integers(slots[:-1], slots[1:] - 10)
    events = []
    for kind, start in zip([*rng.permutation(["spike"] * 4 + ["outage"]), "shift"], starts, strict=True):
        rows = range(start, start + {"spike": 1, "outage": 4, "shift": 30}[kind])
        if kind == "outage":
            y[rows] = 0
        else:
            y[start : None if kind == "shift" else start + 1] += size
        events.append((kind, rows))
    return y, events


def ours(table: pl.DataFrame) -> np.ndarray:
    return table["time"].is_in(po.fit(table, missing="gap").anomalies(level=LEVEL)["time"].implode()).to_numpy()


def prophet(table: pl.DataFrame) -> np.ndarray:
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    np.random.seed(0)  # noqa: NPY002  # which its intervals are drawn by
    data = table.rename({"time": "ds"}).to_pandas()
    fitted = Prophet(interval_width=LEVEL, uncertainty_samples=4000).fit(data).predict(data)
    return ((data.y < fitted.yhat_lower) | (data.y > fitted.yhat_upper)).to_numpy()


def main(folder: Path) -> None:
    detectors = {"posterity": ours, **({"prophet": prophet} if find_spec("prophet") else {})}
    counts, rng = {name: Counter() for name in detectors}, np.random.default_rng(0)
    for name, (season, length) in SETS.items():
        table = pl.read_parquet(folder / f"{name}.parquet").drop_nulls("y").sort("id", "time")
        for series in table.partition_by("id")[:SERIES]:
            series = series["time", "y"].head(length)
            y, events = with_events(series["y"].cast(float).to_numpy(), season, rng)
            for detector, flags_of in detectors.items():
                flags, count = flags_of(series.with_columns(y=y)).copy(), counts[detector]
                count["rows"] += len(y)
                for kind, rows in events:
                    count[kind] += 1
                    count[f"{kind} found"] += int(flags[rows[:4]].any())
                    flags[rows] = False
                count["false"] += int((np.diff(flags, prepend=False) & flags).sum())  # a run is one alert
    for detector, count in counts.items():
        found = sum(count[f"{kind} found"] for kind in KINDS)
        recalls = ", ".join(f"{kind}s {count[f'{kind} found'] / count[kind]:.0%}" for kind in KINDS)
        print(
            f"{detector}: recall of {recalls}; precision {found / (found + count['false']):.0%}; "
            f"{1000 * count['false'] / count['rows']:.1f} other alerts in 1,000 rows, of {count['rows']:,}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
