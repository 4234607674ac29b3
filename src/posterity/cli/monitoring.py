"""The commands that are run every day. Each takes the data, or a saved fit."""

from typing import Annotated, Any

from cyclopts import Parameter

from posterity.cli.flags import File, FitFlags, Level, PictureFlags, ReadFlags, TableFlags
from posterity.cli.forecasting import ModelText, open_fit
from posterity.cli.output import say, show, start_work
from posterity.cli.pictures import check_pictures, write_pictures
lazy from posterity import api
lazy from posterity.results.monitoring import Filled


class Alert(Exception):
    """A command has done its work, and found what it was to watch for."""


def anomalies(
    file: File,
    /,
    *,
    since: str | None = None,
    rows: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    level: float = 0.999,
    model: ModelText = "auto()",
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """List the values that lie outside what was expected of them. The exit status is 1 if there are any.

    FILE may also be a fit that `posterity fit --save` wrote.

    Args:
        since: Judge only the values from this time on, each as if it had just come in.
        rows: A file of new rows to judge, in place of FILE's own.
        level: The share of sound values that are to pass. By default 0.999.
    """
    check_pictures(pictures, [file, rows])
    result = open_fit(file, model, reading.options() | fitting.options())._anomalies(rows, level, since, {})
    write_pictures(pictures, [file, rows], result)
    show(result.rows, table, [file, rows], result._passages())
    if len(result.rows):
        raise Alert


def fill(
    file: File,
    /,
    *,
    level: Level = 0.95,
    model: ModelText = "auto()",
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Print the history with an estimate of each missing or excluded value.

    FILE may also be a fit that `posterity fit --save` wrote.
    """
    check_pictures(pictures, [file])
    fitted = open_fit(file, model, reading.options() | fitting.options())
    result = Filled(fitted._run, fitted._source, level)
    write_pictures(pictures, [file], result)
    show(result.rows, table, [file], result._passages())


def attention(
    file: File,
    /,
    *,
    model: ModelText = "auto()",
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """List the series that need a look, and why, the worst first.

    FILE may also be a fit that `posterity fit --save` wrote.
    """
    check_pictures(pictures, [file])
    result = open_fit(file, model, reading.options() | fitting.options())._attention()
    write_pictures(pictures, [file], result)
    show(result.rows, table, [file], result._passages())


def update(
    saved: Annotated[str, Parameter(help="A fit that `posterity fit --save` wrote.")],
    file: File,
    /,
    *,
    replace: bool = False,
    save: str | None = None,
    reading: ReadFlags = ReadFlags(),
) -> None:
    """Add the rows of FILE to a saved fit.

    Args:
        replace: Let the rows correct values that the fit already has.
        save: Keep the new fit in this file. By default it takes the place of the old one.
    """
    start_work()
    options: Any = reading.options()
    api.load(saved).update(file, replace=replace, **options).save(save or saved)
    say(f"Saved the fit to {save or saved}")
