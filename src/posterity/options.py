"""The options of every call that takes data, and loading the data by them."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import numpy as np
import polars as pl

from posterity.calendars.parsing import parse_when
from posterity.errors import LOG, PosterityError
from posterity.io import Reading, read_file, tidy
from posterity.io.formats.parquet_tables import is_parquet, scanned
from posterity.io.frames import Kind, copy_of, to_polars
from posterity.models.interface import Settings
from posterity.panel import Panel, Shaping, build_panel
from posterity.panel.aggregation import Aggregation, Tallies
from posterity.panel.aggregation.batches import scan_tallies
from posterity.panel.series import Groupings
from posterity.terms.arguments import as_moment, as_number, several

_POWERS = {None: None, "log": 0.0, "sqrt": 0.5}

Name = str | int  # a column, by its name in any case or its position from 1


class ReadOptions(TypedDict, total=False):
    """Where the series are in a table, and how its text is to be read."""

    time: Name | None
    value: Name | Sequence[Name] | None
    by: Name | Sequence[Name] | None
    freq: str | None
    aggregate: Literal["sum", "count", "mean", "min", "max", "last"] | None
    dates: str | None
    decimal: str | None
    na: str | float | Sequence[str | float] | None
    sheet: Name | None
    encoding: str | None


class Options(ReadOptions, total=False):
    """Those, and how the series are to be fitted."""

    transform: Literal["log", "sqrt"] | None
    exclude: Any
    missing: Literal["zero", "gap"] | None
    lower: float | Literal["auto"] | None
    upper: float | Literal["auto"] | None
    origin: Any
    weights: str | None
    prior: Mapping[str, tuple[float, float]] | None
    share: bool | str | Sequence[str] | None
    totals: str | Sequence[str | Sequence[str]] | None


@dataclass(frozen=True)
class Source:
    """The user's data as a tidy table, and where it came from."""

    reading: Reading
    kind: Kind
    path: str | None = None
    options: Options = field(default_factory=Options)  # as they were given
    tallies: Tallies | None = None  # of the rows that aggregate= combined

    @property
    def spelling(self) -> dict[str, Any]:
        """The options that say how dates and numbers are written, which hold for further files too."""
        found = {"dates": self.reading.order} if self.reading.order else {}
        given = {name: self.options.get(name) for name in ("dates", "decimal", "na")}
        texts = {name: list(map(str, several(choice))) for name, choice in given.items() if choice is not None}
        return found | {name: each[0] if len(each) == 1 else each for name, each in texts.items()}

    def combined(self, tallies: Tallies) -> Source:
        """The source of these tallies' periods."""
        tallies, notes = (tallies, []) if tallies.ends is not None else tallies.settled()
        reading = tallies.reading()
        dtypes = {name: dtype for name, dtype in self.kind.dtypes.items() if name != reading.time}
        reading = replace(reading, notes=(*reading.notes, *notes))
        return replace(self, reading=reading, kind=replace(self.kind, dtypes=dtypes), tallies=tallies)

    def of_series(self, keys: pl.DataFrame) -> Source:
        """The source with only the rows that have these keys."""
        table = self.reading.table.join(keys, on=self.reading.by, how="semi", nulls_equal=True)
        tallies = self.tallies and self.tallies.of_series(keys)
        return replace(self, reading=replace(self.reading, table=table), tallies=tallies)

    def own(self, covariates: Sequence[str]) -> Source:
        """The source with its own copy of the numbers in use, which may share memory with the user's arrays."""
        if self.path is not None or self.tallies:
            return self
        reading = self.reading
        used = {reading.time, reading.value, *reading.by, *covariates, *shaping_of(self.options).columns(reading.by)}
        columns = [copy_of(column) if column.name in used else column for column in reading.table]
        return replace(self, reading=replace(reading, table=pl.DataFrame(columns)))


def load(data: Any, options: Options, named: Sequence[str] = ()) -> Source:
    """Find the series in a file, table or array. `named` are the model's covariates."""
    choices, aggregation = choices_of(options, named), aggregation_of(options)
    if isinstance(data, Source):
        return data
    path = Path(data).expanduser() if isinstance(data, str | os.PathLike) else None
    is_plain = not choices.keys() & {"sheet", "encoding"}
    if aggregation and is_plain and (isinstance(data, pl.LazyFrame) or (path and is_parquet(path))):
        with scanned(path) if path else nullcontext(data) as scan:
            tallies = scan_tallies(scan, choices, aggregation)
        source = Source(tallies.roles, Kind(), os.fspath(data) if path else None, options).combined(tallies)
    else:
        source = read_rows(data, options, named)
        if aggregation:
            source = source.combined(Tallies.of(source.reading, choices["named"], aggregation))
    reported(source.reading, from_file=path is not None)
    return source


