"""The commands that are run every day. Each takes the data, or a saved fit."""

from typing import Annotated, Any

from cyclopts import Parameter

from posterity.cli.flags import File, FitFlags, PictureFlags, ReadFlags, TableFlags
from posterity.cli.forecasting import ModelText, open_fit
from posterity.cli.output import say, show, start_work
from posterity.cli.pictures import check_pictures, write_pictures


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
    from posterity import api

    start_work()
    options: Any = reading.options()
    api.load(saved).update(file, replace=replace, **options).save(save or saved)
    say(f"Saved the fit to {save or saved}")
