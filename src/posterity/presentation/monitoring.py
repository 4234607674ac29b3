"""Anomalies and filled gaps, in words and in pictures."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.execution.loop import Run
from posterity.monitoring.anomalies import Verdicts
from posterity.monitoring.filling import filled
from posterity.presentation.charts import over_time
from posterity.presentation.charts.marks import SLICES, band, boxes, chart, heights, line, within_reach
from posterity.presentation.charts.picture import BLUE, ORANGE, Axis, Chart, Dots, Mark, Picture, Style
from posterity.presentation.forecast_pictures import MULTIPLE_SLICES, MULTIPLES, each_series, observed, small, unkeyed
from posterity.presentation.reports.page import Grid
from posterity.presentation.wording import chart_title, range_text, rounded, titled, when_text
from posterity.runtime.text import count_text, number_text, time_text

_MOST_MARKED = 300  # anomalies in one chart
_MOST_LISTED = 12
_LEAST_CONTEXT, _MOST_CONTEXT = 60, 500  # rows before those that were judged


def anomalies_text(verdicts: Verdicts) -> str:
    """How many there are, how many chance would give, and the most surprising."""
    panel, found, judged = verdicts.panel, verdicts.found, int(verdicts.judged.sum())
    count, interval = len(found.series), f"{100 * verdicts.level:.10g}% interval"
    if not judged:
        return "There is no value that can be judged."
    if not count:
        return f"There is no anomaly among {count_text(judged, 'value')}: each lies within its {interval}."
    worst = int(verdicts.found.worst_first()[0])
    (actual, median, lower, upper, _), series = found.numbers[worst], int(found.series[worst])
    among = f", in {len(np.unique(found.series)):,} of {len(panel):,} series" if len(panel) > 1 else ""
    place = when_text(panel.calendar.times(found.steps[[worst]])[0], panel)
    place += f", for {panel.label(series)}" if len(panel) > 1 else ""
    return (
        f"{count:,} of {count_text(judged, 'value')} {'lies outside its' if count == 1 else 'lie outside their'} "
        f"{interval}{among}, where chance would put {number_text((1 - verdicts.level) * judged, 1)}. "
        f"The most surprising is at {place}: {rounded(actual, upper - lower)}, where "
        f"{rounded(median, upper - lower)} was expected."
    )


def unjudged_text(verdicts: Verdicts) -> str:
    """That some values have no verdict, which is not to say that they are sound."""
    panel, count = verdicts.panel, int(verdicts.unjudged.sum())
    first = f", the first of them for {panel.label(int(verdicts.unjudged.nonzero()[0][0]))}" if len(panel) > 1 else ""
    return (
        f"{count_text(count, 'value')} could not be judged{first}. A value needs its covariates, and enough values "
        "before it."
    )


def anomalies_picture(verdicts: Verdicts) -> Picture:
    """The data with each anomaly and the interval that it missed. Of many series, those with the most surprising."""
    panel = verdicts.panel
    title, caption = f"Anomalies of {panel.value}", "Each value is judged given those before it."
    if len(panel) == 1:
        return Picture(titled(title, panel), caption, [replace(_anomalies_chart(verdicts, 0), y_label=panel.value)])
    ranked = np.r_[verdicts.found.series[verdicts.found.worst_first()], np.flatnonzero(panel.usable)]
    shown = list(dict.fromkeys(ranked.tolist()))[:MULTIPLES]
    charts = [small(_anomalies_chart(verdicts, each, MULTIPLE_SLICES), chart_title(panel, each)) for each in shown]
    caption += f" {len(shown)} of {len(panel):,} series, the most surprising first, each on its own scale."
    return Picture(title, caption, charts, 2 if len(charts) <= 4 else 3)


def anomalies_grid(verdicts: Verdicts) -> Grid:
    """The most surprising."""
    panel, found = verdicts.panel, verdicts.found.take(verdicts.found.worst_first()[:_MOST_LISTED])
    named = len(panel) > 1

    def cells(series: int, time: object, numbers: Sequence[float]) -> list[str]:
        actual, median, lower, upper, _ = numbers
        figures = rounded(actual, upper - lower), rounded(median, upper - lower), range_text(lower, upper)
        return [*[panel.label(series)] * named, time_text(time), *figures]

    rows = map(cells, found.series.tolist(), panel.calendar.times(found.steps), found.numbers.tolist(), strict=True)
    header = (*["Series"] * named, panel.time, "Actual", "Expected", f"{100 * verdicts.level:.10g}% interval")
    return Grid(header, list(rows), 1 + named)


def filled_text(table: pl.DataFrame) -> str:
    """How many gaps were estimated, and how many could not be."""
    count, left = int(table["filled"].sum()), table["value"].null_count()
    if not count and not left:
        return "The history has no gaps."
    lacking = f" {left:,} cannot be estimated, for lack of a covariate or of a fit." if left else ""
    verb = "is" if count + left == 1 else "are"
    return f"{count + left:,} of {len(table):,} values {verb} missing or excluded.{lacking}"


def filled_picture(run: Run, level: float, failed: Collection[int] = ()) -> Picture:
    """The data, and in each gap its estimate and bounds."""

    def chart_of(one: Run, slices: int) -> Chart:
        table = unkeyed(filled(one, level), one)
        axis, is_filled = Axis.of(table[:, 0]), table["filled"].to_numpy()
        x, (value, lower, upper) = axis.place(table[:, 0]), table["value", "lower", "upper"].to_numpy().T
        near = np.convolve(is_filled, np.ones(3))[1:-1] > 0  # so that the band joins the values on both sides
        bounds = np.where(near, lower, np.nan), np.where(near, upper, np.nan)
        interval = band(x, *bounds, Style(ORANGE, f"{100 * level:g}% interval of a missing value", opacity=0.3), slices)
        estimate = line(x, np.where(near, value, np.nan), Style(ORANGE, "Estimate", 1.4), slices)
        data = over_time.data_marks(x, observed(one.panel), slices)
        core = heights([*estimate, *data])
        return chart([interval, *estimate, *data], axis, within_reach(heights([interval, *data]), core, 1))

    caption = "Each gap is estimated from the values before and after it."
    return each_series(run, f"{run.panel.value} with its gaps filled", caption, chart_of, failed)


def _anomalies_chart(verdicts: Verdicts, series: int, slices: int = SLICES) -> Chart:
    panel, worst = verdicts.panel, verdicts.found.worst_first()
    judged = int(panel.lengths[series] - verdicts.start[series])
    past = observed(panel.take(np.array([series]))).tail(judged + min(max(3 * judged, _LEAST_CONTEXT), _MOST_CONTEXT))
    found = verdicts.found.take(np.sort(worst[verdicts.found.series[worst] == series][:_MOST_MARKED]))
    axis = Axis.of(past[:, 0])
    x, at = axis.place(past[:, 0]), axis.place(panel.calendar.times(found.steps))
    actual, _, lower, upper, _ = found.numbers.T
    width = np.ptp(x) / min(max(len(x), 1), slices / 4)
    missed = boxes(at, lower, upper, width, Style(BLUE, f"{100 * verdicts.level:.10g}% interval", opacity=0.35))
    marks: list[Mark] = [missed, Dots(at, actual, Style(ORANGE, "Anomaly", 5.0))] if len(at) else []
    data = over_time.data_marks(x, past, slices)
    return chart([*marks[:1], *data, *marks[1:]], axis, within_reach(heights([*marks, *data]), heights(data), 1))
