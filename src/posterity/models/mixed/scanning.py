"""Giving components a change or a cycle: each series' candidates go through a scan, a few at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from posterity.models.mixed.sample import NUMBERS_AT_ONCE, Sample, noise_of
from posterity.models.mixed.structure import Structure
from posterity.regression.mixtures.band import Band, band_width, whitened
from posterity.regression.mixtures.components import Mixture
from posterity.regression.mixtures.scans import (
    ChangeScan,
    CycleScan,
    Histogram,
    Picks,
    Regressions,
    change_column,
    cycle_columns,
)
from posterity.runtime.compiled import Bools, Floats, in_parallel
from posterity.runtime.lanes import LANES


class Weighed(NamedTuple):
    """What became of K candidates."""

    log_mass: Floats  # (K,), over all changes or cycles
    mixture: Mixture
    histograms: Mapping[int, list[Histogram]]  # by series: pieces of the whole posterior of what was scanned


class _Tile(NamedTuple):
    """Few enough of one series' candidates to scan at once, with its T rows, of which n are seen."""

    series: int
    components: slice
    t: Floats  # (T,)
    seen: Bools  # (T,)
    values: Floats  # (T, p + 1)
    roots: Floats  # (n,): of the weights
    width: int  # of the noise's band


@dataclass(frozen=True, eq=False)
class Scanner:
    """It scans for the change if there is one, and otherwise for a cycle."""

    sample: Sample
    structure: Structure

    @property
    def name(self) -> str:
        """That of the unknown."""
        return ChangeScan.name if self.structure.change else CycleScan.name

    def scan(self, mixture: Mixture) -> Weighed:
        """Each tile of the components gives new ones, which have a value of the unknown each."""
        results = self.each(partial(self._scan, mixture), self._tiles(mixture))
        series, log_mass, picked, wholes = zip(*results, strict=True)
        picks, histograms = Picks(*map(np.concatenate, zip(*picked, strict=True))), defaultdict(list)
        for s, whole in zip(series, wholes, strict=True):
            histograms[s].append(whole)
        chosen = mixture.take(picks.which).bordered(picks.sums).assuming(**{self.name: picks.values})
        return Weighed(np.concatenate(log_mass), replace(chosen, log_weight=picks.log_weight), histograms)

    def with_cycle(self, mixture: Mixture, frequency: Floats) -> Mixture:
        """The components, each with a cycle of its `frequency` (K,)."""
        sums = []
        for tile in self._tiles(mixture):
            white, band = _whitened(mixture, tile)
            waves = band.apply(cycle_columns(tile.t[tile.seen], frequency[tile.components]))
            sums.append(np.hstack([mixture.standardised(tile.components, white), waves]) @ waves.mT)
        return mixture.bordered(np.concatenate(sums)).assuming(**{CycleScan.name: frequency})

    def each[Job, Result](self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """`map`, on all cores unless the series is so long that a scan in each would take too much memory."""
        return in_parallel(work, jobs) if self.sample.rows.values.size < NUMBERS_AT_ONCE else map(work, jobs)

    def _scan(self, mixture: Mixture, tile: _Tile) -> tuple[int, Floats, Picks, Histogram]:
        some, times, (white, band), waves = tile.components, tile.t[tile.seen], _whitened(mixture, tile), None
        if CycleScan.name in mixture.unknowns:
            waves = band.apply(cycle_columns(times, mixture.unknowns[CycleScan.name][some]))
        standardised, gain = mixture.standardised(some, white, waves), partial(mixture.log_gain, some=some)
        regressions = Regressions(standardised, band, mixture.log_weight[some], mixture.squares[some], gain)
        change, slope = self.structure.change, self.structure.bends
        scan = ChangeScan(regressions, tile.t, tile.seen, slope) if change else CycleScan(regressions, times)
        log_mass, picks, histogram = scan.mix()
        return tile.series, log_mass, picks._replace(which=picks.which + some.start), histogram

    def _tiles(self, mixture: Mixture) -> Iterator[_Tile]:
        (values, every, ends), partials = self.sample.rows, mixture.unknowns.get("partials")
        for series, own in mixture.by_series():
            t, seen = self.sample.t[series, : ends[series]], every[series, : ends[series]]
            width = 1 if partials is None else band_width(seen, partials.shape[1])
            size = (values.shape[2] + width) * len(t) * (1 if self.structure.change else 8)
            most = max(1, NUMBERS_AT_ONCE // size // LANES) * LANES if size < NUMBERS_AT_ONCE else 1
            for first in range(own.start, own.stop, most):
                yield _Tile(
                    series,
                    slice(first, min(first + most, own.stop)),
                    t,
                    seen,
                    values[series, : len(t)],
                    self.sample.roots[series, : len(t)][seen],
                    width,
                )


def varying_columns(t: Floats, unknowns: Mapping[str, Floats], slope: bool) -> Floats:
    """(K, m, N): the columns that depend on K components' `unknowns`, at each one's times `t` (K, N)."""
    columns = [np.empty((len(t), 0, t.shape[1]))]
    if CycleScan.name in unknowns:
        columns.append(cycle_columns(t, unknowns[CycleScan.name]))
    if ChangeScan.name in unknowns:
        columns.append(change_column(t, unknowns[ChangeScan.name], slope))
    return np.concatenate(columns, axis=1)


def _whitened(mixture: Mixture, tile: _Tile) -> tuple[Floats, Band]:
    """The tile's columns, whitened, and what does the same to a column that is not yet weighted."""
    if "partials" in mixture.unknowns:
        white, band = whitened(noise_of(mixture.unknowns, tile.components), tile.values, tile.seen, tile.width)
        return white, band if (tile.roots == 1).all() else band.after(tile.roots)
    columns = tile.values.T.compress(tile.seen, axis=1)[None]
    return columns, Band(np.tile(tile.roots, (tile.components.stop - tile.components.start, 1, 1)))
