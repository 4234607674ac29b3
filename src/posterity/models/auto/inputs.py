"""What auto() takes from a block: its values and columns on a grid, and the cohorts that its series fall into."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from posterity import limits
from posterity.calendars import Calendar
from posterity.errors import PosterityError
from posterity.models.auto.adjusting.zeros import before_launch, is_explained, is_rounded, lots_of, returns
from posterity.models.auto.cohort import Cohort, units_of
from posterity.models.auto.effects.basis import ALONE, Terms
from posterity.models.auto.effects.slips import without_slips
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import UNITS, Shape, calendar_shape, defying, found_shape, given_shape, own_shape
from posterity.models.auto.structural.history import POWERS
from posterity.models.interface import Settings
from posterity.models.mixed.structure import ColumnPriors
from posterity.panel.block import Block
from posterity.regression.design import LAG
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import ends_of, on_grid, padded, range_of
from posterity.terms import Auto, Changepoint, Covariate, Cycle, Model, Noise, Ridge
from posterity.terms.curves import period_in_steps
from posterity.terms.dated import Holidays
from posterity.terms.model import Columns

_DAYS_FROM_HOLIDAY = re.compile(r"[+-]\d+$")


def added_columns(model: Model, block: Block) -> Columns:
    """The columns of the terms beside auto(), after an intercept that its level stands in for."""
    for term in model.terms:
        if isinstance(term, Noise | Cycle | Changepoint):
            raise PosterityError(f"auto() finds its own noise, cycles and changes; drop {term}, or drop auto().")
    columns = Model(model.terms).columns(block)
    if (columns.design.kind == LAG).any():
        raise PosterityError("auto() finds for itself how the series depends on its past; drop ar(), or drop auto().")
    limits.check_count("The number of columns added to auto()", len(columns.names) - 1, limits.AUTO_COLUMNS, least=0)
    return columns


def components_of(columns: Columns) -> dict[str, slice]:
    """Each added component's columns, counted without the intercept."""
    return {
        name: slice(max(span.start - 1, 0), span.stop - 1) for name, span in columns.groups.items() if span.stop > 1
    }


def terms_of(model: Model, columns: Columns) -> Terms:
    priors, size, kindred = ColumnPriors.of(model, columns), len(columns.names), []
    groups, (is_covariate, is_numeric, is_ridge) = (
        np.where(priors.group < 0, ALONE, priors.group),
        np.zeros((3, size), np.bool_),
    )
    is_free = np.isnan(priors.mean)
    for number, (term, span) in enumerate(columns.spans.items(), size):
        groups[span][columns.dated[span] & is_free[span]] = number
        is_covariate[span], is_ridge[span] = bool(term.inputs) & ~columns.dated[span], isinstance(term, Ridge)
        is_numeric[span] = isinstance(term, Covariate) and term.degree == 1 and not term.function
        if isinstance(term, Holidays):
            days = np.array(["".join(_DAYS_FROM_HOLIDAY.findall(name)) for name in columns.names[span]])
            kindred += [np.flatnonzero(days == each) + span.start - 1 for each in np.unique(days)]
    is_numeric, given = is_numeric & is_free, np.array([priors.mean, priors.deviation])[:, 1:]
    flags = is_covariate[1:], (is_covariate & is_free)[1:], is_numeric[1:], columns.dated[1:], is_ridge[1:]
    return Terms(columns.names[1:], groups[1:], *flags, tuple(kindred), given)


def observations_of(
    model: Model, settings: Settings, block: Block, columns: Columns, levels: Floats | None
) -> Observations:
    """Returns, and zeros from before a launch, become gaps. A series with no value gets one of `levels` (S,)."""
    (count, rows), values = block.values.shape, block.values
    matrix = np.empty((count, 0, rows))
    if len(columns.names) > 1:
        matrix = np.broadcast_to(columns.dense(values)[:, 1:], (count, len(columns.names) - 1, rows))
        values = np.where(np.isnan(matrix).any(axis=1), np.nan, values)
        if (is_numeric := terms_of(model, columns).is_numeric).any():
            matrix = matrix.copy()
            matrix[:, is_numeric] = without_slips(matrix[:, is_numeric], values)
    if settings.lower is None and settings.power is None:
        values = np.where(returns(values), np.nan, values)
    if levels is not None and len(new := np.flatnonzero(block.is_new)):
        values, matrix, last = values.copy(), matrix.copy(), block.lengths[new] - 1
        values[new, last] = levels[new]
        matrix[new, :, last] = np.nan_to_num(range_of(matrix[new])[0] if matrix.size else matrix[new, :, last])

    clock = block.clock
    steps = np.nan_to_num(clock - clock[:, :1]).round().clip(0).astype(np.int64)
    if steps.max() > limits.STEPS:
        raise PosterityError(
            f"The times span {steps.max():,} of their usual steps, and auto() takes {limits.STEPS:,}; "
            "give a coarser freq=, or write the model out."
        )
    is_moved, steps = (steps != np.arange(rows)).any(), np.broadcast_to(steps, values.shape)
    if is_moved:
        gridded = [
            padded(on_grid(each, steps, ~np.isnan(each)), int(steps.max()) + 1)
            for each in (values, *matrix.swapaxes(0, 1))
        ]
        values, matrix = gridded[0], np.array(gridded[1:]).reshape(-1, *gridded[0].shape).swapaxes(0, 1)
    waiting, first = before_launch(values, _shape_of(model, block) or Shape("plain", ())), block.first.round()
    values = np.where(waiting, np.nan, values)
    return _dated(
        Observations(values, matrix, steps, block.lengths, first.astype(int), launches=waiting.sum(axis=1)), block
    )


