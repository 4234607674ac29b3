"""What a picture is made of, whatever draws it."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from posterity.runtime.compiled import Floats
from posterity.runtime.text import printable

Range = tuple[float, float]

# Told apart by the colour-blind, and by lightness in print.
INK, BLUE, ORANGE, GREEN, GREY = "#262b33", "#1f66b3", "#d9620f", "#1b8a6b", "#8a919c"
PALETTE = (BLUE, ORANGE, GREEN, "#a2499c", "#a88a00", "#55a7d8")

MAGNITUDES = ((1e12, "T"), (1e9, "B"), (1e6, "M"))

_MICROSECONDS_A_DAY = 86_400e6
_DATE_RANGE = (-682_000, 2_750_000)  # in days since 1970: well within the years 1 to 9999, which dates can name


@dataclass(frozen=True)
class Style:
    """How a mark looks. Those with a label are in the legend."""

    colour: str
    label: str = ""
    width: float = 1.5  # of a line, or across a dot, in points
    opacity: float = 1.0
    dashed: bool = False
    key_opacity: float | None = None  # in the legend, for a mark that is seen over others of its colour


@dataclass(frozen=True, eq=False)
class Line:
    """Points joined in order. A NaN lifts the pen."""

    x: Floats
    y: Floats
    style: Style


@dataclass(frozen=True, eq=False)
class Dots:
    x: Floats
    y: Floats
    style: Style


@dataclass(frozen=True, eq=False)
class Band:
    """The area between two lines. A NaN breaks it."""

    x: Floats
    lower: Floats
    upper: Floats
    style: Style


@dataclass(frozen=True)
class Rule:
    """A line across the whole chart: level at a y, or upright at an x."""

    at: float
    style: Style
    upright: bool = False


Mark = Line | Dots | Band | Rule


@dataclass(frozen=True)
class Axis:
    """What the numbers along the bottom mean. Dates are days since 1970, in UTC if there is a zone."""

    label: str = ""
    dated: bool = False
    zone: str | None = None
    whole: bool = False  # whether only whole numbers mean anything

    @property
    def tzinfo(self) -> datetime.tzinfo:
        return ZoneInfo(self.zone) if self.zone else datetime.UTC

    @classmethod
    def of(cls, *times: pl.Series) -> Axis:
        """The axis for these columns of one type."""
        first = times[0]
        if not first.dtype.is_temporal():
            return cls(first.name, whole=first.dtype.is_integer())
        ends = np.concatenate([_days(each[[0, -1]]) for each in times if len(each)])
        if ends.min() < _DATE_RANGE[0] or ends.max() > _DATE_RANGE[1]:
            return cls("year")
        zone = getattr(first.dtype, "time_zone", None)
        return cls(f"{zone} time" if zone else "", True, zone)

    def place(self, times: pl.Series) -> Floats:
        """Where these times lie along the axis."""
        if not times.dtype.is_temporal():
            return times.cast(pl.Float64).to_numpy()
        return _days(times) if self.dated else 1970 + _days(times) / 365.2425


@dataclass(frozen=True)
class Chart:
    """Marks on one pair of axes, the first at the back."""

    marks: Sequence[Mark]
    axis: Axis
    x_range: Range
    y_range: Range
    title: str = ""
    note: str = ""  # under the title, on a page
    y_label: str = ""
    rows: Sequence[str] = ()  # names for y = 0, 1, …, in place of a scale
    height: float = 1.0  # against the usual
    span: Range | None = None  # the first and the last time, where marks reach past them


@dataclass(frozen=True)
class Picture:
    """Charts under one title and over one legend."""

    title: str
    caption: str
    charts: Sequence[Chart]
    columns: int = 1
    has_main: bool = False  # whether the first chart can stand for the rest

    @property
    def subtitle(self) -> str:
        """The caption, which owns up if a chart cuts off a band."""
        bands = ((mark, *chart.y_range) for chart in self.charts for mark in chart.marks if isinstance(mark, Band))
        is_cut = any((band.lower < low).any() or (band.upper > high).any() for band, low, high in bands)
        return self.caption + " Some bounds run off the chart." * is_cut

    @property
    def legend(self) -> list[Mark]:
        """A mark for each label, the foremost first."""
        marks = (mark for chart in self.charts for mark in reversed(chart.marks))
        return list({mark.style.label: mark for mark in marks if mark.style.label}.values())


def shortened(text: str, most: int) -> str:
    """A name on one line of at most so many characters. Its middle goes, as names often differ only at the end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - 1 - most // 3]}…{text[-(most // 3) :]}"


def _days(times: pl.Series) -> Floats:
    if times.dtype == pl.Date:
        return times.to_physical().cast(pl.Float64).to_numpy()
    return (times.dt.epoch("us") / _MICROSECONDS_A_DAY).to_numpy()
