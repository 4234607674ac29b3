"""Charts of one series over time. Each takes tables whose first column is the time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import polars as pl

from posterity.presentation.charts.marks import SLICES, band, boxes, chart, extent, heights, line, strokes, within_reach
from posterity.presentation.charts.picture import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Band,
    Chart,
    Dots,
    Mark,
    Rule,
    Style,
)
from posterity.runtime.compiled import Floats

DATA = Style(INK, "Data", 1.2)
LEFT_OUT = Style(GREY, "Left out of the fit", 1.0)
EARLIER_FIT = Style(BLUE, "Fit before the start", 1.1, dashed=True)
GUIDE = Style(GREY, width=0.8)
BOUNDARY = replace(GUIDE, dashed=True)
CHANCE = Style(GREY, "Where 95% of independent noise lies", opacity=0.22)

_FEW_POINTS = 70  # each then has a dot
_PAUSE = 10  # usual spacings
_FEW_STEPS = 3  # too few to make a fan: each is a box


def fan(
    past: pl.DataFrame, ahead: pl.DataFrame, *, separate: bool = False, of: str = "new value", slices: int = SLICES
) -> Chart:
    """A forecast after its history.

    `past` has `actual`, and may have `left_out` and the fitted `curve`. `ahead` has `median` and pairs like `lower_80`
    and `upper_80`. Steps that are `separate`, as totals are, get a box each.
    """
    axis = Axis.of(past[:, 0], ahead[:, 0])
    before, x, median = axis.place(past[:, 0]), axis.place(ahead[:, 0]), numbers(ahead, "median")
    step = float(np.median(np.diff(both))) if len(both := np.r_[before[-3:], x]) > 1 else 1.0
    width = 0.7 * step if separate or len(x) <= _FEW_STEPS else None
    bands = forecast_bands(x, ahead, of, width, slices)
    style = Style(BLUE, "Median forecast", 1.9)
    middle = [strokes(x - width / 2, x + width / 2, median, style)] if width else line(x, median, style, slices)
    data = data_marks(before, past, slices)
    curve = line(before, numbers(past, "curve"), Style(BLUE, "Fitted curve", 1.0, dashed=True), slices)
    origin = [Rule((before[-1] + x[0]) / 2, BOUNDARY, upright=True)] if len(before) else []
    first = extent([ahead[0, 1:].to_numpy().astype(float)])
    history = extent([np.array(heights([*data, *curve])), median[:1]]) if len(before) > _FEW_STEPS and data else first
    # The history must stay readable, however fast the bounds or even the median grow.
    bounds = within_reach(heights(bands), within_reach(heights(middle), history, 4), 2)
    y_range = extent([np.array([*bounds, *within_reach(first, history, 10), *(heights(data) if data else ())])])
    drawn = chart([*origin, *bands, *curve, *middle, *data], axis, y_range)
    return replace(drawn, span=(np.r_[before, x][0], x[-1]))


def forecast_bands(x: Floats, ahead: pl.DataFrame, of: str, width: float | None, slices: int = SLICES) -> list[Mark]:
    """A band for each pair of bounds, the widest first and palest; or boxes, if they are given a width."""
    levels = sorted((name.removeprefix("lower_") for name in ahead.columns[1:] if name.startswith("lower_")), key=float)
    marks: list[Mark] = []
    for depth, level in enumerate(reversed(levels)):
        bounds = numbers(ahead, f"lower_{level}"), numbers(ahead, f"upper_{level}")
        style = Style(BLUE, f"{level}% interval of a {of}", opacity=0.19, key_opacity=1 - 0.81 ** (depth + 1))
        marks.append(boxes(x, *bounds, width, style) if width else band(x, *bounds, style, slices))
    return marks


def fitted(
    table: pl.DataFrame, level: float, draws: Sequence[tuple[Floats, Floats]] = (), slices: int = SLICES
) -> Chart:
    """`actual` under the curve's `estimate`, `lower` and `upper`, and under other curves drawn from the posterior."""
    axis = Axis.of(table[:, 0])
    x = axis.place(table[:, 0])
    style = Style(
        BLUE, f"{len(draws):,} curves from the posterior", 0.6, min(0.6, 0.05 + 8 / (len(draws) or 1)), key_opacity=0.8
    )
    drawn = [mark for draw in draws for mark in line(*draw, style, slices)]
    interval, *median = curve_marks(x, table, f"{100 * level:g}% interval of the curve", "Fitted curve", slices, ORANGE)
    data = data_marks(x, table, slices, as_dots=True)
    core = within_reach(heights(median), heights(data), 4)
    return chart([interval, *data, *drawn, *median], axis, within_reach(heights([interval, *drawn]), core, 1))


