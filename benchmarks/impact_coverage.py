"""How often impact's 95% interval misses zero when nothing happened, by the kind of series and the number of controls.

python benchmarks/impact_coverage.py [RUNS]
"""

import sys

import numpy as np
import polars as pl
from scipy.signal import lfilter

import posterity as po

AFTER = 10
SIZES = [(15, 1), (15, 200), (26, 30), (100, 5), (100, 200), (500, 30)]  # values before the start, and controls


def simulated(kind: str, rng: np.random.Generator, runs: int, count: int, length: int) -> np.ndarray:
    """(runs, count, length): the series, and then its controls. Each has noise of its own, with unit shocks."""
    shocks, t = rng.normal(size=(runs, count, length)), np.arange(length)
    sizes, walk = rng.normal(1, 0.5, (runs, count, 1)), rng.normal(0, 2, (runs, 1, length)).cumsum(axis=2)
    walks = rng.normal(size=shocks.shape).cumsum(axis=2)
    return {
        "independent noise": lambda: shocks,
        "unrelated walks": lambda: walks,
        "a shared walk": lambda: sizes * walk + shocks,
        "a shared walk, AR(0.8) noise": lambda: sizes * walk + lfilter([1], [1, -0.8], shocks),
        "walks with drifts": lambda: walks + (sizes - 0.5) * t,
        "seasons of their own": lambda: walk + 5 * np.sin(2 * np.pi * (t / 12 + sizes)) + shocks,
        "one control matters": lambda: np.hstack([3 * walks[:, 1:2] + shocks[:, :1], 3 * walks[:, 1:]]),
        "a walk, idle controls": lambda: np.hstack([walks[:, :1], shocks[:, 1:]]),
    }[kind]()


KINDS = [
    *("independent noise", "unrelated walks", "a shared walk", "a shared walk, AR(0.8) noise"),
    *("walks with drifts", "seasons of their own", "one control matters", "a walk, idle controls"),
]


def intervals(kind: str, before: int, controls: int, runs: int, seed: int = 0) -> np.ndarray:
    """(runs, 2): those of the mean effect over the steps after the start."""
    values = 100 + simulated(kind, np.random.default_rng([seed, before, controls]), runs, controls + 1, before + AFTER)
    names = ["y", *(f"x{j}" for j in range(controls))]
    months = pl.date_range(pl.date(1950, 1, 1), pl.date(2020, 1, 1), "1mo", eager=True)[: before + AFTER]
    table = pl.DataFrame(values.swapaxes(1, 2).reshape(-1, len(names)), names, orient="row")
    table = table.with_columns(run=np.arange(runs).repeat(len(months)), month=pl.concat([months] * runs))
    return po.impact(table, months[before], controls=names[1:], value="y", by="run").interval() / AFTER


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print("Share of intervals that miss zero; in brackets, their median half-width for the mean effect")
    print(f"{'values, controls':30}", *(f"{before:>6}, {controls:<4}" for before, controls in SIZES))
    for kind in KINDS:
        each = (intervals(kind, *size, runs).T for size in SIZES)
        cells = (f"{np.mean((low > 0) | (high < 0)):5.1%} ({np.median(high - low) / 2:4.1f})" for low, high in each)
        print(f"{kind:30}", *cells, flush=True)
