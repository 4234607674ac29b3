"""The public holidays and working days of a place, from the `holidays` package."""

import re
import threading
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, date, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
lazy from holidays import country_holidays

from posterity.errors import PosterityError

_MOVED = re.compile(r" \((?:observed|estimated|substituted)[^()]*\)$")
_USUAL_YEAR = 2023  # which the package has for every place
_NEARBY_YEARS = 20  # from which a holiday's habits are learned
_NEARBY_DAYS = 7
_CATCHING = threading.Lock()  # the filters of warnings are shared by all threads


class Dates(NamedTuple):
    """A place's holidays over some years."""

    of: dict[str, list[date]]  # each holiday, in the order of its first date, with the days on which it is observed
    doubtful: list[date]  # in years that the package lacks, the days on which a holiday may have fallen


@dataclass(frozen=True)
class Place:
    country: str
    subdivision: str | None = None

    @classmethod
    def of(cls, text: str, subdivision: str | None = None) -> Place:
        """From a code like US or DE-BY, or a country's name. An unknown place is refused."""
        country, _, region = text.strip().partition("-")
        place = cls(country.upper() if len(country) <= 3 else country.replace(" ", ""), subdivision or region or None)
        _year(place, _USUAL_YEAR)
        return place

    def __str__(self) -> str:
        return f"{self.country}-{self.subdivision}" if self.subdivision else self.country

    @property
    def working_week(self) -> int:
        """The usual number of working days in a week."""
        return 7 - len(_year(self, _USUAL_YEAR).calendar.weekend)

    def lacking(self, first: int, last: int) -> list[int]:
        """Those of these years whose holidays the package lacks, in whole or in part."""
        return [year for year in _years(first, last) if not _year(self, year).is_whole]


class _Year(NamedTuple):
    calendar: Any
    days: tuple[tuple[date, str], ...]  # each holiday with its name
    is_whole: bool


@lru_cache(maxsize=256)
def holiday_dates(place: Place, first: int, last: int, furthest: int) -> Dates:
    """The holidays of the years `first` to `last + 1`, each with its dates up to the year `furthest + 1`.

    A holiday that was renamed is one, under the name that it had in `last`. In years that the package lacks, those with
    a fixed date are taken to keep it.
    """
    names = _renamings(place, first, last)
    dates, doubtful = defaultdict(list), list[date]()
    for year in _years(first - 1, furthest + 1):
        days = _year(place, year).days
        if not _year(place, year).is_whole:
            fixed, possible = _by_habit(place, year)
            days, doubtful = (*days, *fixed), doubtful + possible
        for day, name in days:
            name = _MOVED.sub("", name)
            dates[names.get(name, name)].append(day)
    starts = {name: next((day for day in days if first <= day.year <= last + 1), None) for name, days in dates.items()}
    chosen = sorted((start, at, name) for at, (name, start) in enumerate(starts.items()) if start)
    return Dates({name: dates[name] for *_, name in chosen}, doubtful)


@lru_cache(maxsize=4096)
def working_dates(place: Place, year: int) -> list[date]:
    """The year's days that are neither weekend nor holiday, and the weekend days that are worked in exchange."""
    calendar, _, is_whole = _year(place, year)
    fixed = set() if is_whole else {day for day, _ in _by_habit(place, year)[0]}
    return [day for day in _days_of(year) if calendar.is_working_day(day) and day not in fixed]


@lru_cache(maxsize=256)
def regional_holidays(place: Place) -> tuple[list[str], tuple[str, ...]]:
    """The holidays that a country's own list lacks though two thirds of its regions keep them, and the regions."""
    national = _year(place, _USUAL_YEAR).calendar
    regions = () if place.subdivision else national.subdivisions
    days = (each for region in regions for each in _year(Place(place.country, region), _USUAL_YEAR).days)
    kept = Counter(name for day, name in days if day not in national and not _MOVED.search(name))
    return [name for name, count in kept.items() if 3 * count >= 2 * len(regions)], regions


