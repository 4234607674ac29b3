"""Excel and OpenDocument workbooks."""

import datetime as dt
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from posterity.errors import PosterityError
from posterity.io.columns import find_place
from posterity.io.header import HEAD_ROWS, Row, find_header, kinds_of
from posterity.io.raw_table import RawTable, cell_text, check_padding
from posterity.runtime.text import listed

NEARLY = dt.timedelta(milliseconds=5)
FIRST_DATES = (dt.date(1900, 1, 1), dt.date(1904, 1, 2))


def read_workbook(path: Path, sheet: str | int | None) -> RawTable:
    def rows_of(name: str, most: int | None = None) -> list[Row]:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
        check_padding(cells.total_height, cells.total_width)
        typed = cells.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
        clocks = {at for row in typed[:HEAD_ROWS] for at, cell in enumerate(row) if isinstance(cell, dt.time)}
        return [[cell_text(_as_shown(cell, at in clocks), stored) for at, cell in enumerate(row)] for row in typed]

    stored: set[str] = set()
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            shown = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            names = [*shown, *(name for name in workbook.sheet_names if name not in shown)]
            name = _fullest_sheet(shown, names, rows_of) if sheet is None else names[find_place(names, sheet, "sheet")]
            stored.clear()
            rows = rows_of(name)
    except CalamineError as error:
        raise PosterityError(
            f"The workbook is damaged, locked or too large ({error}). Save its data as CSV."
        ) from error
    margin = min((len(kinds) - len(kinds.lstrip()) for row in rows[:HEAD_ROWS] if (kinds := kinds_of(row))), default=0)
    rows = [row[margin:] for row in rows]
    raw = find_header(rows).read(rows)
    raw.stored = stored
    raw.serial_zero += 1462 * _counts_from_1904(path)
    raw.notes[:0] = [f"sheet {name!r} of {len(names)}"] * (len(names) > 1)
    return raw


def _fullest_sheet(shown: list[str], names: list[str], rows_of: Callable[[str, int], list[Row]]) -> str:
    """The visible sheet with the numbers. Notes and lists of contents have few."""
    counts = {name: sum(kinds_of(row).count("9") for row in rows_of(name, HEAD_ROWS)) for name in shown}
    most = max(counts.values(), default=0)
    rivals = [name for name, count in counts.items() if count == most or count >= max(8, most / 20)]
    if not most:
        hidden = f" Choose a hidden one with sheet= (--sheet): {listed(names[len(shown) :])}." * (names != shown)
        raise PosterityError(f"The workbook is empty, or has no numbers on any visible sheet.{hidden}")
    if len(rivals) > 1:
        raise PosterityError(f"Several sheets hold data: {listed(rivals)}. Choose one with sheet= (--sheet).")
    return rivals[0]


def _as_shown(cell: object, among_clocks: bool) -> object:
    """A sheet stores times as fractions of a day, so it misses whole seconds narrowly, and 24:00 is its first date."""
    if isinstance(cell, dt.datetime):
        nearest = (cell + NEARLY).replace(microsecond=0)
        return nearest if nearest >= cell - NEARLY else cell
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if among_clocks and cell in FIRST_DATES:
        return "24:00:00"
    return cell.value if isinstance(cell, CellError) else cell


def _counts_from_1904(path: Path) -> bool:
    """Calamine allows for this in cells that are formatted as dates, but does not say it of the workbook."""
    if not zipfile.is_zipfile(path):  # the old format, in whose record DATEMODE it is a flag
        found = re.search(rb"\x22\0\x02\0([\0\x01])\0", path.read_bytes())
        return bool(found and any(found[1]))
    with zipfile.ZipFile(path) as archive:
        settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    return bool(re.search(rb"date1904=.(?:1|true)", settings))
