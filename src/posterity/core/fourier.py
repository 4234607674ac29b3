"""Fourier sums at any times and any frequencies, from one FFT."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from posterity.core.compiled import Floats, Ints

Complexes = NDArray[np.complex128]

REACH = 18  # neighbours on each side from which a value is interpolated, to about twelve digits


def odd_size(least: float) -> int:
    """A size that the FFT is quick at. It is odd, so that the last frequency's cell ends at exactly one half."""
    sizes = np.multiply.outer(3.0 ** np.arange(20), 5.0 ** np.arange(14))
    return int(sizes[sizes >= least].min())


class Spectrum:
    """The sums of `values` (..., n) times exp(-2πi × frequency × time), for frequencies from 0 to one half.

    The `times` (n,) may repeat. They lie between 0 and `size` / 2 - `REACH`.
    """

    def __init__(self, times: Floats, values: Floats, size: int) -> None:
        self._size, self._middle = size, times.max() / 2
        if (times == np.floor(times)).all():
            self._length, places, weights = size, times.astype(np.int64)[:, None], np.ones((1, 1))
        else:  # a wave's value between the points of a grid of half steps is a blend of its values on them
            self._length, (places, weights) = 2 * size, _neighbours(2 * times)
            places %= self._length
        rows = values.reshape(-1, len(times))
        grid = np.zeros((len(rows), self._length))
        for row, on_grid in zip(rows, grid, strict=True):
            np.add.at(on_grid, places.ravel(), (row[:, None] * weights).ravel())
        self._sums = fft.rfft(grid, overwrite_x=True).reshape(*values.shape[:-1], -1)

    def on_grid(self, first: int, stop: int) -> Complexes:
        """(..., stop - first): the sums at the frequencies k / size."""
        return np.asarray(self._sums[..., first:stop])

    def at(self, frequencies: Floats) -> Complexes:
        """(..., M): the sums at any `frequencies` (M,)."""
        places, weights = _neighbours(frequencies * self._size)
        blend = weights * np.exp(2j * np.pi * self._middle * (places / self._size - frequencies[:, None]))
        places %= self._length
        mirrored = places > self._length // 2
        near = self._sums[..., np.where(mirrored, self._length - places, places)]
        np.conjugate(near, out=near, where=mirrored)
        return np.asarray(np.einsum("...mj,mj->...m", near, blend))


def _neighbours(x: Floats) -> tuple[Ints, Floats]:
    """(M, 2 REACH) each: the whole numbers around each of `x` (M,), and their weights in a tapered sinc."""
    places = np.floor(x).astype(np.int64)[:, None] + np.arange(1 - REACH, REACH + 1)
    apart = x[:, None] - places
    return places, np.sinc(apart) * np.exp(np.pi / 2 * (np.sqrt(REACH**2 - apart**2) - REACH))
