"""Reading a clean file, against polars alone. Run it on an idle machine.

python benchmarks/reading.py [--rows 10000000]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import seconds

from posterity.io import read_file

PEERS = {
    "csv": {"`read_csv`, parsing dates": partial(pl.read_csv, try_parse_dates=True), "`read_csv`, not": pl.read_csv},
    "parquet": {"`read_parquet`": pl.read_parquet},
}


def tables(rows):
    """A name, a table and its key for each shape of data."""
    row = pl.int_range(rows, eager=True)
    y = np.random.default_rng(0).normal(100, 10, rows).round(3)
    minutes = ((row + 15_000_000) * 60_000_000).cast(pl.Datetime("us"))
    days = (row % 1000 + 15_000).cast(pl.Date)
    yield "one series by the minute", pl.DataFrame({"time": minutes, "y": y}), None
    yield (
        "daily, text keys",
        pl.DataFrame({"item": "item " + (row // 1000).cast(pl.String), "date": days, "y": y}),
        "item",
    )
    yield "daily, integer keys", pl.DataFrame({"item": row // 1000, "date": days, "y": y}), "item"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print(f"| {rows:,} rows | Posterity | Polars | Its time | Ours over its |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table, key in tables(rows):
            table.write_csv(Path(folder, "data.csv"), datetime_format="%Y-%m-%d %H:%M:%S")
            table.write_parquet(Path(folder, "data.parquet"))
            for suffix, peers in PEERS.items():
                path = Path(folder, f"data.{suffix}")
                assert read_file(path, by=key).table.equals(table)
                ours = seconds(partial(read_file, path, by=key), 3)
                for peer, read in peers.items():
                    theirs = seconds(partial(read, path), 3)
                    print(f"| {name}, {suffix} | {ours:.3f} s | {peer} | {theirs:.3f} s | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
