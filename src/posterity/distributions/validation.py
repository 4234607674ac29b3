"""Users' numbers on their way in, and ours on their way out."""

import numpy as np
from numpy.typing import ArrayLike

from posterity import limits
from posterity.distributions.uncertain import as_floats
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats

Seed = int | np.random.SeedSequence | np.random.Generator | None


def finite(name: str, numbers: ArrayLike) -> Floats:
    """As `as_floats`, but it refuses NaN and infinity, and says where the first is."""
    array = as_floats(name, numbers)
    if not (good := np.isfinite(array)).all():
        first = tuple(int(i) for i in np.unravel_index(good.argmin(), good.shape))
        cause = "NaN (a missing value)" if np.isnan(array[first]) else "infinite"
        place = str(list(first)) if first else ""
        raise PosterityError(
            f"{name}{place} is {cause}, but {name} must be finite. Correct or remove"
            f" {'it' if (bad := good.size - good.sum()) == 1 else f'all {bad:,} such values'}."
        )
    return array


def points(name: str, numbers: ArrayLike, size: int) -> Floats:
    """(..., size): one finite point with `size` coordinates, or an array of them."""
    array = np.atleast_1d(finite(name, numbers))
    if array.shape[-1] != size:
        raise PosterityError(f"{name} must have {size} numbers along its last axis; its shape is {array.shape}.")
    return array


def check_size(what: str, rows: int, columns: int) -> None:
    """Refuse to make a matrix that is past the limit."""
    if rows * columns > limits.RESULT_NUMBERS:
        raise PosterityError(
            f"{what} would hold {rows:,} × {columns:,} numbers, past the limit of {limits.RESULT_NUMBERS:,}."
            " Ask for it in parts."
        )


def generator(seed: Seed) -> np.random.Generator:
    """The source of draws for a `seed=` argument: fresh if it is None."""
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise PosterityError(f"seed must be a whole number from 0 up, or a numpy Generator; got {seed!r}.") from None


def read_only(array: Floats) -> Floats:
    """A view of `array` that cannot change it."""
    view = array.view()
    view.setflags(write=False)
    return view
