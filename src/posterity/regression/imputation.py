"""What a series' model, and the values around them, say about missing values that its forecast needs as lags."""

import math

import numpy as np

from posterity.runtime.compiled import Floats, Ints, inlined, kernel

_EARLIER_GAPS = 200  # how many more missing values are followed back; still earlier ones say next to nothing
_LOOSEST = 1e-6  # the least weight of a guess, against 1 for a row of the model


@kernel
def first_relevant_rows(y: Floats, stop: Ints, reach: int) -> Ints:
    """(S,): where to start reading series that have a gap in the `reach` rows before `stop`.

    `reach` values in a row hide all before them.
    """
    first = np.empty(len(y), np.int64)
    for s in range(len(y)):
        first[s], row, earlier = stop[s] - reach, stop[s] - 1, 0
        while row >= max(first[s], 0) and earlier < _EARLIER_GAPS:
            if np.isnan(y[s, row]):
                first[s], earlier = row - reach, earlier + (row < stop[s] - reach)
            row -= 1
        first[s] = max(first[s], 0)
    return first


@kernel
def impute(
    d: Floats, variation: Floats, first: Ints, stop: Ints, inputs: Floats,
    lags: Ints, coefficients: Floats, sigma: Floats, past: Floats,
) -> None:  # fmt: skip
    """Fill the gaps in `past` (S, max(lags), 1 + p + G), the forms of `d` (S, T) before `stop`. Each adds an axis.

    `d`, its `inputs` (S, W, 1 + p) from row `first` on, and `coefficients` (S, m, 1 + m) are as in `Recursion`. Every
    row of the model that touches a missing value is an equation for it, and the least-squares solution is linearised
    about the coefficients' estimate. A value with no row of its own, for lack of a covariate, is also guessed from its
    neighbours, as loosely as the series varies: `variation` (S,) is the standard deviation of `d`.
    """
    reach, width = past.shape[1], inputs.shape[2]
    for s in range(len(d)):
        rows = stop[s] - first[s]
        guess, unknown = np.empty(rows), np.empty(rows, np.int64)
        gaps = _interpolate(d[s, first[s] : stop[s]], guess, unknown)
        weight = max(_LOOSEST, sigma[s] / variation[s] if variation[s] else 0.0)
        # A triangle of equations, beside it their forms, and then room for a noise of each. The last row is scratch.
        system = np.empty((gaps + 1, gaps + width + gaps))
        for attempt in range(2):  # the first finds the values, and the second how they move with the coefficients
            _gather_equations(guess, unknown, inputs[s], lags, reach, coefficients[s], weight, system)
            needed = 0
            for row in range(rows - reach if attempt else 0, rows):
                needed += unknown[row] >= 0
            _solve_last(system, needed, width, sigma[s])
            for row in range(0 if attempt else rows):
                guess[row] += system[unknown[row], gaps] if unknown[row] >= 0 else 0.0
        for row in range(rows - reach, rows):
            if unknown[row] >= 0:
                past[s, row - rows + reach, 0] = guess[row]
                for k in range(1, width + needed):
                    past[s, row - rows + reach, k] = system[unknown[row], gaps + k]


@inlined
def _interpolate(d: Floats, guess: Floats, unknown: Ints) -> int:
    """Fill `guess` with `d`, its gaps bridged by lines. Number the gaps in `unknown`, -1 elsewhere, and count them."""
    gaps, seen = 0, -1
    for row in range(len(d)):
        if np.isnan(d[row]):
            guess[row], unknown[row] = d[seen] if seen >= 0 else 0.0, gaps
            gaps += 1
            continue
        for gap in range(seen + 1, row):
            guess[gap] = d[row] if seen < 0 else d[seen] + (d[row] - d[seen]) * (gap - seen) / (row - seen)
        guess[row], unknown[row], seen = d[row], -1, row
    return gaps


@inlined
def _gather_equations(
    guess: Floats,
    unknown: Ints,
    inputs: Floats,
    lags: Ints,
    reach: int,
    coefficients: Floats,
    weight: float,
    system: Floats,
) -> None:
    """Make `system` the triangle of the equations for what each missing value has over its guess."""
    gaps, width = len(system) - 1, inputs.shape[1]
    for i in range(gaps + 1):
        for k in range(system.shape[1]):
            system[i, k] = 0.0
    for row in range(len(guess)):
        is_modelled = row >= reach and np.isfinite(inputs[row, 0])
        if unknown[row] >= 0:
            system[gaps, unknown[row]] = 1.0 if is_modelled else weight
        for k in range(width):
            system[gaps, gaps + k] = inputs[row, k] - guess[row] * (k == 0) if is_modelled else 0.0
        for j in range(len(lags) if is_modelled else 0):
            if unknown[row - lags[j]] >= 0:
                system[gaps, unknown[row - lags[j]]] = -coefficients[j, 0]
            for k in range(1 + len(lags)):
                system[gaps, gaps + k] += coefficients[j, k] * guess[row - lags[j]]
        _absorb(system, gaps + width)


@inlined
def _absorb(system: Floats, columns: int) -> None:
    """Turn the last row into the triangle above it, by Givens rotations."""
    gaps = len(system) - 1
    for i in range(gaps):
        if system[gaps, i] != 0:
            length = math.hypot(system[i, i], system[gaps, i])
            cos, sin = system[i, i] / length, system[gaps, i] / length
            for k in range(i, columns):
                kept, new = system[i, k], system[gaps, k]
                system[i, k], system[gaps, k] = cos * kept + sin * new, cos * new - sin * kept
            system[gaps, i] = 0.0


@inlined
def _solve_last(system: Floats, needed: int, width: int, sigma: float) -> None:
    """Substitute back for the last `needed` unknowns, whose forms then stand beside the triangle."""
    gaps = len(system) - 1
    for i in range(gaps - 1, gaps - needed - 1, -1):
        system[i, width + i + needed] = sigma
        for j in range(i + 1, gaps):
            for k in range(gaps, gaps + width + needed if system[i, j] != 0 else 0):
                system[i, k] -= system[i, j] * system[j, k]
        for k in range(gaps, gaps + width + needed):
            system[i, k] /= system[i, i]
