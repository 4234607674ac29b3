"""The three questions that everything uncertain answers."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats


class Uncertain(ABC):
    """An array of uncertain numbers, of any shape. Each answer is about each number by itself."""

    @abstractmethod
    def _quantile(self, q: Floats) -> Floats:
        """(*shape, Q): the quantiles at the fractions `q` (Q,)."""

    @abstractmethod
    def _cdf(self, x: Floats) -> Floats:
        """(*shape): the probability of `x` or less. `x` is one number, or an array that broadcasts to the shape."""

    def _survival(self, x: Floats) -> Floats:
        """(*shape): the probability of more than `x`. A subclass can do better far out in the tail."""
        return 1 - self._cdf(x)

    def interval(self, level: float = 0.95) -> Floats:
        """The central interval that holds this fraction of the probability. The last axis is (lower, upper).

        Args:
            level: The fraction, such as 0.95.
        """
        return self._quantile(tails(level))

    def quantile(self, q: ArrayLike) -> Floats:
        """The quantiles at the fractions `q`, along the last axis. A single number adds no axis."""
        fractions = as_floats("q", q)
        if fractions.ndim > 1 or not ((fractions > 0) & (fractions < 1)).all():
            raise PosterityError(f"q must be a fraction between 0 and 1, or a list of them, as [0.1, 0.9]; got {q!r}.")
        return self._quantile(fractions.reshape(-1)).take(np.arange(fractions.size).reshape(fractions.shape), axis=-1)

    def probability(self, *, above: ArrayLike | None = None, below: ArrayLike | None = None) -> Floats:
        """The probability of a value strictly above one threshold, strictly below one, or between the two.

        Args:
            above, below: The thresholds. Each is one number, or an array with one for each value.
        """
        if above is None and below is None:
            raise PosterityError("probability() needs a threshold: give above=, below= or both.")
        low = _threshold("above", -np.inf if above is None else above)
        high = _threshold("below", np.inf if below is None else below)
        try:
            if (low > high).any():
                raise PosterityError(f"No value is both above {above!r} and below {below!r}; swap the two.")
            if below is None:
                return self._survival(low)
            under = self._cdf(np.nextafter(high, -np.inf))  # a floor or a perfect fit puts mass on the threshold itself
            return under if above is None else np.maximum(under - self._cdf(low), 0.0)
        except ValueError as error:
            if isinstance(error, PosterityError) or low.ndim == high.ndim == 0:
                raise
            raise PosterityError(
                "The thresholds have the wrong shape. Give one number, or one for each value."
            ) from None


def tails(level: float) -> Floats:
    """(2,): the fractions at which the central interval of this level begins and ends."""
    fraction = as_floats("level", level)
    if fraction.ndim or not 0 < (held := float(fraction)) < 1:
        raise PosterityError(f"level must be one fraction between 0 and 1, such as 0.95 for 95%; got {level!r}.")
    return np.array([(1 - held) / 2, (1 + held) / 2])


def median_and_tails(level: float) -> Floats:
    """(3,): the fractions of an estimate, its lower bound and its upper bound."""
    return np.append(0.5, tails(level))


def as_floats(name: str, numbers: ArrayLike) -> Floats:
    """The argument called `name` as an array of doubles, not copied if it is one. What a mask hides is NaN."""
    try:
        array = np.asarray(numbers)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {'text' if array.dtype.kind in 'SUT' else array.dtype}")
        floats = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise PosterityError(f"{name} must be real numbers, in rows of equal length: {error}.") from None
    return np.where(np.ma.getmask(numbers), np.nan, floats) if hasattr(type(numbers), "filled") else floats


def _threshold(name: str, threshold: ArrayLike) -> Floats:
    numbers = as_floats(name, threshold)
    if np.isnan(numbers).any():
        raise PosterityError(f"{name}= is NaN; give a number.")
    return numbers
