"""Tables in and out. Inside, every table is a polars frame; it goes back as the kind that came in."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timezone
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
import polars as pl
lazy import pandas as pd
lazy import pyarrow as pa

from posterity.calendars.zones import any_offset, on_local_clock, with_named_zones
from posterity.errors import PosterityError
from posterity.io.numbers import EITHER_WAY

Table = Any  # a pandas, polars or pyarrow table; two of the three need not be installed

TIME, VALUE = "time", "value"  # for columns that come without a name


@dataclass(frozen=True)
class Kind:
    """The library that a table came from, and the pandas types of its keys and its time."""

    library: Literal["polars", "pandas", "pyarrow"] = "polars"
    dtypes: Mapping[str, Any] = field(default_factory=dict)

    def restore(self, table: pl.DataFrame) -> Table:
        """The table as this kind."""
        if self.library == "pandas":
            columns = [_to_pandas(each, self.dtypes.get(each.name)) for each in table.get_columns()]
            frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
            frame.columns = _labels(tuple(table.columns)).view()
            return frame
        return table.to_arrow() if self.library == "pyarrow" else table


def library_of(data: object) -> str:
    """The top package that defines the data's class, or for a user's subclass, the table class that it extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((package for package in packages if package in ("pandas", "polars", "pyarrow")), packages[0])


def engine_of(data: object) -> str | None:
    """ "Dask" or "Spark", if the data is a frame on a cluster."""
    return {"dask": "Dask", "pyspark": "Spark"}.get(library_of(data))


def to_polars(
    data: Any, wanted: Collection[object] | None = None, covariates: Collection[str] = ()
) -> tuple[pl.DataFrame, Kind, str | None]:
    """A table, series or array as polars, with its kind, and the name of the time if an index gives it.

    Where all the `wanted` columns are there by those names, other floats are left behind. The rest may explain
    a repeated time. Of the `covariates`, those that pandas holds as categories are labels, even if they are numbers.
    """
    library = library_of(data)
    if engine := engine_of(data):
        raise PosterityError(f"Only forecast() takes {engine} data. For anything else, collect it into a table first.")
    try:
        if library == "pandas" and hasattr(data, "iloc"):
            return _from_pandas(data, wanted, {name.casefold() for name in covariates})
        if library in ("polars", "pyarrow"):
            table = _from_arrow(data) if library == "pyarrow" else data
            table = table.to_frame(table.name or VALUE) if isinstance(table, pl.Series) else table
            return table.collect() if isinstance(table, pl.LazyFrame) else table, Kind(library), None  # type: ignore[arg-type]
        if isinstance(data, Mapping):
            return pl.DataFrame(dict(data), strict=False), Kind(), None
        return _from_array(data), Kind(), None
    except PosterityError:
        raise
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise PosterityError(
            f"The data must be a table, a pandas Series, a 1-D array of numbers or a file's path; "
            f"this {type(data).__name__} is none: {error}"
        ) from None


def stack(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Tables one below the other, not copied. Categories that differ between them become plain text."""
    mixed = {
        name
        for name, dtype in tables[0].schema.items()
        if isinstance(dtype, pl.Enum) and any(table.schema.get(name, dtype) != dtype for table in tables)
    }
    alike = [table.cast({name: pl.String for name in mixed if name in table}) if mixed else table for table in tables]
    return pl.concat(alike, how="diagonal_relaxed", rechunk=False)


def copy_of(column: pl.Series) -> pl.Series:
    """A column that shares no numbers with another. Text cannot be changed in place, so it is not copied."""
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return column.slice(0, 1).append(column.slice(1)).rechunk()
    return column


def _from_arrow(data: Any) -> Any:
    """A table or a column. Polars lacks some of Arrow's types, and zones that are offsets."""
    if not hasattr(data, "schema"):
        return _from_arrow(pa.table({VALUE: data})).to_series()
    for place, column in enumerate(data.schema):
        if pa.types.is_interval(column.type):
            raise PosterityError(
                f"Column {column.name!r} holds intervals, which cannot be read. Make it text, or drop it."
            )
        if pa.types.is_decimal256(column.type):
            data = data.set_column(place, column.name, data.column(place).cast(pa.string()))
    with any_offset():
        return with_named_zones(pl.DataFrame(data))


def _from_array(data: Any) -> pl.DataFrame:
    values = np.ma.filled(np.ma.array(data, dtype=np.float64), np.nan)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError(f"its shape is {values.shape}. For y and a matrix X, use regress(y, X).")
    return pl.DataFrame({VALUE: values})


def _from_pandas(
    data: Any, wanted: Collection[object] | None, covariates: set[str]
) -> tuple[pl.DataFrame, Kind, str | None]:
    frame = data if data.ndim == 2 else data.to_frame(VALUE if data.name is None else data.name)
    if not frame.columns.is_unique:
        raise PosterityError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}; rename one.")
    names = frame.columns.tolist()
    chosen = wanted if wanted is not None and all(name in names for name in wanted) else names
    columns = {_text_of(name): column for name, column in frame.items() if name in chosen or column.dtype.kind != "f"}
    time = None
    is_plain = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    for level in range(0 if is_plain else frame.index.nlevels):
        index = frame.index.get_level_values(level)
        dated = index.inferred_type in ("datetime64", "datetime", "date", "period")
        if dated or index.name is not None or index.inferred_type in ("string", "categorical"):
            # Text may be dates, or keys. It is named as by reset_index(), unless it is all that a Series has.
            unnamed = f"level_{level}" if frame.index.nlevels > 1 else "index" if data.ndim == 2 else TIME
            name = _text_of(index.name) if index.name is not None else TIME if dated else unnamed
            columns.setdefault(name, index)
            time = name if dated else time
    dtypes = {name: column.dtype for name, column in columns.items()}
    table = pl.DataFrame([_series(name, column, name.casefold() in covariates) for name, column in columns.items()])
    return table, Kind("pandas", dtypes), time


