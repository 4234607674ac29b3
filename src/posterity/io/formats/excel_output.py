"""Writing a table as an Excel workbook, in which dates are dates, numbers are numbers and text stays text."""

import datetime
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from posterity.errors import PosterityError

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's own limits, less a row for the header
_FIRST_DATE = datetime.date(1900, 3, 1)  # Excel has no dates before 1900, and takes that for a leap year
_WHOLE_DIGITS = 15  # that Excel keeps of a number

Writer = Callable[[int, int, Any], object]  # of a cell, by its row and column


def write_workbook(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """One sheet, with a header that stays in view. Scratch files go beside `path`."""
    table = _as_excel_holds(_gathered(frames))
    try:
        with Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "nan_inf_to_errors": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, table.height, max(table.width - 1, 0))
            bold = book.add_format({"bold": True})
            for place, column in enumerate(table):
                sheet.set_column(place, place, _width(column))
                _write_text(sheet, 0, place, column.name, bold)
            writers = [_writer(book, sheet, column) for column in table]
            for row, cells in enumerate(table.iter_rows(), 1):
                for place, cell in enumerate(cells):
                    if cell is not None:
                        writers[place](row, place, cell)
    except FileCreateError as error:  # as when the disk is full
        raise OSError(error) from error


def _gathered(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """All the frames. Too many rows are refused as soon as they have come."""
    kept, rows = [], 0
    for frame in frames:
        kept.append(frame)
        rows += frame.height
        if rows > MOST_ROWS or frame.width > MOST_COLUMNS:
            raise PosterityError(
                f"An Excel sheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and this table is larger. "
                "Write a .csv or .parquet file instead."
            )
    return pl.concat(kept, how="vertical_relaxed") if kept else pl.DataFrame()


def _as_excel_holds(table: pl.DataFrame) -> pl.DataFrame:
    """Times on their local clock, as Excel has no zones; and as text whatever else it would change."""
    table = table.with_columns(cs.datetime().dt.replace_time_zone(None), cs.float().fill_nan(None))
    table = table.with_columns(cs.duration().dt.to_string("iso"), cs.decimal().cast(pl.Float64))
    table = table.with_columns(column.cast(pl.String) for column in table if not _is_typed(column))
    for column in table.select(cs.string()):
        if (column.str.len_chars() > MOST_CHARACTERS).any():
            raise PosterityError(
                f"An Excel cell holds {MOST_CHARACTERS:,} characters, and the column {column.name!r} has more. "
                "Write a .csv or .parquet file instead."
            )
    return table


def _is_typed(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return column.cast(pl.Date).is_between(_FIRST_DATE, datetime.date.max).all()
    if column.dtype.is_integer():
        return (column.cast(pl.Float64).abs() < 10.0**_WHOLE_DIGITS).all()
    return column.dtype.is_float() or column.dtype == pl.Boolean


def _writer(book: Any, sheet: Any, column: pl.Series) -> Writer:
    if column.dtype.is_temporal():
        pattern = "yyyy-mm-dd"
        if column.dtype == pl.Datetime and (column != column.dt.truncate("1d")).any():
            pattern += " hh:mm:ss" + ".000" * (column.dt.nanosecond() > 0).any()
        return partial(sheet.write_datetime, cell_format=book.add_format({"num_format": pattern}))
    if column.dtype == pl.String:
        return partial(_write_text, sheet)
    writer: Writer = sheet.write_boolean if column.dtype == pl.Boolean else sheet.write_number
    return writer


def _write_text(sheet: Any, row: int, place: int, text: str, style: Any = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter 3.2 takes that for its own markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, place, text, style)


def _width(column: pl.Series) -> int:
    """In characters. A date that does not fit would show as ####."""
    longest: Any = 10 if column.dtype.is_float() else column.cast(pl.String).str.len_chars().max()
    return int(min(max(longest or 0, len(column.name) + 2), 60) + 2)
