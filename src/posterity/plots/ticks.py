"""Where an axis has its ticks, and what they say."""

import datetime
import math
from collections.abc import Sequence
from zoneinfo import ZoneInfo

from matplotlib import dates, ticker

from posterity.plots.picture import Axis, Range

_MULTIPLES = ((1e12, "T"), (1e9, "B"), (1e6, "M"))


class NumberFormatter(ticker.Formatter):
    """Whole numbers as people write them, with no offset or exponent in a corner to overlook."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.8g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if len(values) < 2:
            return [self(value) for value in values]
        step, largest = abs(values[1] - values[0]), max(map(abs, values))
        if not 1e-4 <= largest < 1e15:
            digits = max(math.floor(math.log10(largest)) + _decimals(step), 0)
            texts = [f"{value:.{digits}e}" for value in values]
        else:
            unit, suffix = next((each for each in _MULTIPLES if largest >= each[0] <= 1000 * step), (1, ""))
            comma = "," if largest >= 3000 * unit else ""  # which spares years
            texts = [f"{value / unit:z{comma}.{max(_decimals(step / unit), 0)}f}{suffix}" for value in values]
        pairs = zip(values, texts, strict=True)
        return ["0" if abs(value) < 1e-6 * step else text.replace("-", "−") for value, text in pairs]


class DateFormatter(dates.ConciseDateFormatter):
    """Short dates. The first has a second line with whatever the rest leave unsaid."""

    def __init__(self, locator: ticker.Locator, zone: datetime.tzinfo) -> None:
        formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S.%f"]
        super().__init__(locator, zone, formats, zero_formats=["", "%Y", "%d %b", "%d %b", "%H:%M", formats[-1]])
        self.show_offset, self.zone = False, zone

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        texts: list[str] = super().format_ticks(values)
        if texts and not any(text.isdigit() for text in texts):
            names_day = any(text[-1].isalpha() for text in texts)
            texts[0] += dates.num2date(values[0], self.zone).strftime("\n%Y" if names_day else "\n%d %b %Y")
        return texts


def ticking(axis: Axis, ends: Range, most: int) -> tuple[ticker.Locator, ticker.Formatter]:
    """What places at most so many ticks between these ends, and what words them."""
    if not axis.dated:
        whole = ends[1] - ends[0] > 3
        return ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3), NumberFormatter()
    zone = zone_of(axis)
    locator = dates.AutoDateLocator(zone, minticks=2, maxticks=most)
    # The usual steps leave spans that no few ticks fit.
    locator.intervald[dates.YEARLY] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000]
    locator.intervald[dates.DAILY] = [1, 2, 4, 7, 14]
    locator.maxticks |= dict.fromkeys((dates.DAILY, dates.HOURLY, dates.MINUTELY, dates.SECONDLY), max(most, 6))
    return locator, DateFormatter(locator, zone)


def ticks(axis: Axis, ends: Range, most: int) -> list[tuple[float, str]]:
    """The place and the text of each tick."""
    locator, formatter = ticking(axis, ends, most)
    places = locator.tick_values(*(dates.num2date(ends, zone_of(axis)) if axis.dated else ends))
    inside = [float(place) for place in places if ends[0] <= place <= ends[1]]
    return list(zip(inside, formatter.format_ticks(inside), strict=True)) if inside else []


def zone_of(axis: Axis) -> datetime.tzinfo:
    return ZoneInfo(axis.zone) if axis.zone else datetime.UTC


def _decimals(step: float) -> int:
    return -math.floor(math.log10(step) + 1e-3)
