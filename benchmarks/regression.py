"""One regression, small and huge, against statsmodels and numpy. Run it on an idle machine.

python benchmarks/regression.py [--rows 5000000]
"""

import argparse
import tracemalloc

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import HEADER, report, seconds

import posterity as po


def regression(rng, rows, columns):
    X = rng.standard_normal((rows, columns))
    X[:, 0] = 1
    return X @ rng.standard_normal(columns) + rng.standard_normal(rows), X


def small(rng):
    y, X = regression(rng, 800, 4)
    ours, theirs = lambda: po.regress(y, X).interval(0.95), lambda: sm.OLS(y, X).fit().conf_int(0.05)
    np.testing.assert_allclose(ours(), theirs())
    report("`regress` and intervals, 800 × 4", seconds(ours), "statsmodels OLS", seconds(theirs))


def cubic(rng):
    t = np.arange(1, 801)
    dates = pd.date_range("1959-01-01", periods=len(t), freq="MS")
    table = pd.DataFrame({"date": dates, "y": 1e5 + 200 * t + 0.1 * t**2 + rng.normal(0, 500, len(t))})
    numbered = table.assign(t=t)

    def ours():
        return po.fit(table, "trend(3)", time="date", value="y").coefficients()

    def theirs():
        fit = smf.ols("y ~ t + I(t**2) + I(t**3)", numbered).fit()
        return fit.params, fit.bse, fit.conf_int()

    np.testing.assert_allclose(ours()["estimate"], theirs()[0], rtol=1e-5)
    report("`fit` of `trend(3)` and coefficients, 800 rows", seconds(ours), "statsmodels formula", seconds(theirs))


def huge(rng, rows):
    y, by_rows = regression(rng, rows, 20)
    for order in "CF":
        X = np.asarray(by_rows, order=order)
        np.testing.assert_allclose(po.regress(y, X).coef, np.linalg.lstsq(X, y)[0])
        work = f"`regress` and intervals, {rows:,} × 20, {order} order"
        ours = seconds(lambda X=X: po.regress(y, X).interval(0.95))
        report(work, ours, "`numpy.linalg.lstsq`", seconds(lambda X=X: np.linalg.lstsq(X, y)))
        report(work, ours, "a bare X'X", seconds(lambda X=X: X.T @ X))

    tracemalloc.start()
    po.regress(y, by_rows).interval(0.95)
    _, peak = tracemalloc.get_traced_memory()
    print(f"\n`regress` allocated at most {peak / 1e6:.2f} MB beside an X of {by_rows.nbytes / 1e6:,.0f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="of the huge regression")
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    print(HEADER)
    small(rng)
    cubic(rng)
    huge(rng, rows)


if __name__ == "__main__":
    main()
