"""A log in Parquet to daily series, against polars' own grouping. Run it on an idle machine.

python benchmarks/aggregating.py [--rows 100000000]

Each reading runs in a process of its own, so that its peak of memory is its own.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

SHOPS, DAYS, PART_ROWS = 200, 730, 5_000_000


def write_log(path, rows):
    def part(start):
        row = pl.int_range(start, min(start + PART_ROWS, rows))
        at = (row * (DAYS * 86_400 * 10**6 // rows) + 19_000 * 86_400 * 10**6).cast(pl.Datetime("us"))
        return pl.select(shop=row.hash() % SHOPS, at=at, amount=row.hash(1) % 10_000 / 100, eager=False)

    parts = [path.with_suffix(f".{start}") for start in range(0, rows, PART_ROWS)]
    for each in parts:
        part(int(each.suffix[1:])).sink_parquet(each)
    pl.scan_parquet(parts).sink_parquet(path)


def measure(who, path):
    import posterity as po

    def ours():
        return po.read(path, by="shop", freq="daily", aggregate="sum")

    def theirs():
        sums = pl.scan_parquet(path).group_by("shop", pl.col("at").dt.date()).agg(pl.sum("amount"))
        return sums.sort("shop", "at").collect(engine="streaming")

    times = []
    for _ in range(3):
        start = time.perf_counter()
        table = (ours if who == "Posterity" else theirs)()
        times.append(time.perf_counter() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, table["amount"].sum()


def in_a_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    rows = parser.parse_args().rows
    print(f"| {rows:,} rows, {SHOPS} shops, {DAYS} days | Time | Peak memory | Sum |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        in_a_process(write_log, path := Path(folder, "log.parquet"), rows)
        for who in ("Posterity", "polars"):
            seconds, megabytes, total = in_a_process(measure, who, path)
            print(f"| {who} | {seconds:.2f} s | {megabytes:,.0f} MB | {total:,.0f} |")


if __name__ == "__main__":
    main()
