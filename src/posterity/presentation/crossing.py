"""The first passing of a limit, in words, in a picture and on a page."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import polars as pl

from posterity.execution.loop import Run
from posterity.monitoring.crossing import DATES, Limit
from posterity.presentation.charts.marks import chart, heights, line, within_reach
from posterity.presentation.charts.picture import ORANGE, Chart, Picture, Rule, Style
from posterity.presentation.forecast_pictures import MULTIPLES
from posterity.presentation.reports.page import Grid
from posterity.presentation.reports.sections import FEW_ROWS
from posterity.presentation.wording import steps_text, titled, when_text
from posterity.runtime.compiled import Floats
from posterity.runtime.text import percent_text, time_text


def crossing_text(run: Run, horizon: int, limit: Limit, table: pl.DataFrame, level: float) -> str:
    """The chance and the time for one series; for many, how many are likely to pass, and the likeliest."""
    panel, passing = run.panel, _passing_text(limit)
    within = f"within {steps_text(horizon, panel.calendar)}"
    if len(panel) > 1:
        worst, likely = _worst_first(table)[0], int((table["probability"] > 0.5).sum())
        return (
            f"{likely:,} of {len(panel):,} series {'is' if likely == 1 else 'are'} more likely than not to go "
            f"{passing} {within}. The chance is greatest for {panel.label(worst)}: "
            f"{percent_text(table['probability'][worst] or 0)}."
        )
    if (chance := table["probability"][0]) is None:
        return f"The forecast is unknown, and so is the chance that {panel.value} goes {passing}."
    median, lower, upper = (None if each is None else when_text(each, panel) for each in table.select(DATES).row(0))
    sentence = f"The chance that {panel.value} goes {passing} {within} is {percent_text(chance)}."
    if median:
        span = f"{lower} to {upper}" if upper else f"{lower} to beyond the horizon"
        return f"{sentence} The median time is {median}, with a {100 * level:g}% interval of {span}."
    return f"{sentence} It reaches {50 * (1 - level):.3g}% at {lower}." if lower else sentence


def crossing_picture(
    run: Run,
    limit: Limit,
    by_step: Floats,
    table: pl.DataFrame,
    fans_of: Callable[[Run], Picture],
    failed: Collection[int],
) -> Picture:
    """The fan against the limit, over the chance so far; or the fans of the series that are likeliest to pass."""
    panel, title = run.panel, f"When {run.panel.value} goes {_passing_text(limit)}"
    shown = [each for each in _worst_first(table) if each not in failed][:MULTIPLES]
    fans = fans_of(run if len(panel) == 1 else run.take(np.array(shown)))
    charts = [_with_limit(fan, limit.values[each]) for each, fan in zip(shown, fans.charts, strict=True)]
    if len(panel) > 1:
        caption = f"The {len(shown)} likeliest of {len(panel):,} series, each on its own scale."
        return replace(fans, title=title, caption=caption, charts=charts)
    horizon = by_step.shape[1]
    block, fan = panel.block(np.array([0]), horizon), charts[0]
    x = fan.axis.place(panel.calendar.times(block.steps_at(block.ahead(horizon))[0]))
    rising = chart(line(x, 100 * by_step[0], Style(ORANGE, width=1.9)), fan.axis, (0, 100))
    rising = replace(rising, title="The chance that it has happened", y_label="%", x_range=fan.x_range, height=0.4)
    return replace(fans, title=titled(title, panel), charts=[replace(fan, height=0.8), rising], has_main=True)


def crossing_grid(run: Run, table: pl.DataFrame, level: float) -> Grid:
    """The series that are likeliest to pass."""

    def cells(series: int) -> list[str]:
        chance, *times = table.select("probability", *DATES).row(series)
        median, lower, upper = ("later" if each is None else time_text(each) for each in times)
        return [run.panel.label(series), percent_text(chance), median, f"{lower} to {upper}" if times[1] else ""]

    shown = [each for each in _worst_first(table)[:FEW_ROWS] if table["probability"][each] is not None]
    return Grid(("Series", "Chance", "Median time", f"{100 * level:g}% interval"), [cells(each) for each in shown])


def _passing_text(limit: Limit) -> str:
    return f"{limit.side} {'its limit' if np.ptp(limit.values) else f'{limit.values[0]:,.10g}'}"


def _worst_first(table: pl.DataFrame) -> list[int]:
    order = pl.arg_sort_by("probability", "median", descending=[True, False], nulls_last=True, maintain_order=True)
    return table.select(order).to_series().to_list()


def _with_limit(fan: Chart, value: float) -> Chart:
    rule = Rule(value, Style(ORANGE, "The limit", 1.3, dashed=True))
    low, high = within_reach(heights([rule]), fan.y_range, 3)
    margin = 0.04 * (high - low)
    y_range = low - margin * (low < fan.y_range[0]), high + margin * (high > fan.y_range[1])
    return replace(fan, marks=[*fan.marks, rule], y_range=y_range)
