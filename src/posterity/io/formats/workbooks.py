"""Excel and OpenDocument workbooks."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from posterity.errors import PosterityError
from posterity.io.columns import find_sheet
from posterity.io.header import HEAD_ROWS, Row, find_header, kinds_of
from posterity.io.raw_table import RawTable, check_padding
from posterity.runtime.text import listed


def read_workbook(path: Path, sheet: str | int | None) -> RawTable:
    def rows_of(name: str, most: int | None = None) -> list[Row]:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
        check_padding(cells.total_height, cells.total_width)
        return [[_cell_text(cell) for cell in row] for row in cells.to_python(skip_empty_area=False, nrows=most)]

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            name = _fullest_sheet(names, rows_of) if sheet is None else find_sheet(names, sheet)
            rows = rows_of(name)
    except CalamineError as error:
        raise PosterityError(
            f"The workbook is damaged, locked or too large ({error}). Save its data as CSV."
        ) from error
    margin = min((len(kinds) - len(kinds.lstrip()) for row in rows[:HEAD_ROWS] if (kinds := kinds_of(row))), default=0)
    rows = [row[margin:] for row in rows]
    raw = find_header(rows).read(rows)
    raw.notes[:0] = [f"sheet {name!r} of {len(names)}"] * (len(names) > 1)
    return raw


def _fullest_sheet(names: list[str], rows_of: Callable[[str, int], list[Row]]) -> str:
    """The sheet with the numbers. Notes and lists of contents have few."""
    counts = {name: sum(kinds_of(row).count("9") for row in rows_of(name, HEAD_ROWS)) for name in names}
    most = max(counts.values(), default=0)
    rivals = [name for name, count in counts.items() if count == most or count >= max(8, most / 20)]
    if not most:
        raise PosterityError("The workbook is empty, or has no numbers on any sheet.")
    if len(rivals) > 1:
        raise PosterityError(f"Several sheets hold data: {listed(rivals)}. Choose one with sheet= (--sheet).")
    return rivals[0]


def _cell_text(cell: object) -> str:
    """Cells become text so that one set of rules reads sheets and text files alike. Nothing is rounded."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, dt.datetime):  # a sheet stores fractions of a day, and so misses whole seconds narrowly
        nearest = (cell + dt.timedelta(milliseconds=5)).replace(microsecond=0)
        return str(nearest if nearest >= cell - dt.timedelta(milliseconds=5) else cell)
    return str(cell)