def banded(table: pl.DataFrame, interval: str, middle: str = "Median") -> Chart:
    """`estimate` between `lower` and `upper`, which get these labels."""
    axis = Axis.of(table[:, 0])
    marks = curve_marks(axis.place(table[:, 0]), table, interval, middle)
    low, high = heights(marks)
    guide = [Rule(0, GUIDE)] if low < 0 < high else []
    typical = extent([np.array(heights([*marks[1:], *guide])), _typical_bounds(table)])
    return chart([*guide, *marks], axis, within_reach((low, high), typical, 2))


def curve_marks(
    x: Floats, table: pl.DataFrame, interval: str, middle: str, slices: int = SLICES, colour: str = BLUE
) -> list[Mark]:
    """The band from `lower` to `upper`, and then the line of `estimate`."""
    return [
        band(x, numbers(table, "lower"), numbers(table, "upper"), Style(BLUE, interval, opacity=0.22), slices),
        *line(x, numbers(table, "estimate"), Style(colour, middle, 1.5), slices),
    ]


def data_marks(x: Floats, table: pl.DataFrame, slices: int = SLICES, *, as_dots: bool = False) -> list[Mark]:
    """`actual` and `left_out`. Dots keep out of the way of a curve that runs through them, until they merge."""
    left_out = line(x, numbers(table, "left_out"), LEFT_OUT, slices)
    # A night, or a pause among times on no grid, is a gap that has no rows.
    spacing = np.diff(x)
    pauses = np.flatnonzero(spacing > _PAUSE * np.median(spacing if len(spacing) else 0)) + 1
    x, y = np.insert(x, pauses, x[pauses]), np.insert(numbers(table, "actual"), pauses, np.nan)
    known = np.isfinite(y)
    crowding = len(x) * SLICES / slices
    if as_dots and crowding <= 2 * SLICES:
        return [*left_out, Dots(x[known], y[known], replace(DATA, width=3.6 if crowding < 200 else 2.2))]
    if as_dots:
        return [*left_out, *line(x, y, replace(DATA, width=0.6, opacity=0.45), slices)]
    dots = [Dots(x[known], y[known], Style(INK, width=3.2))] if crowding <= _FEW_POINTS and known.any() else []
    return [*left_out, *dots, *line(x, y, DATA, slices)]


def numbers(table: pl.DataFrame, name: str) -> Floats:
    """A column with NaN for its nulls; all NaN if there is none."""
    return table[name].cast(pl.Float64).to_numpy() if name in table else np.full(len(table), np.nan)


def _typical_bounds(table: pl.DataFrame) -> Floats:
    return table.select(pl.col("lower", "upper").median()).to_numpy().astype(float)


def trend(table: pl.DataFrame, interval: str) -> Chart:
    """`actual`, under a line's `estimate`, `lower` and `upper`."""
    axis = Axis.of(table[:, 0])
    x = axis.place(table[:, 0])
    bounds, data = curve_marks(x, table, interval, "")[0], data_marks(x, table)
    middle = line(x, numbers(table, "estimate"), Style(BLUE, "Trend", 2.2))
    return chart([bounds, *data, *middle], axis, within_reach(heights([bounds, *middle]), heights(data), 1))


