"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from posterity import limits
from posterity.calendars.zones import any_offset, with_named_zones
from posterity.errors import PosterityError
from posterity.io.raw_table import RawTable, check_width
from posterity.runtime.text import quoted


def is_parquet(path: Path) -> bool:
    if not path.is_file():  # reading from a pipe would use it up
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


@contextmanager
def scanned(path: Path) -> Iterator[pl.LazyFrame]:
    """The file's rows, to be collected within the block."""
    types = pl.Schema()
    try:
        with any_offset():
            types = (scan := pl.scan_parquet(path, glob=False, hive_partitioning=False)).collect_schema()
            yield with_named_zones(scan)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if long := [name for name, dtype in types.items() if isinstance(dtype, pl.Decimal) and dtype.precision > 38]:
            raise PosterityError(f"Column {long[0]!r} holds decimals of over 38 digits. Save it as floats.") from error
        raise PosterityError(f"The Parquet file is cut off or damaged ({quoted(error)}). Fetch it again.") from error


def read_parquet(path: Path) -> RawTable:
    with scanned(path) as scan:
        check_width(columns := len(scan.collect_schema()))
        if scan.select(pl.len()).collect().item() * columns > limits.FILE_CELLS:
            raise PosterityError(f"The file has over {limits.FILE_CELLS:,} cells, which is the limit. Split it by key.")
        return RawTable(scan.collect(), typed=True)
