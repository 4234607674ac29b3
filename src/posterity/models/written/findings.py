"""What a summary says of one series under a written model. Each function gives no sentence if it has no news."""

from collections.abc import Iterator, Sequence

import numpy as np

from posterity.panel.block import Block
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import lagged
from posterity.runtime.text import count_text

_EXPLOSIVE = 0.025  # from here on, explosive roots reach the bounds of a 95% interval
_NAMED = 5  # the most times that a sentence lists


def rows_left_out(y: Floats, fitted: Bools, lags: Ints, weighted: bool) -> Iterator[str]:
    """Count the rows that have a value in `y` (T,), and yet were not fitted."""
    left_out = np.isfinite(y) & ~fitted
    lacks_lag = np.zeros(len(y), np.bool_)
    for lag in lags.tolist():
        lacks_lag |= left_out & np.isnan(lagged(y[None], lag)[0])
    if count := int(lacks_lag.sum()):
        at_start = int(lacks_lag[: lags.max()].sum())
        where = "at the start" if count == at_start else f"{at_start} at the start, {count - at_start} after gaps"
        yield f"Left out for lack of a lag: {count_text(count, 'row')} ({where})."
    if count := int((left_out & ~lacks_lag).sum()):
        yield f"Left out for lack of a covariate{' or a weight' * weighted}: {count_text(count, 'row')}."


def columns_left_out(names: Sequence[str], kept: Bools) -> Iterator[str]:
    if absent := [name for name, is_kept in zip(names, kept, strict=True) if not is_kept]:
        yield (
            f"Left out, as absent from the history or the same there as other columns: {', '.join(absent)}. "
            "Forecasts give no effect to what was left out."
        )


def perfect_fit(sigma: float) -> Iterator[str]:
    if sigma == 0:
        yield "The model fits every value exactly, so its intervals have no width."


def explosive(probability: float) -> Iterator[str]:
    if probability >= _EXPLOSIVE:
        yield (
            f"The lags have an explosive root with probability {probability:.2f}, "
            "so the intervals of far forecasts widen fast."
        )


def influential(block: Block, distance: Floats, marked: Bools) -> Iterator[str]:
    """Name the `marked` rows (T,) of a block's one series, those of greatest Cook's `distance` first."""
    if len(rows := np.flatnonzero(marked)):
        named = rows[np.argsort(-distance[rows], kind="stable")[:_NAMED]]
        listed = ", ".join(
            f"{time} ({distance[row]:.2g})" for time, row in zip(block.times_text(0, named), named, strict=True)
        )
        more = f" and {len(rows) - _NAMED} more" if len(rows) > _NAMED else ""
        yield f"Influential points, with Cook's distance: {listed}{more}. Check them; exclude= leaves them out."