@lru_cache(maxsize=8192)
def _year(place: Place, year: int) -> _Year:
    with _CATCHING, warnings.catch_warnings(record=True, action="always") as caught:
        try:
            calendar = country_holidays(place.country, place.subdivision, year, expand=False, language="en_US")
        except (NotImplementedError, TypeError) as error:
            raise PosterityError(
                f'No holidays are known for this place: {error}. Use an ISO code, like "US", or "DE-BY" for a region.'
            ) from None
    days = tuple((day, name) for day in sorted(calendar) for name in calendar.get_list(day))
    is_partial = any(each.category is UserWarning for each in caught)  # as India's years before 2001 are
    return _Year(calendar, days, calendar.start_year <= year <= calendar.end_year and not is_partial)


def _years(first: int, last: int) -> range:
    return range(max(first, MINYEAR + 1), min(last + 1, MAXYEAR))


def _days_of(year: int) -> list[date]:
    return [date(year, 1, 1) + timedelta(day) for day in range(date(year, 12, 31).timetuple().tm_yday)]


def _habits(place: Place, years: range) -> dict[str, list[date]]:
    """The dates of each holiday that came in several of these years, without the days to which it was moved."""
    dates = defaultdict(list)
    for day, name in (each for year in years for each in _year(place, year).days):
        if "observed" not in name and "substituted" not in name:
            dates[_MOVED.sub("", name)].append(day)
    return {name: days for name, days in dates.items() if days[0].year < days[-1].year}


def _days_apart(days: list[date], others: list[date]) -> np.ndarray:
    """(days,): how far each is from the nearest of the others, within the year."""
    first, second = (np.array([day.timetuple().tm_yday for day in each]) for each in (days, others))
    return np.asarray(np.abs((first[:, None] - second + 182) % 365 - 182).min(axis=1))


def _renamings(place: Place, first: int, last: int) -> dict[str, str]:
    """A holiday is another's successor if it begins in the year after that ends, at the same time of year."""
    habits, names = _habits(place, _years(first - 5, last + 10)), dict[str, str]()
    lineages = {name: [name] for name in habits}
    for new, days in habits.items():
        ended = [old for old in habits if habits[old][-1].year + 1 == days[0].year and lineages[old][-1] == old]
        gaps = {old: _days_apart(days[:3], habits[old][-3:]).min() for old in ended}
        if gaps and gaps[old := min(gaps, key=gaps.__getitem__)] <= _NEARBY_DAYS:
            lineages[new] = lineages[old]
            lineages[new].append(new)
    for name, lineage in lineages.items():
        names[name] = next((each for each in lineage if habits[each][-1].year >= last), lineage[-1])
    return names


@lru_cache(maxsize=1024)
def _by_habit(place: Place, year: int) -> tuple[list[tuple[date, str]], list[date]]:
    """For a year that the package lacks: the holidays with a fixed date, and the days on which the others may fall."""
    toward = 1 if year < _USUAL_YEAR else -1
    calendar = _year(place, _USUAL_YEAR).calendar
    start = min(max(year, calendar.start_year), calendar.end_year)
    nearest = next((each for each in range(start, _USUAL_YEAR, toward) if _year(place, each).is_whole), _USUAL_YEAR)
    habits = _habits(place, _years(*sorted((nearest, nearest + toward * _NEARBY_YEARS))))
    days, fixed, possible = _days_of(year), [], set[date]()
    for name, seen in habits.items():
        if min(abs(day.year - nearest) for day in seen) > 1:
            continue
        if len({(day.month, day.day) for day in seen}) == 1:
            fixed += [(day, name) for day in days if (day.month, day.day) == (seen[0].month, seen[0].day)]
        else:
            near, weekdays = _days_apart(days, seen) <= _NEARBY_DAYS, {day.weekday() for day in seen}
            possible.update(
                day for day, is_near in zip(days, near, strict=True) if is_near and day.weekday() in weekdays
            )
    return fixed, sorted(possible)
