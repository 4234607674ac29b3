"""Running statistics of a series, and what they were at the origin of a forecast.

A track has a value at every step, made only of what was known by then. It follows a chain: every step, or only the like
steps, such as the same hour on the working days before.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from posterity.runtime.compiled import Floats, Ints, inlined, kernel

EVERY_STEP = 0  # the first chain
_MEAN, _RANK, _BLUR, _EARLIER, _MISS, _SIZE, _PRODUCT = range(7)


class Track(NamedTuple):
    number: int
    chain: int = EVERY_STEP
    delay: int = 0  # how many later steps a value of it has seen


class Cases(NamedTuple):
    """Forecasts to be made or learned from, (n,) each, in the order of their series."""

    series: Ints
    origins: Ints  # the last step that is known
    targets: Ints

    def take(self, chosen: Ints) -> Cases:
        return Cases(self.series[chosen], self.origins[chosen], self.targets[chosen])


@dataclass
class Tracks:
    """A recipe for tracks. The first few are the sources, which are given."""

    sources: int = 1
    day: int = 1  # steps in one
    _lags: list[list[int]] = field(default_factory=lambda: [[1] * 8])
    _recipes: list[tuple[int, int, int, int, int, float]] = field(default_factory=list)

    def chain(self, lag: int, days: tuple[int, ...] = (1,) * 7) -> int:
        """A chain that goes back `lag` steps at a time, times the `days` of each weekday from Monday on."""
        self._lags.append([*(lag * count for count in days), lag])
        return len(self._lags) - 1

    def mean(self, of: Track, rate: float, chain: int = EVERY_STEP) -> Track:
        """The mean in which each older value counts 1 − `rate` times as much. At 1 it is the latest value."""
        return Track(self._add(_MEAN, of, of, chain, 0, min(rate, 1 - 1e-6)), chain, of.delay)

    def quantile(self, of: Track, share: float, count: int, chain: int = EVERY_STEP) -> Track:
        """A quantile of the latest `count` values. It can be read, but no track can be made of it."""
        return Track(self._add(_RANK, of, of, chain, count, share), chain, of.delay)

    def blurred(self, of: Track, reach: int) -> Track:
        """A triangular mean of the steps within `reach` on both sides."""
        return Track(self._add(_BLUR, of, of, EVERY_STEP, reach, 0.0), delay=of.delay + reach) if reach else of

    def earlier(self, of: Track) -> Track:
        """What a track was one link of its chain before."""
        return Track(self._add(_EARLIER, of, of, of.chain, 0, 0.0))

    def miss(self, of: Track, forecast: Track) -> Track:
        """A value less what the `forecast` was one link of its chain before."""
        return Track(self._add(_MISS, of, forecast, forecast.chain, 0, 0.0))

    def size(self, of: Track, other: Track | None = None) -> Track:
        """The absolute value, or the lesser of two."""
        return Track(self._add(_SIZE, of, other or of, EVERY_STEP, 0, 0.0))

    def product(self, of: Track, other: Track) -> Track:
        return Track(self._add(_PRODUCT, of, other, EVERY_STEP, 0, 0.0))

    def _add(self, kind: int, of: Track, other: Track, chain: int, reach: int, rate: float) -> int:
        if (recipe := (kind, of.number, other.number, chain, reach, rate)) not in self._recipes:
            self._recipes.append(recipe)
        return self.sources + self._recipes.index(recipe)

    def reader(self, tracks: list[Track]) -> Reader:
        kinds = np.array([recipe[:5] for recipe in self._recipes])
        rates = np.array([recipe[5] for recipe in self._recipes])
        reads = np.array(sorted((each.chain, each.delay, each.number, place) for place, each in enumerate(tracks)))
        return Reader(np.array(self._lags), self.day, kinds, rates, reads)


class Reader(NamedTuple):
    """Reads R tracks: one of every step at the origin, and any other at the last step that is like the target."""

    lags: Ints  # (chains, 8): how far back a link reaches on each weekday, and a seventh of its whole cycle
    day: int
    kinds: Ints
    rates: Floats
    reads: Ints

    def read(self, sources: Floats, starts: Ints, phases: Ints, cases: Cases) -> Floats:
        """(R, n) from `sources` (k, S, G), NaN where nothing was known. `phases` (S,) place step 0 in the week."""
        out, steps = np.empty((len(self.reads), len(cases.series))), int(cases.origins.max(initial=0)) + 1
        tracks, back = (
            np.empty((len(sources) + len(self.kinds) + 1, steps + 32)),
            np.empty((len(self.lags), steps), int),
        )
        _read(*self, sources, starts, phases, *cases, tracks, back, np.empty(out.shape[1], int), out)
        return out


def columns_of(array: Floats, chosen: Ints | slice) -> Floats:
    """Some of the cases along the last axis. Unlike an index, `take` keeps each row contiguous."""
    return array[..., chosen] if isinstance(chosen, slice) else array.take(chosen, axis=-1)


def earlier_like(lags: Ints, day: int, phase: int, count: int) -> Ints:
    """(count,): the step before each on the chain with these `lags` (7,). It is negative where there is none."""
    steps = np.arange(count)
    return np.asarray(steps - lags[(steps + phase) // day % 7])


def running_means(x: Floats, back: Ints, rate: float) -> Floats:
    """`Tracks.mean` of each row of `x` (n, G), along the chain whose links are `back` (G,)."""
    out = np.empty(x.shape)
    _running_means(np.ascontiguousarray(x), back, float(rate), out, np.empty(x.shape[1]))
    return out


@kernel
def _running_means(x: Floats, back: Ints, rate: float, out: Floats, weights: Floats) -> None:
    for row in range(len(x)):
        _running_mean(x[row], back, rate, x.shape[1], out[row], weights)


@kernel
def _read(
    lags: Ints, day: int, kinds: Ints, rates: Floats, reads: Ints, sources: Floats, starts: Ints, phases: Ints,
    series: Ints, origins: Ints, targets: Ints, tracks: Floats, back: Ints, places: Ints, out: Floats,
) -> None:  # fmt: skip
    first, linked, scratch = 0, -1, tracks[len(tracks) - 1]
    while first < len(series):
        s, stop, count = series[first], first, 0
        while stop < len(series) and series[stop] == s:
            count, stop = max(count, origins[stop] + 1 - starts[s]), stop + 1
        phase = (phases[s] + starts[s]) % (7 * day) if day > 1 else 0
        if phase != linked:
            _link(lags, day, phase, back)
            linked = phase
        for source in range(len(sources)):
            for t in range(count):
                tracks[source, t] = sources[source, s, starts[s] + t]
        for k in range(len(kinds)):
            _make(kinds[k], rates[k], tracks, back[kinds[k, 3]], count, tracks[len(sources) + k], scratch)
        for r in range(len(reads)):
            chain, delay, track, k = reads[r, 0], reads[r, 1], reads[r, 2], reads[r, 2] - len(sources)
            for i in range(first, stop if r == 0 or chain != reads[r - 1, 0] or delay != reads[r - 1, 1] else first):
                places[i] = _last_like(lags[chain], day, phase, targets[i] - starts[s], origins[i] - starts[s] - delay)
            for i in range(first, stop):
                t = places[i]
                if t >= 0 and tracks[track, t] == np.inf:  # a quantile is worked out only where it is read
                    tracks[track, t] = _rank(tracks[kinds[k, 1]], back[chain], t, kinds[k, 4], rates[k], scratch)
                out[reads[r, 3], i] = tracks[track, t] if t >= 0 else np.nan
        first = stop


@inlined
def _link(lags: Ints, day: int, phase: int, back: Ints) -> None:
    for t in range(back.shape[1]):
        weekday = (t + phase) // day % 7
        for chain in range(len(lags)):
            back[chain, t] = t - lags[chain, weekday]


@inlined
def _last_like(lags: Ints, day: int, phase: int, target: int, known: int) -> int:
    if lags[7] == 1:
        return int(known)
    if lags[0] == lags[1]:
        return int(target - (target - known + lags[0] - 1) // lags[0] * lags[0])
    target -= (target - known - 1) // (7 * lags[7]) * (7 * lags[7])
    while target > known:
        target -= lags[(target + phase) // day % 7]
    return int(target)


@inlined
def _make(kind: Ints, rate: float, tracks: Floats, back: Ints, count: int, out: Floats, scratch: Floats) -> None:
    x, other, reach = tracks[kind[1]], tracks[kind[2]], kind[4]
    if kind[0] == _MEAN:
        _running_mean(x, back, rate, count, out, scratch)
    elif kind[0] == _RANK:
        for t in range(count):
            out[t] = np.inf
    elif kind[0] == _BLUR:
        for t in range(count):
            total = weight = 0.0
            for near in range(max(t - reach, 0), min(t + reach + 1, count)):
                if not np.isnan(x[near]):
                    total, weight = total + (reach + 1 - abs(near - t)) * x[near], weight + (reach + 1 - abs(near - t))
            out[t] = total / weight
    elif kind[0] == _EARLIER:
        for t in range(count):
            out[t] = x[back[t]] if back[t] >= 0 else np.nan
    elif kind[0] == _MISS:
        for t in range(count):
            out[t] = x[t] - other[back[t]] if back[t] >= 0 else np.nan
    elif kind[0] == _SIZE:
        for t in range(count):
            out[t] = abs(other[t]) if abs(other[t]) < abs(x[t]) else abs(x[t])
    else:
        for t in range(count):
            out[t] = x[t] * other[t]


@inlined
def _running_mean(x: Floats, back: Ints, rate: float, count: int, out: Floats, weights: Floats) -> None:
    """The exponentially weighted mean along a chain, carried over gaps."""
    for t in range(np.uint64(count)):
        mean, weight = np.nan, 0.0
        if back[t] >= 0:
            mean, weight = out[np.uint64(back[t])], weights[np.uint64(back[t])] * (1 - rate)
        if np.isnan(x[t]):
            out[t], weights[t] = mean, weight
        else:
            out[t], weights[t] = x[t] if weight == 0 else mean + (x[t] - mean) * (1 / (weight + 1)), weight + 1


@inlined
def _rank(x: Floats, back: Ints, t: int, most: int, share: float, ordered: Floats) -> float:
    count = 0
    for _ in range(3 * most):
        value = x[t]
        if not np.isnan(value):
            for i in range(count):
                ordered[i], value = min(ordered[i], value), max(ordered[i], value)
            ordered[count], count = value, count + 1
        t = back[t]
        if t < 0 or count == most:
            break
    if count == 0:
        return np.nan
    below = int(share * (count - 1))
    return float(ordered[below] + (share * (count - 1) - below) * (ordered[min(below + 1, count - 1)] - ordered[below]))
