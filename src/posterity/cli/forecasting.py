"""The commands forecast, fit and read."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from posterity.cli.arguments import File, FitFlags, Level, Levels, PictureFlags, ReadFlags, TableFlags, levels_of
from posterity.cli.output import open_source, say, show
from posterity.cli.pictures import check_pictures, write_pictures

if TYPE_CHECKING:
    from posterity.calendars import Calendar

ModelText = Annotated[
    str,
    Parameter(
        help='A sum of terms, like "trend(1) + season(12) + price". By default auto(), the automatic forecaster.'
    ),
]

# By the steps in a year: a few years of yearly data, two of quarterly, one of monthly, a quarter of weekly, …
_HORIZONS = ((1, 6), (4, 8), (24, 12), (60, 13), (300, 20), (400, 28))


def forecast(
    file: File,
    /,
    *,
    horizon: int | None = None,
    model: ModelText = "auto()",
    future: str | None = None,
    level: Levels = None,
    mean: bool = False,
    total: Annotated[list[str] | None, Parameter(consume_multiple=(0, 1), metavar="[PERIOD]")] = None,
    above: float | None = None,
    below: float | None = None,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Forecast the next steps of one series or many, with intervals.

    Args:
        horizon: How many steps ahead. By default a span that suits the calendar, such as 12 months.
        future: A file of the model's covariates for those steps.
        mean: Add the mean, which adds up over series as the median does not.
        total: Forecast the sum over the horizon, or over each day, week, month, quarter or year.
        above: Add the probability of a value above this.
        below: Add the probability of a value below this; with --above, between the two.
    """
    from posterity import api
    from posterity.terms import as_model

    check_pictures(pictures, [file, future])
    options = reading.options() | fitting.options()
    source = open_source(file, options, as_model(model).covariates)
    fitted = api.fit(source, model, **options)
    calendar = fitted._run.panel.calendar
    for note in fitted._run.panel.notes:
        say(note)
    steps = fitted.forecast(usual_horizon(calendar) if horizon is None else horizon, future)
    result = steps if total is None else steps.total(*total)
    write_pictures(pictures, [file, future], lambda: steps._picture(levels_of(level)))
    show(result.table(levels_of(level), mean=mean, above=above, below=below), table, [file, future])


def fit(
    file: File,
    /,
    *,
    model: ModelText = "auto()",
    level: Level = 0.95,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Fit a model, and print its coefficients, its checks and what it found."""
    from posterity import api
    from posterity.results.summary import summary
    from posterity.terms import as_model

    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    fitted = api.fit(open_source(file, options, as_model(model).covariates), model, **options)
    passages = summary(fitted._run, level) if len(fitted._run.panel) == 1 else None
    write_pictures(pictures, [file], lambda: fitted._picture(level))
    show(fitted.coefficients(level), table, [file], passages)


def read(file: File, /, *, reading: ReadFlags = ReadFlags(), table: TableFlags = TableFlags()) -> None:
    """Print the tidy series that a file holds: keys, time and value."""
    from posterity.api import tidy_table

    show(tidy_table(open_source(file, reading.options())), table, [file])


def usual_horizon(calendar: "Calendar") -> int:
    """A horizon that suits the calendar."""
    year, day = calendar.period("year"), calendar.period("day")
    if year is None:
        return 12
    return next((steps for most, steps in _HORIZONS if year <= most), round(min(2 * (day or 24), 1000)))
