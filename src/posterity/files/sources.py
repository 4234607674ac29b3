"""From a path to a draft of its table. A file's first bytes, not its name, say what it is."""

import bz2
import datetime as dt
import gzip
import json
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from posterity import limits
from posterity.errors import PosterityError
from posterity.files.delimited import KeptAsText, decode, read_delimited
from posterity.files.draft import Draft, check_padding, check_width, listed, quoted
from posterity.files.header import HEAD_ROWS, Header, Row, find_header, from_rows, kinds_of, trimmed
from posterity.files.spellings import folded, is_time

PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
FOREIGN = {
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "a picture",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|head|table)": "a web page or XML, perhaps from a failed download",
    rb"SQLite format": "a database",
    rb"ARROW1": "an Arrow file",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "an archive of a kind that must be unpacked first",
}
JSON_START = rb"""(?x) (?:\xef\xbb\xbf|\xff\xfe)? [\s\0]* (?: \{[\s\0]*["}] | \[[\s\0]*[-\[\]{"0-9n] )"""
CHUNK_BYTES = 1 << 20
ALWAYS_UNPACKED_BYTES = 1 << 24


def load(source: str, sheet: str | int | None, encoding: str | None, kept_as_text: KeptAsText) -> Draft:
    with _plain_file(source) as path:
        start = _start_of(path)
        if not start:
            raise PosterityError("The file is empty. Export or download it again.")
        if start.startswith((b"PK", b"\xd0\xcf\x11\xe0")) and (start[:2] != b"PK" or zipfile.is_zipfile(path)):
            return _read_workbook(path, sheet)
        if sheet is not None:
            raise PosterityError("sheet= (--sheet) is for workbooks, and this file is not one. Leave it out.")
        if start.startswith(b"PAR1"):
            return _read_parquet(path)
        if re.match(JSON_START, start):
            return _read_json(decode(path.read_bytes(), encoding)[0])
        for pattern, kind in FOREIGN.items():
            if re.match(pattern, start):
                raise PosterityError(f"The file is {kind}, not a table. Give CSV, Excel, Parquet or JSON.")
        return read_delimited(path, encoding, kept_as_text)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


@contextmanager
def _plain_file(source: str) -> Iterator[Path]:
    """The contents of `source` as an ordinary file: streams and compressed files pass through a temporary one."""
    with ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="posterity-")), "table")

        path = Path(source).expanduser()
        if source == "-" or path.is_fifo() or source == "/dev/stdin":
            stream = sys.stdin.buffer if source == "-" else stack.enter_context(path.open("rb"))
            with (path := scratch()).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        elif not path.is_file():
            raise PosterityError(_why_absent(source, path))
        start = _start_of(path)
        opener = _open_zip if start.startswith(b"PK\x03\x04") else None
        if opener := next((packer for magic, packer in PACKERS.items() if start.startswith(magic)), opener):
            with path.open("rb") as packed:
                path = _unpack(packed, opener, scratch()) or path
        yield path


def _why_absent(source: str, path: Path) -> str:
    if path.exists():
        return f"It is {'a folder' if path.is_dir() else 'a device'}. Give the name of a file."
    if "://" in source:
        return "It is an address, not a file. Download it first, or pipe it to standard input."
    return "There is no such file: it does not exist. Check the name and the folder."


def _unpack(packed: IO[bytes], opener: Callable[[IO[bytes]], Any], target: Path) -> Path | None:
    try:
        if (contents := opener(packed)) is None:
            return None
        start = packed.tell() if opener is _open_zip else 0
        with contents, target.open("wb") as copy:
            while chunk := contents.read(CHUNK_BYTES):
                copy.write(chunk)
                _check_ratio(copy.tell(), packed.tell() - start)
    except (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise PosterityError(f"The compressed file is cut off or damaged ({error}). Fetch it again.") from error
    return target


def _open_zip(packed: IO[bytes]) -> IO[bytes] | None:
    """The one file in an archive, or None if the archive is a workbook."""
    archive = zipfile.ZipFile(packed)
    files = [file for file in archive.infolist() if not file.is_dir() and not file.filename.startswith("__MACOSX")]
    if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
        _check_ratio(sum(file.file_size for file in files), sum(file.compress_size for file in files))
        return None
    if len(files) != 1:
        raise PosterityError(
            f"The archive holds {len(files)} files: {listed(archive.namelist())}. Unpack the one to read."
        )
    return archive.open(files[0])


def _check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, limits.UNPACKED_RATIO * packed):
        raise PosterityError(
            f"The file unpacks to over {limits.UNPACKED_RATIO} times its size, which is the limit. "
            "If it really is a table, unpack it first, or save it as CSV."
        )