def read_rows(data: Any, options: Options, named: Sequence[str]) -> Source:
    """The rows as they are, before any are combined."""
    choices = choices_of(options, named)
    if isinstance(data, str | os.PathLike):
        return Source(read_file(data, **choices), Kind(), os.fspath(data), options)
    if for_files := choices.keys() & {"sheet", "encoding"}:
        raise PosterityError(f"{min(for_files)}= is for files, and this data is a table; leave it out.")
    wanted = [choices.get("time"), choices.get("value"), *key_names(options), *choices["named"]]
    labels = {*choices["named"]} - {*key_names(options)}
    table, kind, index = to_polars(data, wanted if all(isinstance(name, str) for name in wanted) else None, labels)
    if index is not None:
        choices.setdefault("time", index)
    reading = tidy(table, **choices)
    dtypes = {name: dtype for name, dtype in kind.dtypes.items() if name in (*reading.by, reading.time)}
    return Source(reading, replace(kind, dtypes=dtypes), None, options)


def choices_of(options: Options, named: Sequence[str]) -> dict[str, Any]:
    """The options as the reader takes them."""
    if unknown := options.keys() - Options.__annotations__:
        raise PosterityError(
            f"There is no option {min(unknown)}=. The options are: {', '.join(Options.__annotations__)}."
        )
    named = [*named, *shaping_of(options).columns([key for key in key_names(options) if isinstance(key, str)])]
    given = {
        name: choice for name, choice in options.items() if name in ReadOptions.__annotations__ and choice is not None
    }
    return {"named": named, **given}


def aggregation_of(options: Options) -> Aggregation | None:
    """How rows are to be combined, if they are."""
    if (how := options.get("aggregate")) is None:
        return None
    return Aggregation(how, cast(str, options.get("freq")), fills=options.get("missing") != "gap")


def reported(reading: Reading, *, from_file: bool) -> Reading:
    """Log how a table was read: as a warning if it was not taken as it came."""
    if reading.notes:
        LOG.warning(reading.describe())
    elif from_file and LOG.isEnabledFor(logging.INFO):
        LOG.info(reading.describe())
    return reading


def panel_of(source: Source, covariates: Sequence[str], shaping: Shaping, *, sort: bool = True) -> Panel:
    """The source's series on their calendar. Any time that had to be moved is logged."""
    panel = build_panel(source.reading, covariates, shaping, sort=sort)
    for note in panel.notes:
        LOG.warning(note)
    return panel


def key_names(options: Options) -> list[Name]:
    """`by`, as a list."""
    by = options.get("by")
    return [] if by is None else [by] if isinstance(by, str | int) else list(by)


def read_future(panel: Panel, future: Any, source: Source) -> Reading:
    """A table or file of future covariates, with the panel's names for its keys."""
    covariates, has_time = list(panel.rows.covariates), source.reading.time is not None
    if isinstance(future, str | os.PathLike):
        reading = reported(read_file(future, named=covariates, need_value=False, **source.spelling), from_file=True)
        table, time = reading.table, reading.time
    else:
        table, _, time = to_polars(future)
    present = {name.casefold() for name in table.columns}
    time = panel.time if panel.time.casefold() in present else time
    by = [key for key in panel.keys.columns if key.casefold() in present]
    named = [name for name in covariates if name.casefold() in present]
    reading = tidy(table, time=time, by=by, named=named, need_value=False, **source.spelling)
    if has_time and reading.time is None:
        raise PosterityError(f"The future is joined by time, so it needs a column {panel.time!r}.")
    table = reading.table.rename(dict(zip(reading.by, by, strict=False)))
    reading = replace(reading, table=table, by=tuple(by), time=reading.time if has_time else time)
    return source.tallies.future(reading) if source.tallies else reading


