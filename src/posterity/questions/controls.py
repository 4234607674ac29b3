"""What a series would have done, from any number of controls: a synthetic control whose doubt is integrated out.

Least squares on many controls fits the history exactly, and is then sure of whatever follows. Here the controls, the
seasons' harmonics and a drift each have a normal prior of unknown scale, and the noise may persist up to a random
walk. Each of those could explain the history, and the posterior weighs them all, so the interval holds what each
would forecast. Only a control that plainly moves with the series, or their common factor, is freed from the prior.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from posterity.distributions.mixture import transform
from posterity.errors import PosterityError
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.panel.series import Rows
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import range_of
from posterity.runtime.text import count_text
from posterity.terms import Auto, Column, Covariate, Model, Noise, Ridge, Season, Term, Trend, season
from posterity.terms.arguments import Period
from posterity.terms.columns import LEVEL_RANK
from posterity.terms.curves import period_in_steps
from posterity.terms.model import in_history

_ALL = "the controls"
_FREED = 3  # the most controls that get a flat prior
_ROWS_EACH = 6  # that each of those takes
_BY_CHANCE = 0.001  # the probability that any idle control is freed
_COMMON_BY_CHANCE = 0.005  # the same for their common factor
_COMPONENTS = 20  # principal ones, which stand for the other controls
# Prior medians, in sigmas, with Cauchy tails. benchmarks/impact_coverage.py measures what they and the noise's give.
_SCEPTICAL, _DRIFT = 0.1, 2.0
_FULL_SEASON, _HARMONICS = 12, 6  # a longer season keeps only its first few harmonics
_COVERED = 0.8  # of the steps before the start, and of those after, at which another series must have a value


@dataclass(frozen=True, repr=False)
class Controls(Term):
    """The columns that `summarised` gives. A ridge on them equals one on all the controls that they stand for."""

    count: int

    def columns(self, block: Block) -> Iterator[Column]:
        for k, name in enumerate(self.names):
            shrunk = None if k < min(self.count, _FREED) else "controls"
            yield Column(name, block.covariates[name], rank=LEVEL_RANK, shrunk=shrunk, size=_SCEPTICAL)

    @property
    def names(self) -> list[str]:
        """Those of the covariates that hold the columns. The first stands for them all in sentences."""
        return [_ALL, *(f"{_ALL} {k}" for k in range(1, _width(self.count)))]

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return ((_ALL, 0),)

    @property
    def has_unknown(self) -> bool:
        return True

    def __str__(self) -> str:
        return count_text(self.count, "control")


@dataclass(frozen=True, repr=False)
class Seasons(Term):
    """Seasons under one prior. A series goes without one that its history does not show twice: it would fit noise."""

    periods: tuple[Period, ...]

    def columns(self, block: Block) -> Iterator[Column]:
        span = np.nan_to_num(np.diff(range_of(block.t + 0 * block.values), axis=0)).T + 1
        for period in self.periods:
            steps = period_in_steps(period, block)
            for column in season(period, _HARMONICS if steps > _FULL_SEASON else None).columns(block):
                yield column._replace(
                    source=np.where(span >= 2 * steps, column.source, 0.0), shrunk="seasons", size=_SCEPTICAL
                )

    def __str__(self) -> str:
        return "seasons"


@dataclass(frozen=True, repr=False)
class Drift(Term):
    """A straight trend that may well be absent."""

    def columns(self, block: Block) -> Iterator[Column]:
        yield Column("t", block.t, shrunk="drift", size=_DRIFT)

    def __str__(self) -> str:
        return "drift"


@dataclass(frozen=True, repr=False)
class WaryNoise(Noise):
    """Noise that is taken for a random walk until the data says otherwise.

    A short walk often looks as if it returned to a level, and its next excursion would then pass for an effect.
    """

    p_unit_root, p_white = 0.9, 0.1

    def __str__(self) -> str:
        return "noise"


@dataclass(frozen=True, eq=False)
class Donors:
    """The series of a panel that serve as controls, on the steps of the treated ones, with their gaps bridged."""

    series: Ints  # (J,)
    steps: Floats  # (G,), rising
    values: Floats  # (J, G)
    left_out: int  # how many others have too few of those steps

    @classmethod
    def of(cls, panel: Panel, treated: Ints, begin: float, stop: float) -> Donors:
        block = panel.block(treated)
        steps = np.unique(np.broadcast_to(block.steps, block.values.shape)[~np.isnan(block.values)])
        steps = steps[steps < stop]
        values = np.full((len(panel), len(steps)), np.nan)
        for series in panel.chunks():
            block = panel.block(series)
            own = np.broadcast_to(block.steps, block.values.shape)
            s, row = np.nonzero(np.isin(own, steps) & ~np.isnan(block.values))
            values[series[s], steps.searchsorted(own[s, row])] = block.values[s, row]
        covers = np.ones(len(panel), np.bool_)
        for period in (steps < begin, steps >= begin):
            covers &= (~np.isnan(values[:, period])).sum(axis=1) >= _COVERED * period.sum()
        covers[treated] = False
        if not covers.any():
            raise PosterityError(
                f"No other series can be a control: each needs a value at {_COVERED:.0%} of the treated one's times, "
                "both before the start and after it."
            )
        left_out = len(panel) - len(treated) - int(covers.sum())
        return cls(np.flatnonzero(covers), steps, _bridged(values[covers], None), left_out)

    def beside(self, series: int, steps: Floats) -> Floats:
        """(any, T): all but this series, at `steps` (T,)."""
        places = self.steps.searchsorted(steps).clip(max=len(self.steps) - 1)
        return np.where(self.steps[places] == steps, self.values[self.series != series][:, places], np.nan)


def split_controls(model: Model, panel: Panel) -> tuple[list[str], Model]:
    """The plain columns of numbers, be they in a ridge or not, which are the controls beside auto(); and the rest."""
    plain: dict[Term, str] = {
        Covariate(name): name for name in model.covariates if name not in panel.levels and name not in model.prior
    }
    pooled, others = list[str](), list[Term]()
    for term in model.terms:
        pooled += [plain[member] for member in term.members if member in plain]
        if rest := tuple(member for member in term.members if member not in plain):
            others.append(Ridge(Model(rest)) if term.shared_prior else term)
    return pooled, Model(tuple(others), model.intercept)


def synthetic_model(model: Model, count: int, panel: Panel) -> Model:
    """The model with `count` controls. For auto() come noise, and a drift and seasons unless it has its own."""
    auto, terms = model.find(Auto), (Controls(count), *model.terms)
    if auto is None:
        return replace(model, terms=terms)
    periods = auto.periods
    if periods is None:
        periods = tuple(unit for unit in ("day", "week", "year") if (panel.calendar.period(unit) or 0) >= 2)
    seasons = (Seasons(periods),) if periods and not model.find(Season) else ()
    drift = () if model.find(Trend) else (Drift(),)
    return Model((*(term for term in terms if term != auto), *drift, *seasons, WaryNoise(1, white=True)))


def with_controls(
    panel: Panel,
    before: Ints,
    term: Controls,
    names: Sequence[str],
    others: Callable[[int, Floats], Floats] | None,
    power: float,
) -> Panel:
    """The panel with a row for every step, and with the columns of `term` among its covariates.

    A series' controls are its covariates of these `names`, and what `others` gives for its place and its steps.
    """
    stops = panel.lengths.cumsum()
    starts, size = stops - panel.lengths, int(stops[-1])
    (values, steps, marks), columns = np.full((3, size), np.nan), np.full((len(term.names), size), np.nan)
    covariates = {name: np.full(size, np.nan) for name in panel.rows.covariates}
    for series in panel.chunks():
        block, whole = panel.block(series), panel.block(series, excluding=False).values
        rows, times = in_history(block), np.broadcast_to(block.steps, whole.shape)
        places = (starts[series, None] + np.arange(whole.shape[1]))[rows]
        values[places], steps[places], marks[places] = whole[rows], times[rows], np.isnan(block.values)[rows]
        for name, column in covariates.items():
            column[places] = block.covariates[name][rows]
        for s, place in enumerate(series.tolist()):
            length, start = panel.lengths[place], before[place]
            controls = np.array([block.covariates[name][s, :length] for name in names]).reshape(-1, length)
            controls[:, :start] = _bridged(controls[:, :start], np.nan)
            if others:
                controls = np.vstack([controls, others(place, times[s, :length])])
            columns[:, starts[place] : stops[place]] = summarised(block.values[s, :start], controls, power)
    covariates |= zip(term.names, columns, strict=True)
    stops = np.where(panel.usable, stops, starts)
    every = Rows(starts, stops, starts.astype(float), np.arange(size, dtype=float), steps, covariates)
    return replace(panel, rows=every, values=values, marks=marks, excluded=(), unstarted={})


def summarised(y: Floats, controls: Floats, power: float) -> Floats:
    """(any, T): the columns of `Controls` for `controls` (J, T), given the values `y` (n,) before the start.

    The principal components are those of all T rows, so that they hold what the controls do after the start too.
    A row that lacks a control is NaN, and a column that is not needed is zero.
    """
    count, known = len(controls), ~np.isnan(controls.sum(axis=0))
    with np.errstate(all="ignore"):
        y, scaled = transform(y, power), transform(controls, power)
    controls = np.where(np.isfinite(scaled[:, known]).all(axis=1, keepdims=True), scaled, controls)[:, known]
    columns = np.zeros((_width(count), len(known))) * np.where(known, 1, np.nan)
    fitted = np.flatnonzero(np.isfinite(y[known[: len(y)]]))
    if len(fitted) < 2:
        return columns
    past = controls[:, fitted]
    varies = np.ptp(past, axis=1) > 0
    controls = (controls - past.mean(axis=1, keepdims=True))[varies] / past[varies].std(axis=1, keepdims=True)
    changes = np.diff(y[known[: len(y)]][fitted])
    common = _common_factor(controls, fitted, changes)
    freed = _plainly_related(changes, np.diff(controls[:, fitted]), np.diff(common[:, fitted]))
    components = _principal_components(np.delete(controls, freed, axis=0))
    columns[: len(common) + len(freed), known] = np.vstack([common, controls[freed]])
    columns[min(count, _FREED) :][: len(components), known] = components
    return columns


def _width(count: int) -> int:
    return min(count, _FREED) + min(count, _COMPONENTS)


def _principal_components(controls: Floats) -> Floats:
    """(any, T): the leading rows of S V', for `controls` = U S V', from the smaller of its two matrices of products."""
    if len(controls) <= controls.shape[1]:
        return np.asarray(np.linalg.eigh(controls @ controls.T)[1][:, ::-1][:, :_COMPONENTS].T @ controls)
    squares, axes = np.linalg.eigh(controls.T @ controls)
    return np.asarray((axes * np.sqrt(squares.clip(0))).T[::-1][:_COMPONENTS])


def _common_factor(controls: Floats, fitted: Ints, changes: Floats) -> Floats:
    """(0 or 1, T): what the controls' changes have most in common, if the series' `changes` follow it.

    It goes before any single control. Where all of them follow the series, the closest of many is so partly by luck.
    """
    if len(controls) <= 2 or len(changes) < _ROWS_EACH:
        return controls[:0]
    steps = np.diff(controls[:, fitted])
    steps -= steps.mean(axis=1, keepdims=True)
    sizes = np.maximum(steps.std(axis=1, keepdims=True), 1e-9)
    loadings = steps / sizes @ _principal_components(steps / sizes)[0]
    common = loadings[None] @ (controls / sizes)
    return np.asarray(
        common[: len(_plainly_related(changes, np.diff(common[:, fitted]), steps[:0], _COMMON_BY_CHANCE))]
    )


def _plainly_related(y: Floats, controls: Floats, given: Floats, chance: float = _BY_CHANCE) -> list[int]:
    """Forward selection among the changes of `controls` (J, n), by a t-test that allows for there being J of them.

    Changes, unlike levels, do not correlate merely because both series wander. `given` (0 or 1, n) is in already.
    """
    left = np.vstack([y, given, controls])
    left -= left.mean(axis=1, keepdims=True)
    floor, taken = 1e-12 * np.vecdot(left, left), [*range(1, 1 + len(given))]
    while len(taken) < min(_FREED, len(y) // _ROWS_EACH, len(left) - 1):
        if taken:
            left -= np.outer(left @ left[taken[-1]], left[taken[-1]] / (left[taken[-1]] @ left[taken[-1]]))
        squares, df = np.vecdot(left, left), len(y) - len(taken) - 2
        explained = ((left @ left[0]) ** 2 / np.where(squares > floor, squares, np.inf))[1:]
        best, critical = int(explained.argmax()), stdtrit(df, chance / 2 / len(controls))
        if not df * explained[best] > critical**2 * max(squares[0] - explained[best], floor[0]):
            break
        taken.append(1 + best)
    return [row - 1 - len(given) for row in taken[len(given) :]]


def _bridged(values: Floats, beyond: float | None) -> Floats:
    """`values` (J, T) with lines across their gaps. Past their ends they are `beyond`, or else their nearest value."""
    values, rows = values.copy(), np.arange(values.shape[1])
    gaps: Bools = np.isnan(values)
    for j in np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist():
        values[j] = np.interp(rows, rows[~gaps[j]], values[j, ~gaps[j]], beyond, beyond)
    return values
