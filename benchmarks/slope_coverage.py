"""How often the 95% interval of `slope` holds zero when there is no trend, beside that of least squares.

python benchmarks/slope_coverage.py [series for each case]
"""

import sys

import numpy as np
import polars as pl
from scipy.signal import lfilter

import posterity as po

BURN_IN = 300


def arma(generator, shape, ar, ma=0.0):
    return lfilter([1, ma], [1, -ar], generator.standard_normal((shape[0], BURN_IN + shape[1])))[:, BURN_IN:]


CASES = {  # the noise, and the least share that should hold zero
    "Independent": (lambda g, shape: arma(g, shape, 0), 0.92),
    "AR(1), 0.5": (lambda g, shape: arma(g, shape, 0.5), 0.92),
    "AR(1), 0.8": (lambda g, shape: arma(g, shape, 0.8), 0.92),
    "AR(1), 0.95": (lambda g, shape: arma(g, shape, 0.95), 0.92),
    "ARMA(0.85, −0.4)": (lambda g, shape: arma(g, shape, 0.85, -0.4), 0.92),
    "Random walk": (lambda g, shape: arma(g, shape, 1), 0.87),
    "Walk of 0.2 under white noise": (lambda g, shape: 0.2 * arma(g, shape, 1) + arma(g, shape, 0), 0.80),
}


def as_panel(values, lengths, monthly):
    series, t = np.nonzero(np.arange(values.shape[1]) < lengths[:, None])
    time = (np.datetime64("2000-01") + t).astype("datetime64[D]") if monthly else t
    return pl.DataFrame({"series": series, "time": time, "y": values[series, t]})


def main(count):
    print("| Noise | Calendar | Target | `slope` | Least squares | Times as wide: mean | median |")
    print("|---|---|---|---|---|---|---|")
    for name, (simulate, target) in CASES.items():
        generator = np.random.default_rng(0)
        values, lengths = simulate(generator, (count, 130)), generator.integers(70, 131, count)
        for monthly in (False, True):  # with dates, it allows for a season that is not there
            panel = as_panel(values, lengths, monthly)
            ours = po.slope(panel, by="series").interval() / (12 if monthly else 1)
            plain = po.fit(panel, "trend(1)", by="series").coefficients().filter(term="t")["lower", "upper"].to_numpy()
            held = [f"{(bounds.prod(axis=1) <= 0).mean():.1%}" for bounds in (ours, plain)]
            ratios = np.diff(ours) / np.diff(plain)
            wider = f"{ratios.mean():.2f} | {np.median(ratios):.2f}"
            calendar = "monthly" if monthly else "none"
            print(f"| {name} | {calendar} | {target:.0%} | {held[0]} | {held[1]} | {wider} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
