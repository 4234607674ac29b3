"""Giving parts a change or a cycle: each series' candidates go through a scan, a few at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from posterity.models.mixed.regression import NUMBERS_AT_ONCE, Sample, noise_of
from posterity.regression.mixtures.band import Band, band_width, whitened
from posterity.regression.mixtures.components import Parts
from posterity.regression.mixtures.scans import (
    ChangeScan,
    CycleScan,
    Histogram,
    Picks,
    Regressions,
    change_column,
    cycle_columns,
)
from posterity.runtime.compiled import Bools, Floats, Job, Result, in_parallel
from posterity.runtime.lanes import LANES
from posterity.terms import Changepoint


class Weighed(NamedTuple):
    """What became of K candidates."""

    log_mass: Floats  # (K,), over all changes or cycles
    parts: Parts
    histograms: Mapping[int, list[Histogram]]  # by series: pieces of the whole posterior of what was scanned


class _Tile(NamedTuple):
    """Few enough of one series' candidates to scan at once, with its T rows, of which n are seen."""

    series: int
    parts: slice
    t: Floats  # (T,)
    seen: Bools  # (T,)
    values: Floats  # (T, p + 1)
    width: int  # of the noise's band


@dataclass(frozen=True, eq=False)
class Scanner:
    """It scans for the change if there is one, and otherwise for a cycle."""

    sample: Sample
    change: Changepoint | None

    @property
    def name(self) -> str:
        """That of the unknown."""
        return ChangeScan.name if self.change else CycleScan.name

    def scan(self, parts: Parts) -> Weighed:
        """Each tile of the parts gives new ones, which have a value of the unknown each."""
        results = self.each(partial(self._scan, parts), self._tiles(parts))
        series, log_mass, picked, wholes = zip(*results, strict=True)
        picks, histograms = Picks(*map(np.concatenate, zip(*picked, strict=True))), defaultdict(list)
        for s, whole in zip(series, wholes, strict=True):
            histograms[s].append(whole)
        chosen = parts.take(picks.which).bordered(picks.sums).assuming(**{self.name: picks.values})
        return Weighed(np.concatenate(log_mass), replace(chosen, log_weight=picks.log_weight), histograms)

    def with_cycle(self, parts: Parts, frequency: Floats) -> Parts:
        """The parts, each with a cycle of its `frequency` (K,)."""
        sums = []
        for tile in self._tiles(parts):
            white, band = _whitened(parts, tile)
            waves = band.apply(cycle_columns(tile.t[tile.seen], frequency[tile.parts]))
            sums.append(np.hstack([parts.standardised(tile.parts, white), waves]) @ waves.mT)
        return parts.bordered(np.concatenate(sums)).assuming(**{CycleScan.name: frequency})

    def each(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """`map`, on all cores unless the series is so long that a scan in each would take too much memory."""
        return in_parallel(work, jobs) if self.sample.rows.values.size < NUMBERS_AT_ONCE else map(work, jobs)

    def _scan(self, parts: Parts, tile: _Tile) -> tuple[int, Floats, Picks, Histogram]:
        some, times, (white, band), waves = tile.parts, tile.t[tile.seen], _whitened(parts, tile), None
        if CycleScan.name in parts.unknowns:
            waves = band.apply(cycle_columns(times, parts.unknowns[CycleScan.name][some]))
        standardised, df = parts.standardised(some, white, waves), self.sample.df[tile.series]
        regressions = Regressions(standardised, band, parts.log_weight[some], parts.squares[some], df)
        slope = is_slope(self.change)
        scan = ChangeScan(regressions, tile.t, tile.seen, slope) if self.change else CycleScan(regressions, times)
        log_mass, picks, histogram = scan.mix()
        return tile.series, log_mass, picks._replace(which=picks.which + some.start), histogram

    def _tiles(self, parts: Parts) -> Iterator[_Tile]:
        (values, every, ends), partials = self.sample.rows, parts.unknowns.get("partials")
        for series, own in parts.by_series():
            t, seen = self.sample.t[series, : ends[series]], every[series, : ends[series]]
            width = 1 if partials is None else band_width(seen, partials.shape[1])
            size = (values.shape[2] + width) * len(t) * (1 if self.change else 8)
            most = max(1, NUMBERS_AT_ONCE // size // LANES) * LANES if size < NUMBERS_AT_ONCE else 1
            for first in range(own.start, own.stop, most):
                yield _Tile(series, slice(first, min(first + most, own.stop)), t, seen, values[series, : len(t)], width)


def is_slope(change: Changepoint | None) -> bool:
    return change is not None and change.kind == "slope"


def varying_columns(t: Floats, unknowns: Mapping[str, Floats], slope: bool) -> Floats:
    """(K, m, N): the columns that depend on K parts' `unknowns`, at each one's times `t` (K, N)."""
    columns = [np.empty((len(t), 0, t.shape[1]))]
    if CycleScan.name in unknowns:
        columns.append(cycle_columns(t, unknowns[CycleScan.name]))
    if ChangeScan.name in unknowns:
        columns.append(change_column(t, unknowns[ChangeScan.name], slope))
    return np.concatenate(columns, axis=1)


def _whitened(parts: Parts, tile: _Tile) -> tuple[Floats, Band]:
    if "partials" in parts.unknowns:
        return whitened(noise_of(parts.unknowns, tile.parts), tile.values, tile.seen, tile.width)
    columns = tile.values.T.compress(tile.seen, axis=1)[None]
    return columns, Band(np.ones((tile.parts.stop - tile.parts.start, 1, columns.shape[2])))
