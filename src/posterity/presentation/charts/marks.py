"""From columns of any length to marks that are quick to draw, and to the ranges that show them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from posterity.presentation.charts.picture import Axis, Band, Chart, Dots, Line, Mark, Range, Rule, Style
from posterity.runtime.compiled import Floats, Ints

SLICES = 800  # across a chart: about one for each pixel
_BUSY = 70  # a line that travels its own height more often than this is drawn finer, or it would clot
_LARGEST = 1e300  # so that the width of a range is finite


def line(x: Floats, y: Floats, style: Style, slices: int = SLICES) -> list[Mark]:
    """A line with its gaps. A point between two gaps, which no line would show, is a dot."""
    x, y = thinned(x, y, slices)
    if np.nansum(np.abs(np.diff(y.clip(-_LARGEST, _LARGEST)))) > _BUSY * _width(extent([y])) * slices / SLICES:
        style = replace(style, width=min(style.width, 0.8))
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots = [Dots(x[alone], y[alone], replace(style, label="", width=2 * style.width))] if alone.any() else []
    return [*dots, Line(x, y, style)] if known.any() else []


def thinned(x: Floats, y: Floats, slices: int = SLICES) -> tuple[Floats, Floats]:
    """The least and the greatest y in each slice of x, which look the same as all. A slice with none is a gap."""
    if len(x) <= 2 * slices:
        return x, y
    starts, stops = _slices(x, slices)
    low, high = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    falls = y[starts] > y[stops]
    return _woven(x[starts], x[stops]), _woven(np.where(falls, high, low), np.where(falls, low, high))


def band(x: Floats, lower: Floats, upper: Floats, style: Style, slices: int = SLICES) -> Band:
    """A band that holds the given one."""
    if len(x) <= slices:
        return Band(x, lower, upper, style)
    starts, stops = _slices(x, slices)
    middle = np.r_[x[0], (x[starts] + x[stops])[1:-1] / 2, x[-1]]
    return Band(middle, np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts), style)


def boxes(x: Floats, lower: Floats, upper: Floats, width: float, style: Style) -> Band:
    """An upright box at each x."""
    gap = np.full(len(x), np.nan)
    sides = _woven(x - width / 2, x + width / 2, x + width / 2)
    return Band(sides, _woven(lower, lower, gap), _woven(upper, upper, gap), style)


def strokes(left: Floats, right: Floats, y: Floats, style: Style) -> Line:
    """A level stroke at each y."""
    return Line(_woven(left, right, right), _woven(y, y, np.full(len(y), np.nan)), style)


def extent(arrays: Iterable[Floats]) -> Range:
    """The least and the greatest of the finite numbers; 0 and 0 if there are none."""
    numbers = np.concatenate([np.empty(0), *(each[np.isfinite(each)] for each in arrays)]).clip(-_LARGEST, _LARGEST)
    return (float(numbers.min()), float(numbers.max())) if len(numbers) else (0.0, 0.0)


def heights(marks: Iterable[Mark]) -> Range:
    """How low and how high the marks reach."""

    def of(mark: Mark) -> Floats:
        if isinstance(mark, Rule):
            return np.array([] if mark.upright else [mark.at])
        return np.r_[mark.lower, mark.upper] if isinstance(mark, Band) else mark.y

    return extent(map(of, marks))


def within_reach(wanted: Range, core: Range, times: float) -> Range:
    """As much of `wanted` as lies within so many `times` the width of `core` from it."""
    reach = times * _width(core)
    return max(min(wanted[0], core[0]), core[0] - reach), min(max(wanted[1], core[1]), core[1] + reach)


def chart(marks: Sequence[Mark], axis: Axis, y_range: Range | None = None, *, x_range: Range | None = None) -> Chart:
    """The marks with a margin around them, or around the given ranges."""
    x_range = _padded(x_range or extent(mark.x for mark in marks if not isinstance(mark, Rule)), 0.012)
    y_range = _padded(y_range or heights(marks), 0.05)
    # Far outside the chart, a bound of 1e300 would overflow what draws it.
    (left, right), (low, high) = (within_reach((-np.inf, np.inf), each, 100) for each in (x_range, y_range))

    def held(mark: Mark) -> Mark:
        if isinstance(mark, Band):
            return replace(mark, lower=mark.lower.clip(low, high), upper=mark.upper.clip(low, high))
        return mark if isinstance(mark, Rule) else replace(mark, x=mark.x.clip(left, right), y=mark.y.clip(low, high))

    return Chart([held(mark) for mark in marks], axis, x_range, y_range)


def _padded(ends: Range, fraction: float) -> Range:
    margin = _width(ends) * (1 if _is_flat(ends) else fraction)
    return ends[0] - margin, ends[1] + margin


def _width(ends: Range) -> float:
    return (abs(ends[0]) / 10 or 1.0) if _is_flat(ends) else ends[1] - ends[0]


def _is_flat(ends: Range) -> bool:
    return ends[1] - ends[0] <= 1e-13 * abs(ends[0])


def _slices(x: Floats, count: int) -> tuple[Ints, Ints]:
    """The first and the last row of each slice of the sorted x that has any."""
    starts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], count, endpoint=False)))
    return starts, np.r_[starts[1:], len(x)] - 1


def _woven(*strands: Floats) -> Floats:
    return np.column_stack(strands).ravel()
