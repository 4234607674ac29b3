"""Columns of a table as the numbers that blocks hold."""

import numpy as np
import polars as pl

from posterity import limits
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats
from posterity.runtime.text import quoted

BLANK = "(blank)"  # the level of an empty cell, in a column where that means "none"

_MARKS = dict.fromkeys(("true", "t", "yes", "y", "x", "1"), 1) | dict.fromkeys(("false", "f", "no", "n", "0", ""), 0)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def is_flag(column: pl.Series) -> bool:
    """Whether the column is 1 or blank, as people keep a promotion. Were its blanks unknown, it would say nothing."""
    if is_text(column) or not len(column):
        return False
    numbers = as_numbers(column)
    return bool(np.fmin.reduce(numbers) == 1 == np.fmax.reduce(numbers) and np.isnan(numbers).any())


def is_mostly_blank(column: pl.Series) -> bool:
    return 2 * column.null_count() > len(column)


def text_levels(column: pl.Series, mostly_blank: bool = False) -> tuple[str, ...]:
    """The distinct values: in their own order if they have one, and sorted otherwise. The first is the baseline.

    That is BLANK if the column names only what is special, such as the kind of a promotion.
    """
    distinct = column.drop_nulls().unique()
    if len(distinct) > limits.MODEL_COLUMNS:
        raise PosterityError(
            f"The text column {column.name!r} has {len(distinct):,} different values, and each would be a column of "
            f"the model; the limit is {limits.MODEL_COLUMNS:,}. Group them, or make them numbers."
        )
    levels = tuple(distinct.sort().cast(pl.String))
    is_level = column.has_nulls() and levels and (mostly_blank or len(levels) == 1)
    return tuple(dict.fromkeys((BLANK, *levels))) if is_level else levels


def as_marks(column: pl.Series) -> Floats:
    """(N,): above 0 where a column of true and false, yes and no, or 1 and 0 is true. A blank is false."""
    marks = column
    if is_text(column):
        words = column.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
        marks = words.replace_strict(_MARKS, default=-1, return_dtype=pl.Float64)
    numbers = np.nan_to_num(as_numbers(marks))
    if len(odd := np.flatnonzero((numbers < 0) | (numbers > 1))):
        raise PosterityError(
            f"To mark the rows to exclude, {column.name!r} must hold true and false, or 1 and 0; "
            f"it has {quoted(column[int(odd[0])])}."
        )
    return numbers


def as_numbers(column: pl.Series, levels: tuple[str, ...] | None = None) -> Floats:
    """(N,): a column's numbers, or the codes of its text. What is missing or not among the levels is NaN."""
    if levels is not None:
        column = column.cast(pl.String).fill_null(BLANK).cast(pl.Enum(levels), strict=False).to_physical()
    elif not (column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Null)):
        raise PosterityError(f"The column {column.name!r} holds {column.dtype}, where numbers are needed.")
    return np.asarray((column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy())
