"""What auto() takes from a block: its rows and columns, the powers that each series allows, and its seasons."""

from collections import defaultdict

import numpy as np

from posterity import limits
from posterity.errors import PosterityError
from posterity.models.auto.cohort import Observations
from posterity.models.auto.effects import UNSHRUNK
from posterity.models.auto.history import POWERS
from posterity.models.auto.seasons import UNITS, Shape, calendar_shape, found_shape, given_shape
from posterity.models.interface import Settings
from posterity.panel.block import Block
from posterity.regression.design import LAG
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, range_of
from posterity.terms import Auto, Changepoint, Cycle, Model, Noise, Ridge
from posterity.terms.curves import period_in_steps
from posterity.terms.model import Columns


def floors_and_powers(block: Block, settings: Settings) -> tuple[Floats, Bools]:
    """The floor (S,) of each series' forecasts, and which powers (S, 3) it may take."""
    least = range_of(block.values)[0]
    lower = np.where(least >= 0, 0, -np.inf) if settings.lower is None else np.full(len(block), settings.lower)
    if settings.power is not None:
        return lower, np.tile(settings.power == POWERS, (len(block), 1))
    floored = lower >= 0  # a root or a log would rule out the negative values that a lower floor allows
    return lower, np.stack([np.ones_like(floored), floored & (least >= 0), floored & (least > 0)], axis=1)


def added_columns(model: Model, block: Block) -> Columns:
    """The columns of the terms beside auto(), whose level stands in for the intercept."""
    for term in model.terms:
        if isinstance(term, Noise | Cycle | Changepoint):
            raise PosterityError(f"auto() finds its own noise, cycles and changes; drop {term}, or drop auto().")
    columns = Model(model.terms).columns(block)
    if (columns.design.kind == LAG).any():
        raise PosterityError("auto() finds for itself how the series depends on its past; drop ar(), or drop auto().")
    limits.check_count("The number of columns added to auto()", len(columns.names) - 1, limits.AUTO_COLUMNS, least=0)
    groups = {
        name: slice(max(span.start - 1, 0), span.stop - 1) for name, span in columns.groups.items() if span.stop > 1
    }
    return columns._replace(names=columns.names[1:], groups=groups)


def rows_of(columns: Columns, block: Block) -> Observations:
    count, rows = block.values.shape
    values, matrix = block.values, np.empty((count, 0, rows))
    if columns.names:
        matrix = columns._replace(names=("intercept", *columns.names)).dense(values)[:, 1:]
        values = np.where(np.isnan(matrix).any(axis=1), np.nan, values)
    clock = block.clock
    places = np.nan_to_num(clock - clock[:, :1]).round().clip(0).astype(np.int64)
    if places.max() > limits.STEPS:
        raise PosterityError(
            f"The times span {places.max():,} of their usual steps, and auto() takes {limits.STEPS:,}; "
            "give a coarser freq=, or write the model out."
        )
    moved = None if (places == np.arange(rows)).all() else np.broadcast_to(places, values.shape)
    return Observations(values, np.broadcast_to(matrix, (count, *matrix.shape[1:])), block.lengths, moved)


def shrinking_groups(model: Model, columns: Columns) -> Ints:
    """(p,): a number for each set of columns that shrink together: a term's holidays, or what is in ridge()."""
    groups = np.full(len(columns.names) + 1, UNSHRUNK)
    for number, (term, span) in enumerate(columns.spans.items()):
        groups[span][columns.dated[span] | isinstance(term, Ridge)] = number
    return groups[1:]


def by_shape(model: Model, block: Block, rows: Observations) -> dict[Shape, Ints]:
    """The series of each shape. Seasons are those given, or else the calendar's, or else those that the data shows."""
    if not len(rows.values):
        return {}
    values, term = rows.gridded(rows.values), model.find(Auto)
    starts, ends = np.isnan(values).argmin(axis=1), ends_of(values)
    shape = calendar_shape({unit: block.calendar.period(unit) for unit in UNITS})
    given = None if term is None else term.periods
    if given is not None:
        shape = given_shape({str(period): period_in_steps(period, block) for period in given}, shape)
    places: dict[Shape, list[Ints]] = defaultdict(list)
    if shape is None or (given is None and shape.family == "hourly"):
        for s, (start, end) in enumerate(zip(starts, ends, strict=True)):
            places[found_shape(values[s, start:end], shape)].append(np.array([s]))
    else:
        for span in np.unique(ends - starts).tolist():
            places[shape.within(span)].append(np.flatnonzero(ends - starts == span))
    return {each: np.sort(np.concatenate(series)) for each, series in places.items()}
