"""Effects of particular dates: holidays, working days, events and steps."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from posterity import limits
from posterity.calendars import Calendar
from posterity.calendars.parsing import INSTANT, Moment, parse_when
from posterity.calendars.public_holidays import Place, holiday_dates, regional_holidays, working_dates
from posterity.errors import PosterityError
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.panel.covariates import BLANK
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.text import listed
from posterity.terms.arguments import as_moment, several
from posterity.terms.columns import DATED_RANK, LEVEL_RANK, Column
from posterity.terms.covariates import Covariate, column
from posterity.terms.curves import steps_since
from posterity.terms.model import Term, call_text, in_history

_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?([+-]\d\d:\d\d)?$")
_MOST_DAYS_AROUND = 60


@dataclass(frozen=True, repr=False)
class _OfPlaces(Term):
    """A term of the public holidays of a place, or of each series' place in a column."""

    where: Place | Covariate

    @property
    def labels(self) -> tuple[str, ...]:
        return () if isinstance(self.where, Place) else (self.where.name,)

    def notes(self, panel: Panel, horizon: int) -> Iterator[str]:
        first, last = (panel.last + 1, panel.last + horizon) if horizon else (panel.first, panel.last)
        ends = self._years(panel.calendar, [first.min(), last.max()])
        places = self._places(panel.levels)
        for place in dict.fromkeys(filter(None, places)):
            if lacking := place.lacking(*ends):
                years = f"{lacking[0]}" + f" to {lacking[-1]}" * (len(lacking) > 1)
                others = (
                    "the rest are forecast as ordinary days"
                    if horizon
                    else "rows on which the rest may fall are left out"
                )
                yield f"The holidays of {place} are not known for {years}. Fixed dates are kept, and {others}."
            if not horizon and (regional := regional_holidays(place))[0]:
                names, regions = regional
                yield (
                    f"The holidays of {place} lack those of its regions, such as {listed(names, 3)}. "
                    f"Name a region, as {place}-{regions[0]}. They are {', '.join(regions)}."
                )
        texts = panel.levels[self.labels[0]] if self.labels and not horizon else ()
        if unknown := [text for text, place in zip(texts, places, strict=False) if place is None and text != BLANK]:
            yield f"No holidays are known for {listed(unknown)} in {self.labels[0]!r}, so those series have none."

    def _places(self, levels: Mapping[str, tuple[str, ...]]) -> list[Place | None]:
        """The one place, or that of each level of the column, where it is known."""
        if isinstance(self.where, Place):
            return [self.where]
        places = list(map(_known_place, levels.get(self.where.name, ())))
        if not any(places):
            raise PosterityError(f'For {self}, {self.where.name!r} must hold ISO codes, like "US" or "DE-BY".')
        return places

    def _series_by_place(self, block: Block) -> dict[Place, Bools]:
        """Each place in the block, and which series (1 or S, 1) lie there."""
        places = self._places(block.levels)
        codes = np.fmax.reduce(block.covariates[self.labels[0]], axis=1) if self.labels else np.zeros(1)
        codes = codes[:1] if (codes == codes[0]).all() else codes
        present = {place: None for code in np.unique(codes[~np.isnan(codes)]) if (place := places[int(code)])}
        return {
            each: np.isin(codes, [at for at, place in enumerate(places) if place == each])[:, None] for each in present
        }

    def _years(self, calendar: Calendar, steps: list[float]) -> list[int]:
        times = calendar.times(np.array(steps))
        if not times.dtype.is_temporal():
            raise PosterityError(f"{self} needs dates, and this data has none; name the column with time= (--time).")
        return times.dt.year().to_list()

    def _span(self, block: Block) -> list[int]:
        """The years of the block's first row, of the row after its history, and of its last row."""
        return self._years(block.calendar, [block.first.min(), (block.first + block.lengths).max(), block.steps.max()])

    def _text(self, name: str, **options: object) -> str:
        if isinstance(self.where, Place):
            return call_text(name, self.where.country, subdivision=self.where.subdivision, **options)
        column = call_text("column", self.where.name) if _known_place(self.where.name) else str(self.where)
        return f"{name}({', '.join([column, *(f'{option}={days}' for option, days in options.items() if days)])})"


