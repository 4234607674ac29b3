"""The options that commands share, with their help."""

import re
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, cast

from cyclopts import Group, Parameter

from posterity.errors import PosterityError
lazy from posterity.options import Options

File = Annotated[
    str,
    Parameter(
        help="Delimited text (also gzipped), Excel, Parquet or JSON; - for standard input.", allow_leading_hyphen=True
    ),
]
Levels = Annotated[
    list[str] | None,
    Parameter(
        help="The probability that the bounds hold; repeat it for several. By default 0.8 and 0.95.",
        consume_multiple=True,
    ),
]
Level = Annotated[float, Parameter(help="The probability that the bounds hold. By default 0.95.")]

_RANGE = re.compile(r"\.\.| to |,|[:/](?=\d{4}-)|(?<=^\d{4})[:/](?=\d{4}$)")


@Parameter(name="*", group=Group("Reading the file", sort_key=1))
@dataclass(frozen=True)
class ReadFlags:
    time: str | None = None
    "The time column, by name or by position from 1. Found when unambiguous."
    value: str | None = None
    "The column to model. Found when unambiguous. Several, as north,south or all, are a series each."
    by: list[str] | None = None
    "The columns that tell series apart, as store,item."
    freq: str | None = None
    "The calendar, as monthly, weekdays or 15min, where the times do not settle it."
    aggregate: Literal["sum", "count", "mean", "min", "max", "last"] | None = None
    "Combine the rows of each series in each period of --freq, as payments into daily revenue."
    dates: str | None = None
    "How dates are written: dmy, mdy, ymd, excel, unix, fy-start, fy-end, or a pattern like %d.%m.%Y."
    decimal: str | None = None
    "The decimal mark, . or , where numbers like 1,234 read both ways."
    na: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    "The code for a missing value, such as -1; none if a -999 is a real value. Repeat it for several."
    sheet: str | None = None
    "The workbook's sheet, or one of several tables in a text file, by name or position."
    encoding: str | None = None
    "The text's encoding, if it is guessed wrongly."

    def options(self) -> Options:
        """The flags that were given, as the options of a call."""
        given: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        given["by"] = listed(self.by) or None
        given["na"] = self.na[0] if self.na and len(self.na) == 1 else self.na
        return cast("Options", {name: choice for name, choice in given.items() if choice is not None})


@Parameter(name="*", group=Group("Preparing the series", sort_key=2))
@dataclass(frozen=True)
class FitFlags:
    transform: Literal["log", "sqrt"] | None = None
    "Fit on this scale. Forecasts come back in the units of the data."
    exclude: list[str] | None = None
    "A date, a range like 2020-03..2021-06, or a true/false column, to leave out of the fit. Repeat it for several."
    missing: Literal["zero", "gap"] | None = None
    "Whether a step with no row had the value zero, or is unknown."
    lower: str | None = None
    "A floor for forecasts, or none. auto() floors a series that is never negative at 0."
    upper: str | None = None
    "A ceiling for forecasts, or none. auto() caps values from 0% to 100%, written with that sign, at 100."
    origin: str | None = None
    "The last time to use; forecasts start after it."
    weights: str | None = None
    "A column of precisions: a row's variance is sigma squared over its weight."
    prior: list[str] | None = None
    "A coefficient's normal prior, by mean and standard deviation, as price=-1,0.4. Repeat it for several."
    share: list[str] | None = None
    "The columns that group series which learn from each other first, or none for no sharing. By default all share."
    totals: list[str] | None = None
    "Also forecast the sums that keep these keys, as state,purpose; total for the grand total; or all. Repeat it."

    def options(self) -> Options:
        """The flags that were given, as the options of a call."""
        given: dict[str, Any] = {each.name: choice for each in fields(self) if (choice := getattr(self, each.name))}
        if self.exclude:
            given["exclude"] = [tuple(end.strip() for end in _RANGE.split(text)) for text in self.exclude]
        for name in given.keys() & {"lower", "upper"}:
            given[name] = None if given[name].casefold() == "none" else number(f"--{name}", given[name])
        if self.prior:
            given["prior"] = dict(map(_prior, self.prior))
        if self.totals:
            kept = [[] if text in ("", "total") else listed([text]) for text in self.totals]
            given["totals"] = "all" if ["all"] in kept else kept
        if self.share:
            names = listed(self.share)
            given["share"] = False if [name.casefold() for name in names] in (["none"], ["false"]) else names
        return cast("Options", given)


@Parameter(name="*", group=Group("Output", sort_key=3))
@dataclass(frozen=True)
class TableFlags:
    format: Literal["table", "csv", "json"] | None = None
    "How to print the result. CSV and JSON are at full precision."
    output: str | None = None
    "Write the table to this .csv, .json, .parquet or .xlsx file instead."

    @property
    def for_program(self) -> str | None:
        """The format, unless it is the table for people."""
        return None if self.format == "table" else self.format


@Parameter(name="*", group=Group("Pictures", sort_key=4))
@dataclass(frozen=True)
class PictureFlags:
    plot: str | None = None
    "Draw a chart into this .png, .svg or .pdf file."
    report: str | None = None
    "Write a self-contained .html page to send on."


def listed(texts: list[str] | None) -> list[str]:
    """The items of a flag that may be repeated, or hold several between commas."""
    return [item.strip() for text in texts or () for item in text.split(",")]


def number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise PosterityError(f"{flag} takes a number; got {text!r}.") from None


def _prior(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition("=")
    if not name or numbers.count(",") != 1:
        raise PosterityError(f"--prior takes a name, a mean and a standard deviation, as price=-1,0.4; got {text!r}.")
    return name.strip(), [number("--prior", each) for each in numbers.strip("() ").split(",")]


def levels_of(texts: list[str] | None) -> list[float]:
    return [number("--level", text) for text in listed(texts)] or [0.8, 0.95]
