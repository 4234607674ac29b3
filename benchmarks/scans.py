"""changepoint() and cycle() on 100,000 points, beside a plain fit of the same table; and the other unknowns.

python benchmarks/scans.py
"""

import numpy as np
import polars as pl
from timing import duration, seconds

import posterity as po

ROWS = 100_000


def tables():
    generator = np.random.default_rng(0)
    t = np.arange(1, ROWS + 1)
    signal = 2e-4 * np.maximum(t - 0.6 * ROWS, 0), np.cos(2 * np.pi * t / 37.3)
    times = (np.datetime64("2010-01-01T00") + t).astype("datetime64[ms]")
    return [pl.DataFrame({"time": times, "y": each + generator.standard_normal(ROWS)}) for each in (*signal, 0)]


def main():
    bent, wavy, blank = tables()
    print("| Model | Data | Time | Plain `trend(1)` | Ratio |\n|---|---|---|---|---|")
    for model, name, table in [
        ("trend(1) + changepoint()", "a bend", bent),
        ("trend(1) + changepoint()", "no change", blank),
        ('trend(1) + changepoint("level")', "no change", blank),
        ("trend(1) + cycle()", "a cycle", wavy),
        ("trend(1) + cycle()", "no cycle", blank),
        ("trend(1) + noise(ar=1)", "no change", blank),
        ("trend(1) + changepoint() + noise(ar=1)", "a bend", bent),
        ("trend(1) + cycle() + noise(ar=1)", "a cycle", wavy),
    ]:
        ours, plain = (seconds(lambda m=m, d=table: po.fit(d, m).coefficients(), 3) for m in (model, "trend(1)"))
        print(f"| `{model}` | {name} | {duration(ours)} | {duration(plain)} | {ours / plain:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
