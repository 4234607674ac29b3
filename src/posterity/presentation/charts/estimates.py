"""Charts that do not run over time: intervals side by side, densities, scores and checks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import polars as pl

from posterity.presentation.charts.marks import band, boxes, chart, extent, line, strokes, within_reach
from posterity.presentation.charts.over_time import BOUNDARY, CHANCE, DATA, GUIDE, numbers
from posterity.presentation.charts.picture import (
    BLUE,
    GREEN,
    GREY,
    INK,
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

_NEIGHBOURS = 5  # shown on each side of a posterior, however sharp it is
_NORMAL_REACH = 4.5  # standard deviations


def intervals(
    names: Sequence[str], table: pl.DataFrame, level: float, label: str = "", middle: str = "Median"
) -> Chart:
    """A named row for each `estimate` with its `lower` and `upper` bound, against a line at zero."""
    estimate, lower, upper = (numbers(table, name) for name in ("estimate", "lower", "upper"))
    y = np.arange(len(names), dtype=np.float64)[::-1]
    marks: list[Mark] = [
        Rule(0, GUIDE, upright=True),
        strokes(lower, upper, y, Style(BLUE, f"{100 * level:g}% interval", 5, 0.35)),
        Dots(estimate, y, Style(BLUE, middle, 6)),
    ]
    core = extent([estimate, np.array([0, np.median(lower), np.median(upper)])])
    drawn = chart(marks, Axis(label), x_range=within_reach(extent([lower, upper]), core, 3))
    return replace(drawn, y_range=(-0.4, len(y) - 0.35), rows=list(names)[::-1], height=0.2 + 0.065 * len(y))


def bars(names: Sequence[str], counts: Mapping[str, Floats], label: str) -> Chart:
    """A named row of bars from zero. Each set of `counts` lies over the one before, and is darker."""
    y = np.arange(len(names), dtype=np.float64)[::-1]
    marks = [
        strokes(0 * each, np.where(each > 0, each, np.nan), y, Style(BLUE, name, 7, depth / len(counts) * 0.8))
        for depth, (name, each) in enumerate(counts.items(), 1)
    ]
    drawn = chart(marks, Axis(label, whole=True))
    return replace(drawn, y_range=(-0.4, len(y) - 0.35), rows=list(names)[::-1], height=0.2 + 0.065 * len(y))


def quantiles(values: Floats, replicates: Floats, label: str) -> Chart:
    """The quantiles of `values` (n,), against the range that holds 95% of those of `replicates` (N, n)."""
    percents = np.linspace(0, 100, min(len(values), 201))
    lower, upper = np.quantile(np.percentile(replicates, percents, axis=1), [0.025, 0.975], axis=1)
    shade = band(percents, lower, upper, Style(BLUE, "95% of the simulations", opacity=0.22))
    data = line(percents, np.percentile(values, percents), DATA)
    y_range = within_reach(extent([lower, upper]), extent([values]), 1)
    return replace(chart([shade, *data], Axis("percent of the values that are lower"), y_range), y_label=label)


def density(
    axis: Axis, x: Floats, height: Floats, interval: Floats, bulk: Floats, level: float, *, discrete: bool = False
) -> Chart:
    """A posterior around its `bulk` (2,), as a share of its peak, with its `interval` (2,) shaded."""
    margin = (bulk[1] - bulk[0]) / 4
    first, last = np.searchsorted(x, [bulk[0] - margin, bulk[1] + margin])
    near = slice(max(first - _NEIGHBOURS, 0), last + _NEIGHBOURS + 1)
    x, height = x[near], height[near] / height[near].max()
    if discrete and len(x) > 1:  # each value is a bar
        half = np.diff(x).min() / 2
        x, height, interval = (
            np.add.outer(x, [-half, half]).ravel(),
            height.repeat(2),
            interval + np.array([-1.01, 1.01]) * half,
        )
    within = (interval[0] <= x) & (x <= interval[1])
    shade = Style(GREEN, f"{100 * level:g}% of the posterior", opacity=0.3)
    marks = [band(x[within], 0 * x[within], height[within], shade), *line(x, height, Style(GREEN))]
    return replace(chart(marks, axis), y_range=(0, 1.06), y_label="of the peak", height=0.45)


def by_step(scores: Mapping[str, Floats], baseline: str, nominal: float | None = None) -> Chart:
    """A line of scores at steps 1, 2, … for each model. Scores that are shares have a `nominal` one to meet."""
    marks: list[Mark] = [] if nominal is None else [Rule(100 * nominal, Style(INK, "As promised", 0.9, dashed=True))]
    colours = cycle(PALETTE)
    styles = {name: Style(GREY, name) if name == baseline else Style(next(colours), name, 1.9) for name in scores}
    for name, each in reversed(list(scores.items())):
        marks += line(_from_one(each), each if nominal is None else 100 * each, styles[name])
    low, high = extent(scores.values())
    y_range = (0, high) if nominal is None else (min(100 * low, 100 * nominal - 20), 100)
    steps = max(map(len, scores.values()))
    return replace(chart(marks, Axis("steps ahead", whole=True), y_range, x_range=(0.7, steps + 0.3)), height=0.6)


def correlations(values: Floats, count: int) -> Chart:
    """The autocorrelations at lags 1, 2, … of `count` residuals, against those that chance would give."""
    lags, chance = _from_one(values), np.full(2, 1.96 / np.sqrt(max(count, 1)))
    marks: list[Mark] = [
        Band(np.array([0.3, len(lags) + 0.7]), -chance, chance, CHANCE),
        Rule(0, GUIDE),
        boxes(lags, 0 * values, values, 0.6, Style(BLUE)),
    ]
    return chart(marks, Axis("lag, in steps", whole=True), extent([values, -chance, chance, np.array([-0.25, 0.25])]))


def histogram(residuals: Floats) -> Chart:
    """The percent of standardised residuals in each bin, against a normal's. The outer bins hold all beyond."""
    bins = int(np.clip(2 * np.sqrt(len(residuals)), 9, 45)) | 1
    counts, edges = np.histogram(residuals.clip(-_NORMAL_REACH, _NORMAL_REACH), bins, (-_NORMAL_REACH, _NORMAL_REACH))
    width, x = edges[1] - edges[0], np.linspace(-_NORMAL_REACH, _NORMAL_REACH, 91)
    shares = 100 * counts / max(len(residuals), 1)
    bars = boxes(edges[1:] - width / 2, 0 * shares, shares, 0.88 * width, Style(BLUE, opacity=0.55))
    normal = line(
        x,
        100 * width * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),
        replace(BOUNDARY, colour=INK, width=1.1, label="Normal distribution"),
    )
    return chart([bars, *normal], Axis("standard deviations"))


def _from_one(values: Floats) -> Floats:
    return np.arange(1, len(values) + 1, dtype=np.float64)
