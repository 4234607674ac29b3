"""Every place for a change, or every frequency for a cycle, tried at once: by running sums, and by the FFT."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity.distributions.quadrature import shares, thin
from posterity.regression.mixtures.band import Band
from posterity.regression.mixtures.components import share_left
from posterity.regression.mixtures.fourier import REACH, Complexes, Spectrum, odd_size
from posterity.runtime.compiled import Bools, Floats, Ints, kernel

OVERSAMPLING = 4  # frequencies in the first grid for each one that the series' length tells apart
FEWEST_PICKS, MOST_PICKS = 1024, 8192
_CELLS_A_PICK = 4  # between those, so that picks take about as long as the scan did
_SHARING = 6  # regressions share the fewest picks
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

    @property
    def cumulative(self) -> Floats:
        """(M + 1,): the probability below each edge."""
        return np.append(0, self.mass.cumsum())


def pooled(histograms: Sequence[Histogram]) -> Histogram:
    """The sum of the histograms, over all the edges of those that count."""
    if len(histograms) == 1:
        return histograms[0]
    weights, log_total = shares(np.array([each.log_total for each in histograms]))
    counted = [(weight, each) for weight, each in zip(weights, histograms, strict=True) if weight > 1e-9]
    edges = np.unique(np.concatenate([each.edges for _, each in counted]))
    density = np.zeros(len(edges) - 1)
    for weight, each in counted:
        density += weight * (each.mass / np.diff(each.edges))[np.searchsorted(each.edges, edges[1:]) - 1]
    return Histogram(edges, density * np.diff(edges), float(log_total))


class Regressions(NamedTuple):
    """K regressions of one series, on its n values."""

    standardised: Floats  # (K, any, n), `Mixture.standardised` of the whitened columns
    band: Band  # which would whiten more columns
    log_weight: Floats  # (K,)
    squares: Floats  # (K,)
    log_gain: Callable[[Floats], Floats]  # `Mixture.log_gain`, for these K


class Picks(NamedTuple):
    """Pairs of a regression and a value of the unknown, which stand for all pairs."""

    which: Ints  # (N,)
    values: Floats  # (N,)
    log_weight: Floats  # (N,)
    sums: Floats  # (N, any, j), as `Mixture.bordered` takes them


class Scan(ABC):
    """The choices of j more columns for some regressions."""

    name: str  # of the unknown

    def __init__(self, regressions: Regressions) -> None:
        self._regressions = regressions

    @abstractmethod
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        """The edges (M + 1,) of cells of the unknown, its value in each (M,), and the log weights (K, M)."""

    @abstractmethod
    def _sums(self, which: Ints, values: Floats) -> Floats:
        """`Picks.sums`, for some regressions at a value each."""

    def mix(self) -> tuple[Floats, Picks, Histogram]:
        """The log weight (K,) of each regression over all choices, the picks, and the whole."""
        edges, values, log_weight = self._cells()
        weights, log_mass = shares(log_weight)
        each, log_total = shares(log_mass)
        weights *= each[:, None]
        count = min(max(weights.size // _CELLS_A_PICK, FEWEST_PICKS), MOST_PICKS)
        if len(weights) > 1:  # each regression needs enough of its own
            count = max(count, min(FEWEST_PICKS * len(weights) // _SHARING, _SHARING * MOST_PICKS))
        picked, kept = thin(weights.ravel(), np.array([weights.size]), np.array([count]))
        which, cell = np.divmod(picked, len(values))
        picks = Picks(which, values[cell], np.log(kept) + log_total, self._sums(which, values[cell]))
        return log_mass, picks, Histogram(edges, weights.sum(axis=0), float(log_total))

    def _log_density(self, sums: Floats) -> Floats:
        """(K, M), from `sums` (K, any, j, M)."""
        regressions = self._regressions
        density = regressions.log_gain(share_left(regressions.squares, sums))
        density += regressions.log_weight[:, None]
        return density


def change_column(t: Floats, at: Floats, slope: bool) -> Floats:
    """(K, 1, n): a ramp that rises from each time `at` (K,), or a step whose first row is that time.

    `t` is (n,) or (K, n).
    """
    since = (t - at[:, None])[:, None]
    return np.maximum(since, 0) if slope else (since >= 0).astype(float)


def cycle_columns(t: Floats, frequency: Floats) -> Floats:
    """(K, 2, n): the cosine and the sine of each `frequency` (K,), likewise."""
    angle = 2 * np.pi * frequency[:, None] * t
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


class ChangeScan(Scan):
    """A change of slope or of level, as likely at any row of `t` (T,) between the first and the last one `seen`."""

    name = "change"

    def __init__(self, regressions: Regressions, t: Floats, seen: Bools, slope: bool) -> None:
        super().__init__(regressions)
        (rows,), band = seen.nonzero(), regressions.band
        t = t[rows[0] : rows[-1] + 1].copy()
        self._edges = t[: len(t) - slope]
        self._every = _running_sums(band.transposed(regressions.standardised), band.pairs(), t, rows - rows[0], slope)

    def _cells(self) -> tuple[Floats, Floats, Floats]:
        return self._edges, self._edges[1:], self._log_density(self._every) - np.log(max(len(self._edges) - 1, 1))

    def _sums(self, which: Ints, values: Floats) -> Floats:
        return self._every[which, :, :, self._edges.searchsorted(values) - 1]


@kernel
def _running_sums(weighted: Floats, pairs: Floats, t: Floats, rows: Ints, slope: bool) -> Floats:
    """(K, C + 1, 1, M): each change's products with `weighted` (K, C, n), whose `rows` those are, and with itself.

    They are summed from the end: moving a step a row earlier adds that row to it, and moving a ramp adds a step.
    """
    count, columns, n = weighted.shape
    sums = np.empty((count, columns + 1, 1, len(t) - 1 - slope))
    for k in range(count):
        for c in range(columns + 1):
            step, ramp, both, i = 0.0, 0.0, 0.0, n - 1  # `both` is twice the product of the step and the ramp
            for row in range(len(t) - 1, 0, -1):
                if rows[i] == row:
                    step += weighted[k, c, i] if c < columns else pairs[k, 0, i]
                    for apart in range(1, min(pairs.shape[1], n - i) if c == columns else 0):
                        step += pairs[k, apart, i]
                        both += pairs[k, apart, i] * (t[rows[i + apart]] - t[row])
                    i -= 1
                if row <= sums.shape[3]:
                    sums[k, c, 0, row - 1] = ramp if slope else step
                spacing = t[row] - t[row - 1]
                ramp += spacing * (step if c < columns else both + spacing * step)
                both += 2 * spacing * step
    return sums


class CycleScan(Scan):
    """A sinusoid at the `times` (n,), whose frequency is as likely anywhere from two turns in all to one half."""

    name = "frequency"

    def __init__(self, regressions: Regressions, times: Floats) -> None:
        super().__init__(regressions)
        self._size = odd_size(OVERSAMPLING * (times[-1] + REACH))
        self._lowest = 2 / (times[-1] - times[0] + 1)
        # A product of two waves is a wave in the sum of their times, plus one in the difference.
        band, n = regressions.band, len(times)
        pairs, lags = band.pairs(), range(band.weights.shape[1])
        halves = np.concatenate([pairs[:, None, apart, : n - apart] for apart in lags], axis=2) / 2
        later, earlier = np.concatenate([(times[apart:], times[: n - apart]) for apart in lags], axis=1)
        sets = [(times, band.transposed(regressions.standardised)), (later + earlier, halves)]
        sets += [((later - earlier)[n:], halves[..., n:])] if len(lags) > 1 else []
        self._spectrum, self._at_zero = Spectrum(sets, self._size), halves[:, 0, :n].sum(axis=1)

    def _sums(self, which: Ints, values: Floats) -> Floats:
        distinct, place = np.unique(values, return_inverse=True)
        return self._at(distinct)[which, :, :, place]

    def _at(self, frequencies: Floats) -> Floats:
        return self._products(self._spectrum.at(frequencies), 0, len(frequencies))

    def _products(self, spectra: Complexes, start: int, stop: int) -> Floats:
        return _wave_products(spectra, start, stop, self._regressions.standardised.shape[1], self._at_zero)

    def _cells(self) -> tuple[Floats, Floats, Floats]:
        """The FFT's own grid, with each cell that may hide a peak split, and split again."""
        lows, highs, centres, density = self._grid()
        done: list[tuple[Floats, Floats, Floats]] = []
        log_done, siblings = -np.inf, len(lows)
        for rounds_left in range(_ROUNDS, -1, -1):
            log_width = np.log(highs - lows)
            overall = density[0] if len(density) == 1 else shares(density.T)[1]
            rough, log_done = _rough(overall, log_width, siblings, log_done, _MOST_SPLIT if rounds_left else 0)
            done.append((lows[~rough], centres[~rough], (density + log_width).compress(~rough, axis=1)))
            if not rough.any():
                break
            edges = lows[rough, None] + (highs - lows)[rough, None] * (np.arange(_SPLIT + 1) / _SPLIT)
            lows, highs, siblings = edges[:, :-1].ravel(), edges[:, 1:].ravel(), _SPLIT
            centres = (lows + highs) / 2
            density = self._log_density(self._at(centres))
        lows, centres, log_weight = (np.concatenate(each, axis=-1) for each in zip(*done, strict=True))
        order, log_range = np.argsort(lows, kind="stable"), np.log(0.5 - self._lowest)
        return np.append(lows[order], 0.5), centres[order], log_weight.take(order, axis=1) - log_range

    def _grid(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The two edges and the centre (M,) of each cell of the FFT, and the log density (K, M) there."""
        first, stop = int(self._lowest * self._size + 1), (self._size + 1) // 2
        edges, centres = np.arange(first - 0.5, stop) / self._size, np.arange(first, stop) / self._size
        edges[0], centres[0] = self._lowest, (self._lowest + edges[1]) / 2  # the first cell is ragged
        density, width = [self._log_density(self._at(centres[:1]))], max(256, _AT_ONCE // len(self._at_zero))
        for start in range(first + 1, stop, width):
            density.append(self._log_density(self._products(self._spectrum.on_grid, start, min(start + width, stop))))
        return edges[:-1], edges[1:], centres, np.concatenate(density, axis=1)


@kernel
def _wave_products(spectra: Complexes, start: int, stop: int, columns: int, at_zero: Floats) -> Floats:
    """(K, C + 2, 2, M): the products of some frequencies' cosine and sine, from a `CycleScan`'s spectra."""
    sums, first = np.empty((len(spectra), columns + 2, 2, stop - start)), np.uint64(start)
    for k in range(len(spectra)):
        for c in range(columns + 1):
            for m in range(np.uint64(stop - start)):
                sums[k, c, 0, m], sums[k, c, 1, m] = spectra[k, c, first + m].real, -spectra[k, c, first + m].imag
        for m in range(np.uint64(stop - start)):
            by_difference = spectra[k, columns + 1, first + m].real if spectra.shape[1] > columns + 1 else 0.0
            steady, by_sum = at_zero[k] + by_difference, sums[k, columns, 0, m]
            sums[k, columns, 0, m], sums[k, columns + 1, 1, m] = steady + by_sum, steady - by_sum
            sums[k, columns + 1, 0, m] = sums[k, columns, 1, m]
    return sums


@kernel
def _rough(log_density: Floats, log_width: Floats, siblings: int, log_done: float, most: int) -> tuple[Bools, float]:
    """Which cells could misplace too much probability, up to `most`; and `log_done` with the mass of the others.

    The cells come in runs of `siblings`, and `log_done` is the log of the mass outside them.
    """
    count, top = len(log_density), max(log_done, -1e300)
    for m in range(count):
        top = max(top, log_density[m] + log_width[m])
    mass, whole = np.zeros(count), np.exp(log_done - top)
    for m in range(count):
        below = log_density[m] + log_width[m] - top
        mass[m] = np.exp(below) if below > -40 else 0.0
        whole += mass[m]
    least = top + np.log(whole * _ROUGH)
    worst, doubts, found = np.empty(most + 1, np.int64), np.empty(most + 1), 0
    for run in range(0, count, siblings):
        for m in range(run, run + siblings):
            here, change = max(log_density[m], -1e300), 0.0
            for beside in (max(m - 1, run), min(m + 1, run + siblings - 1)):
                change = max(change, abs(max(log_density[beside], -1e300) - here))
            hope = log_density[m] + log_width[m] + change / 2  # no smooth peak in a cell rises more above its centre
            doubt = hope + 2 * np.log(change) if hope > least and change < 1 else hope
            if doubt > least:
                place = found
                while place and doubts[place - 1] < doubt:
                    worst[place], doubts[place], place = worst[place - 1], doubts[place - 1], place - 1
                worst[place], doubts[place], found = m, doubt, min(found + 1, most)
    rough, rest = np.zeros(count, np.bool_), np.exp(log_done - top)
    for place in range(found):
        rough[worst[place]] = True
    for m in range(count):
        rest += 0.0 if rough[m] else mass[m]
    return rough, top + np.log(rest)