@dataclass(frozen=True, repr=False)
class Holidays(_OfPlaces):
    before: int = 0
    after: int = 0

    def columns(self, block: Block) -> Iterator[Column]:
        steps, sources, unknown = block.steps, defaultdict[str, list[Floats]](list), np.zeros((1, 1))
        offsets = range(-self.before, self.after + 1)
        for place, is_there in self._series_by_place(block).items():
            # The history alone picks the columns, so that they are the same for every horizon.
            dates = holiday_dates(place, *self._span(block))
            if dates.doubtful:
                unknown = unknown + is_there * sum(_marks(block.calendar, dates.doubtful, at, steps) for at in offsets)
            for name, days in dates.of.items():
                for offset in offsets:
                    sources[f"[{name}]{_offset_text(offset)}"].append(
                        is_there * _marks(block.calendar, days, offset, steps)
                    )
        blanks = _blanks(block, unknown)
        for label, parts in sources.items():
            yield Column(self.component + label, sum(parts, blanks), rank=DATED_RANK)

    def beside_auto(self, block: Block) -> tuple[Term, ...]:
        steps_a_year = block.calendar.period("year") or 0
        return (WorkingDays(self.where, is_centred=True),) if block.calendar.regular and 4 <= steps_a_year < 53 else ()

    @property
    def component(self) -> str:
        return f"holidays({self.where})"

    def __str__(self) -> str:
        return self._text("holidays", before=self.before, after=self.after)


@dataclass(frozen=True, repr=False)
class WorkingDays(_OfPlaces):
    is_centred: bool = field(default=False, compare=False)  # on the usual number, and then shrunk as a holiday is

    def columns(self, block: Block) -> Iterator[Column]:
        first, last, furthest = self._span(block)
        counts, unknown = np.zeros((1, block.steps.shape[1])), np.zeros((1, 1))
        for place, is_there in self._series_by_place(block).items():
            days = [
                day for year in range(max(first - 1, 2), min(furthest + 2, 9999)) for day in working_dates(place, year)
            ]
            usual = round(place.working_week / (block.calendar.period("week") or 1)) if self.is_centred else 0
            counts = counts + is_there * (block.calendar.day_counts(days, block.steps) - usual)
            if doubtful := holiday_dates(place, first, last, furthest).doubtful:
                unknown = unknown + is_there * _marks(block.calendar, doubtful, 0, block.steps)
        yield Column(
            self.component, counts + _blanks(block, unknown), rank=DATED_RANK if self.is_centred else LEVEL_RANK
        )

    @property
    def component(self) -> str:
        return f"working_days({self.where})"

    def __str__(self) -> str:
        return self._text("working_days")


@dataclass(frozen=True, repr=False)
class Event(Term):
    dates: tuple[Moment, ...]
    name: str | None = None
    before: int = 0
    after: int = 0

    def columns(self, block: Block) -> Iterator[Column]:
        for offset in range(-self.before, self.after + 1):
            starts, stops = np.sort([_span_beside(when, offset, block) for when in self.dates], axis=0).T
            during = np.searchsorted(starts, block.steps, "right") > np.searchsorted(stops, block.steps, "right")
            yield Column(self.component + _offset_text(offset), during.astype(float), rank=DATED_RANK)

    @property
    def component(self) -> str:
        return self.name or f"event({self.dates[0]}{', …' if len(self.dates) > 1 else ''})"

    def __str__(self) -> str:
        return call_text("event", self.dates, name=self.name, before=self.before, after=self.after)


@dataclass(frozen=True, repr=False)
class Step(Term):
    date: Moment

    def columns(self, block: Block) -> Iterator[Column]:
        yield Column(self.component, (steps_since(self.date, block) >= 0).astype(float), rank=LEVEL_RANK)

    @property
    def component(self) -> str:
        return f"step({self.date})"

    def __str__(self) -> str:
        return call_text("step", self.date)


