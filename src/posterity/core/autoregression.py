"""Autoregressive noise, up to a random walk, as candidates for the Kalman filter."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posterity.core.compiled import Bools, Floats, Ints
from posterity.core.filter import System, whiten

_WIDEST_BAND = 64  # values further back than this say next to nothing, even across many gaps


def noise_system(partials: Floats, white: Floats, rows: int) -> System:
    """Noise with these partial autocorrelations (K, p) and unit shocks, under white noise of variance `white` (K,).

    Where the first is 1 there is a unit root, and the noise starts from zero; otherwise it is stationary.
    """
    return _system(partials.tobytes(), white.tobytes(), 1 << rows.bit_length())


@lru_cache(maxsize=64)  # every series starts from the same candidates
def _system(partials_bytes: bytes, white_bytes: bytes, rows: int) -> System:
    white = np.frombuffer(white_bytes)
    partials = np.frombuffer(partials_bytes).reshape(len(white), -1)
    count, order = partials.shape
    # Durbin and Levinson's recursion gives each of the first p + 1 values from those before it, and its own shock.
    left = np.cumprod((1 - partials**2)[:, ::-1], axis=1)[:, ::-1]
    spread = np.where(left > 0, left, np.inf) ** -0.5
    coefficients, values = np.zeros((count, order)), np.zeros((count, order + 1, order + 1))
    for k in range(order):
        values[:, k, k] = spread[:, k]
        coefficients[:, :k] -= partials[:, k, None] * coefficients[:, :k][:, ::-1]
        coefficients[:, k] = partials[:, k]
        values[:, k + 1] = np.einsum("kj,kjs->ks", coefficients[:, : k + 1], values[:, k::-1])
    values[:, order, order] = 1.0
    state, first, none = values[:, :0:-1], np.eye(order)[0], np.empty((count, 0))
    transition = np.tile(np.eye(order, k=-1), (count, 1, 1))
    transition[:, 0] = coefficients
    shocks, loadings = np.tile(first, (count, 1)), np.broadcast_to(first, (rows, order))
    return System(transition, shocks, state @ state.swapaxes(1, 2), none, none, white, loadings)


def whiten_seen(system: System, columns: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """`whiten` for `columns` (C, n) that hold only the rows `seen` (T,): (K, C, n), and log|K| (K,)."""
    values = np.full((1, len(columns), len(seen)), np.nan)
    values[0][:, seen] = columns
    white, log_det = whiten(system, values)
    return white[0] if seen.all() else white[0].compress(seen, axis=2), log_det[0]


def earliest_needed(seen: Bools, order: int) -> Ints:
    """(T + 1,): for each row, the first row that predicts it. `order` values in a row hide all before them."""
    counts = np.append(0, seen.cumsum())
    starts = np.arange(len(counts)) - order
    unbroken = counts - counts[np.maximum(starts, 0)] == order
    return np.maximum.accumulate(np.where(unbroken, starts, 0))


def band_width(seen: Bools, order: int) -> int:
    """The most values, its own included, that the whitening of a value takes."""
    counts = np.append(0, seen.cumsum())
    return min(int((counts - counts[earliest_needed(seen, order)]).max()) + 1, int(counts[-1]), _WIDEST_BAND)


@dataclass(frozen=True)
class Band:
    """K whitenings W, written out: value i becomes the sum over j of `weights[:, j, i]` times value i - j."""

    weights: Floats  # (K, b, n)

    @classmethod
    def of(cls, system: System, seen: Bools) -> "Band":
        """Read the weights off the filter's response to combs, whose teeth are too far apart to overlap."""
        width, place = band_width(seen, system.shocks.shape[1]), np.arange(seen.sum())
        back = np.arange(width)[:, None]
        response, _ = whiten_seen(system, (place % width == back).astype(float), seen)
        return cls(response[:, (place - back) % width, place])

    def apply(self, values: Floats) -> Floats:
        """W @ v for each row v of `values` (K, C, n)."""
        white = self.weights[:, None, 0] * values
        for j in range(1, self.weights.shape[1]):
            white[..., j:] += self.weights[:, None, j, j:] * values[..., :-j]
        return white

    def transposed(self, white: Floats) -> Floats:
        """W' @ w for each row w of `white` (K, C, n)."""
        values = self.weights[:, None, 0] * white
        for j in range(1, self.weights.shape[1]):
            values[..., :-j] += self.weights[:, None, j, j:] * white[..., j:]
        return values

    def pairs(self, apart: int) -> Floats:
        """(K, n - apart): what |W @ z|² multiplies each z[i] * z[i + apart] by."""
        count, width, n = self.weights.shape
        factors = np.zeros((count, n - apart))
        for j in range(width - apart):
            factors[:, : n - apart - j] += self.weights[:, j, apart + j :] * self.weights[:, apart + j, apart + j :]
        return 2 * factors if apart else factors
