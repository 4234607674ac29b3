"""The search for the calendar that a panel's dates follow."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from posterity.calendars.dates import MOST_GRIDS, DateCalendar
from posterity.calendars.finding import proposals
from posterity.calendars.finding.matching import PERFECT, Match
from posterity.calendars.finding.openings import find_opening, rare_days
from posterity.calendars.finding.time_sample import Sample
from posterity.calendars.grids import Even, Grid, month_of
from posterity.calendars.parsing import DAY, Frequency
from posterity.calendars.text.descriptions import duration, rough_duration
from posterity.calendars.timeline import Timeline
from posterity.errors import PosterityError
from posterity.runtime.compiled import Ints

_MONDAY_AND_NEW_YEAR = datetime(2001, 1, 1)


class _Reading(NamedTuple):
    calendar: DateCalendar
    share: float  # of the votes, from the series that follow it
    is_exact: bool


@dataclass(frozen=True)
class Search:
    """Some series' times, on the local clock and in elapsed time. Without a zone the two are one."""

    timeline: Timeline
    local: Sample
    elapsed: Sample

    @classmethod
    def over(cls, timeline: Timeline, ticks: Ints, offsets: Ints) -> Search:
        elapsed = Sample.of(ticks, offsets)
        return cls(timeline, Sample.of(timeline.local(ticks), offsets) if timeline.has_zone else elapsed, elapsed)

    def found(self, sparse: bool) -> DateCalendar:
        """The coarsest grid that most series follow, or else the one that a good many do, or else none."""
        if not len(self.local.gaps):
            return self._guessed()
        best, tried = None, set()
        for frequency in proposals.frequencies(self.local, self.timeline.day):
            # Times that are only near a grid may be right on one of about its spacing: 4 weeks, not a month.
            settled = best is not None and best.share > 0.5
            if frequency in tried or (best and settled and frequency.days * (best.calendar.period("day") or 0) < 0.6):
                continue
            tried.add(frequency)
            reading = self._read(frequency, sparse, may_close=True)
            if reading and reading.share > 0.5 and reading.is_exact:
                return reading.calendar
            if reading and not settled and (best is None or reading.share > best.share):
                best = reading
        return best.calendar if best and best.share >= 0.4 else self.irregular()

    def as_told(self, frequency: Frequency) -> DateCalendar:
        """The calendar of this frequency, labelled like the data. Any time is read as the step that it falls in."""
        day = self.timeline.day
        if not frequency.days:
            return self.irregular()
        if frequency.nanoseconds * day % DAY:
            raise PosterityError(
                f"freq is {duration(frequency.nanoseconds, DAY)}, but the times are in whole "
                f"{duration(1, day).removeprefix('1 ')}s. Give a longer freq, or finer times."
            )
        reading = self._read(frequency, sparse=None, may_close=frequency.working)
        if reading and reading.share >= 0.5:
            calendar = reading.calendar
        else:
            grid = next(proposals.grids(frequency, np.array([self.timeline.tick_of(_MONDAY_AND_NEW_YEAR)]), day))
            if frequency.working and isinstance(grid, Even):
                floors = Sample.of(grid.label(grid.containing(self.local.times)), self.local.offsets)
                grid = find_opening(grid, floors, known_to_close=True) or grid
            on_clock = not self.timeline.has_zone or frequency.working or frequency.days > 1 / 24
            calendar = DateCalendar(timeline=self.timeline, grids=(grid,), on_clock=on_clock)
        notes = calendar.notes
        if np.isnan(calendar.locate(self.timeline.series(self.elapsed.times))).any():
            notes = (f"Some times are off the calendar ({calendar}); each is read as the step that it falls in.",)
        return replace(calendar, takes_any_time=True, notes=notes)

    def irregular(self) -> DateCalendar:
        """Elapsed time, in steps of the median gap, rounded so that future times look like the past ones."""
        day = self.timeline.day
        whole_days = not (self.local.times % day).any()
        sample = self.local if whole_days else self.elapsed
        gap = sample.gap_quantiles(0.5)[0] if len(sample.gaps) else day
        units = [max(1, day // count) for count in (1, 24, 1440, 86_400, 86_400 * 10**3, 86_400 * 10**6)]
        unit = next((unit for unit in units if gap >= 5 * unit), 1)
        grid = Even(day, round(gap / unit) * unit, int(sample.typical_series()[0]))
        return DateCalendar(
            timeline=self.timeline,
            grids=(grid,),
            on_clock=sample is self.local,
            regular=False,
            resolution=day if whole_days else 1 if (sample.times % units[-1]).any() else units[-1],
            notes=(f"The times are on no grid, so a step is their typical spacing, {duration(grid.spacing, day)}.",),
        )

    def _guessed(self) -> DateCalendar:
        """With one time a series there is no spacing to see, only whether it starts or ends a month or a day."""
        days, time_of_day = np.divmod(self.local.times, self.timeline.day)
        frequency = Frequency(nanoseconds=DAY // 24 if time_of_day.any() else DAY)
        if not time_of_day.any() and (month_of(days - 1) != month_of(days + 1)).all():
            frequency = Frequency(months=1)
        calendar = self.as_told(frequency)
        note = f"A single time shows no frequency, so it is taken to be {calendar}; freq= (--freq) sets another."
        return replace(calendar, notes=(note,))

    def _read(self, frequency: Frequency, sparse: bool | None, may_close: bool) -> _Reading | None:
        """The best calendar of this frequency, if series fill it. With `sparse` None, any rows are enough."""
        match = self._match(frequency)
        others, followers = match.other_anchors(frequency, MOST_GRIDS - 1)
        share, is_exact = match.sample.share(followers), match.is_exact
        notes: tuple[str, ...] = ()
        if not share:
            return None
        if may_close and frequency.days <= 1 and (frequency.working or match.has_gaps):
            match, others = self._with_opening(frequency, match, others)
            notes = rare_days(match.grid, match.steps) if frequency.days == 1 else ()
        # That every date is a day tells nothing, but that every one begins a month or a week does.
        if sparse is not None and not match.fills_grid(sparse or (is_exact and frequency.days >= 7)):
            return None
        tolerance = proposals.most_jitter(match.grid.length, self.timeline.day) if match.jitter else 0
        if tolerance:
            off = rough_duration(match.jitter, self.timeline.day)
            notes += (f"Some times are up to {off} off the calendar ({match.grid}); each is read as its nearest step.",)
        calendar = DateCalendar(
            timeline=self.timeline,
            grids=(match.grid, *others),
            on_clock=match.sample is self.local,
            tolerance=tolerance,
            notes=notes,
        )
        return _Reading(calendar, share, is_exact)

    def _match(self, frequency: Frequency) -> Match:
        """Unless the data shows otherwise, steps under a day follow elapsed time, and longer ones the clock."""
        first, second = (self.elapsed, self.local) if frequency.days < 1 else (self.local, self.elapsed)
        match = Match.best(frequency, first, self.timeline.day)
        if match.score == PERFECT or second is first:
            return match
        return max(match, Match.best(frequency, second, self.timeline.day), key=lambda each: each.score)

    def _with_opening(self, frequency: Frequency, match: Match, others: list[Grid]) -> tuple[Match, list[Grid]]:
        """The same grids without the days or hours that are always closed, which follow the local clock."""
        clock = match if match.sample is self.local else Match.best(frequency, self.local, self.timeline.day)
        if not (isinstance(clock.grid, Even) and clock.near.any()):
            return match, others
        opening = find_opening(clock.grid, self.local.take(clock.near), frequency.working)
        if opening is None:
            return match, others
        phases = [grid.origin % grid.spacing for grid in others if isinstance(grid, Even) and clock is match]
        return Match.of(opening, self.local), [replace(opening, phase=phase) for phase in phases]
