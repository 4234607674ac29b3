"""The interface of every kind of model. A fit has two stages:

    prior = estimator.learn(sample)              once, from a bounded sample of the panel's series
    estimate = estimator.estimate(block, prior)  for each block

Given the prior, series are independent, so blocks can be cut anywhere and run on any thread or machine.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from posterity.calendars import Calendar
from posterity.distributions.mixture import Distributions, Marginals, as_observed, transform
from posterity.distributions.piecewise import Piecewise
from posterity.distributions.uncertain import Uncertain
from posterity.models.transforms import log_jacobian
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.panel.sharing import SampleSize
from posterity.regression.sequential import OneStep
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Model
from posterity.terms.dated import Holidays

Prior = Mapping[str, Any]  # what the first stage hands to the second: small, and plain JSON
Sampler = Callable[[int, Sequence[np.random.Generator]], Floats]  # of `Estimate.paths`, by their count


@dataclass(frozen=True)
class Settings:
    """What the user chose, beside the model."""

    power: float | None = None  # the transform: 0 for the log, 0.5 for the square root, None if left to the model
    lower: float | None = None  # the floor of forecasts: -inf for none, None if left to the model
    upper: float | None = None  # their ceiling: inf for none, None if left to the model
    share: bool = True  # whether a series may learn from the others
    weights: str | None = None  # the column of each row's precision
    prior: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # means and standard deviations, by name

    @property
    def written_power(self) -> float:
        """The transform of a written model, which has none unless it is given one."""
        return 1.0 if self.power is None else self.power

    @property
    def written_lower(self) -> float:
        """Likewise, its floor."""
        return -np.inf if self.lower is None else self.lower


@dataclass(frozen=True)
class Estimator(ABC):
    """One kind of model, with the terms and the settings that the user chose."""

    model: Model
    settings: Settings

    # A kind that is adaptive has parts that move with the data. It reports them in the units of y, sets wild values
    # aside, and keeps forecasts within the natural bounds of the data unasked.
    is_adaptive: ClassVar[bool] = False
    takes_unstarted: ClassVar[bool] = False  # whether it is given the series that have no value yet
    takes_weights: ClassVar[bool] = False
    takes_priors: ClassVar[bool] = False

    def sample_size(self, calendar: Calendar) -> SampleSize | None:
        """How much of a panel `learn` is to see, or None if the series share nothing."""
        return None

    def learn(self, sample: Panel) -> Prior:
        """What the series have in common. Without a sample, as under share=False, the prior is empty."""
        return {}

    @abstractmethod
    def estimate(self, block: Block, prior: Prior) -> Estimate:
        """The posteriors of a block's series. Given the prior, none of them depends on another."""

    def fit(self, block: Block, prior: Prior) -> Estimate:
        """`estimate`, in which a series fails if the terms cannot take its covariates."""
        if not (refused := self.model.refusals(block)):
            return self.estimate(block, prior)
        values = block.values.copy()
        values[list(refused)] = np.nan
        estimate: Any = self.estimate(replace(block, values=values), prior)
        return cast(Estimate, replace(estimate, problems={**estimate.problems, **refused}))

    def chunks(self, panel: Panel, horizon: int = 0) -> Iterator[Ints]:
        """The series of each block that this model can take."""
        return panel.chunks(horizon, self.column_sets(panel))

    def column_sets(self, panel: Panel) -> Ints:
        """(S,): a number that is the same for series that have the same columns, and so may share a block.

        A series has the holidays of its own years and place. With a neighbour's too, its draws would be different ones.
        """
        if self.model.find(Holidays):
            ends = panel.calendar.times(np.array([panel.first, panel.first + panel.lengths]))
            if ends.dtype.is_temporal():
                first, last = ends.dt.year().to_numpy().astype(np.int64).reshape(2, -1)
                sets = first * 10_000 + last
                for name in self.model.labels:
                    places = np.nan_to_num(panel.rows.covariates[name].take(panel.rows.starts, mode="clip"), nan=-1)
                    sets = sets * (len(panel.levels.get(name, ())) + 1) + places.astype(np.int64)
                return np.asarray(sets)
        return np.zeros(len(panel), np.int64)


