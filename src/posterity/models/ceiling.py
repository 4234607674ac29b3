"""A ceiling for any kind of model. As with a floor, what would lie beyond it is taken to lie on it."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from posterity.distributions.draws import Capped
from posterity.distributions.mixture import Distributions
from posterity.models.interface import Estimate, Sampler
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats, Ints


def under_ceiling(estimate: Estimate, upper: float) -> Estimate:
    """The estimate, with its forecasts, paths and curves held at or below `upper`."""
    return estimate if upper == np.inf else cast(Estimate, _UnderCeiling(estimate, upper))


class _UnderCeiling:
    def __init__(self, inner: Estimate, upper: float) -> None:
        self._inner, self._upper = inner, upper

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return under_ceiling, (self._inner, self._upper)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        return Capped(self._inner.forecast(block, horizon), self._upper)

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        return np.minimum(self._inner.paths(block, horizon, count, generators), self._upper)

    def sampler(self, block: Block, horizon: int) -> Sampler:
        inner = self._inner.sampler(block, horizon)
        return lambda count, generators: np.minimum(inner(count, generators), self._upper)

    def curve(self, block: Block, level: float) -> Floats:
        return np.minimum(self._inner.curve(block, level), self._upper)

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        return np.minimum(self._inner.curve_draws(block, series, count, generator), self._upper)

    def held_out(self, block: Block, values: Floats, rows: Ints) -> Distributions:
        return Capped(self._inner.held_out(block, values, rows), self._upper)

    def smoothed(self, block: Block, rows: Ints) -> Distributions:
        return Capped(self._inner.smoothed(block, rows), self._upper)

    def total(self, block: Block, weights: Floats) -> None:
        """A sum of values that are cut off has no closed form."""

    def update(self, series: Ints, tail: Block, start: Ints) -> Estimate | None:
        updated = self._inner.update(series, tail, start)
        return None if updated is None else under_ceiling(updated, self._upper)
