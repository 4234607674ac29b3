"""Columns of a table as the numbers that blocks hold."""

import numpy as np
import polars as pl

from posterity import limits
from posterity.errors import PosterityError
from posterity.runtime.compiled import Floats
from posterity.runtime.text import quoted

_MARKS = dict.fromkeys(("true", "t", "yes", "y", "x", "1"), 1) | dict.fromkeys(("false", "f", "no", "n", "0", ""), 0)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def text_levels(column: pl.Series) -> tuple[str, ...]:
    """The distinct values: in their own order if they have one, and sorted otherwise. The first is the baseline."""
    distinct = column.drop_nulls().unique()
    if len(distinct) > limits.MODEL_COLUMNS:
        raise PosterityError(
            f"The text column {column.name!r} has {len(distinct):,} different values, and each would be a column of "
            f"the model; the limit is {limits.MODEL_COLUMNS:,}. Group them, or make them numbers."
        )
    return tuple(distinct.sort().cast(pl.String))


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
        column = column.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical()
    elif not (column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Null)):
        raise PosterityError(f"The column {column.name!r} holds {column.dtype}, where numbers are needed.")
    return np.asarray((column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy())