class Simulation(NamedTuple):
    """N joint draws of one series' parameters, and under each every row's normal, given the rows before it."""

    parameters: Mapping[str, Floats]  # (N,) each
    location: Floats  # (N, T), on the scale of the transform
    scale: Floats  # (N, 1 or T)
    power: float

    def replicates(self, generator: np.random.Generator) -> Floats:
        """(N, T): values that might have been seen, in the units of y."""
        return as_observed(
            self.location + self.scale * generator.standard_normal(self.location.shape), self.power, -np.inf
        )

    def log_likelihood(self, values: Floats) -> Floats:
        """(N, T): the log density of each of the `values` (T,), on the scale of y."""
        with np.errstate(all="ignore"):
            errors = (transform(values, self.power) - self.location) / self.scale
            return np.asarray(
                log_jacobian(values[None], self.power) - (errors**2 + np.log(2 * np.pi * self.scale**2)) / 2
            )


class Estimate(ABC):
    """The posteriors of a block's series under one model. It is immutable, pickles, and holds no copy of the data.

    A method's `block` holds the same series as the one fitted, and may reach further into the future.
    Results are in the units of y, and NaN for a series that failed.
    """

    problems: Mapping[int, str]  # why each failed series failed, by its place in the block
    names: Sequence[str]  # of the p coefficients

    @abstractmethod
    def coefficients(self) -> Marginals:
        """(S, p). A column that was left out of a series' fit is NaN."""

    @abstractmethod
    def forecast(self, block: Block, horizon: int) -> Distributions:
        """(S, horizon): new values at `block.ahead(horizon)`."""

    @abstractmethod
    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        """(S, count, horizon): independent joint draws of the same values, each series from its own generator."""

    @abstractmethod
    def curve(self, block: Block, level: float) -> Floats:
        """(S, T, 3): the median, lower and upper bound of the fitted curve, without new noise."""

    @abstractmethod
    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): one series' fitted curves, drawn from the posterior."""

    @abstractmethod
    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """(S, T, 3), as `curve`, for each part of the curve: "level" or "trend", each season, each covariate."""

    @abstractmethod
    def residuals(self, block: Block) -> Floats:
        """(S, T): errors that are independent with unit variance if the model is right. NaN at rows not fitted."""

    @abstractmethod
    def findings(self, block: Block, series: int) -> list[str]:
        """Plain sentences for one series' summary: what was found, what was left out, what to beware of."""

    def cautions(self, block: Block, forecast: Distributions) -> Iterator[tuple[int, str]]:
        """What whoever reads only the numbers of this `forecast` should be told, each with its series."""
        return iter(())

    def answers(self, block: Block, series: int) -> list[str]:
        """The first of the findings, if they answer a question that the model asks. A summary leads with them."""
        return []

    @abstractmethod
    def posterior(self, series: int) -> Uncertain:
        """The joint posterior of one series' coefficients."""

    def unknowns(self, series: int) -> dict[str, Piecewise]:
        """The whole posterior of one series' "changepoint.step" and "cycle.period", where it has them."""
        return {}

    def update(self, series: Ints, tail: Block, start: Ints) -> Estimate | None:
        """The estimate of some of the series with the rows of `tail` from `start` on, or None if it takes a refit."""
        return None

    @abstractmethod
    def held_out(self, block: Block, values: Floats, rows: Ints) -> Distributions:
        """(S, n): some `rows` (S, n), each given the `values` (S, T) before it, and with no say in its own fit.

        The values are the block's, perhaps with more gaps, and with more rows after its history. A series that
        is given no values at all needs no answer.
        """

    @abstractmethod
    def smoothed(self, block: Block, rows: Ints) -> Distributions:
        """(S, n): the values that are missing at some `rows` (S, n) of the history, given all that are not."""

    def sampler(self, block: Block, horizon: int) -> Sampler:
        """`paths`, for drawing them in batches. A model that has much to work out first does that once."""
        return partial(self.paths, block, horizon)

    def one_step(self, block: Block) -> OneStep | None:
        """Each row's t given the rows before it, on the scale of the transform; or None if only refits give that."""
        return None

    def log_predictive(self, block: Block, start: Ints) -> Floats | None:
        """(S, T): the log of that density at each value, on the scale of y. Only rows from `start` (S,) on count."""
        return None

    def simulate(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Simulation | None:
        """Draws for one series, or None if the model has no likelihood for each row given a few parameters."""
        return None

    def influence(self, block: Block) -> Floats:
        """(S, T): each row's Cook's distance, where the model has one."""
        return np.full(block.values.shape, np.nan)

    def statistics(self, block: Block) -> dict[str, Floats]:
        """(S,) each: the diagnostics that are particular to this kind of model."""
        return {}

    def total(self, block: Block, weights: Floats) -> Marginals | None:
        """(S, G): sums of the forecast's steps by `weights` (S, G, horizon), or None if they have no closed form."""
        return None