def shaping_of(options: Options) -> Shaping:
    """The options that shape the panel, checked."""
    missing, origin = options.get("missing"), options.get("origin")
    if missing not in (None, "zero", "gap"):
        raise PosterityError(f'missing= is "zero", where absent rows are zeros, or "gap"; got {missing!r}.')
    excluded, share = _excluded(options.get("exclude")), options.get("share")
    groups = [] if isinstance(share, bool | None) else several(share)
    if not all(isinstance(name, str) for name in groups):
        raise PosterityError(f'share= is False, or the columns that make groups, like "category"; got {share!r}.')
    return Shaping(
        aggregation.calendar_freq if (aggregation := aggregation_of(options)) else options.get("freq"),
        missing,
        exclude=tuple((as_moment(ends[0]), as_moment(ends[-1])) for ends in excluded if not _is_column(ends)),
        origin=None if origin is None else as_moment(origin),
        exclude_by=tuple(str(ends[0]) for ends in excluded if _is_column(ends)),
        groups=tuple(map(str, groups)),
        totals=_totals(options.get("totals")),
        weights=_weights(options),
    )


def _totals(totals: object) -> Groupings | Literal["all"]:
    """A key by itself is a grouping of that one key."""
    if isinstance(totals, str) and totals == "all":
        return "all"
    groupings = [several(each) for each in several(() if totals is None else totals)]
    if not all(isinstance(name, str) for names in groupings for name in names):
        raise PosterityError(
            f'totals= lists the keys that each kind of total keeps, like [["state"], []], or is "all"; got {totals!r}.'
        )
    return tuple(tuple(map(str, names)) for names in groupings)


def settings_of(options: Options) -> Settings:
    """The options that the estimate needs, checked."""
    transform = options.get("transform")
    if not isinstance(transform, str | None) or transform not in _POWERS:
        raise PosterityError(f'transform= is "log", "sqrt" or None; got {transform!r}.')
    lower, upper = _bound(options, "lower", "floor", -np.inf), _bound(options, "upper", "ceiling", np.inf)
    if lower is not None and upper is not None and lower >= upper:
        raise PosterityError(f"lower= must be below upper=; got {lower:g} and {upper:g}.")
    return Settings(
        _POWERS[transform],
        lower,
        upper,
        options.get("share") is not False,
        _weights(options),
        _priors(options.get("prior")),
    )


def _weights(options: Options) -> str | None:
    name = options.get("weights")
    if name is not None and not (isinstance(name, str) and name):
        raise PosterityError(f'weights= is the name of a column, like "n"; got a {type(name).__name__}.')
    if name and options.get("totals"):
        raise PosterityError("A total has no weights of its own; leave out weights= or totals=.")
    return name


def _priors(prior: object) -> dict[str, tuple[float, float]]:
    example = 'prior= gives coefficients a mean and a standard deviation above zero, like {"price": (-1, 0.4)}'
    if not isinstance(prior, Mapping | None):
        raise PosterityError(f"{example}; got {prior!r}.")
    priors = {}
    for name, pair in (prior or {}).items():
        numbers = [float(number) for each in several(pair) if (number := as_number(each)) is not None]
        if len(numbers) != 2 or len(several(pair)) != 2 or numbers[1] <= 0:
            raise PosterityError(f"{example}; got {pair!r} for {name!r}.")
        priors[str(name)] = numbers[0], numbers[1]
    return priors


def _bound(options: Options, name: str, meaning: str, unbounded: float) -> float | None:
    """A floor or a ceiling, or None if it is left to the model."""
    bound = options.get(name, "auto")
    if bound is None or (isinstance(bound, str) and bound == "auto"):
        return unbounded if bound is None else None
    if not isinstance(bound, Real) or not (np.isfinite(float(bound)) or bound == unbounded):
        raise PosterityError(f"{name}= is a number, or None for no {meaning}; got {bound!r}.")
    return float(bound)


def _excluded(exclude: object) -> list[list[object]]:
    """A list holds dates, columns and (first, last) pairs; a pair by itself is one range."""
    if exclude is None:
        return []
    is_pair = isinstance(exclude, tuple) and len(exclude) == 2 and not isinstance(exclude[0], tuple | list)
    items = [several(each) for each in ([exclude] if is_pair else several(exclude))]
    if any(len(ends) not in (1, 2) for ends in items):
        raise PosterityError(
            f'exclude= lists dates and ranges, like [("2020-03", "2021-06")], or names a column; got {exclude!r}.'
        )
    return items


def _is_column(item: Sequence[object]) -> bool:
    """Whether something to exclude is a name: text that has a word in it, and is no time."""
    if len(item) > 1 or not isinstance(item[0], str) or not re.search(r"^[^\W\d]|[^\W\d]{2}", item[0].strip()):
        return False
    try:
        parse_when(item[0])
    except PosterityError:
        return True
    return False
