"""The commands forecast, fit and read."""

import warnings
from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter
lazy import polars as pl

from posterity.cli.flags import File, FitFlags, Level, Levels, PictureFlags, ReadFlags, TableFlags, levels_of
from posterity.cli.output import open_source, say, say_written, show, start_work
from posterity.cli.pictures import check_pictures, show_chart, write_pictures
from posterity.errors import PosterityError, PosterityWarning
lazy from posterity import api
lazy from posterity.api import tidy_table
lazy from posterity.execution.assembly import problems_table
lazy from posterity.execution.failures import IN_THE_COLUMN, report_problems
lazy from posterity.execution.forecast_tables import (
    Request,
    forecast_table,
    log_cautions_of,
    usual_horizon,
    with_problems,
)
lazy from posterity.execution.saving import is_saved_fit
lazy from posterity.execution.streaming import Task, in_pieces, open_stream, write_coefficients, write_forecasts
lazy from posterity.io.frames import Kind
lazy from posterity.io.writing import whole_file
lazy from posterity.options import Options, settings_of
lazy from posterity.presentation.summary import panel_lead, summary
lazy from posterity.results.fit import Fit
lazy from posterity.results.forecast import Forecast
lazy from posterity.results.total import Total
lazy from posterity.terms import as_model

ModelText = Annotated[
    str,
    Parameter(
        help='A sum of terms, like "trend(1) + season(12) + price". By default auto(), the automatic forecaster.'
    ),
]
Period = Annotated[list[str] | None, Parameter(consume_multiple=(0, 1), metavar="[PERIOD]")]