def _text_of(label: object) -> str:
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _series(name: str, column: Any, as_labels: bool = False) -> pl.Series:
    """One pandas column. Unlike polars' own conversion, this needs no pyarrow, and takes periods."""
    dtype, array = column.dtype, column.array
    if isinstance(dtype, pd.PeriodDtype):
        return pl.Series(name, array.to_timestamp().as_unit("us").to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pl.Series(array.codes)
        levels = _series(name, dtype.categories)
        levels = levels.cast(pl.String) if as_labels else levels
        levels = levels.cast(pl.Enum(levels)) if levels.dtype == pl.String else levels
        return levels.gather(codes.set(codes < 0, None))
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return pl.Series(name, _from_arrow(array.__arrow_array__()))
    if isinstance(array, pd.arrays.DatetimeArray):
        unit: Any = "ms" if array.unit == "s" else array.unit
        ticks = array.to_numpy(f"M8[{unit}]")
        instants = pl.Series(name, ticks.view(np.int64)).cast(pl.Datetime(unit))
        if (missing := np.isnat(ticks)).any():
            instants = instants.set(pl.Series(missing), None)
        return (
            instants if array.tz is None else pl.select(on_local_clock(pl.lit(instants), _zone(array.tz))).to_series()
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(name, array.to_numpy())
    return _from_objects(name, column.to_numpy(object, na_value=None) if dtype.kind != "O" else np.asarray(array))


def _from_objects(name: str, objects: Any) -> pl.Series:
    """Keys come in runs, and each Python object is slow to convert, so only the first of a run is."""
    try:
        starts = np.flatnonzero(np.append(len(objects) > 0, objects[1:] != objects[:-1]))
    except TypeError, ValueError:  # pandas' NA is neither equal nor unequal, and nor are arrays
        starts = np.arange(len(objects))
    cells = np.where(pd.isna(objects[starts]), np.array(None), objects[starts]).tolist()
    try:
        firsts = pl.Series(name, cells)
    except TypeError:
        firsts = pl.Series(name, cells, pl.Object)
    if firsts.dtype == pl.Object:  # UUIDs, or cells of mixed types, which the reader sorts out as it does a file's
        firsts = pl.Series(name, [None if cell is None else _unmistakable(cell) for cell in cells], pl.String)
    return firsts[np.arange(len(starts), dtype=np.uint32).repeat(np.diff(starts, append=len(objects)))]


def _unmistakable(cell: object) -> str:
    """A cell as text. A fourth decimal keeps the number 12.125 from being read as over twelve thousand."""
    return f"{cell}0" if isinstance(cell, float) and re.fullmatch(EITHER_WAY, str(cell)) else str(cell)


def _zone(zone: Any) -> str:
    """A name, or an offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise PosterityError(f'The time zone {zone!r} has no name; convert to one that has, like "Europe/Paris".')
    return str(timezone(offset))


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> Any:
    """Making an index of text takes pandas longer than making the rest of a small table."""
    return pd.Index(names)


@cache
def _text_type() -> Any:
    """The type that this release of pandas gives to text."""
    return pd.api.types.pandas_dtype("str")


def _to_pandas(column: pl.Series, dtype: Any) -> Any:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return _times_to_pandas(column, dtype)
    if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        is_exact = dtype is None or not column.has_nulls()  # else numpy would make floats of keys that are integers
        numbers = column.to_numpy(writable=True) if is_exact else np.array(column.to_list(), object)
        is_own_type = isinstance(dtype, pd.CategoricalDtype) or hasattr(dtype, "numpy_dtype")
        return pd.array(numbers, dtype=dtype) if is_own_type and not pd.api.types.is_string_dtype(dtype) else numbers
    text = column if column.dtype == pl.String else column.cast(pl.String)
    dtype = _text_type() if dtype is None else dtype
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "pyarrow":
        return dtype.__from_arrow__(text.to_arrow())
    if isinstance(dtype, np.dtype):
        return pd.Series(text.to_numpy(), dtype=object, copy=False)
    # Keys and names repeat, so each distinct one is converted once.
    distinct = text.drop_nulls().unique()
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return pd.array(distinct.to_list(), dtype=dtype).take(codes, allow_fill=True)


def _times_to_pandas(column: pl.Series, dtype: Any) -> Any:
    times = pd.DatetimeIndex(column.to_numpy(writable=True))
    if zone := getattr(column.dtype, "time_zone", None):
        times = times.tz_localize("UTC").tz_convert(zone)
    if isinstance(dtype, pd.PeriodDtype):
        return times.to_period(dtype.freq)
    if pd.api.types.is_object_dtype(dtype) and column.dtype == pl.Date:
        return times.date
    if times.tz is None and getattr(dtype, "tz", None):  # an offset that has no name
        times = times.tz_localize(dtype.tz)
    return times.astype(dtype) if dtype is not None and dtype.kind == "M" else times