def _dated(observed: Observations, block: Block) -> Observations:
    calendar, size = block.calendar, observed.values.shape[1]
    day, first = calendar.period("day") or 0, observed.first
    if (
        not calendar.regular
        or (calendar.period("year") or 0) < 2
        or (day >= 2 and (day % 1 or calendar.period("week") != 7 * day))
    ):
        return observed
    if day >= 2:  # the first day's end places step 0 in the day
        starts, places = np.unique(block.first, return_inverse=True)
        days = calendar.groups((starts[:, None] + np.arange(day + 1)).ravel(), "day").reshape(len(starts), -1)
        first = (days[:, 0] + 4) * int(day) - np.minimum((days == days[:, :1]).sum(axis=1), int(day))
        return replace(observed, first=first[places], day=int(day))
    start = int(first.min()) // 64 * 64  # rounded, so that blocks ask for the same range
    dates = _days(calendar, start, (int(first.max()) + size) // 64 * 64 + 64)
    return observed if dates is None else replace(observed, dates=dates[(first - start)[:, None] + np.arange(size)])


@lru_cache(maxsize=16)
def _days(calendar: Calendar, start: int, stop: int) -> Ints | None:
    """The days since 1970 of a range of steps."""
    times = calendar.times(np.arange(start, stop, dtype=float))
    return times.dt.date().cast(pl.Int64).to_numpy() if times.dtype.is_temporal() and not times.has_nulls() else None


def _shape_of(model: Model, block: Block) -> Shape | None:
    """The seasons that were given, or else the calendar's."""
    shape, term = calendar_shape({unit: block.calendar.period(unit) for unit in UNITS}), model.find(Auto)
    if term is None or term.periods is None:
        return shape
    return given_shape({str(period): period_in_steps(period, block) for period in term.periods}, shape)


def cohorts_of(
    model: Model, settings: Settings, block: Block, observed: Observations, chosen: Ints, levels: Floats | None
) -> Iterator[tuple[Ints, Cohort]]:
    """The `chosen` series sorted into cohorts, which are yet to be fitted. `levels` is `Shared.levels`."""
    if not len(chosen):
        return
    values, is_new = observed.values[chosen], block.is_new[chosen]
    least = range_of(values)[0]
    lower = np.where(least >= 0, 0, -np.inf) if settings.lower is None else np.full(len(chosen), settings.lower)
    # A root or a log would rule out the negative values that a lower floor allows.
    allowed = np.where(((lower >= 0) & (least >= 0))[:, None], True, POWERS == 1)
    if settings.power is not None:
        allowed = np.tile(settings.power == POWERS, (len(chosen), 1))
    is_free = (lower == 0) & allowed.all(axis=1)
    doubt, new_lots = np.zeros((2, len(chosen))) if levels is None else levels[1:, chosen] * is_new
    whole = is_rounded(values) & is_free & ~is_new

    for (shape, seen), places in _by_shape(model, block, values).items():
        lots = np.where(is_new[places], new_lots[places], lots_of(values[places], shape)) * is_free[places]
        if observed.columns.size:  # large values that a covariate switches on and off are no counts
            zero = values[places] == 0
            is_large = ~is_rounded(np.where(zero, np.nan, values[places]))
            lots[is_explained(zero & is_large[:, None], observed.take(chosen[places]))] = 0
        for kind in (lots > 0, lots == 0):
            if len(some := places[kind]):
                own = allowed[some], lower[some], lots[kind], whole[some], doubt[some]
                yield chosen[some], Cohort(shape, seen, *own, units_of(values[some], lots[kind]))


def _by_shape(model: Model, block: Block, values: Floats) -> dict[tuple[Shape, Shape], Ints]:
    """The series that have each shape, with all its seasons and with those that their histories can show."""
    starts, ends = np.isnan(values).argmin(axis=1), ends_of(values)
    shape, term = _shape_of(model, block), model.find(Auto)
    places: dict[tuple[Shape, Shape], list[Ints]] = defaultdict(list)
    if shape is None or (shape.family == "hourly" and (term is None or term.periods is None)):
        for s, (start, end) in enumerate(zip(starts, ends, strict=True)):
            found = found_shape(values[s, start:end], shape)
            whole, seen = found, found.within(end - start) if shape else found
            # The direct forecaster follows the day, and beside it any cycle of whole steps.
            if shape and shape.day > 1 and found != shape and found.periods[0] % 1 == 0:
                whole = shape._replace(cycle=int(found.periods[0]) * bool(shape.day % found.periods[0]))
            places[whole, seen].append(np.array([s]))
    else:
        spans, is_given = ends - starts, term is not None and term.periods is not None
        for s in () if is_given or shape.family == "yearly" else np.flatnonzero(defying(values, shape)).tolist():
            if (found := own_shape(values[s, starts[s] : ends[s]], shape)) != shape:
                places[found, found].append(np.array([s]))
                spans[s] = 0
        for span in np.unique(spans[spans > 0]).tolist():
            places[shape, shape.within(span)].append(np.flatnonzero(spans == span))
    return {each: np.sort(np.concatenate(series)) for each, series in places.items()}