def holidays(
    country: str | Covariate,
    subdivision: str | None = None,
    *,
    before: int = 0,
    after: int = 0,
    subdiv: str | None = None,
) -> Holidays:
    """A column for each public holiday, and for each day around it.

    Args:
        country: A country, like "US", or a region, like "DE-BY"; or a column that gives each series its own.
        subdivision: The region, if `country` does not give it. `subdiv` is the `holidays` package's name for it.
        before, after: How many days on either side have an effect of their own.
    """
    return Holidays(_where(country, subdivision or subdiv), *_days_around(before, after))


def working_days(country: str | Covariate, subdivision: str | None = None) -> WorkingDays:
    """The number of days in each step that are neither weekend nor public holiday. The place is as for `holidays`."""
    return WorkingDays(_where(country, subdivision))


def event(dates: object, *, name: str | None = None, before: int = 0, after: int = 0) -> Event:
    """One effect, the same on each of these dates.

    Args:
        dates: One or a list. A month, like "2020-03", stands for all its steps.
        name: What to call the coefficient.
        before, after: How many days on either side have an effect of their own; steps, if the times are numbers.
    """
    given = several(dates)
    moments = tuple(as_moment(when) for when in given)
    # pandas and numpy hold days as their midnights, and an event on a day lasts all of it.
    if all(not isinstance(when, str) and _MIDNIGHT.search(str(when)) for when in given):
        moments = tuple(_MIDNIGHT.sub("", str(when)) for when in given)
    if not moments:
        raise PosterityError('event() needs at least one date, like event(["2024-11-29"]).')
    return Event(moments, None if name is None else str(name), *_days_around(before, after))


def step(date: object) -> Step:
    """A lasting change of level from this date, or this value of t, on.

    Args:
        date: The first time at the new level.
    """
    return Step(as_moment(date))


def place_or_column(word: str) -> str | Covariate:
    """The word, if it names a place, and otherwise the column that it names."""
    return word if _known_place(word) else column(word)


def _where(country: str | Covariate, subdivision: str | None) -> Place | Covariate:
    """Text that names no place names a column, if it looks like a column's name."""
    if isinstance(country, str) and re.fullmatch("[^A-Z]*|(?i:.*(?:country|region|state|market).*)", country):
        country = place_or_column(country)
    if not isinstance(country, Covariate):
        return Place.of(str(country), None if subdivision is None else str(subdivision))
    if subdivision or country != column(country.name):
        raise PosterityError(
            'A column of places holds whole codes, like "DE-BY", and takes no subdivision or function.'
        )
    return country


@lru_cache(maxsize=1024)
def _known_place(text: str) -> Place | None:
    try:
        return Place.of(text)
    except PosterityError:
        return None


def _days_around(before: int, after: int) -> tuple[int, int]:
    return (
        limits.check_count("before", before, _MOST_DAYS_AROUND, least=0),
        limits.check_count("after", after, _MOST_DAYS_AROUND, least=0),
    )


def _offset_text(offset: int) -> str:
    return f"{offset:+}" if offset else ""


def _marks(calendar: Calendar, days: list[datetime.date], offset: int, steps: Floats) -> Floats:
    """1 in the steps that hold a day which is `offset` days after one of these."""
    return np.minimum(calendar.day_counts([day + datetime.timedelta(offset) for day in days], steps), 1)


def _blanks(block: Block, unknown: Floats) -> Floats:
    """NaN in the rows of the history that may be holidays, which leaves them out, and 0 elsewhere."""
    if not unknown.any():
        return np.zeros((1, 1))
    left_out = (unknown > 0) & in_history(block)
    return np.where(left_out[:1] if (left_out == left_out[0]).all() else left_out, np.nan, 0.0)


def _span_beside(when: Moment, offset: int, block: Block) -> tuple[float, float]:
    """The steps of a moment, or of the day that is `offset` days before its start or after its end."""
    if offset and block.calendar.times(block.first[:1]).dtype.is_temporal():
        start, length = parse_when(when)
        edge = start if offset < 0 else start + length - INSTANT
        return block.calendar.span(edge.date() + datetime.timedelta(offset))
    start_step, stop = block.calendar.span(when)
    edge_step = offset + (start_step if offset < 0 else stop - 1)
    return (edge_step, edge_step + 1) if offset else (start_step, stop)
