"""The columns that terms give, and laying them out for the solver."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from posterity.panel.block import Block
from posterity.regression.design import LAG, OWN, REQUIRED, SHARED, Design
from posterity.runtime.compiled import Floats

LEVEL_RANK, DATED_RANK = 1, 2  # a series may lack a category or a holiday, and then goes without that column
CONSTANT = "constant"  # the identity of the intercept, and of a category's first level, which stands in for it


class Column(NamedTuple):
    """A source raised to a power. The solver takes the power, because rounding it here would lose digits."""

    name: str
    source: Floats | int  # (1 or S, T), or how many steps back to look in the series itself
    power: int = 1
    rank: int = REQUIRED
    identity: Hashable = None  # a column is left out if an earlier one has the same identity
    shrunk: str | None = None  # columns with one name here have one normal prior, whose scale is integrated out
    size: float = 1.0  # the prior median of what those columns explain together, in standard deviations of the noise


def design_of(columns: list[Column], block: Block, intercept: bool) -> Design:
    """The columns as the solver reads them. Each source is stored once, however many of its powers there are."""
    sources: dict[int, list[Floats]] = {SHARED: [], OWN: []}
    layout: list[tuple[int, int, int, int]] = []
    for column in columns:
        if isinstance(column.source, int):
            kind, index = LAG, column.source
        elif column.power > 1:
            kind, index = layout[-1][:2]
        else:
            kind = SHARED if len(column.source) == 1 else OWN
            index = len(sources[kind])
            sources[kind].append(column.source)
        layout.append((kind, index, column.power, column.rank))
    count, rows = block.values.shape
    shared = np.concatenate(sources[SHARED]) if sources[SHARED] else np.empty((0, rows))
    own = np.stack(sources[OWN], axis=1) if sources[OWN] else np.empty((count, 0, rows))
    kinds, indexes, powers, ranks = np.array(layout, np.int64).reshape(-1, 4).T.copy()
    return Design(shared, own, kinds, indexes, powers, ranks, intercept)
