"""What a series' model, and the values around them, say about missing values that its forecast needs as lags."""

import numpy as np

from posterity.core.compiled import Floats, Ints

_EARLIER_GAPS = 200  # how many more missing values are followed back; still earlier ones say next to nothing
_LOOSEST = 1e-6  # the least weight of a guess, against 1 for a row of the model


def first_relevant_row(y: Floats, reach: int) -> int:
    """Where to start reading `y` (T,), whose last `reach` rows have a gap: `reach` values in a row hide all before."""
    gaps = np.flatnonzero(np.isnan(y))
    gaps = gaps[-(_EARLIER_GAPS + np.count_nonzero(gaps >= len(y) - reach)) :]
    apart = np.flatnonzero(np.diff(gaps) > reach)
    return max(int(gaps[apart[-1] + 1 if len(apart) else 0]) - reach, 0)


def impute(d: Floats, inputs: Floats, lags: Ints, coefficients: Floats, sigma: float, variation: float) -> Floats:
    """(G, 1 + p + G): forms of the G values missing from the last max(lags) of `d` (W,), with G new axes.

    `d`, its `inputs` (W, 1 + p) and `coefficients` (m, 1 + m) are as in `Recursion`. Every row of the model that
    touches a missing value is an equation for it, and the solution is linearised about the coefficients' estimate.
    A value with no row of its own, for lack of a covariate, is also guessed from its neighbours, within `variation`.
    """
    reach, m = int(lags.max()), len(lags)
    missing = np.isnan(d)
    gaps, seen = np.flatnonzero(missing), np.flatnonzero(~missing)
    guess = np.interp(np.arange(len(d)), seen, d[seen]) if len(seen) else np.zeros(len(d))
    modelled = np.isfinite(inputs[:, 0])
    modelled[:reach] = False
    terms = np.flatnonzero(modelled)[:, None] - np.append(0, lags)  # each equation's own row, then its lags
    terms = terms[missing[terms].any(axis=1)]
    factors = np.append(1, -coefficients[:, 0])

    equation, term = np.nonzero(missing[terms])
    unmodelled = np.flatnonzero(~modelled[gaps])
    system = np.zeros((len(terms) + len(unmodelled), len(gaps)))
    system[equation, np.searchsorted(gaps, terms[equation, term])] = factors[term]
    system[len(terms) + np.arange(len(unmodelled)), unmodelled] = max(_LOOSEST, sigma / variation if variation else 0)
    basis, triangle = np.linalg.qr(system)
    inverse = np.linalg.inv(triangle)
    solver = inverse @ basis[: len(terms)].T

    own = inputs[terms[:, 0]]
    guess[gaps] += solver @ (own[:, 0] - guess[terms] @ factors)
    own[:, 1 : 1 + m] += guess[terms[:, 1:]] @ coefficients[:, 1:]
    first = np.searchsorted(gaps, len(d) - reach)
    return np.column_stack([guess[gaps[first:]], solver[first:] @ own[:, 1:], sigma * inverse[first:, first:]])
