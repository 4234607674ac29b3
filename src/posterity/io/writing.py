"""Writing tables and other results: whole or not at all, and never over the input."""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import IO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from posterity.errors import PosterityError
lazy from posterity.io.formats.excel_output import write_workbook

type PathLike = str | os.PathLike[str]
type Sources = PathLike | Iterable[PathLike | None] | None
type Frames = Iterable[pl.DataFrame]

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"  # starts like a formula, but a spreadsheet has nothing to run


def write_table(frames: Frames, path: PathLike, *, format: str | None = None, source: Sources = None) -> int:
    """Write `frames`, one below the other and one at a time, and count the rows. The suffix is the default format."""
    heights = []

    def counted() -> Frames:
        for frame in frames:
            heights.append(frame.height)
            yield frame

    kind = (format or Path(path).suffix.removeprefix(".")).lower()
    if kind not in ("parquet", "xlsx", *TEXT_WRITERS):
        raise PosterityError(
            f"Cannot tell what to write to {path}: end its name in .csv, .tsv, .json, .jsonl, .parquet or .xlsx."
        )
    with whole_file(path, source) as unfinished:
        if kind == "parquet":
            _write_parquet(counted(), unfinished)
        elif kind == "xlsx":
            write_workbook(counted(), unfinished)
        else:
            with unfinished.open("wb") as file:
                TEXT_WRITERS[kind](counted(), file)
    return sum(heights)


def table_text(table: pl.DataFrame, format: str) -> str:
    """`table` as "csv" or "json" text, ending in a line break: what `write_table` would put in a file."""
    if format not in TEXT_WRITERS:
        raise PosterityError(f"A table cannot be printed as {format!r}: choose csv or json.")
    file = io.BytesIO()
    TEXT_WRITERS[format]([table], file)
    return file.getvalue().decode()


@contextmanager
def whole_file(path: PathLike, source: Sources = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes the place of `path` if the block succeeds.

    `source` is the input file, or several, which `path` must not be.
    """
    target = Path(path).expanduser()
    try:
        _check_target(target, source)
        device = _is_device(target)
        real = target if device else target.resolve()
        with tempfile.TemporaryDirectory(prefix=".posterity-", dir=None if device else real.parent) as folder:
            unfinished = Path(folder, "unfinished" + target.suffix)
            yield unfinished
            with unfinished.open("r+b") as written:
                if device:
                    with target.open("ab") as sink:
                        shutil.copyfileobj(written, sink)
                    return
                os.fsync(written.fileno())
            if real.exists():
                shutil.copymode(real, unfinished)
            unfinished.replace(real)
    except BrokenPipeError:  # the reader has had enough, which is no fault of the file
        raise
    except OSError as error:
        raise PosterityError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from error


def _is_device(target: Path) -> bool:
    """Whether to add to it, and never replace it: a pipe, /dev/null, or /dev/stdout even when that leads to a file."""
    return target.exists() and (not target.is_file() or str(target.parent) in ("/dev", "/dev/fd", "/proc/self/fd"))


def _check_target(target: Path, source: Sources) -> None:
    if target.is_dir():
        raise PosterityError(f"Cannot write {target}: it is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise PosterityError(f"Cannot write {target}: the folder {target.parent} does not exist. Create it first.")
    if not target.is_file():
        return
    for one in [source] if source is None or isinstance(source, str | os.PathLike) else source:
        with suppress(OSError):  # an input that is gone cannot be overwritten
            if one and os.path.samestat(target.stat(), os.fstat(0) if one == "-" else Path(one).expanduser().stat()):
                raise PosterityError(f"Will not write over {target}: it is the input. Choose another name.")
    if not os.access(target, os.W_OK):
        raise PosterityError(f"Cannot write {target}: it is read-only. Choose another name.")


def iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with its moments as ISO 8601 text, to the second unless they are finer."""
    return frame.with_columns(
        cs.datetime(time_zone=None).dt.to_string("%Y-%m-%dT%H:%M:%S%.f"),
        cs.datetime(time_zone="*").dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"),
        cs.duration().dt.to_string("iso"),
    )


def _as_plain_text(text: pl.Expr) -> pl.Expr:
    """An apostrophe in front stops a spreadsheet from running a cell as a formula."""
    risky = text.str.contains(FORMULA) & ~text.str.contains(SIGNED_NUMBER)
    return pl.when(risky).then("'" + text).otherwise(text).name.keep()


def _write_delimited(frames: Frames, file: IO[bytes], separator: str) -> None:
    for number, frame in enumerate(frames):
        if number == 0:
            names = pl.DataFrame({"name": frame.columns}).select(_as_plain_text(pl.col("name")))
            names.transpose().write_csv(file, include_header=False, separator=separator)
        texts = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
        safe = iso_times(frame.with_columns(texts).with_columns(_as_plain_text(pl.col(pl.String))))
        safe.write_csv(file, include_header=False, separator=separator)


def _write_json(frames: Frames, file: IO[bytes]) -> None:
    file.write(b"[")
    for number, frame in enumerate(frame for frame in frames if frame.height):
        rows = iso_times(frame).write_ndjson().rstrip("\n").replace("\n", ",\n")
        file.write((",\n" if number else "\n").encode() + rows.encode())
    file.write(b"\n]\n")


def _write_json_lines(frames: Frames, file: IO[bytes]) -> None:
    for frame in frames:
        iso_times(frame).write_ndjson(file)


def _write_parquet(frames: Frames, unfinished: Path) -> None:
    """Polars cannot append to a Parquet file, so it writes one on another thread, from frames that are handed over.

    Giving it the iterator itself would run the caller's code on its threads, out of reach of Ctrl-C.
    """
    frames = iter(frames)
    first = next(frames, pl.DataFrame())
    waiting: SimpleQueue[pl.DataFrame | None] = SimpleQueue()
    room = threading.Semaphore(2)

    def handed(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            room.release()
            yield frame

    source = register_io_source(handed, schema=first.schema, validate_schema=True)
    with ThreadPoolExecutor(1) as writer:
        # Forecasts hardly compress, and zstd takes twice as long.
        written = writer.submit(source.sink_parquet, unfinished, compression="snappy")
        try:
            written.add_done_callback(lambda _: room.release())  # if it fails
            for frame in chain([first], frames):
                room.acquire()
                if written.done():
                    break
                waiting.put(frame)
        finally:
            waiting.put(None)
    try:
        written.result()
    except pl.exceptions.ComputeError as error:  # as when the disk is full
        raise OSError(error) from error


TEXT_WRITERS: dict[str, Callable[[Frames, IO[bytes]], None]] = {
    "csv": partial(_write_delimited, separator=","),
    "tsv": partial(_write_delimited, separator="\t"),
    "json": _write_json,
    "jsonl": _write_json_lines,
    "ndjson": _write_json_lines,
}