def _read_parquet(path: Path) -> Draft:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        check_width(columns := len(scan.collect_schema()))
        if scan.select(pl.len()).collect().item() * columns > limits.FILE_CELLS:
            raise PosterityError(f"The file has over {limits.FILE_CELLS:,} cells, which is the limit. Split it by key.")
        return Draft(scan.collect(), typed=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise PosterityError(f"The Parquet file is cut off or damaged ({quoted(error)}). Fetch it again.") from error


def _read_workbook(path: Path, sheet: str | int | None) -> Draft:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows_of(name: str, most: int | None = None) -> list[Row]:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
        check_padding(cells.total_height, cells.total_width)
        return [[_cell_text(cell) for cell in row] for row in cells.to_python(skip_empty_area=False, nrows=most)]

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
            name = _fullest_sheet(names, rows_of) if sheet is None else _named_sheet(names, sheet)
            rows = rows_of(name)
    except CalamineError as error:
        raise PosterityError(
            f"The workbook is damaged, locked or too large ({error}). Save its data as CSV."
        ) from error
    margin = min((len(kinds) - len(kinds.lstrip()) for row in rows[:HEAD_ROWS] if (kinds := kinds_of(row))), default=0)
    rows = [row[margin:] for row in rows]
    draft = from_rows(rows, find_header(rows))
    draft.notes[:0] = [f"sheet {name!r} of {len(names)}"] * (len(names) > 1)
    return draft


def _named_sheet(names: list[str], sheet: str | int) -> str:
    found = {str(position): name for position, name in enumerate(names, 1)} | {folded(name): name for name in names}
    if folded(str(sheet)) not in found:
        raise PosterityError(f"There is no sheet {sheet!r}. Give sheet= (--sheet) one of {listed(names)}.")
    return found[folded(str(sheet))]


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
    return "" if cell is None else str(cell)


def _read_json(text: str) -> Draft:
    """JSON, or JSON Lines: any run of values. Numbers are kept as they are written."""
    decoder, blank = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), re.compile(r"\s*")
    values, at = [], 0
    try:
        while (at := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]  # it matches anywhere
            value, at = decoder.raw_decode(text, at)
            values.append(value)
        tables = dict(_json_tables(values[0] if len(values) == 1 else values, ""))
    except json.JSONDecodeError as error:
        raise PosterityError(f"The JSON is cut off or malformed: {error}. Fetch it again, or mend it.") from error
    except RecursionError as error:
        raise PosterityError("The JSON is nested too deeply to be a table. Give a list of objects.") from error
    sizes = {place: len(rows) for place, (_, rows) in tables.items() if rows}
    largest = [place for place, size in sizes.items() if size == max(sizes.values())]
    if len(largest) != 1:
        found = f"several tables, at {listed(largest)}" if largest else "no table, or an empty one"
        raise PosterityError(f"The JSON holds {found}. Give one list of objects, one for each row.")
    names, rows = tables[largest[0]]
    rows = [[_cell_text(cell) for cell in row] for row in rows]
    draft = from_rows(rows, find_header(rows) if names is None else Header(names, 0, 0))
    draft.notes[:0] = [f"the table at {quoted(largest[0])} of {len(sizes)}"] * bool(largest[0])
    return draft


def _json_tables(value: Any, place: str) -> Iterator[tuple[str, tuple[list[str] | None, list[Any]]]]:
    """Every table within `value`: its place, its names if it has any, and its rows."""
    if not isinstance(value, dict | list) or not value:
        return
    is_object = isinstance(value, dict)
    keys, items = (list(value), list(value.values())) if is_object else (range(len(value)), value)
    kinds = {type(item) for item in items}
    dated = is_object and all(is_time(key) or key.isdigit() for key in map(str, keys))
    if is_object and {"columns", "data"} <= set(value) and _is_grid(value["data"]) and _is_grid([value["columns"]]):
        index = value["index"] if _is_grid([value.get("index")]) else [""] * len(value["data"])
        rows = [[label, *row] for label, row in zip(index, value["data"], strict=False)]
        yield place, (["", *map(_cell_text, value["columns"])], rows)
    elif kinds == {dict} and (dated or not is_object) and not _holds_tables(items[0]):
        records = [({"": key} if dated else {}) | _flat(item) for key, item in zip(keys, items, strict=True)]
        names = list(dict.fromkeys(name for record in records for name in record))
        check_padding(len(records), len(names), sum(map(len, records)))
        yield place, (names, [[record.get(name) for name in names] for record in records])
    elif (
        kinds == {dict}
        and is_object
        and len({tuple(item) for item in items}) == 1
        and _is_grid(columns := [list(item.values()) for item in items])
    ):
        yield place, (["", *map(str, keys)], list(zip(items[0], *columns, strict=True)))
    elif _is_grid(items) and not is_object:
        yield place, (None, items)
    elif not kinds & {dict, list}:
        if dated or not is_object:
            yield place, ((["", ""], list(value.items())) if dated else ([""], [[item] for item in items]))
    elif is_object and (lists := {k: v for k, v in value.items() if _is_grid([v])}) and _same_length(lists):
        yield place, (list(lists), list(zip(*lists.values(), strict=True)))
    else:
        for key, item in zip(keys, items, strict=True):
            yield from _json_tables(item, f"{place}.{key}".lstrip("."))


def _is_grid(rows: Any) -> bool:
    return isinstance(rows, list) and all(
        isinstance(row, list) and not any(isinstance(cell, dict | list) for cell in row) for row in rows
    )


def _same_length(lists: dict[str, list[Any]]) -> bool:
    return len(lists) > 1 and len(set(map(len, lists.values()))) == 1


def _holds_tables(record: dict[str, Any]) -> bool:
    return any(
        isinstance(item, list) and len(item) > 1 and isinstance(item[0], dict | list) for item in record.values()
    )


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, item in record.items():
        flat.update(_flat(item, f"{prefix}{key}.") if isinstance(item, dict) else {prefix + key: item})
    return flat
