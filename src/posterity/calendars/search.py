"""The search for the calendar that a panel's dates follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posterity.calendars import proposals
from posterity.calendars.dates import MOST_GRIDS, DateCalendar
from posterity.calendars.grids import Even, Grid
from posterity.calendars.openings import find_opening
from posterity.calendars.parsing import DAY, Frequency
from posterity.calendars.sample import Sample
from posterity.calendars.timeline import Timeline
from posterity.calendars.wording import duration
from posterity.core.compiled import Bools, Ints
from posterity.errors import PosterityError


@dataclass(frozen=True)
class _Match:
    """How well series follow a grid."""

    grid: Grid
    steps: Ints  # (rows,)
    distances: Ints  # (rows,) from the label
    exact: Bools  # (series,)
    near: Bools  # (series,) including those that are exact
    score: float


@dataclass(frozen=True)
class _Reading:
    calendar: DateCalendar
    share: float  # of the votes
    is_exact: bool


def find_date_calendar(timeline: Timeline, ticks: Ints, offsets: Ints, freq: Frequency | None, sparse: bool) -> DateCalendar:
    """The coarsest grid that most series follow exactly, or else nearly, or else none."""
    local = Sample.of(timeline.local(ticks), offsets)
    elapsed = Sample.of(ticks, offsets) if timeline.has_zone else local
    if freq is not None:
        return _as_told(timeline, local, elapsed, freq) if freq.days else _irregular(timeline, local, elapsed)
    if len(local.times) == len(local.lengths):
        return _from_lone_times(timeline, local, elapsed)
    best = None
    for frequency in dict.fromkeys(()) or _distinct(proposals.frequencies(local, timeline.day)):
        for reading in _readings(timeline, local, elapsed, frequency, sparse):
            if reading.share > 0.5 and reading.is_exact:
                return reading.calendar if best is None or best.share <= 0.5 or _is_rival(reading, best) else best.calendar
            if best is None or (best.share <= 0.5 and reading.share > best.share):
                best = reading
    return best.calendar if best is not None and best.share >= 0.4 else _irregular(timeline, local, elapsed)


def _is_rival(exact: _Reading, near: _Reading) -> bool:
    """Whether an exact grid has about the steps of one that is only near: 4 weeks against a month."""
    return exact.calendar.grid.length > 0.6 * near.calendar.grid.length


def _distinct(frequencies: Iterator[Frequency]) -> Iterator[Frequency]:
    seen = set()
    for frequency in frequencies:
        if frequency not in seen:
            seen.add(frequency)
            yield frequency


def _readings(
    timeline: Timeline, local: Sample, elapsed: Sample, frequency: Frequency, sparse: bool, told: bool = False
) -> Iterator[_Reading]:
    """This frequency on the local clock and in elapsed time. Steps of up to an hour go on through a clock change."""
    scales = [True]
    if timeline.has_zone and not frequency.months:
        scales = [False, True] if frequency.nanoseconds <= DAY // 24 else [True, False]
    for on_clock in scales:
        sample = local if on_clock else elapsed
        match = _best_match(frequency, sample, timeline.day)
        grids, followers = _with_other_anchors(frequency, sample, match)
        if not followers.any():
            continue
        main, steps = sample.take(match.near), match.steps[np.repeat(match.near, sample.lengths)]
        is_dense = match.near.any() and main.is_dense(steps)
        if isinstance(match.grid, Even) and match.near.any() and not (told and frequency == Frequency(nanoseconds=DAY)):
            clock = local.take(match.near)
            grid = match.grid if on_clock else replace(match.grid, origin=_phase(match.grid, main, clock))
            if opening := find_opening(grid, clock, frequency.working):
                phases = [other.origin % other.spacing for other in grids[1:] if isinstance(other, Even) and on_clock]
                grids, on_clock = (opening, *(replace(opening, phase=phase) for phase in phases)), True
                is_dense = clock.is_dense(opening.nearest(clock.times))
        if is_dense or sparse:
            moved = match.distances[np.repeat(match.near, sample.lengths)]
            tolerance = proposals.jitter(match.grid.length, timeline.day)
            moved = moved[(moved > 0) & (moved <= tolerance)]
            calendar = DateCalendar(timeline=timeline, grids=grids, on_clock=on_clock)
            if len(moved):
                note = (
                    f"{len(moved):,} of the times are up to {duration(int(moved.max()), timeline.day)} off the "
                    f"calendar ({calendar}); each is read as the nearest step."
                )
                calendar = replace(calendar, tolerance=tolerance, notes=(note,))
            yield _Reading(calendar, float(sample.votes @ followers), sample.votes @ match.exact >= sample.votes @ match.near / 2)


def _phase(grid: Even, elapsed: Sample, local: Sample) -> int:
    return grid.origin + int(local.times[0] - elapsed.times[0])


def _match(grid: Grid, sample: Sample) -> _Match:
    steps = grid.nearest(sample.times)
    distances = np.abs(grid.label(steps) - sample.times)
    if not distances.any():
        everyone = np.ones(len(sample.lengths), dtype=np.bool_)
        return _Match(grid, steps, distances, everyone, everyone, np.inf)
    is_near = distances <= proposals.jitter(grid.length, grid.day)
    is_near[1:] &= (steps[1:] != steps[:-1]) | (sample.times[1:] <= sample.times[:-1])
    exact = sample.follows(distances == 0)
    hits = sample.count(distances == 0) / sample.lengths
    # A few rows are near some grid by chance, and so are many that are a day or two from a weekly one.
    near = exact | (sample.follows(is_near) & (sample.lengths >= 5))
    if 7 * grid.day <= grid.length < 25 * grid.day:
        near &= sample.count(distances < grid.day) >= 0.7 * sample.lengths
    return _Match(grid, steps, distances, exact, near, float(sample.votes @ (near + hits * (hits > 0.3))))


def _best_match(frequency: Frequency, sample: Sample, day: int) -> _Match:
    matches = []
    for grid in proposals.grids(frequency, sample.typical_series(), day):
        if all(grid != match.grid for match in matches):
            matches.append(_match(grid, sample))
            if matches[-1].score == np.inf:
                break
    return max(reversed(matches) if not frequency.months else matches, key=lambda match: match.score)


def _with_other_anchors(frequency: Frequency, sample: Sample, match: _Match) -> tuple[tuple[Grid, ...], Bools]:
    """The grid of most series and those that others follow exactly, with the series that follow any."""
    grids, followers = [match.grid], match.exact.copy()
    untried = ~followers & (sample.lengths >= 3)
    failures = 0
    while untried.any() and len(grids) < MOST_GRIDS and failures < 2 and len(sample.lengths) > 1:
        rest = sample.take(untried)
        other = _best_match(frequency, rest, match.grid.day)
        if other.exact.any() and rest.take(other.exact).is_dense(other.steps[np.repeat(other.exact, rest.lengths)]):
            grids.append(other.grid.numbered_like(match.grid))
            followers[untried] = other.exact
            untried &= ~followers
        else:
            failures += 1
    return tuple(grids), followers | match.near


def _as_told(timeline: Timeline, local: Sample, elapsed: Sample, frequency: Frequency) -> DateCalendar:
    if frequency.nanoseconds * timeline.day % DAY:
        raise PosterityError(
            f"freq is {duration(frequency.nanoseconds, DAY)}, but the times are whole numbers of "
            f"{duration(1, timeline.day).removeprefix('1 ')}s. Give a longer freq, or finer times."
        )
    for reading in _readings(timeline, local, elapsed, frequency, sparse=True, told=True):
        if reading.share > 0.5:
            return reading.calendar
    on_clock = not timeline.has_zone or frequency.days > 1 / 24
    grid = _best_match(frequency, local if on_clock else elapsed, timeline.day).grid
    if frequency.working and isinstance(grid, Even):
        grid, on_clock = find_opening(grid, local, known_to_close=True) or grid, True
    note = f"The times are not on the calendar ({grid}); each is read as the step that it falls in."
    tolerance = None if frequency.days >= 1 else int(grid.length) // 2
    return DateCalendar(timeline=timeline, grids=(grid,), on_clock=on_clock, tolerance=tolerance, notes=(note,))


def _from_lone_times(timeline: Timeline, local: Sample, elapsed: Sample) -> DateCalendar:
    """With one time a series there is no spacing to see. Take the longest period that they all begin."""
    days = local.times // timeline.day
    first_of_month = days.view("datetime64[D]").astype("datetime64[M]") == days.view("datetime64[D]")
    frequency = Frequency(months=1) if first_of_month.all() else Frequency(nanoseconds=DAY)
    if (local.times % timeline.day).any():
        frequency = Frequency(nanoseconds=DAY // 24)
    calendar = _as_told(timeline, local, elapsed, frequency)
    return replace(calendar, notes=(f"One time does not show a frequency; it is taken to be {calendar}. Set freq.",))


def _irregular(timeline: Timeline, local: Sample, elapsed: Sample) -> DateCalendar:
    day = timeline.day
    on_clock = not timeline.has_zone or not (local.times % day).any()
    sample = local if on_clock else elapsed
    typical = sample.gap_quantiles(0.5)[0] if len(sample.gaps) else day
    units = [unit for unit in (day, day // 24, day // 1440, day // 86_400, day // 86_400_000, 1) if unit]
    unit = next(unit for unit in units if typical >= 3 * unit or unit == 1 or typical % unit == 0)
    grid = Even(day, round(typical / unit) * unit, int(sample.typical_series()[0]))
    calendar = DateCalendar(timeline=timeline, grids=(grid,), on_clock=on_clock, regular=False)
    resolution = day if day > 1 and not (sample.times % day).any() else max(1, day // (86_400 * 10**6))
    note = f"The times are on no grid, so a step is their typical spacing, {duration(grid.spacing, day)}."
    return replace(calendar, resolution=resolution, notes=(note,))