def departure(past: pl.DataFrame, ahead: pl.DataFrame, interval: str) -> Chart:
    """`actual` throughout, the `fit` before a start, then the `estimate`, `lower` and `upper` expected."""
    data = pl.concat([past, ahead[:, :2]], how="diagonal")
    axis = Axis.of(data[:, 0])
    x = axis.place(data[:, 0])
    expected = curve_marks(x[len(past) :], ahead, interval, "Expected without it")
    start = Rule(x[len(past) - 1 : len(past) + 1].mean(), BOUNDARY, upright=True)
    actual = data_marks(x, data)
    fit = line(x[: len(past)], numbers(past, "fit"), EARLIER_FIT)
    return chart([start, *expected, *actual, *fit], axis, within_reach(heights(expected), heights(actual), 3))


def effect(past: pl.DataFrame, ahead: pl.DataFrame, placebos: Sequence[pl.DataFrame], interval: str) -> Chart:
    """What any `fit` missed of `actual` before a start; then an effect with its band, over the placebos'."""
    axis = Axis.of(past[:, 0], ahead[:, 0])
    before, x = axis.place(past[:, 0]), axis.place(ahead[:, 0])
    guides = [Rule(0, GUIDE), Rule((before[-1] + x[0]) / 2, BOUNDARY, upright=True)]
    missed = line(before, numbers(past, "actual") - numbers(past, "fit"), Style(INK, width=0.9))
    style = Style(GREY, "Placebos: the other series", 0.7, 0.5, key_opacity=0.9)
    others = [mark for each in placebos for mark in line(axis.place(each[:, 0]), numbers(each, "estimate"), style, 200)]
    band, *middle = curve_marks(x, ahead, interval, "Effect", colour=ORANGE)
    typical = extent([np.array(heights([*middle, *missed, guides[0]])), _typical_bounds(ahead)])
    marks = [*guides, band, *others, *missed, *middle]
    return chart(marks, axis, within_reach(heights(marks), typical, 1))


def lines(times: pl.Series, series: Mapping[str, Floats]) -> Chart:
    """A named line in its own colour for each of the `series`, against zero."""
    axis = Axis.of(times)
    styles = (Style(colour, name) for name, colour in zip(series, cycle(PALETTE)))
    marks = [
        mark for y, style in zip(series.values(), styles, strict=True) for mark in line(axis.place(times), y, style)
    ]
    return chart([Rule(0, GUIDE), *marks], axis)


def simulated(table: pl.DataFrame, replicates: Floats) -> Chart:
    """`actual`, over the range that holds 95% of the `replicates` (N, T) at each time, and over one of those."""
    axis = Axis.of(table[:, 0])
    x = axis.place(table[:, 0])
    lower, upper = np.quantile(replicates, [0.025, 0.975], axis=0)
    shade = band(x, lower, upper, Style(BLUE, "95% of the simulations", opacity=0.22))
    few = line(x, replicates[0], Style(ORANGE, "One simulation", 0.8, 0.8))
    data = data_marks(x, table)
    return chart([shade, *few, *data], axis, within_reach(heights([shade, *few]), heights(data), 1))


def tracks(past: pl.DataFrame, models: Sequence[pl.DataFrame]) -> Chart:
    """`actual`, and in a colour for each model its `median` forecasts from each `cutoff`."""
    axis = Axis.of(past[:, 0])
    data = data_marks(axis.place(past[:, 0]), past)
    forecasts = [
        mark
        for table, colour in zip(models, cycle(PALETTE))
        for track in table.partition_by("cutoff")
        for mark in line(axis.place(track[:, 0]), numbers(track, "median"), Style(colour, "", 1.4, 0.75), SLICES // 8)
    ]
    return chart([*data, *forecasts], axis, within_reach(heights(forecasts), heights(data), 1))


def residuals(table: pl.DataFrame) -> Chart:
    """`residual`, against the range that holds 95% of a standard normal."""
    axis = Axis.of(table[:, 0])
    x = axis.place(table[:, 0])
    usual = Band(x[[0, -1]], np.full(2, -1.96), np.full(2, 1.96), CHANCE)
    return chart([usual, Rule(0, GUIDE), *line(x, numbers(table, "residual"), Style(BLUE, width=1.2))], axis)
