"""The worst error of the mixed models' 95% bounds, as a share of the interval, against a far finer search.

python benchmarks/mixture_bounds.py [SERIES [WORD]]

The series have 30 to 400 values and no true change or cycle. WORD picks the models that contain it.
"""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.signal import lfilter

import posterity as po
from posterity.models.mixed import estimate, search
from posterity.regression.mixtures import scans

MODELS = [
    *("changepoint()", "cycle()", "noise(ar=1)", "noise(ar=1, white=True)", "changepoint() + noise(ar=1)"),
    *("cycle() + noise(ar=1)", "noise(ar=2)", "noise(ar=2) + changepoint()", "noise(ar=2) + cycle()"),
    *("noise(ar=3)", "cycle() + changepoint()"),
]
FINER = [
    (search, "GRID", 6),
    (search, "COMPONENTS", 24),
    (estimate, "_FOR_ROWS", 16),
    (scans, "FEWEST_PICKS", 8),
    (scans, "MOST_PICKS", 8),
]


def simulated(seed: int) -> np.ndarray:
    rng, length = np.random.default_rng(seed), (30, 60, 120, 400)[seed % 4]
    persistence = (0, 0.5, 0.8, 0.95, 1)[seed % 5]
    return 0.05 * np.arange(length) + lfilter([1], [1, -persistence], rng.normal(size=length))


def bounds(y: np.ndarray, model: str) -> list[np.ndarray]:
    """(any, 2) each: of the intercept, of the other coefficients, and of twelve steps ahead."""
    fit = po.fit(y, f"trend(1) + {model}")
    table = fit.coefficients().filter(~pl.col("term").is_in(["changepoint.step", "cycle.period"]))
    coefficients = table["lower", "upper"].to_numpy()
    return [coefficients[:1], coefficients[1:], fit.forecast(12).interval()]


def errors(y: np.ndarray, model: str) -> list[float]:
    found = bounds(y, model)
    with ExitStack() as stack:
        for module, name, times in FINER:
            stack.enter_context(patch.object(module, name, times * getattr(module, name)))
        reference = bounds(y, model)
    return [np.max(np.abs(a - b) / np.diff(b)) for a, b in zip(found, reference, strict=True)]


if __name__ == "__main__":
    count, word = int(sys.argv[1]) if len(sys.argv) > 1 else 4, "".join(sys.argv[2:])
    print(f"{'model':30} intercept  others  forecasts")
    for model in (each for each in MODELS if word in each):
        worst = np.max([errors(simulated(seed), model) for seed in range(count)], axis=0)
        print(f"{model:30}", *(f"{each:8.1%}" for each in worst), flush=True)
