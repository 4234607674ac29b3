"""The calls that take data."""

from collections.abc import Sequence
from typing import Any, Unpack, cast

import polars as pl

from posterity.calendars.horizons import Horizon, check_length
from posterity.errors import LOG, PosterityError
from posterity.execution import saving
from posterity.execution.failures import IN_THE_COLUMN, report_problems
from posterity.execution.forecast_tables import LEVELS, Request, forecast_table, horizon_of, with_problems
from posterity.execution.loop import Run
from posterity.execution.streaming import Task, open_stream, write_forecasts
from posterity.io.frames import Table, engine_of
from posterity.io.writing import PathLike
from posterity.options import Options, ReadOptions, Source, panel_of, read_future, settings_of, shaping_of
from posterity.options import load as load_source
from posterity.panel.checks import refuse_mixed_series
from posterity.results.fit import Fit
from posterity.runtime.forking import fork_safe
from posterity.terms import Model, Term, as_model
lazy from posterity.execution import clusters

ModelLike = Model | Term | str

DEFAULT_MODEL = "auto()"


@fork_safe
def fit(data: Any, model: ModelLike = DEFAULT_MODEL, **options: Unpack[Options]) -> Fit:
    """Fit a model to a table, a pandas Series, a 1-D array or a file.

    Args:
        data: One series, or many in a long table.
        model: A sum of terms, like "trend(1) + season(12) + price".
        time, value: The columns, by name or by position from 1. They are found when that is unambiguous.
            Several values, as a list or "all", are a series each.
        by: The column or columns that tell the series apart.
        freq: The calendar, like "monthly" or "15min", where the times alone do not settle it.
        aggregate: How to combine the rows of each series in each period of `freq`: "sum", "count", "mean", "min",
            "max" or "last". Covariates are averaged.
        transform: "log" or "sqrt", to fit on that scale. Forecasts come back in the units of the data.
        exclude: Dates and (first, last) ranges to leave out of the fit, both ends included; or a column of true and
            false that marks such rows.
        missing: "zero" if a step with no row had the value 0; "gap" if it is unknown.
        lower: A floor for forecasts, or None for none. auto() floors a series that is never negative at 0.
        upper: A ceiling for forecasts, or None for none. auto() has one of 100 for values written as 0% to 100%.
        share: The columns that group series which learn from each other first, under auto(); False for no sharing.
        totals: The sums to forecast too, each by the keys that it keeps, like [["state"], []]; or "all".
        weights: A column of precisions: a row's variance is σ² over its weight. A future row has 1 by default.
        prior: Normal priors, like {"price": (-1, 0.4)}: a mean and a standard deviation, in the coefficient's units.
        origin: The last time to use; forecasts start after it.
        dates, decimal, na, sheet, encoding: How to read a file that is ambiguous; see `read`.
    """
    run, source = prepare(data, model, options)
    run = run.keep()
    report_problems(run.panel, run.problems)
    return Fit(run, source, shaping_of(options))


@fork_safe
def forecast(
    data: Any,
    horizon: Horizon,
    model: ModelLike = DEFAULT_MODEL,
    *,
    levels: float | Sequence[float] = LEVELS,
    mean: bool = False,
    above: float | None = None,
    below: float | None = None,
    future: Any = None,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> Table:
    """`fit(data, model, …).forecast(horizon, future).table(levels, …)`, keeping no fits.

    With `by`, a last column `problem` says why a series has no forecast. A Dask or Spark DataFrame gives a lazy
    frame of the same kind.

    With `output`, the table goes to that file a chunk at a time, in the input's order of keys, and nothing is
    returned. A Parquet file whose rows are grouped by key is then also read in pieces, so memory stays flat.

    Args:
        data, model, options: As for `fit`.
        horizon: A number of steps, or a length of time like "3 months".
        levels: The probabilities that the pairs of bounds hold.
        mean: Whether to add the column `mean`.
        above, below: Thresholds for the column `probability`. With both, it is of a value between them.
        future: A table or file of the covariates in those steps.
        output: A file to write the table to.
    """
    check_length(horizon)
    task = Task(as_model(model), settings_of(options), horizon, Request(levels, mean, above, below))
    if engine := engine_of(data):
        if output is not None:
            raise PosterityError(f"output= is for one machine. Leave it out, and write the result with {engine}.")
        if shaping_of(options).totals:
            raise PosterityError(
                f"totals= needs all the series on one machine. Collect them from {engine} into a table or a Parquet "
                f"file; or sum the history with {engine} and forecast that, which gives totals that need not add up."
            )
        return clusters.forecast(data, task, future, options)
    if output is not None:
        write_forecasts(open_stream(data, options, task.model), task, future, output)
        return None
    run, source = prepare(data, model, options, keep=False)
    horizon = horizon_of(horizon, run, has_future=future is not None)
    if future is not None:
        run = run.with_future(read_future(run.panel, future, source))
    table, problems = forecast_table(run.ready(), horizon, task.request)
    report_problems(run.panel, problems, IN_THE_COLUMN)
    return source.kind.restore(with_problems(table, run.panel, problems) if run.panel.keys.width else table)


@fork_safe
def load(path: PathLike) -> Fit:
    """The fit that `Fit.save` or `posterity fit --save` wrote to `path`. Nothing in the file is run."""
    run, source, shaping = saving.load(path)
    return Fit(run.keep(), source, shaping)


@fork_safe
def read(path: Any, **options: Unpack[ReadOptions]) -> Table:
    """The tidy table of a file: keys, time and value, in that order, sorted by key and time.

    Args:
        path: A file, "-" for standard input, or a table.
        time, value, by, freq: As for `fit`.
        path: A file, "-" for standard input, or a table.
        time, value, by, freq, aggregate: As for `fit`.
        dates: "dmy", "mdy", "ymd", "excel", "unix", "fy-start", "fy-end" or a strptime pattern, where the times read in
            two ways.
        decimal: "." or ",", where numbers like 1,234 do.
        na: The code for a missing value, such as -1, or a list of them; "none" if a -999 is a real value.
        sheet: The sheet of a workbook, or one of several tables in a text file, by name or by position from 1.
        encoding: The text's encoding, if it is guessed wrongly.
    """
    source = load_source(path, cast(Options, options))
    return source.kind.restore(tidy_table(source))


def tidy_table(source: Source) -> pl.DataFrame:
    """keys, time, value."""
    reading = source.reading
    order = [*reading.by, *([reading.time] if reading.time else [])]
    table = pl.DataFrame([reading.table[name] for name in (*order, str(reading.value))])
    if order:
        table = table.sort(order, maintain_order=True, nulls_last=True)
        refuse_mixed_series(reading, table[order])
    return table


def prepare(data: Any, model: ModelLike, options: Options, *, keep: bool = True) -> tuple[Run, Source]:
    """Everything up to the first estimate. `keep` says that the result outlives the call."""
    model, shaping, settings = as_model(model), shaping_of(options), settings_of(options)
    source = load_source(data, options, model.covariates)
    if keep and source.path is None:
        source = source.own(model.covariates)
    panel = panel_of(source, model.covariates, shaping)
    for note in model.notes(panel):
        LOG.warning(note)
    return Run(panel, model, settings), source
