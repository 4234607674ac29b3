"""Every place for a change, or every frequency for a cycle, tried at once: by running sums, and by the FFT."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from posterity.core.autoregression import Band
from posterity.core.compiled import Bools, Floats, Ints
from posterity.core.fourier import REACH, Complexes, Spectrum, odd_size
from posterity.core.parts import Parts, squares_left
from posterity.core.quadrature import log_total, shares, thin

OVERSAMPLING = 4  # frequencies in the first grid for each one that the series' length tells apart
_SPLIT = 8  # the cells that a cell is refined into
_MOST_SPLIT = 48  # in one round
_ROUGH = 2e-3  # the probability that a cell may misplace before it is refined
_ROUNDS = 10
_AT_ONCE = 1 << 14  # frequencies times candidates, so that the work on them stays in cache


@dataclass(frozen=True, eq=False)
class Histogram:
    """The whole posterior of one unknown, up to a factor."""

    edges: Floats  # (M + 1,), rising
    mass: Floats  # (M,), in proportion
    log_total: float

    @classmethod
    def of(cls, edges: Floats, log_mass: Floats) -> "Histogram":
        return cls(edges, shares(log_mass), float(log_total(log_mass)))

    @property
    def cumulative(self) -> Floats:
        """(M + 1,): the probability below each edge."""
        return np.append(0, self.mass.cumsum())


def pooled(histograms: Sequence[Histogram]) -> Histogram:
    """The sum of the histograms, over all of their edges."""
    if len(histograms) == 1:
        return histograms[0]
    edges = np.unique(np.concatenate([each.edges for each in histograms]))
    totals = np.array([each.log_total for each in histograms])
    density = np.zeros(len(edges) - 1)
    for share, each in zip(shares(totals), histograms, strict=True):
        density += share * (each.mass / np.diff(each.edges))[np.searchsorted(each.edges, edges[1:]) - 1]
    return Histogram(edges, density * np.diff(edges), float(log_total(totals)))


class Scan(ABC):
    """The choices of more columns for K regressions on n rows.

    It is made from their `Parts.standardised`, already whitened, and the `Band` that would whiten the new columns.
    """

    name: str  # of the unknown

    @abstractmethod
    def _cells(self, parts: Parts) -> tuple[Floats, Floats, Floats]:
        """The edges (M + 1,) of cells of the unknown, its value in each (M,), and the log weights (K, M)."""

    @abstractmethod
    def _sums(self, values: Floats) -> tuple[Floats, Floats]:
        """The products that `squares_left` takes, at these values of the unknown."""

    def mix(self, parts: Parts, count: int) -> tuple[Floats, Parts, Histogram]:
        """The log weight (K,) of each regression over all choices, `count` parts with a choice each, and the whole."""
        edges, values, log_weight = self._cells(parts)
        picks, picked_weight = thin(log_weight.ravel(), count)
        which, cell = np.divmod(picks, len(values))
        distinct, place = np.unique(values[cell], return_inverse=True)
        cross, own = (sums[which, :, :, place] for sums in self._sums(distinct))
        chosen = parts.take(which).bordered(cross, own).assuming(**{self.name: values[cell]})
        whole = Histogram.of(edges, _over_candidates(log_weight))
        return log_total(log_weight), replace(chosen, log_weight=picked_weight), whole

    @staticmethod
    def _log_density(parts: Parts, cross: Floats, own: Floats) -> Floats:
        left = squares_left(parts.squares, cross, own) / parts.squares[:, None]
        return parts.log_weight[:, None] - parts.df / 2 * np.log(left)


def change_column(t: Floats, at: Floats, slope: bool) -> Floats:
    """(K, n): a ramp that rises from each time `at` (K,), or a step whose first row is that time."""
    since = t - at[:, None]
    return np.maximum(since, 0) if slope else (since >= 0).astype(float)


def cycle_columns(t: Floats, frequency: Floats) -> Floats:
    """(K, 2, n): the cosine and the sine of each `frequency` (K,)."""
    angle = 2 * np.pi * frequency[:, None] * t
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


class ChangeScan(Scan):
    """A change of slope or of level, as likely at any row of `t` (T,) between the first and the last one `seen`."""

    name = "change"

    def __init__(self, standardised: Floats, band: Band, t: Floats, seen: Bools, slope: bool) -> None:
        rows = np.flatnonzero(seen)
        times, t, rows = t[rows], t[rows[0] : rows[-1] + 1], rows - rows[0]
        spacing = np.diff(t)

        def from_here(values: Floats) -> Floats:
            if len(rows) < len(t):
                values, known = np.zeros((*values.shape[:-1], len(t))), values
                values[..., rows] = known
            return _sums_to_end(values)

        # The ramp at the later row of a pair is the ramp at the earlier row, plus the time between them.
        factors, by_distance = band.pairs(0), np.zeros((len(band.weights), len(rows)))
        for apart in range(1, band.weights.shape[1]):
            pairs = band.pairs(apart)
            factors[:, :-apart] += pairs
            by_distance[:, :-apart] += pairs * (times[apart:] - times[:-apart])
        cross, own = from_here(band.transposed(standardised)), from_here(factors)
        if slope:  # moving a ramp a row earlier adds a step to it
            cross, step = _sums_to_end(spacing * cross[..., 1:]), spacing * own[:, 1:]
            own = _sums_to_end(spacing * (2 * _sums_to_end(step) - step + from_here(by_distance)[:, 1:]))
        self._edges, self._cross, self._own = t[: own.shape[1]], cross[:, :, None, 1:], own[:, None, None, 1:]

    def _cells(self, parts: Parts) -> tuple[Floats, Floats, Floats]:
        return self._edges, self._edges[1:], self._log_density(parts, self._cross, self._own)

    def _sums(self, values: Floats) -> tuple[Floats, Floats]:
        cells = np.searchsorted(self._edges, values) - 1
        return self._cross[..., cells], self._own[..., cells]


class CycleScan(Scan):
    """A sinusoid at the `times` (n,), whose frequency is as likely anywhere from two turns in all to one half."""

    name = "frequency"

    def __init__(self, standardised: Floats, band: Band, times: Floats) -> None:
        self._size = size = odd_size(OVERSAMPLING * (times[-1] + REACH))
        self._lowest = 2 / (times[-1] - times[0] + 1)
        self._cross = Spectrum(times, band.transposed(standardised), size)
        # A product of two waves is a wave in the sum of their times, plus one in the difference.
        n, lags = len(times), range(band.weights.shape[1])
        halves = np.concatenate([band.pairs(apart) for apart in lags], axis=1) / 2
        later, earlier = np.concatenate([(times[apart:], times[: n - apart]) for apart in lags], axis=1)
        self._by_sum, self._at_zero = Spectrum(later + earlier, halves, size), halves[:, :n].sum(axis=1)[:, None]
        self._by_difference = Spectrum((later - earlier)[n:], halves[:, n:], size) if len(lags) > 1 else None

    def _sums(self, values: Floats) -> tuple[Floats, Floats]:
        return self._products(*(each.at(values) for each in self._spectra))

    @property
    def _spectra(self) -> list[Spectrum]:
        return [each for each in (self._cross, self._by_sum, self._by_difference) if each is not None]

    def _products(self, cross: Complexes, by_sum: Complexes, *by_difference: Complexes) -> tuple[Floats, Floats]:
        steady = self._at_zero + sum(each.real for each in by_difference)
        own = np.stack([steady + by_sum.real, -by_sum.imag, -by_sum.imag, steady - by_sum.real], axis=1)
        return np.stack([cross.real, -cross.imag], axis=2), own.reshape(len(own), 2, 2, -1)

    def _cells(self, parts: Parts) -> tuple[Floats, Floats, Floats]:
        """The FFT's own grid, with each cell that may hide a peak split, and split again."""
        lows, highs, centres, density = self._grid(parts)
        done: list[tuple[Floats, Floats, Floats]] = []
        log_done, siblings = np.array(-np.inf), len(lows)
        for rounds_left in range(_ROUNDS, -1, -1):
            log_width = np.log(highs - lows)
            log_mass = _over_candidates(density) + log_width
            log_whole = np.logaddexp(log_done, log_total(log_mass))
            rough = _rough(log_mass - np.maximum(log_whole, -1e300), (log_mass - log_width).reshape(-1, siblings))
            rough = rough[: _MOST_SPLIT if rounds_left else 0]
            stays = np.ones(len(lows), np.bool_)
            stays[rough] = False
            done.append((lows[stays], centres[stays], (density + log_width).compress(stays, axis=1)))
            if not len(rough):
                break
            log_done = np.logaddexp(log_done, log_total(np.where(stays, log_mass, -np.inf)))
            edges = np.linspace(lows[rough], highs[rough], _SPLIT + 1, axis=1)
            lows, highs, siblings = edges[:, :-1].ravel(), edges[:, 1:].ravel(), _SPLIT
            centres = (lows + highs) / 2
            density = self._log_density(parts, *self._sums(centres))
        lows, centres, log_weight = (np.concatenate(each, axis=-1) for each in zip(*done, strict=True))
        order = np.argsort(lows, kind="stable")
        return np.append(lows[order], 0.5), centres[order], log_weight.take(order, axis=1)

    def _grid(self, parts: Parts) -> tuple[Floats, Floats, Floats, Floats]:
        """The two edges and the centre (M,) of each cell of the FFT, and the log density (K, M) there."""
        first, stop = int(self._lowest * self._size + 1), (self._size + 1) // 2
        edges = np.arange(first + 0.5, stop) / self._size
        edges = np.append(self._lowest, edges)  # the first cell is ragged, so its centre is not on the grid
        centres = np.append(edges[:2].mean(), np.arange(first + 1, stop) / self._size)
        density = [self._log_density(parts, *self._sums(centres[:1]))]
        width = max(256, _AT_ONCE // len(parts))
        for start in range(first + 1, stop, width):
            sums = (each.on_grid(start, min(start + width, stop)) for each in self._spectra)
            density.append(self._log_density(parts, *self._products(*sums)))
        return edges[:-1], edges[1:], centres, np.concatenate(density, axis=1)


def _rough(log_share: Floats, log_density: Floats) -> Ints:
    """The cells that could misplace too much probability, worst first. `log_density` has a row for each run of them."""
    steps = np.abs(np.diff(np.maximum(log_density, -1e300), axis=1))
    change = np.zeros(log_density.shape)
    change[:, 1:] = steps
    np.maximum(change[:, :-1], steps, out=change[:, :-1])
    hope = log_share + change.ravel() / 2  # no smooth peak within a cell rises higher above its centre
    cells = np.flatnonzero(hope > np.log(_ROUGH))
    doubt = hope[cells] + 2 * np.log(change.ravel()[cells].clip(1e-9, 1))
    return cells[np.argsort(-doubt, kind="stable")][: np.count_nonzero(doubt > np.log(_ROUGH))]


def _over_candidates(log_weight: Floats) -> Floats:
    return log_weight[0] if len(log_weight) == 1 else log_total(log_weight.T)


def _sums_to_end(values: Floats) -> Floats:
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
