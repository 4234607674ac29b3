"""A large Parquet file, read a range of rows at a time, and where its series lie."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from posterity.calendars.zones import any_offset
from posterity.errors import PosterityError
from posterity.execution import pieces
from posterity.io.formats.parquet_tables import is_parquet, scanned
from posterity.io.frames import stack
from posterity.panel.grouping import key_hashes, key_order, run_offsets
from posterity.panel.sampling import sampled_rows
from posterity.runtime.compiled import Ints
from posterity.runtime.text import quoted

_FAULTS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


class Parquet:
    """Each range is a query of its own, so that polars reads nothing ahead."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with scanned(path) as scan:
            self.rows: int = scan.select(pl.len()).collect().item()
        self._scan = scan

    def head(self) -> pl.DataFrame:
        return self.read(None, 0, pieces.HEAD_ROWS)

    def read(self, columns: Sequence[str] | None, start: int, stop: int) -> pl.DataFrame:
        scan = self._scan if columns is None else self._scan.select(pl.selectors.by_name(columns))
        try:
            with any_offset():
                return scan.slice(start, stop - start).collect()
        except _FAULTS as error:
            raise PosterityError(
                f"Cannot read {self._path}: it is damaged ({quoted(error)}). Fetch it again."
            ) from error


def large_parquet(path: Path) -> Parquet | None:
    """None for any other file, and for a faulty one, which the reader of whole files will explain."""
    with suppress(PosterityError, OSError):
        if is_parquet(path := path.expanduser()) and (file := Parquet(path)).rows > pieces.PIECE_ROWS:
            return file
    return None


@dataclass(frozen=True)
class GroupedFile(pieces.Large):
    """A file in which each series' rows are together."""

    file: Parquet
    series: int
    is_sorted: bool  # by key
    cuts: list[int]  # the rows between which pieces of whole series lie
    sample: Ints  # the rows, rising, of the series from which the calendar is found

    @classmethod
    def of(cls, file: Parquet, by: Sequence[str]) -> GroupedFile | None:
        """None if some series' rows are apart. It takes one pass over the keys, and 16 bytes a series."""
        hashes, starts, is_sorted = [], [], True
        for start in range(0, file.rows, pieces.PIECE_ROWS):
            overlap = min(start, 1)  # the row before shows whether its series goes on
            batch = file.read(by, start - overlap, start + pieces.PIECE_ROWS)
            keys = batch[runs := run_offsets(batch, by)[:-1]]
            if _has_repeats(met := key_hashes(keys)):
                return None
            is_sorted = is_sorted and bool((np.diff(key_order(keys)) > 0).all())
            hashes.append(met[overlap:])
            starts.append(runs[overlap:] + (start - overlap))
        if _has_repeats(every := np.concatenate(hashes)):
            return None
        offsets = np.concatenate([*starts, [file.rows]])
        cuts = offsets[np.searchsorted(offsets, [*range(0, file.rows, pieces.PIECE_ROWS), file.rows])]
        return cls(file, len(every), is_sorted, np.unique(cuts).tolist(), np.sort(sampled_rows(every, offsets)[0]))

    def read(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """These columns, in pieces of whole series."""
        return (self.file.read(columns, start, stop) for start, stop in pairwise(self.cuts))

    def head(self) -> pl.DataFrame:
        return self.file.head()

    def sift(self, columns: Sequence[str], sieve: pieces.Sieve) -> pl.DataFrame:
        return pieces.sifted(self.read(columns), sieve)

    def calendar_rows(self, by: Sequence[str], time: str, value: str) -> pl.DataFrame:
        """Their places are known, which spares sifting, unless rows without a time change which series are picked."""
        groups = np.split(self.sample, np.searchsorted(self.sample, self.cuts[1:-1]))
        table = stack([self.file.read([*by, time, value], at[0], at[-1] + 1)[at - at[0]] for at in groups if len(at)])
        return super().calendar_rows(by, time, value) if table[time].has_nulls() else table


def _has_repeats(hashes: Ints) -> bool:
    return bool((np.diff(np.sort(hashes)) == 0).any())
