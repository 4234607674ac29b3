"""The pictures of forecasts, and what all pictures of a run share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from posterity import limits
from posterity.execution import fit_tables
from posterity.execution.forecast_tables import Request, forecast_table
from posterity.execution.loop import Run
from posterity.panel import Panel
from posterity.presentation.charts import over_time
from posterity.presentation.charts.marks import SLICES
from posterity.presentation.charts.picture import Chart, Picture
from posterity.presentation.wording import chart_title, model_text, steps_text, titled
from posterity.terms import Ar, Auto, Noise

MULTIPLES = 12  # the most series in one picture
MULTIPLE_SLICES = 200
_EARLIER_TOTALS = 12

TableOf = Callable[[Run], pl.DataFrame]  # the table of a forecast's sums, for the run of one series


def forecast_picture(
    run: Run, horizon: int, levels: float | Sequence[float], past: int | None = None, failed: Collection[int] = ()
) -> Picture:
    """A fan after the last `past` steps of each series."""
    panel = run.panel
    past = usual_past(panel, horizon) if past is None else limits.check_count("history=", past, limits.STEPS, least=0)
    # A curve that does not follow the data shows why the forecast starts where it does.
    rigid = not any(isinstance(term, Auto | Ar | Noise) for term in run.model.terms)

    def chart_of(one: Run, slices: int) -> Chart:
        before = observed(one.panel)
        if rigid and len(panel) == 1:
            before = before.with_columns(unkeyed(fit_tables.fitted(one, 0, 0.95), one)["estimate"].alias("curve"))
        return over_time.fan(
            before.tail(past), unkeyed(forecast_table(one, horizon, Request(levels))[0], one), slices=slices
        )

    caption = f"{steps_text(horizon, panel.calendar)} ahead, by {model_text(run)}."
    if past < panel.lengths.max():
        caption += f" The last {steps_text(past, panel.calendar)} of the history are shown."
    return each_series(run, f"Forecast of {panel.value}", caption, chart_of, failed)


def total_picture(
    run: Run, horizon: int, per: str | None, table_of: TableOf, failed: Collection[int], noun: str, combine: np.ufunc
) -> Picture:
    """The totals or the peaks to come, after the like of the history, whose values `combine` makes into one."""

    def chart_of(one: Run, slices: int) -> Chart:
        ahead = unkeyed(table_of(one), one)
        before = _earlier_totals(one.panel, horizon, per, combine).tail(max(_EARLIER_TOTALS, 3 * len(ahead)))
        return over_time.fan(before, ahead, separate=True, of=noun, slices=slices)

    span = f"each {per}" if per else steps_text(horizon, run.panel.calendar)
    caption = f"By {model_text(run)}. Each {noun}, past or to come, is placed at the first of its steps."
    return each_series(run, f"{noun.capitalize()} of {run.panel.value} over {span}", caption, chart_of, failed)


def each_series(
    run: Run, title: str, caption: str, chart_of: Callable[[Run, int], Chart], failed: Collection[int] = ()
) -> Picture:
    """The chart of one series, or small multiples of the first few that did not fail.

    `chart_of` takes the run of one series, and how many slices the chart has room for.
    """
    panel = run.panel
    if len(panel) == 1:
        return Picture(titled(title, panel), caption, [replace(chart_of(run, SLICES), y_label=panel.value)])
    shown = list(islice((each for each in panel.widest_first().tolist() if each not in failed), MULTIPLES))
    charts = [small(chart_of(alone(run, each), MULTIPLE_SLICES), chart_title(panel, each)) for each in shown]
    which = f"{len(charts)} of {len(panel):,}" if len(charts) < len(panel) else f"All {len(panel)}"
    return Picture(title, f"{caption} {which} series, each on its own scale.", charts, 2 if len(charts) <= 4 else 3)


def small(chart: Chart, title: str) -> Chart:
    return replace(chart, title=title, height=0.5, axis=replace(chart.axis, label=""))


def alone(run: Run, place: int) -> Run:
    """The run of one series, estimated."""
    return run if len(run.panel) == 1 and run.kept else run.take(np.array([place])).keep()


def observed(panel: Panel) -> pl.DataFrame:
    """time, actual, left_out: the values of one series that were fitted, and those that were excluded."""
    block, whole = (panel.block(np.array([0]), excluding=each) for each in (True, False))
    actual, left_out = block.values[0], np.where(np.isnan(block.values), whole.values, np.nan)[0]
    columns = [pl.Series(*each, nan_to_null=True) for each in (("actual", actual), ("left_out", left_out))]
    return pl.DataFrame([panel.calendar.times(block.steps[0]).alias(panel.time), *columns])


def unkeyed(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    return table[:, run.panel.keys.width :]


def usual_past(panel: Panel, horizon: int) -> int:
    """Enough history to judge a forecast by, and little enough to leave it room: whole seasons, where they fit."""
    least, most = max(4 * horizon, 36), max(8 * horizon, 60)
    periods = (panel.calendar.period(unit) or 0 for unit in ("day", "week", "year"))
    past = max([least, *(round(min(2 * period, most)) for period in periods if period <= most)])
    return past if panel.lengths.max() > 1.3 * past else int(panel.lengths.max())


def _earlier_totals(panel: Panel, horizon: int, per: str | None, combine: np.ufunc) -> pl.DataFrame:
    """time, actual: one series' values combined over each whole period, or over each earlier horizon."""
    block = panel.block(np.array([0]), excluding=False)
    steps = block.steps[0]
    # A step more at each end tells whether the outer periods are whole.
    wider = np.r_[steps[0] - 1, steps, steps[-1] + 1]
    groups = panel.calendar.groups(wider, per) if per else np.arange(-len(steps) - 1, 1) // horizon
    starts = np.flatnonzero(np.diff(groups))
    sums = combine.reduceat(np.r_[block.values[0], 0], starts)[:-1]
    return pl.DataFrame([panel.calendar.times(steps[starts[:-1]]).alias(panel.time), pl.Series("actual", sums)])
