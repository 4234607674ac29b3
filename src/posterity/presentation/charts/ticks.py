"""Where an axis has its ticks, and what they say."""

# matplotlib.dates has no annotations.
# mypy: disable-error-code="no-untyped-call"

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates, ticker

from posterity.presentation.charts.picture import MAGNITUDES, Axis, Range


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
            unit, suffix = next((each for each in MAGNITUDES if largest >= each[0] <= 100 * step), (1, ""))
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


class DateLocator(dates.AutoDateLocator):
    """Round dates, at most so many, and none crowded against the start of a month."""

    def __init__(self, zone: datetime.tzinfo, most: int) -> None:
        super().__init__(zone, minticks=3, maxticks=most)
        self._found: dict[object, Sequence[float]] = {}
        for unit, whole in ((dates.MONTHLY, 12), (dates.DAILY, 31), (dates.HOURLY, 24), (dates.MINUTELY, 60)):
            self.intervald[unit] = sorted({*self.intervald[unit], whole})  # or some spans would have no step that fits
        self.intervald[dates.SECONDLY] = self.intervald[dates.MINUTELY]
        self.intervald[dates.YEARLY] = [1, 2, 5, 10, 20, 25, 50, 100, 200, 500, 1000, 2000, 5000]

    def __call__(self) -> Sequence[float]:
        view = self.viewlim_to_dt()
        if view not in self._found:  # one drawing asks over a dozen times
            self._found = {view: self.tick_values(*view)}
        return self._found[view]

    def tick_values(self, vmin: Any, vmax: Any) -> Sequence[float]:
        places = np.asarray(super().tick_values(vmin, vmax))
        room = np.diff(places, append=np.inf)
        return list(places[room > 0.7 * np.median(room[:-1])] if len(places) > 2 else places)


def ticking(axis: Axis, most: int) -> tuple[ticker.Locator, ticker.Formatter]:
    """What places about so many ticks at most, and what words them."""
    if not axis.dated:
        return ticker.MaxNLocator(
            most, steps=[1, 2, 5, 10], integer=axis.whole, min_n_ticks=3 - 2 * axis.whole
        ), NumberFormatter()
    locator = DateLocator(axis.tzinfo, most)
    return locator, DateFormatter(locator, axis.tzinfo)


def ticks(axis: Axis, ends: Range, most: int, letters: float = math.inf) -> list[tuple[float, str]]:
    """The place and the text of each tick, along an axis as long as so many letters."""
    locator, formatter = ticking(axis, most)
    places = locator.tick_values(*(dates.num2date(ends, axis.tzinfo) if axis.dated else ends))
    inside = [float(place) for place in places if ends[0] <= place <= ends[1]]
    if len(inside) > 1:
        needed = 1 + max(len(text.partition("\n")[0]) for text in formatter.format_ticks(inside))
        stride = max(math.ceil(needed / (letters * np.diff(inside).min() / (ends[1] - ends[0]))), 1)
        inside = inside[inside.index(0) % stride if 0 in inside else 0 :: stride]
    return list(zip(inside, formatter.format_ticks(inside), strict=True)) if inside else []


def _decimals(step: float) -> int:
    return -math.floor(math.log10(step) + 1e-3)
