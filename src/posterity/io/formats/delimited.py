"""Delimited text. Polars reads a large file; the csv module, slower and more forgiving, reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from posterity.calendars.text.spellings import is_time
from posterity.errors import PosterityError
from posterity.io.columns import Name
from posterity.io.formats.decoding import decode
from posterity.io.formats.stacked import choose_table
from posterity.io.header import HEAD_ROWS, PADDING, ZEROED, Header, Row, body_table, find_header, kinds_of, trimmed
from posterity.io.numbers import EITHER_WAY, is_number, may_be_thousands
from posterity.io.raw_table import SURPLUS, RawTable, check_padding, check_width, distinct_names
from posterity.io.times.names import meaning
from posterity.runtime.text import quoted

HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the likelier first
MARKS, DIGITS = frozenset(SEPARATORS) - {" "}, frozenset("0123456789")
PLAIN: dict[str, pl.DataType] = {  # the spellings that polars reads as we would
    r"-?(?:0|[1-9][0-9]{0,17})": pl.Int64(),
    r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?": pl.Float64(),
}
UTF_8 = ("ascii", "utf-8", "utf-8-sig")
BATCH_ROWS = 50_000
WIDE = 16
TYPED_COLUMNS = 200  # with more, typing each costs more than it saves
_END = "\0end"  # a row added after the last, which a quote left open would swallow

# Given the names of the columns, those that must not be typed by a look at their first rows.
KeptAsText: TypeAlias = Callable[[list[str]], tuple[str, ...]]


@dataclass(frozen=True)
class _Head:
    separator: str
    rows: list[Row]
    header: Header


def read_delimited(path: Path, sheet: Name | None, encoding: str | None, kept_as_text: KeptAsText) -> RawTable:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(HEAD_BYTES)
        file.seek(max(0, size - TAIL_BYTES))
        tail = file.read().decode(errors="replace")
    raw, is_large = None, size > HEAD_BYTES and sheet is None
    # Only the two ends of a large file in UTF-8 pass through Python.
    if is_large and b"\0" not in start and (cut := start.rfind(b"\n") + 1) > HEAD_BYTES / 2:
        text, found = decode(start[:cut], encoding)
        if found in UTF_8:
            head = _read_head(text, _sniff(text))
            raw = _read_large(path, size, head, kept_as_text)
    if raw is None:
        text, found = decode(path.read_bytes(), encoding)
        separator, tail = _sniff(text[:HEAD_BYTES]), text[-TAIL_BYTES:]
        if sheet is not None or (not is_large and _has_breaks(text, separator)):
            rows = list(_split(text, separator))
            if chosen := choose_table(rows, sheet):
                head, tail = _Head(separator, rows := rows[chosen[0]], find_header(rows, separator == " ")), ""
                raw = head.header.read(rows)
                raw.rows, raw.notes = raw.row_numbers() + chosen[0].start, [chosen[1], *raw.notes]
    if raw is None:
        head = _read_head(text[:HEAD_BYTES], separator)
        if is_large:
            raw = _read_large(re.sub("\r\n?", "\n", text).encode(), size, head, kept_as_text)
        raw = raw or _read_any(text, head)
    _check_ending(raw, tail, head.separator)
    raw.semicolons = head.separator == ";"
    raw.preamble = "\n".join(map(" ".join, head.rows[: head.header.start]))
    if found not in UTF_8 and not text.isascii():
        raw.encoding = found
        raw.notes.insert(0, f"encoding {found}")
    if head.separator != "," and len(head.header.names) > 1:
        raw.notes.insert(0, f"separated by {SEPARATORS[head.separator]}")
    return raw


def _has_breaks(text: str, separator: str) -> bool:
    """Whether some line is empty, a title or a comment, and so may part two tables."""
    lines = text.rstrip().splitlines()[1:]
    return separator != " " and any(separator not in line.strip(separator) or line[0] in "#%/" for line in lines)


def _read_head(text: str, separator: str) -> _Head:
    rows = list(islice(_split(text, separator), HEAD_ROWS))
    check_width(max(map(len, rows), default=0))
    return _Head(separator, rows, find_header(rows, spaced=separator == " "))


def _sniff(text: str) -> str:
    """The separator. Titles and footers would mislead the sniffer, so it sees a line of the commonest kind."""
    head = "".join(islice(io.StringIO(text, newline=None), HEAD_ROWS))
    head = re.sub("  +", " ", re.sub('"[^"\n]*"', "0", head))
    lines = [line[:500].strip(" ") for line in head.split("\n") if line.strip() and line[0] != "#"]
    marks = [MARKS.intersection(line) for line in lines]
    data = [at for at, line in enumerate(lines) if not DIGITS.isdisjoint(line)]
    if not data or all(":" in lines[at] and not marks[at] and is_time(lines[at]) for at in data):  # a log of times
        return ","
    usual = Counter(marks[at] for at in reversed(data)).most_common(1)[0][0]
    typical = [at for at in data if marks[at] == usual]
    if "," in usual and _is_one_column(lines[data[0] - 1 :] if data[0] else []):
        return ";"
    allowed = (usual & marks[max(0, typical[0] - 1)]) or usual or {" "}  # a mark that the header lacks is in the cells
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(re.sub("[\"']", "", lines[typical[len(typical) // 2]]), "".join(allowed)).delimiter
    except csv.Error:  # a single column
        return ","


def _is_one_column(lines: list[str]) -> bool:
    """Whether these are one name over numbers such as 980,5, and not a title over a count and a value."""
    if not lines or "," in lines[0] or not all(map(is_number, lines[1:])):
        return False
    leading = pl.Series([line.partition(",")[0] for line in lines[1:]]).cast(pl.Int64, strict=False)
    return not (leading.diff().abs() == 1).sum() > len(leading) / 2


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    spaced = separator == " "
    reader = csv.reader(map(str.strip, lines) if spaced else lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise PosterityError(
            f"A cell in line {line + 1} is over {csv.field_size_limit():,} characters long. Is a quote left open?"
        ) from error


def _read_any(text: str, head: _Head) -> RawTable:
    rows = islice(_split(text.removesuffix("\n") + f"\n{_END}", head.separator), head.header.start, None)
    width, lengths, tables, last = len(head.header.names), list[int](), [], list[str]()
    while batch := list(islice(rows, BATCH_ROWS)):
        lengths += map(len, batch)
        check_padding(len(lengths), width, len(text))
        tables.append(body_table(batch, width))
        last = list(batch[-1])
    if last != [_END]:
        raise PosterityError(
            f"A quote in row {head.header.start + len(lengths)} is never closed, so the file may be cut off. "
            "Fetch it again, or mend it."
        )
    raw = head.header.over(pl.concat(tables)[:-1])
    # Which cell such a row lacks is anyone's guess, so the user should know.
    cells = pl.Series(lengths[:-1], dtype=pl.Int64)
    short = (cells > 1) & (cells < min(width, Counter(lengths[:HEAD_ROWS]).most_common(1)[0][0]))
    if short.any():
        raw.notes.append(f"cells lacking at the end of {raw.tally(short, 'row')}")
    return raw


def _read_large(source: Path | bytes, size: int, head: _Head, kept_as_text: KeptAsText) -> RawTable | None:
    """The body, typed as its first rows suggest if all rows agree, or else as text. None if polars cannot read it."""
    if head.separator == " ":
        return None
    names = distinct_names(head.header.names)
    first = [[*row[: len(names)], *[""] * (len(names) - len(row))] for row in head.rows[head.header.start : -1]]
    text = dict.fromkeys([*names, SURPLUS], pl.String())
    lines_above = head.header.start + sum(cell.count("\n") for cell in chain(*head.rows[: head.header.start]))
    options: dict[str, Any] = {"separator": head.separator, "skip_lines": lines_above, "missing_columns": "insert"}
    read = partial(pl.read_csv, source, has_header=False, glob=False, **options)
    with suppress(pl.exceptions.PolarsError):
        if len(names) > WIDE:  # each blank line would cost a whole row
            check_padding(_count_lines(source), len(names), size)
        probe = read(schema=text, truncate_ragged_lines=True, n_rows=len(first))[:, : len(names)]
        cells = [cell or "" for row in probe.iter_rows() for cell in row]
        if (bare := [cell.strip(PADDING) for cell in cells]) != [cell.strip(PADDING) for cell in chain(*first)]:
            return None
        if bare == cells:  # trimming is slow, so it waits for a sign of padding
            as_text = names if len(names) > TYPED_COLUMNS else kept_as_text(names)
            plain = {name: _plain_type(probe[name], head.separator) for name in set(names) - set(as_text)}
            with suppress(pl.exceptions.PolarsError):
                return head.header.over(read(schema={name: plain.get(name, pl.String()) for name in names}))
        return head.header.over(trimmed(read(schema=text, truncate_ragged_lines=True)))
    return None


def _count_lines(source: Path | bytes) -> int:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, HEAD_BYTES), b""))


def _plain_type(cells: pl.Series, separator: str) -> pl.DataType:
    cells = cells.drop_nulls()
    fitting = (dtype for pattern, dtype in PLAIN.items() if len(cells) and cells.str.contains(f"^{pattern}$").all())
    dtype = next(fitting, pl.String())
    # Among semicolons 1.234 may be over a thousand, and as a time 10.2020 is a month.
    in_doubt = may_be_thousands(cells) or (separator == ";" and cells.str.contains(EITHER_WAY).any())
    return pl.String() if dtype == pl.Float64 and (meaning(cells.name) or in_doubt) else dtype


def _check_ending(raw: RawTable, tail: str, separator: str) -> None:
    """A last line with no line end may be all there is, or what was left of a download."""
    lines = tail.splitlines()[1:][-min(30, raw.table.height) :]
    if tail.endswith(("\n", "\r")) or len(lines) < 2:
        return
    *earlier, last = (next(_split(line, separator), []) or [""] for line in lines)
    earlier = [row for row in earlier if "9" in kinds_of(row)]
    shape = last[0].translate(ZEROED)
    if not shape or not any(row[0].translate(ZEROED).startswith(shape) for row in earlier):
        return  # a footer
    if len(last) < min(map(len, earlier)):
        raise PosterityError(
            f"The file looks cut off: its last line, {quoted(lines[-1])}, stops short of the others. "
            "Fetch it again, or remove that line."
        )
    if all(len(row) == len(last) and len(row[-1]) > len(last[-1]) for row in earlier):
        raw.notes.append(f"the last line, {quoted(lines[-1])}, is short and has no line end: it may be cut off")
