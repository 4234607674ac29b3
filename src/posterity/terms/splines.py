"""A smooth curve in a covariate: a natural cubic spline, which is straight beyond the data.

Its columns are the covariate itself and a bend for each inner knot: the spline that is zero at both ends of the data,
and whose second derivative is zero at every other knot. The bends are scaled so that the sum of their squared
coefficients is the trapezoid rule for ∫ f''(x)² dx. So one normal prior on all of them is a penalty on roughness.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.interpolate import BSpline

from posterity import limits
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import range_of
from posterity.terms.arguments import as_number, several
from posterity.terms.columns import LEVEL_RANK, Column
from posterity.terms.covariates import Covariate, column
from posterity.terms.model import Fault, Term

_KNOTS = 12  # inner ones, where the roughness is integrated out
_MOST_KNOTS = 100
_STRIDE = 8.0  # between one series' knots and the next one's, along the axis that they share
_GRAIN = 2.0**-38  # multiples of this move along that axis exactly, so that neighbours change no digit
_CLOSEST = 2.0**-30  # that two knots come, as a share of the data's range


@dataclass(frozen=True, repr=False)
class Spline(Term):
    covariate: Covariate
    knots: int | tuple[float, ...] | None = None

    def columns(self, block: Block) -> Iterator[Column]:
        if self.covariate.is_categorical(block):
            raise PosterityError(f"{self} needs numbers, but {self.covariate.name!r} holds text.")
        x = np.asarray(next(self.covariate.columns(block)).source)
        count = len(self.knots) if isinstance(self.knots, tuple) else self.knots or _KNOTS
        limits.check_count(f"The numbers in {self}", x.size * count, limits.DESIGN_NUMBERS)
        fitted = x + 0 * block.values
        low, high = (each[:, None] for each in range_of(fitted))
        knots = np.tile(self.knots, (len(x), 1)) if isinstance(self.knots, tuple) else _quantiles(fitted, count)
        inside = (low < knots) & (knots < high)  # a series goes without a knot that its data does not reach
        bends = np.zeros((count, *x.shape))
        for used in np.unique(inside[inside.any(axis=1)], axis=0):
            s = np.flatnonzero((inside == used).all(axis=1))
            shares = ((each - low[s]) / (high - low)[s] for each in (np.nan_to_num(x[s]), knots[s][:, used]))
            bends[np.ix_(used, s)] = _bends(*shares)
        bends[:, np.isnan(x)] = np.nan
        yield Column(f"{self.component}.linear", x, rank=LEVEL_RANK)
        for k, bend in enumerate(bends, 1):
            shrunk = str(self) if self.has_unknown else None
            yield Column(f"{self.component}.bend{k}", bend, rank=LEVEL_RANK, shrunk=shrunk)

    def faults(self, block: Block) -> Iterator[Fault]:
        return self.covariate.faults(block)

    @property
    def component(self) -> str:
        return f"spline({self.covariate.component})"

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return self.covariate.inputs

    @property
    def has_unknown(self) -> bool:
        return self.knots is None

    @property
    def reads_history(self) -> bool:
        return True

    def __str__(self) -> str:
        knots = list(self.knots) if isinstance(self.knots, tuple) else self.knots
        return f"spline({self.covariate}{f', knots={knots}' if knots else ''})"


def spline(name: str | Covariate, knots: object = None) -> Spline:
    """A smooth curve in a column, which is straight beyond the data.

    Args:
        name: The column, or its log, square root or lag.
        knots: A list of the inner knots, or how many to put at quantiles of the column's distinct values. The curve is
            then fitted by least squares. By default its roughness is integrated out.
    """
    covariate = column(name)
    if covariate.degree > 1 or len(covariate.lags) > 1:
        raise PosterityError(f"spline() takes one column, like spline(temp); got {covariate}.")
    if knots is None:
        return Spline(covariate)
    if as_number(knots) is not None:
        return Spline(covariate, limits.check_count("The number of knots", knots, _MOST_KNOTS))
    places = [number for knot in several(knots) if (number := as_number(knot)) is not None]
    if len(places) < len(several(knots)):
        raise PosterityError(f"A spline's knots are a count, or a list of numbers like [10, 20]; got {knots!r}.")
    limits.check_count("The number of knots", len(places), _MOST_KNOTS)
    return Spline(covariate, tuple(sorted(set(places))))


def _quantiles(x: Floats, count: int) -> Floats:
    """(S, count): evenly spaced quantiles of the distinct values in each row of `x` (S, T), without NaNs."""
    ordered = np.sort(x, axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.nan
    ordered.sort(axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    place = last * np.arange(1, count + 1) / (count + 1)
    below, above = (np.take_along_axis(ordered, each(place).astype(int), axis=1) for each in (np.floor, np.ceil))
    return np.asarray(below + place % 1 * (above - below))


def _bends(x: Floats, inner: Floats) -> Floats:
    """(m, S, T): the bends at `x` (S, T), for `inner` knots (S, m) between ends at 0 and 1.

    The series' knots are laid end to end along one axis, so that one B-spline serves them all.
    """
    (count, m), shift = inner.shape, _STRIDE * np.arange(len(x))[:, None]
    apart = _CLOSEST * np.arange(m + 2)
    knots = np.pad(np.round(inner / _GRAIN) * _GRAIN, ((0, 0), (1, 1)), constant_values=(0, 1))
    knots = np.maximum.accumulate(knots - apart, axis=1) + apart + shift
    axis, ends = np.hstack([shift + np.arange(-3, 0), knots, shift + np.arange(2, 5)]).ravel(), knots[:, [0, -1]]
    basis = BSpline(axis, np.tile(np.eye(m + 8, m + 4), (count, 1)), 3)
    curvatures = np.eye(m + 4, m, -1) / np.sqrt((knots[:, None, 2:] - knots[:, None, :-2]) / 2)
    coefficients = np.linalg.solve(np.hstack([basis(knots, 2), basis(ends)]), curvatures)
    curves = BSpline(axis, np.pad(coefficients, ((0, 0), (0, 4), (0, 0))).reshape(-1, m), 3)
    bends = curves(np.round(x.clip(0, 1) / _GRAIN) * _GRAIN + shift)
    s, row = np.nonzero((x < 0) | (x > 1))
    side = (x[s, row] > 1).astype(int)
    bends[s, row] += (x[s, row] - side)[:, None] * curves(ends, 1)[s, side]
    return np.moveaxis(bends, 2, 0)
