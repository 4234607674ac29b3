"""Fourier sums at any times and any frequencies, from one FFT."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from posterity.runtime.compiled import Floats, inlined, kernel, vector_kernel

Complexes = NDArray[np.complex128]

REACH = 18  # neighbours on each side from which a value is interpolated, to about twelve digits


@lru_cache(maxsize=1024)
def odd_size(least: float) -> int:
    """A size that the FFT is quick at. It is odd, so that the last frequency's cell ends at exactly one half."""
    sizes = np.multiply.outer(3.0 ** np.arange(20), 5.0 ** np.arange(14))
    return int(sizes[sizes >= least].min())


class Spectrum:
    """The sums of values times exp(-2πi × frequency × time), for frequencies from 0 to one half.

    Each of the `sets` is n times and their values (K, any, n). Their rows are stacked, into (K, R). The times may
    repeat. They lie between 0 and `size` / 2 - `REACH`.
    """

    def __init__(self, sets: Sequence[tuple[Floats, Floats]], size: int) -> None:
        # Between whole times, a wave's value is a blend of its values on a grid of half steps.
        self._size, self._fineness = size, 1 if all((times == np.floor(times)).all() for times, _ in sets) else 2
        grid, row = np.zeros((len(sets[0][1]), sum(values.shape[1] for _, values in sets), self._fineness * size)), 0
        for times, values in sets:
            _deposit(self._fineness * times, np.ascontiguousarray(values), grid, row)
            row += values.shape[1]
        self.on_grid: Complexes = fft.rfft(grid, overwrite_x=True)  # (K, R, any): at the frequencies k / size

    def at(self, frequencies: Floats) -> Complexes:
        """(K, R, M): the sums at any `frequencies` (M,)."""
        return _interpolate(self.on_grid, frequencies * self._size, self._fineness * self._size)


@inlined
def _blend(x: float, weights: Floats) -> int:
    """Set the weights of the whole numbers around `x` in a tapered sinc, and give the first of them."""
    nearest = np.rint(x)
    first, sine = int(np.floor(x)) + 1 - REACH, np.sin(np.pi * (x - nearest)) / np.pi
    for i in range(2 * REACH):
        apart = x - (first + i)
        sinc = (-sine if (first + i - int(nearest)) & 1 else sine) / apart if apart else 1.0
        weights[i] = sinc * np.exp(np.pi / 2 * (np.sqrt(REACH * REACH - apart * apart) - REACH))
    return first


@kernel
def _deposit(places: Floats, values: Floats, grid: Floats, row: int) -> None:
    """Add `values` (K, C, n) to `grid` (K, R, any) from its `row` on, spreading those that fall between places."""
    weights = np.empty(2 * REACH)
    for k in range(len(values)):
        for c in range(values.shape[1]):
            for i in range(len(places)):
                place = np.uint64(places[i])
                grid[k, row + c, place] += values[k, c, i] if place == places[i] else 0.0
    for i in range(len(places)):
        if places[i] != int(places[i]):
            first = _blend(places[i], weights)
            for k in range(len(values)):
                for c in range(values.shape[1]):
                    for j in range(2 * REACH):
                        grid[k, row + c, first + j] += values[k, c, i] * weights[j]  # a negative place wraps around


@vector_kernel
def _interpolate(sums: Complexes, places: Floats, length: int) -> Complexes:
    """The real FFT `sums` (K, R, any), of this `length`, at `places` (M,) between its own."""
    between = np.empty((len(sums), sums.shape[1], len(places)), np.complex128)
    weights, blend = np.empty(2 * REACH), np.empty(2 * REACH, np.complex128)
    for m in range(len(places)):
        if abs(places[m] - np.rint(places[m])) <= 4e-16 * places[m]:  # on the grid, but for rounding
            for k in range(len(sums)):
                for r in range(sums.shape[1]):
                    between[k, r, m] = sums[k, r, min(int(places[m] + 0.5), sums.shape[2] - 1)]
            continue
        first = _blend(places[m], weights)
        angle = np.pi / 2 * (first - places[m])  # centres the times on a quarter of the size
        turn = complex(np.cos(angle), np.sin(angle))
        for i in range(2 * REACH):
            blend[i], turn = weights[i] * turn, complex(-turn.imag, turn.real)
        low, high = max(-first, 0), min(sums.shape[2] - first, 2 * REACH)  # past either end, the sums are mirrored
        for k in range(len(sums)):
            for r in range(sums.shape[1]):
                total = 0j
                for i in range(low):
                    total += blend[i] * sums[k, r, -first - i].conjugate()
                for i in range(low, high):
                    total += blend[np.uint64(i)] * sums[k, r, np.uint64(first + i)]
                for i in range(high, 2 * REACH):
                    total += blend[i] * sums[k, r, length - first - i].conjugate()
                between[k, r, m] = total
    return between
