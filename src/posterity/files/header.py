"""Where a table starts in the first rows of a sheet or a text file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from posterity.errors import PosterityError
from posterity.files.draft import SURPLUS, Draft, check_padding, counted, distinct_names
from posterity.files.numbers import is_missing, is_number
from posterity.files.spellings import is_clock, is_time, meaning

HEAD_ROWS = 1000
HEADER_ROWS = 3  # names may have a row of groups above them and rows of units below
YEAR = re.compile(r"(?:1[6-9]|2[01])[0-9]{2}")
Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # blank where the file gives none
    start: int  # the number of rows before the body
    titles: int  # how many of those are neither blank nor the header

    def draft(self, table: pl.DataFrame) -> Draft:
        """`table` is the body, with a column for each name and perhaps one for surplus cells."""
        names = distinct_names(self.names)
        table.columns = [*names, SURPLUS][: table.width]
        notes = [f"skipped {counted(self.titles, 'line')} above the table"] if self.titles else []
        unnamed = tuple(name for name, given in zip(names, self.names, strict=True) if not given)
        return Draft(table, rows=self.start + 1, notes=notes + ["no header"] * (not any(self.names)), unnamed=unnamed)


def find_header(rows: Sequence[Row], spaced: bool = False) -> Header:
    """The body is where the columns hold what they hold further down. Its header is just above.

    Where spaces separate the cells (`spaced`), any sentence looks like a header, so it must fit exactly.
    """
    kinds = {number: kind for number, row in enumerate(rows[:HEAD_ROWS]) if (kind := kinds_of(row))}
    if not kinds:
        raise PosterityError("The file is empty: it has no rows.")
    data = [number for number, kind in kinds.items() if "9" in kind and not _is_comment(rows[number])]
    if not data:
        raise PosterityError("The file has no rows with numbers or dates: only a header, or only text.")
    data = data[len(data) // 3 :]  # titles may hold numbers too
    columns = _data_columns([kinds[number] for number in data])
    filled = Counter(len(kinds[number]) for number in data).most_common(1)[0][0]
    width = max(len(rows[number]) for number in data if len(kinds[number]) == filled)

    def held(number: int) -> str:
        return "#" if _is_comment(rows[number]) else "".join(kinds[number][at : at + 1] or " " for at in columns)

    complete = (number for number in kinds if "a" not in held(number) and held(number).count("9") >= len(columns[:2]))
    start = next(complete, data[0])
    above = [number for number in kinds if number < start]
    while above and "9" in held(above[-1]) and not _has_periods(rows[start], columns):
        if held(above[-1])[0] != "9" and ("a" in held(above[-1]) or _counts_columns(rows[above[-1]])):
            break
        start = above.pop()  # a first row with a missing or a faulty cell
    if _counts_columns(rows[start]) or (_has_periods(rows[start], columns) and not _is_repeated(rows, start, columns)):
        above.append(start)
        candidates = [start]
    else:
        candidates = [
            number
            for number in above[-HEADER_ROWS:]
            if _could_name(rows[number], kinds[number], filled, width, loosely=number == above[-1] and not spaced)
        ]
    if not candidates:
        return Header([""] * max(len(rows[number]) for number in data), start, len(above))
    best = max(candidates, key=lambda number: (*_merit(rows[number], kinds[number]), number))
    names = [" ".join(cell.split()) for cell in _uncommented(rows[best])]
    if spaced and len(names) == width - 1 and rows[start][0] == "1":
        names.insert(0, "")  # R writes no name over its row numbers
    return Header(names, best + 1, above.index(best))


def from_rows(rows: Sequence[Row], header: Header) -> Draft:
    """The body of `rows` as a table of text."""
    body, width = rows[header.start :], len(header.names)
    check_padding(len(body), width, sum(map(len, body)))
    columns = [[row[at] if at < len(row) else "" for row in body] for at in range(width)]
    surplus = ["".join(row[width:]) for row in body]
    table = pl.DataFrame(
        {str(at): cells for at, cells in enumerate([*columns, surplus] if any(surplus) else columns)},
        schema_overrides={str(at): pl.String for at in range(width)},
    )
    return header.draft(trimmed(table))


def trimmed(table: pl.DataFrame) -> pl.DataFrame:
    """`table` without padding around its text, and with null for an empty cell."""
    return table.with_columns(pl.col(pl.String).str.strip_chars(" \t\n\xa0\ufeff\0").replace("", None))


def kinds_of(row: Row) -> str:
    """A letter for each cell up to the last filled one: 9 for a number or a time, a for text, - for a missing mark."""
    return "".join(map(_kind, row)).rstrip()


def _kind(cell: str) -> str:
    if not cell.strip():
        return " "
    return "9" if is_number(cell) or is_time(cell) else "-" if is_missing(cell) else "a"


def _data_columns(kinds: list[str]) -> list[int]:
    """The columns with more numbers and times than text, or failing that with any."""
    counts = [Counter(kind[at : at + 1] for kind in kinds) for at in range(max(map(len, kinds)))]
    mostly = [at for at, count in enumerate(counts) if count["9"] > count["a"]]
    return mostly or [at for at, count in enumerate(counts) if count["9"]]


def _is_comment(row: Row) -> bool:
    return bool(re.match(r"\s*(?:#(?![0-9]|N/A)|%|//)", row[0]))


def _uncommented(row: Row) -> Row:
    if not _is_comment(row):
        return row
    first = row[0].lstrip("#%/ ")
    return [first, *row[1:]] if first else row if row[0] == "#" and len(row) < 2 else row[1:]


def _could_name(row: Row, kinds: str, filled: int, width: int, loosely: bool) -> bool:
    if _is_comment(row):
        return len(_uncommented(row)) == width and "9" not in kinds
    if loosely:
        return len(kinds) >= min(2, filled)
    return filled <= len(kinds) + (width > 2) <= width + 1 and ("a" in kinds[1:] or width == 1)


def _merit(row: Row, kinds: str) -> tuple[int, bool]:
    words = {cell for cell, kind in zip(row, kinds, strict=False) if kind != " "}
    return len(words), any(map(meaning, words))


def _counts_columns(row: Row) -> bool:
    """Whether the row is ",0,1", as pandas writes for columns without names."""
    return len(row) > 1 and list(row) == ["", *map(str, range(len(row) - 1))]


def _has_periods(row: Row, columns: list[int]) -> bool:
    """Whether most of the data columns are headed by times, as in a table with periods across."""
    cells = [row[at].strip() for at in columns if at < len(row)]
    spelled = {cell for cell in cells if (is_time(cell) and not is_number(cell)) or is_clock(cell)}
    years = [int(cell) for cell in cells if YEAR.fullmatch(cell)]
    steps = {later - earlier for earlier, later in pairwise(years)}
    in_step = steps in ({1}, {-1}) or (len(years) > 2 and (steps <= set(range(1, 11)) or steps <= set(range(-10, 0))))
    count = len(spelled) + len(years) * (in_step and (len(years) > 2 or not is_number(row[0])))
    return count >= 2 and 2 * count >= len(columns)


def _is_repeated(rows: Sequence[Row], start: int, columns: list[int]) -> bool:
    """Whether the next row has times across it too: then both are data, with a start and an end."""
    return any(_has_periods(row, columns) for row in rows[start + 1 : start + 2])
