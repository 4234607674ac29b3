"""Working out a function of times once for each time, however many series share it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from posterity.runtime.compiled import Ints

_CHUNK = 32_768  # rows whose temporaries stay in the cache
_FEW = 4096


def by_table[Value: np.generic](function: Callable[[Ints], NDArray[Value]], numbers: Ints) -> NDArray[Value]:
    """`function(numbers)` for an elementwise function, from a table if most numbers lie on a short even scale."""
    if len(numbers) <= _FEW:
        return function(numbers)
    probe = np.append(numbers[:: len(numbers) // 1000], numbers[-100:])
    least = probe.min()
    unit = int(np.gcd.reduce(probe - least)) or 1
    size = (probe.max() - least) // unit + 1
    table = function(least + unit * np.arange(size if size <= len(numbers) // 2 else 1))
    values = np.empty(len(numbers), table.dtype)
    for start in range(0, len(numbers), _CHUNK):
        chunk, out = numbers[start : start + _CHUNK], values[start : start + _CHUNK]
        if len(table) < size:
            out[:] = function(chunk)
            continue
        above = chunk - least
        places = above if unit == 1 else above // unit
        table.take(places, out=out, mode="clip")
        missed = places.view(np.uint64) >= size
        if unit > 1:
            missed |= places * unit != above
        if missed.any():
            out[missed] = function(chunk[missed])
    return values
