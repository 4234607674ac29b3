"""The calls that take data."""

from dataclasses import replace
from typing import Any, Unpack
from collections.abc import Sequence

import polars as pl

from posterity.estimation.loop import Run, report_problems
from posterity.options import Options, ReadOptions, Source, load, load_future, settings_of, shaping_of
from posterity.panel import build_panel
from posterity.results.fit import Fit
from posterity.results.forecast import LEVELS, Request, check_horizon, forecast_table, with_problems
from posterity.tables import Table
from posterity.terms import Model, Term, as_model

ModelLike = Model | Term | str

DEFAULT_MODEL = "auto()"


def fit(data: Any, model: ModelLike = DEFAULT_MODEL, **options: Unpack[Options]) -> Fit:
    """Fit a model to a table, a pandas Series, a 1-D array or a file.

    Args:
        data: One series, or many in a long table.
        model: A sum of terms, like "trend(1) + season(12) + price".
        time, value: The columns, by name or by position from 1. They are found when that is unambiguous.
        by: The column or columns that tell the series apart.
        freq: The calendar, like "monthly" or "15min", where the times alone do not settle it.
        transform: "log" or "sqrt", to fit on that scale. Forecasts come back in the units of the data.
        exclude: Dates and (first, last) ranges to leave out of the fit, both ends included.
        missing: "zero" if a step with no row had the value 0; "gap" if it is unknown.
        lower: A floor for forecasts, or None for none. auto() floors a series that is never negative at 0.
        origin: The last time to use; forecasts start after it.
        dates, decimal, sheet, encoding: How to read a file that is ambiguous; see `read`.
    """
    run, source = prepare(data, model, options)
    run = run.keep()
    report_problems(run.panel, run.problems)
    return Fit(run, source, shaping_of(options))


def forecast(
    data: Any,
    horizon: int,
    model: ModelLike = DEFAULT_MODEL,
    *,
    levels: float | Sequence[float] = LEVELS,
    mean: bool = False,
    above: float | None = None,
    below: float | None = None,
    future: Any = None,
    **options: Unpack[Options],
) -> Table:
    """`fit(data, model, …).forecast(horizon, future).table(levels, …)`, keeping no fits.

    With `by`, a last column `problem` says why a series has no forecast.
    """
    check_horizon(horizon)
    run, source = prepare(data, model, options)
    horizon = check_horizon(horizon, len(run.panel))
    if future is not None:
        run = replace(run, panel=load_future(run.panel, future, source.reading.time is not None))
    table, problems = forecast_table(run, horizon, Request(levels, mean, above, below))
    report_problems(run.panel, problems)
    return source.kind.restore(with_problems(table, run.panel, problems) if run.panel.keys.width else table)


def read(path: Any, **options: Unpack[ReadOptions]) -> Table:
    """The tidy table of a file: keys, time and value, in that order, sorted by key and time.

    Args:
        dates: "dmy", "mdy", "ymd", "excel", "unix" or a strftime pattern, where the times read in two ways.
        decimal: "." or ",", where numbers like 1,234 do.
        sheet: The sheet of a workbook, by name or by position from 1.
        encoding: The text's encoding, if it is guessed wrongly.
    """
    source = load(path, Options(**options))
    return source.kind.restore(tidy_table(source))


def tidy_table(source: Source) -> pl.DataFrame:
    """keys, time, value."""
    reading = source.reading
    order = [*reading.by, *([reading.time] if reading.time else [])]
    table = pl.DataFrame([reading.table[name] for name in (*order, str(reading.value))])
    return table.sort(order, maintain_order=True, nulls_last=True) if order else table


def prepare(data: Any, model: ModelLike, options: Options) -> tuple[Run, Source]:
    """Everything up to the first estimate. The options are checked before the data is read."""
    model, shaping, settings = as_model(model), shaping_of(options), settings_of(options)
    source = load(data, options, model.covariates)
    return Run(build_panel(source.reading, model.covariates, shaping), model, settings), source
