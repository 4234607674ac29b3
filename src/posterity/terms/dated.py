"""Effects of particular dates: holidays, events and steps."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posterity import limits
from posterity.calendars.parsing import Moment
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats
from posterity.terms.arguments import as_moment, several
from posterity.terms.model import DATED_RANK, LEVEL_RANK, Column, Term, call_text

_MOVED = re.compile(r" \((?:observed|estimated|substituted)[^()]*\)$")
_MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?([+-]\d\d:\d\d)?$")
_MOST_DAYS_AROUND = 60


@dataclass(frozen=True, repr=False)
class Holidays(Term):
    country: str
    subdivision: str | None = None
    before: int = 0
    after: int = 0

    def columns(self, block: Block) -> Iterator[Column]:
        steps = block.steps
        ends = np.array([block.first.min(), (block.first + block.lengths).max(), steps.max()])
        times = block.calendar.times(ends)
        if not times.dtype.is_temporal():
            raise PosterityError(f"{self} needs dates, and this data has none; name the column with time= (--time).")
        first, last, furthest = times.dt.year()
        dates = _holiday_dates(self.country, self.subdivision, first - 1, furthest + 1)
        # The history alone picks the columns, so that they are the same for every horizon.
        for name in _holiday_dates(self.country, self.subdivision, first, last + 1):
            for offset in range(-self.before, self.after + 1):
                days = [day + datetime.timedelta(offset) for day in dates.get(name, ())]
                label = f"{self.component}[{name}]{f'{offset:+}' if offset else ''}"
                yield Column(label, np.minimum(block.calendar.day_counts(days, steps), 1), rank=DATED_RANK)

    @property
    def component(self) -> str:
        return f"holidays({self.country}{f'-{self.subdivision}' if self.subdivision else ''})"

    def __str__(self) -> str:
        return call_text("holidays", self.country, subdivision=self.subdivision, before=self.before, after=self.after)


@dataclass(frozen=True, repr=False)
class Event(Term):
    dates: tuple[Moment, ...]
    name: str | None = None

    def columns(self, block: Block) -> Iterator[Column]:
        starts, stops = np.sort([block.calendar.span(when) for when in self.dates], axis=0).T
        during = np.searchsorted(starts, block.steps, "right") > np.searchsorted(stops, block.steps, "right")
        yield Column(self.component, during.astype(float), rank=DATED_RANK)

    @property
    def component(self) -> str:
        return self.name or f"event({self.dates[0]}{', …' if len(self.dates) > 1 else ''})"

    def __str__(self) -> str:
        return call_text("event", self.dates, name=self.name)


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
    country: str, subdivision: str | None = None, *, before: int = 0, after: int = 0, subdiv: str | None = None
) -> Holidays:
    """A column for each public holiday of a country ("US") or region ("DE-BY"), and for each day around it.

    `subdiv` is the `holidays` package's name for `subdivision`.
    """
    country, _, region = str(country).partition("-")
    region = str(subdivision or subdiv or region)
    term = Holidays(
        country.upper() if len(country) <= 3 else country,
        region or None,
        limits.check_count("before", before, _MOST_DAYS_AROUND, least=0),
        limits.check_count("after", after, _MOST_DAYS_AROUND, least=0),
    )
    _holiday_dates(term.country, term.subdivision, 2000, 2000)  # refuses an unknown place now
    return term


def event(dates: object, *, name: str | None = None) -> Event:
    """One effect, the same on each of these dates. A month, like "2020-03", stands for all its steps."""
    given = several(dates)
    moments = tuple(as_moment(when) for when in given)
    # pandas and numpy hold days as their midnights, and an event on a day lasts all of it.
    if all(not isinstance(when, str) and _MIDNIGHT.search(str(when)) for when in given):
        moments = tuple(_MIDNIGHT.sub("", str(when)) for when in given)
    if not moments:
        raise PosterityError('event() needs at least one date, like event(["2024-11-29"]).')
    return Event(moments, None if name is None else str(name))


def step(date: object) -> Step:
    """A lasting change of level from this date, or this value of t, on."""
    return Step(as_moment(date))


def steps_since(when: Moment, block: Block) -> Floats:
    """(1 or S, T): how long after a moment each row is. Among dates, a number that is no year is a value of t."""
    earliest_year = 1000 if (block.calendar.period("year") or 0) <= 1 else 1800
    if (
        isinstance(when, str)
        or earliest_year <= when <= 2200
        or not block.calendar.times(block.first).dtype.is_temporal()
    ):
        return block.steps - block.calendar.span(when)[0]
    return block.t - when


@lru_cache(maxsize=32)
def _holiday_dates(country: str, subdivision: str | None, first: int, last: int) -> dict[str, list[datetime.date]]:
    """Each holiday's dates in these years, the days on which it is observed included."""
    from holidays import country_holidays

    years = range(max(first, datetime.MINYEAR + 1), min(last + 1, datetime.MAXYEAR))
    try:
        calendar = country_holidays(country, subdiv=subdivision, years=years, language="en_US")
    except (NotImplementedError, TypeError) as error:
        raise PosterityError(
            f'No holidays are known for this place: {error}. Use an ISO code, like "US", or "DE-BY" for a region.'
        ) from None
    dates = defaultdict(list)
    for day in sorted(calendar):
        for name in calendar.get_list(day):
            dates[_MOVED.sub("", name)].append(day)
    return dict(dates)
