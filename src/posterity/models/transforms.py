"""The values of a block under the user's transform."""

import numpy as np

from posterity.distributions.mixture import transform
from posterity.panel.block import Block
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.gapped import range_of
from posterity.runtime.text import count_text


def outside_transform(block: Block, series: int, outside: Bools, power: float) -> str:
    """Why a series cannot be transformed, given which of its rows (T,) are to blame."""
    rows = np.flatnonzero(outside)
    value = block.values[series, rows[0]]
    others = f" (and {count_text(len(rows) - 1, 'later value')} cannot be taken either)" if len(rows) > 1 else ""
    need = "The log needs values above zero" if power == 0 else "The square root needs values that are not negative"
    root = 'Use transform="sqrt", which takes zeros, or drop' if np.nanmin(block.values[series]) == 0 else "Drop"
    return (
        f"{need}, but the value at {block.times_text(series, rows[:1])[0]} is {value:g}{others}. "
        f"{root} the transform, or leave such times out with exclude=."
    )


def transformed(block: Block, power: float) -> tuple[Floats, dict[int, str]]:
    """The values (S, T) under a transform. A series that it cannot take is all NaN, and is listed with the reason."""
    if power == 1:
        return block.values, {}
    outside = block.values <= 0 if power == 0 else block.values < 0
    refused = np.asarray(outside.any(axis=1))
    reasons = {s: outside_transform(block, s, outside[s], power) for s in np.flatnonzero(refused).tolist()}
    return transform(np.where(refused[:, None], np.nan, block.values), power), reasons


def log_jacobian(values: Floats, power: float) -> Floats | float:
    """(S, T): log dz/dy, which turns the log density of a transformed value z into that of y.

    The square root's is infinite at zero. There it is taken at a quarter of the series' least positive value, which
    makes the density that of a value that rounds to zero.
    """
    if power == 1:
        return 0.0
    least = range_of(np.where(values > 0, values, np.nan))[0][:, None]
    return np.asarray((power - 1) * np.log(np.maximum(values, least / 4)) + np.log(power or 1))
