"""A table on its way to being read, with a record of all that was done to it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import polars as pl

from posterity import limits
from posterity.errors import PosterityError
from posterity.runtime.compiled import in_parallel, thread_count
from posterity.runtime.text import count_text, quoted

SURPLUS = "\0surplus"  # the column for cells beyond the last name of the header
SAMPLE_ROWS = 200


@dataclass
class RawTable:
    """Steps change `table` in place of copying it, and say in `notes` what they did."""

    table: pl.DataFrame
    typed: bool = False  # its types were chosen by someone, as in memory or Parquet, and not guessed from text
    rows: pl.Series | int = 1  # the source's number for each row, or for the first if they are consecutive
    notes: list[str] = field(default_factory=list)
    unnamed: tuple[str, ...] = ()  # the columns whose names we made up
    separator: str = ","  # among semicolons, 1.234 may well be over a thousand
    order: str | None = None  # of day, month and year, if the dates had to settle it
    encoding: str | None = None  # unless it is UTF-8
    preamble: str = ""  # the lines above the header
    stored: set[str] = field(default_factory=set)  # the text of the fractions that the source holds as numbers
    serial_zero: int = -25_569  # the day, counted from 1970, from which a spreadsheet's serial dates count
    keys: tuple[str, ...] = ()
    is_summed: bool = False  # then its rows are amounts, such as a refund of 99, and seldom codes
    percents: set[str] = field(default_factory=set)  # the columns that are written with percent signs

    def series(self) -> pl.Series:
        """A number for each row's series, so that a guess about one can rest on its own cells alone."""
        keys = self.table[list(self.keys)].hash_rows() if self.keys else pl.zeros(self.table.height, eager=True)
        return keys.alias("series")

    def row_numbers(self) -> pl.Series:
        if isinstance(self.rows, int):
            return pl.int_range(self.rows, self.rows + self.table.height, eager=True)
        return self.rows

    def first(self, mask: pl.Series, cells: pl.Series | None = None) -> str:
        """Where `mask` first holds, for a message: "row 7", or "'abc' in row 7"."""
        index = mask.arg_true()[0]
        place = f"row {self.row_numbers()[index]}"
        return place if cells is None or cells[index] is None else f"{quoted(cells[index])} in {place}"

    def tally(self, mask: pl.Series, noun: str, cells: pl.Series | None = None) -> str:
        """How often `mask` holds, and where first: "3 rows, first row 7"."""
        return f"{count_text(len(mask.arg_true()), noun)}, first {self.first(mask, cells)}"

    def keep(self, mask: pl.Series) -> None:
        self.rows, self.table = self.row_numbers().filter(mask), self.table.filter(mask)

    def blank_rows(self) -> pl.Series:
        return self.table.select(pl.all_horizontal(pl.all().is_null())).to_series()

    def skip(self, mask: pl.Series) -> None:
        """Leave out the rows of `mask`, and say so unless they are blank."""
        if not mask.any():
            return
        if (lost := mask & ~self.blank_rows()).any():
            cells = (cell for cell in self.table.row(lost.arg_true()[0]) if cell is not None)
            count = self.row_numbers().filter(lost).n_unique()
            which = f"{self.first(lost)}: {quoted(' '.join(map(str, cells)))}"
            self.notes.append(f"skipped {which}" if count == 1 else f"skipped {count:,} rows, first {which}")
        self.keep(~mask)

    def put(self, column: pl.Series) -> None:
        self.table = self.table.with_columns(column)

    def rename(self, old: str, new: str) -> None:
        self.table = self.table.rename({old: new})

    def free_name(self, name: str) -> str:
        return distinct_names([*self.table.columns, name])[-1]


def sample(column: pl.Series) -> pl.Series:
    """A few hundred filled cells from all along `column`."""
    filled = column.drop_nulls() if column.has_nulls() else column
    return filled if len(filled) < SAMPLE_ROWS else filled.gather_every(len(filled) // SAMPLE_ROWS + 1)


def cell_text(cell: object, stored: set[str]) -> str:
    """A typed cell as text, so that one set of rules finds the table in any source. Fractions go into `stored`."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    if "." in (text := repr(cell).removesuffix(".0")):
        stored.add(text)
    return text


def by_chunks(work: Callable[[pl.Series], pl.Series], column: pl.Series) -> pl.Series:
    """Elementwise `work` on all cores. A large file comes in chunks, but polars gives one column to one core."""
    chunks = column.get_chunks()
    share = -(-len(chunks) // thread_count())  # as few as can be, since each parses a repeated date only once
    shares = (pl.concat(chunks[at : at + share], rechunk=False) for at in range(0, len(chunks), share))
    return pl.concat(list(in_parallel(work, shares)), rechunk=False)


def distinct_names(names: Iterable[str]) -> list[str]:
    """`names`, with a position in place of a blank and after a repeat."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"column {position}"
        if is_reserved(name):
            name = f"({name})"
        while name in taken:
            name = f"{name} ({position})"
        taken[name] = None
    return list(taken)


def is_reserved(name: str) -> bool:
    """Whether a column cannot go by this name: polars takes most of these for patterns."""
    return name in ("*", SURPLUS) or (name[:1] == "^" and name[-1] == "$")


def check_width(columns: int) -> None:
    if columns > limits.FILE_COLUMNS:
        raise PosterityError(
            f"The table has more than {limits.FILE_COLUMNS:,} columns, which is the limit. "
            "Save it with one row for each series and time."
        )


def check_padding(rows: int, columns: int, present: int = 0) -> None:
    """Refuse a table that would take far more memory than the `present` cells that the file spells out."""
    check_width(columns)
    if rows * columns > max(limits.PADDED_CELLS, 4 * present):
        raise PosterityError(
            f"The table spreads over {rows:,} rows and {columns:,} columns, past the limit of "
            f"{limits.PADDED_CELLS:,} cells. Remove stray cells and empty rows, or save it as Parquet."
        )