def forecast(
    file: File,
    /,
    *,
    horizon: str | None = None,
    model: ModelText = "auto()",
    future: str | None = None,
    level: Levels = None,
    mean: bool = False,
    total: Period = None,
    peak: Period = None,
    first: bool = False,
    above: float | None = None,
    below: float | None = None,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Forecast the next steps of one series or many, with intervals.

    FILE may also be a fit that `posterity fit --save` wrote.

    Args:
        horizon: How many steps ahead, or how long, as "3 months". By default a span that suits the calendar.
        future: A file of the model's covariates for those steps.
        mean: Add the mean, which adds up over series as the median does not.
        total: Forecast the sum over the horizon, or over each day, week, month, quarter or year.
        peak: Forecast the greatest value, over the horizon or over each such period.
        first: Tell whether and when a value first goes --above or --below a limit.
        above: Add the probability of a value above this.
        below: Add the probability of a value below this; with --above, between the two.
    """
    check_pictures(pictures, [file, future])
    options, request = reading.options() | fitting.options(), Request(levels_of(level), mean, above, below)
    if (questions := (total is not None) + (peak is not None) + first) > 1:
        raise PosterityError("--total, --peak and --first each give a table of their own; choose one.")
    if table.output is not None and not questions and pictures == PictureFlags() and not is_saved_fit(file):
        _stream_forecasts(file, model, options, horizon, request, future, table)
        return
    with warnings.catch_warnings(action="ignore", category=PosterityWarning):  # failures are counted once, below
        fitted = open_fit(file, model, options)
        calendar = fitted._run.panel.calendar
        steps = fitted.forecast(usual_horizon(calendar) if horizon is None else horizon, future)
        sums = steps.total(*total) if total is not None else steps.peak(*peak) if peak is not None else None
    if questions:
        log_cautions_of(steps._run, steps.horizon)
    if first:
        crossing = steps._crossing(above, below, max(levels_of(level)))
        write_pictures(pictures, [file, future], crossing)
        report_problems(steps._run.panel, steps._problems, "`posterity forecast` without --first says why")
        show(crossing.rows, table, [file, future], crossing._passages())
        return
    result = _table(steps, sums, request)
    write_pictures(pictures, [file, future], sums or steps, levels_of(level))
    show_chart(steps, levels_of(level), table)
    show(result, table, [file, future], None if table.output or table.for_program else [_brief(result, steps)])


def fit(
    file: File,
    /,
    *,
    model: ModelText = "auto()",
    level: Level = 0.95,
    save: Annotated[
        str | None, Parameter(help="Keep the fit in this file, which forecast takes in place of data.")
    ] = None,
    kind: Annotated[
        Literal["curve", "components", "coefficients", "residuals", "predictive"], Parameter(help="What --plot draws.")
    ] = "curve",
    arviz: Annotated[str | None, Parameter(help="Write draws for ArviZ to this netCDF file.")] = None,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Fit a model, and print its coefficients, its checks and what it found."""
    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    only_table = table.output is not None and save is None and arviz is None and pictures == PictureFlags()
    if only_table and _stream_coefficients(file, model, options, level, table):
        return
    fitted = _fitted(file, model, options)
    if save is not None:
        fitted.save(save)
        say(f"Saved the fit to {save}")
    if arviz is not None:
        with whole_file(arviz, file) as draft:
            fitted.to_arviz().to_netcdf(str(draft))
        say(f"Wrote draws to {arviz}")
    if kind != "curve" and pictures.plot is not None:
        fitted.plot(pictures.plot, kind=kind, level=level)
        say(f"Wrote a chart to {pictures.plot}")
        pictures = replace(pictures, plot=None)
    run, rows = fitted._run, fitted.coefficients(level)
    passages = summary(run, level) if len(run.panel) == 1 else [*panel_lead(run), *([rows] if len(rows) else [])]
    write_pictures(pictures, [file], fitted, level)
    show(rows, table, [file], passages)


def adjusted(
    file: File,
    /,
    *,
    model: ModelText = "auto()",
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
) -> None:
    """Print the series without its seasons and calendar effects."""
    rows = _fitted(file, model, reading.options() | fitting.options()).adjusted()
    show(rows, table, [file], [rows])


def read(file: File, /, *, reading: ReadFlags = ReadFlags(), table: TableFlags = TableFlags()) -> None:
    """Print the tidy series that a file holds: keys, time and value."""
    show(tidy_table(open_source(file, reading.options())), table, [file])


def open_fit(file: str, model: str, options: Options) -> Fit:
    """The fit that a file holds, or that of its data."""
    return (_saved if is_saved_fit(file) else _fitted)(file, model, options)


def _fitted(file: str, model: str, options: Options) -> Fit:
    return api.fit(open_source(file, options, as_model(model).covariates), model, **options)


def _saved(file: str, model: str, options: Options) -> Fit:
    if flags := [*["model"] * (model != "auto()"), *options]:
        raise PosterityError(
            f"{file} is a saved fit, which has its own --{flags[0]}; leave that out, or give the data."
        )
    start_work()
    fitted = api.load(file)
    say(f"Loaded a fit of {fitted.model}. {fitted._source.reading.describe()}")
    return replace(fitted, _source=replace(fitted._source, kind=Kind()))


def _table(steps: Forecast, total: Total | None, request: Request) -> pl.DataFrame:
    """The table of steps or of totals, which with keys has the column `problem`."""
    panel, problems, keys = steps._run.panel, steps._problems, steps._run.panel.keys.columns
    if total is None:
        table, problems = forecast_table(steps._run, steps.horizon, request)
    else:
        table, problems = total._table(request), total._unknown_starts() | problems
    report_problems(panel, problems, IN_THE_COLUMN)
    if total is None or not keys:
        return with_problems(table, panel, problems) if keys else table
    reasons = problems_table(panel, problems).rename({"message": "problem"})
    return table.join(reasons, keys, "left", nulls_equal=True, maintain_order="left")


def _brief(table: pl.DataFrame, steps: Forecast) -> pl.DataFrame:
    """The table for people, in which a series that failed has one row."""
    keys = steps._run.panel.keys.columns
    return table.filter(table["median"].is_not_null() | table[keys].to_struct().is_first_distinct()) if keys else table


def _stream_forecasts(
    file: str,
    model: str,
    options: Options,
    horizon: str | None,
    request: Request,
    future: str | None,
    to: TableFlags,
) -> None:
    terms, settings = as_model(model), settings_of(options)
    start_work()
    stream = open_stream(file, options, terms)
    task = Task(terms, settings, usual_horizon(stream.calendar) if horizon is None else horizon, request)
    say_written(write_forecasts(stream, task, future, str(to.output), to.for_program), to)


def _stream_coefficients(file: str, model: str, options: Options, level: float, to: TableFlags) -> bool:
    """Write them without keeping the fits, if the file can be read in pieces. Gives whether it could."""
    terms, settings = as_model(model), settings_of(options)
    start_work()
    if stream := in_pieces(file, options, terms):
        say_written(write_coefficients(stream, terms, settings, level, str(to.output), to.for_program), to)
    return stream is not None
