"""The pictures of fits and forecasts: which tables each needs, and what it says of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from posterity import limits
from posterity.core.arguments import Seed, generator
from posterity.core.uncertain import tails
from posterity.estimation.loop import Run
from posterity.panel import Panel
from posterity.plots import series
from posterity.plots.marks import SLICES, thinned
from posterity.plots.picture import Axis, Chart, Picture
from posterity.results import history
from posterity.terms import Ar, Auto, Noise

MULTIPLES = 12  # the most series in one picture
_MULTIPLE_SLICES = 200
_DRAWN_AT_ONCE = 4_000_000
_SCALES = {None: "", 0.0: " on the log scale", 0.5: " on the square-root scale"}


def forecast_picture(
    run: Run, horizon: int, table_of: Callable[[Run], pl.DataFrame], past: int | None, failed: Collection[int]
) -> Picture:
    """A fan after the last `past` steps of each series. `table_of` gives the forecast's table."""
    panel = run.panel
    past = usual_past(panel, horizon) if past is None else limits.check_count("history=", past, limits.STEPS, least=0)
    # A curve that does not follow the data shows why the forecast starts where it does.
    rigid = not any(isinstance(term, Auto | Ar | Noise) for term in run.model.terms)

    def chart_of(one: Run, slices: int) -> Chart:
        before = observed(one)
        if rigid:
            before = before.with_columns(unkeyed(history.fitted(one, 0, 0.95), one)["estimate"].alias("curve"))
        return series.fan(before.tail(past), unkeyed(table_of(one), one), slices=slices)

    whole = "" if past >= panel.lengths.max() else f" after the last {past:,} of the history"
    caption = f"{_steps(horizon).capitalize()} ahead{whole}, by {model_text(run)}."
    return each_series(run, f"Forecast of {panel.value}", caption, chart_of, failed)


def fit_picture(run: Run, horizon: int, level: float, draws: int, seed: Seed, failed: Collection[int]) -> Picture:
    """The data, the fitted curve with its band, and curves drawn from the posterior."""
    tails(level)
    draws = limits.check_count("The number of curves to draw", draws, limits.CURVES, least=0)
    random = generator(seed)

    def chart_of(one: Run, slices: int) -> Chart:
        curve = unkeyed(history.fitted(one, horizon, level), one)
        table = curve.hstack([column.extend_constant(None, horizon) for column in observed(one)[:, 1:]])
        x = Axis.of(table[:, 0]).place(table[:, 0])
        (part,) = one.each(lambda part: part, horizon)
        batch = max(1, _DRAWN_AT_ONCE // len(x))
        curves = [
            thinned(x, each, slices)
            for done in range(0, draws, batch)
            for each in part.estimate.curve_draws(part.block, 0, min(batch, draws - done), random)
        ]
        return series.fitted(table, level, curves, slices)

    ahead = " With lags, the curve looks one step ahead." if run.model.find(Ar) else ""
    caption = f"By {model_text(run)}.{ahead} The band is that of the curve: new values scatter more widely."
    return each_series(run, f"{run.panel.value} and its fitted curve", caption, chart_of, failed)


def each_series(
    run: Run, title: str, caption: str, chart_of: Callable[[Run, int], Chart], failed: Collection[int] = ()
) -> Picture:
    """The chart of one series, or small multiples of the first few that did not fail.

    `chart_of` takes the run of one series, and how many slices the chart has room for.
    """
    panel = run.panel
    if len(panel) == 1:
        return Picture(titled(title, panel), caption, [replace(chart_of(run, SLICES), y_label=panel.value)])
    shown = list(islice((each for each in range(len(panel)) if each not in failed), MULTIPLES))
    charts = [small(chart_of(alone(run, each), _MULTIPLE_SLICES), panel.label(each)) for each in shown]
    return multiples(title, caption, charts, len(panel))


def multiples(title: str, caption: str, charts: Sequence[Chart], count: int) -> Picture:
    """The small charts of the first of `count` series."""
    which = f"The first {len(charts)} of {count:,} series" if len(charts) < count else f"{count} series"
    return Picture(title, f"{caption} {which}, each on its own scale.", charts, 2 if len(charts) <= 4 else 3)


def small(chart: Chart, title: str) -> Chart:
    return replace(chart, title=title, height=0.5, axis=replace(chart.axis, label=""))


def titled(title: str, panel: Panel) -> str:
    """The title of a panel of one series."""
    return f"{title}, for {panel.label(0)}" if panel.keys.width else title


def alone(run: Run, place: int) -> Run:
    """The run of one series, estimated."""
    return run if len(run.panel) == 1 and run.kept else run.take(np.array([place])).keep()


def observed(one: Run) -> pl.DataFrame:
    """time, actual, and the values that were `left_out` of the fit."""
    table, panel = unkeyed(history.observed(one), one), one.panel
    if not panel.excluded:
        return table
    values = panel.block(np.array([0]), excluding=False).values[0]
    return table.with_columns(left_out=pl.when(pl.col("actual").is_null()).then(pl.Series(values)))


def unkeyed(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    return table[:, run.panel.keys.width :]


def usual_past(panel: Panel, horizon: int) -> int:
    """Enough history to judge a forecast by, and little enough to leave it room: whole seasons, where they fit."""
    least, most = max(4 * horizon, 36), max(14 * horizon, 60)
    periods = (panel.calendar.period(unit) or 0 for unit in ("day", "week", "year"))
    past = max([least, *(round(min(3 * period, most)) for period in periods if period <= most)])
    return past if panel.lengths.max() > 1.3 * past else int(panel.lengths.max())


def model_text(run: Run) -> str:
    """The model, and the scale that it was fitted on."""
    return f"{run.model}{_SCALES[run.settings.power]}"


def _steps(count: int) -> str:
    return f"{count:,} step{'s' * (count != 1)}"
