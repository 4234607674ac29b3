"""The command slope."""

from posterity.cli.flags import File, FitFlags, Level, PictureFlags, ReadFlags, TableFlags, listed
from posterity.cli.output import open_source, show
from posterity.cli.pictures import check_pictures, write_pictures
lazy import posterity


def slope(
    file: File,
    /,
    *,
    start: str | None = None,
    end: str | None = None,
    controls: list[str] | None = None,
    level: Level = 0.95,
    above: float | None = None,
    below: float | None = None,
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
        above: Add the probability of a slope above this.
        below: Add the probability of a slope below this; with --above, between the two.
    """
    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    source = open_source(file, options, listed(controls))
    result = posterity.slope(source, start, end, controls=listed(controls), level=level, **options)
    write_pictures(pictures, [file], result)
    rows = result.table(above=above, below=below)
    answer, _, *notes = result._passages()
    show(rows, table, [file], [answer, rows, *notes])
