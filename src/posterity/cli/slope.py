"""The command slope."""

from posterity.cli.arguments import File, FitFlags, Level, PictureFlags, ReadFlags, TableFlags, listed
from posterity.cli.output import open_source, show
from posterity.cli.pictures import check_pictures, write_pictures


def slope(
    file: File,
    /,
    *,
    start: str | None = None,
    end: str | None = None,
    controls: list[str] | None = None,
    level: Level = 0.95,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Is it rising? The trend per year, allowing for seasons and for noise that persists.

    Args:
        start: The first time to count. By default the start of the data.
        end: The last time to count. By default the end of the data.
        controls: Columns whose effect is not to count as trend, as price,promo.
    """
    import posterity

    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    source = open_source(file, options, listed(controls))
    result = posterity.slope(source, start, end, controls=listed(controls), level=level, **options)
    write_pictures(pictures, [file], result)
    show(result.table(), table, [file], result._passages())
