"""The Kalman filter: what K candidate covariances say of S series, in time linear in their length.

A candidate's gains depend on where the gaps are but not on the values, so series with the same gaps share them, and
covariates go through the filter as y does. A few brief gaps may be bridged, so that more series share: each is taken to
have held just what was predicted of it. That is no longer exact, but costs m operations a row in place of m².
"""

from typing import NamedTuple

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel, inlined, kernel
from posterity.runtime.lanes import LANES, fused, load, magnitude, root, spread, store
from posterity.statespace.riccati import Motion, advance, aligned, assign, begin, follow, observe
from posterity.statespace.system import GAP, NEVER, SEEN, System, kinds_of, learn, workspace

SPANS = 3  # of the errors' sums, each of which forgets at its own rate

# The filter works out the gains of a stride of rows, and takes a bunch of columns at a time through them.
_STRIDE, _BUNCH = 16, 6  # few enough to stay in the fastest cache
_BRIDGED, _MOST_BRIDGED = 3, 0.12  # the longest gap that is bridged, and the greatest share of a series' rows
_WORTH_THREADS = 300_000  # operations on the lanes of one group
_SHARING = 600  # the most columns that share those gains


class Predictions(NamedTuple):
    """What the filter says of C columns of S series. K is padded to a multiple of eight with the last candidate.

    An error is a value less its prediction from the rows before, over that prediction's standard deviation.
    There is none in a gap or where a value sets a flat level. In each span's sums, older rows count for less.
    """

    means: Floats  # (S, C, H, K) of the forecast
    variances: Floats  # (S, H, K)
    squares: Floats  # (S, C, K): the sum of the squared errors, over the first span
    sizes: Floats  # (S, C, SPANS, K): of their absolute values
    log_variances: Floats  # (S, SPANS, K): of the logs of the predictions' variances
    errors: Floats  # (S, C, T, K), if they were kept: 0 where there is none


class _Stride(NamedTuple):
    """What series with the same gaps share, and room to work in."""

    kinds: Ints  # (T,)
    gains: Floats  # (stride, m + 1, 8)
    sharpness: Floats  # (stride, 8): what turns a surprise into an error
    log_variances: Floats  # (stride, 8)
    predicted: Floats  # (bunch, stride, 8)
    covariance: Floats  # (m, m, 8), during a forecast
    cross: Floats  # (m + 1, 8)
    variances: Floats  # (H, 8)


