"""From a path to its raw table. A file's first bytes, not its name, say what it is."""

import bz2
import gzip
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

from posterity import limits
from posterity.errors import PosterityError
from posterity.io.formats.decoding import decode
from posterity.io.formats.delimited import KeptAsText, read_delimited
from posterity.io.formats.json_tables import WRAPPING, read_json
from posterity.io.formats.parquet_tables import read_parquet
from posterity.io.raw_table import RawTable
from posterity.runtime.text import listed
lazy from posterity.io.formats.workbooks import read_workbook

FOREIGN = {
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "a picture",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|head|table)": "a web page or XML (did the download fail?)",
    rb"posterity fit [0-9]+\n": "a saved fit, for `load` or `posterity forecast`",
    rb"SQLite format": "a database",
    rb"ARROW1": "an Arrow file",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "an archive of a kind that must be unpacked first",
}
JSON_START = rb"(?:\xef\xbb\xbf|\xff\xfe)?" + WRAPPING.encode() + rb"""(?:\{\s*["}]|\[\s*[-\[\]{"0-9n])"""
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
CHUNK_BYTES = 1 << 20
ALWAYS_UNPACKED_BYTES = 1 << 24


def load(source: str, sheet: str | int | None, encoding: str | None, kept_as_text: KeptAsText) -> RawTable:
    with _plain_file(source) as path:
        start = _start_of(path)
        if not start:
            raise PosterityError("The file is empty. Export or download it again.")
        if start.startswith((ZIP, OLD_EXCEL)):
            return read_workbook(path, sheet)
        if re.match(JSON_START, start.replace(b"\0", b"")):
            return read_json(decode(path.read_bytes(), encoding)[0], sheet)
        if start.startswith(b"PAR1"):
            if sheet is not None:
                raise PosterityError("A Parquet file holds one table, so leave out sheet= (--sheet).")
            return read_parquet(path)
        for pattern, kind in FOREIGN.items():
            if re.match(pattern, start):
                raise PosterityError(f"The file is {kind}, not a table. Give CSV, Excel, Parquet or JSON.")
        return read_delimited(path, sheet, encoding, kept_as_text)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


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
        if opener := next((opener for magic, opener in PACKERS.items() if start.startswith(magic)), None):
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
        start = packed.tell()
        with contents, target.open("wb") as copy:
            while chunk := contents.read(CHUNK_BYTES):
                copy.write(chunk)
                _check_ratio(copy.tell(), packed.tell() - start)
    except (EOFError, OSError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise PosterityError(
            f"The compressed file or workbook is cut off or damaged ({error}). Fetch it again."
        ) from error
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


PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    ZIP: _open_zip,
}


def _check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, limits.UNPACKED_RATIO * packed):
        raise PosterityError(
            f"The file unpacks to over {limits.UNPACKED_RATIO} times its size, which is the limit. "
            "If it really is a table, unpack it first, or save it as CSV."
        )