def predict(
    system: System,
    values: Floats,
    ends: Ints,
    horizon: int = 0,
    restarts: Bools = NEVER,
    rates: Floats | float = 0.0,
    keep_errors: bool = False,
    bridging: bool = False,
) -> Predictions:
    """Filter the C columns of each series of `values` (S, C, T) up to its row in `ends` (S,), and forecast from there.

    A row is a gap where column 0 is NaN; elsewhere all columns must be known. Neighbours with the same gaps share their
    gains, so put series in `sharing_order` first. At the values that `restarts` (S, T) marks, a flat level is set
    afresh. A row's weight in each span falls by its `rates` (SPANS,) with each later row.
    """
    count, columns, rows = values.shape
    ends = np.minimum(ends, rows).astype(np.int64)
    loadings, kinds = system.loadings_for(int(ends.max()) + horizon), kinds_of(values[:, 0], restarts, system.flat)
    kinds = bridged(kinds, ends) if bridging else kinds
    shapes = [(columns, horizon), (horizon,), (columns,), (columns, SPANS), (SPANS,), (columns, rows * keep_errors)]
    found = Predictions(*(aligned(count, *shape, len(system.groups) * LANES) for shape in shapes))
    size = loadings.shape[1]
    shapes = [(_STRIDE, size + 1), (_STRIDE,), (_STRIDE,), (_BUNCH, _STRIDE), (size, size), (size + 1,), (horizon,)]
    values, fading = np.require(values, float, ["C", "W"]), np.exp(-np.full(SPANS, rates))

    def run(group: int) -> None:
        stride = _Stride(np.empty(rows, np.int64), *(aligned(*shape, LANES) for shape in shapes))
        space = workspace(system, columns * min(count, max(_SHARING // columns, 1)))
        _filter(*system.groups[group], loadings, values, kinds, ends, fading, group * LANES, found, stride, *space)

    is_long = rows * size * (size + columns * count) > _WORTH_THREADS
    list((in_parallel if is_long else map)(run, range(len(system.groups))))
    return found


def bridged(kinds: Ints, ends: Ints) -> Ints:
    """`kinds` (S, T) with the brief gaps of each series as SEEN, if they are few and it has no others."""
    known, rows = kinds != GAP, np.arange(kinds.shape[1])
    gaps = ~known & (rows < ends[:, None])
    if not gaps.any():
        return kinds
    longest = (gaps * (rows - np.maximum.accumulate(np.where(known, rows, -_BRIDGED - 1), axis=1))).max(axis=1)
    is_bridged = (longest <= _BRIDGED) & (gaps.sum(axis=1) <= _MOST_BRIDGED * ends)
    return np.where(gaps & is_bridged[:, None], SEEN, kinds)


def sharing_order(kinds: Ints, ends: Ints) -> Ints:
    """An order of series that puts those with the same `kinds` (S, T) of row together, shortest first."""
    patterns = np.where(np.arange(kinds.shape[1]) < ends[:, None], kinds ^ SEEN, 0).astype(np.uint8)
    return np.lexsort((ends, patterns.view(f"S{patterns.shape[1]}")[:, 0]))


@inlined
def _gather(kinds: Ints, ends: Ints, first: int, most: int, shared: Ints) -> tuple[int, int]:
    """Take up to `most` series from `first` on, while their gaps agree. Gives the next series, and the latest end."""
    last = 0
    for series in range(first, min(first + most, len(kinds))):
        for row in range(min(last, ends[series])):
            if shared[row] != kinds[series, row]:
                return series, last
        for row in range(last, ends[series]):
            shared[row] = kinds[series, row]
        last = max(last, ends[series])
    return min(first + most, len(kinds)), last


@kernel
def _filter(
    motion: Motion, start: Floats, noise: Floats, loadings: Floats,
    values: Floats, kinds: Ints, ends: Ints, fading: Floats, lane: int, found: Predictions, stride: _Stride,
    covariance: Floats, cross: Floats, gain: Floats, states: Floats,
) -> None:  # fmt: skip
    columns, horizon, size, first = values.shape[1], found.means.shape[2], len(covariance), 0
    while first < len(values):
        after, last = _gather(kinds, ends, first, len(states) // columns, stride.kinds)
        count = (after - first) * columns
        begin(covariance, start, motion)
        observe(covariance, loadings[0], 0, size, cross)
        states[:count].fill(0.0)
        for top in range(0, last + horizon + 1, _STRIDE):
            for row in range(top, min(top + _STRIDE, last + 1)):
                looked = horizon == 0  # series that end together share their variances
                for series in range(first, after):
                    if ends[series] == row:
                        if not looked:
                            _look_ahead(covariance, cross, noise, motion, loadings, row, gain, stride)
                            looked = True
                        for h in range(horizon):
                            store(found.variances, (series, h, lane), load(stride.variances, (h, 0)))
                if row < last:
                    learn(covariance, cross, noise, stride.kinds[row], motion, loadings, row, stride.gains[row - top])
                    _note(stride.kinds[row] == SEEN, row - top, stride)
            for c in range(0, count, _BUNCH):
                bunch = states[c : min(c + _BUNCH, count)]
                _run(bunch, first * columns + c, top, values, ends, horizon, stride, motion, loadings)
                for b in range(len(bunch)):
                    series, column = divmod(first * columns + c + b, columns)
                    _record(series, column, top, ends[series], values, stride, b, fading, lane, found)
        first = after


@inlined
def _look_ahead(
    covariance: Floats, cross: Floats, noise: Floats, motion: Motion, loadings: Floats, row: int, gain: Floats,
    stride: _Stride,
) -> None:  # fmt: skip
    """Set the variances of a forecast from this row on."""
    size = len(covariance)
    assign(stride.covariance, covariance)
    for i in range(size + 1):
        store(stride.cross, (i, 0), load(cross, (i, 0)))
    for h in range(len(stride.variances)):
        store(stride.variances, (h, 0), load(stride.cross, (size, 0)) + load(noise, (0,)))
        loading = loadings[min(row + h + 1, len(loadings) - 1)]
        advance(stride.covariance, stride.cross, noise, h < 0, motion, loading, gain)  # False would compile it again


@inlined
def _note(counted: bool, place: int, stride: _Stride) -> None:
    """Keep what the errors of a row share."""
    size = stride.gains.shape[1] - 1
    store(stride.sharpness, (place, 0), root(load(stride.gains, (place, size, 0))))
    for lane in range(LANES):
        stride.log_variances[place, lane] = -np.log(stride.gains[place, size, lane]) if counted else 0.0


@inlined
def _run(
    bunch: Floats, number: int, top: int, values: Floats, ends: Ints, horizon: int, stride: _Stride,
    motion: Motion, loadings: Floats,
) -> None:  # fmt: skip
    """Predict a stride of rows from `top` on. `bunch` has the states of some columns, from this `number` on."""
    size, columns, stop = len(motion.decay), values.shape[1], 0
    for series in range(number // columns, (number + len(bunch) - 1) // columns + 1):
        stop = max(stop, ends[series] + horizon)
    for row in range(top, min(top + _STRIDE, stop)):
        series, column = number // columns, number % columns
        for b in range(len(bunch)):
            mean = load(bunch, (b, size, 0))
            store(stride.predicted, (b, row - top, 0), mean)
            if row < ends[series] and not np.isnan(values[series, 0, row]):
                store(bunch, (b, size, 0), values[series, column, row] - mean)
            else:
                store(bunch, (b, size, 0), 0.0)
            series, column = (series, column + 1) if column + 1 < columns else (series + 1, 0)
        follow(bunch, stride.gains[row - top], motion, loadings[min(row + 1, len(loadings) - 1)])


@inlined
def _record(
    series: int, column: int, top: int, end: int, values: Floats, stride: _Stride, b: int, fading: Floats,
    lane: int, found: Predictions,
) -> None:  # fmt: skip
    """Add the errors of a stride to a column's sums, and keep its forecasts. Its predictions are the bunch's `b`-th."""
    squares, long = load(found.squares, (series, column, lane)), load(found.sizes, (series, column, 0, lane))
    middling, short = load(found.sizes, (series, column, 1, lane)), load(found.sizes, (series, column, 2, lane))
    for row in range(top, min(top + _STRIDE, end)):
        error = log = spread(0.0)
        if stride.kinds[row] == SEEN and not np.isnan(values[series, 0, row]):
            error = values[series, column, row] - load(stride.predicted, (b, row - top, 0))
            error, log = error * load(stride.sharpness, (row - top, 0)), load(stride.log_variances, (row - top, 0))
        for span in range(SPANS if column == 0 else 0):
            place = series, span, lane
            store(found.log_variances, place, fused(load(found.log_variances, place), fading[span], log))
        if found.errors.shape[2]:
            store(found.errors, (series, column, row, lane), error)
        squares, long = fused(squares, fading[0], error * error), fused(long, fading[0], magnitude(error))
        middling, short = fused(middling, fading[1], magnitude(error)), fused(short, fading[2], magnitude(error))
    store(found.squares, (series, column, lane), squares)
    store(found.sizes, (series, column, 0, lane), long)
    store(found.sizes, (series, column, 1, lane), middling)
    store(found.sizes, (series, column, 2, lane), short)
    for row in range(max(top, end), min(top + _STRIDE, end + found.means.shape[2])):
        store(found.means, (series, column, row - end, lane), load(stride.predicted, (b, row - top, 0)))
