"""Models with auto(): from a block to cohorts of series that share their candidates, and from those to answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from posterity import limits
from posterity.auto import wording
from posterity.auto.candidates import Candidates
from posterity.auto.cohort import Cohort, Rows, fit_cohort
from posterity.auto.curves import Past, pasts
from posterity.auto.effects import UNSHRUNK
from posterity.auto.history import POWERS, ends_of, from_z, mean_of, range_of
from posterity.auto.outlook import outlooks
from posterity.auto.priors import current_priors, family_of
from posterity.auto.seasons import Shape, calendar_shape, detect_periods, given_shape
from posterity.blocks import Block
from posterity.core.compiled import Bools, Floats, Ints
from posterity.core.design import LAG
from posterity.core.mixture import Marginals
from posterity.core.quantiles import LARGEST
from posterity.core.student import StudentT
from posterity.core.uncertain import tails
from posterity.errors import PosterityError
from posterity.estimation.base import Estimate, Settings
from posterity.estimation.written import transformed
from posterity.terms import Auto, Changepoint, Cycle, Model, Noise, Ridge
from posterity.terms.curves import period_in_steps
from posterity.terms.model import Columns

__all__ = ["Automatic", "current_priors", "estimate"]

FEWEST_VALUES = 3


def estimate(model: Model, block: Block, settings: Settings) -> "Automatic":
    """Fit every series of the block."""
    columns = _added_columns(model, block)
    rows = _rows(columns, block)
    counts = (~np.isnan(rows.values)).sum(axis=1)
    with_covariates = " with its covariates known" if columns.names else ""
    problems = {
        s: f"auto() needs at least {FEWEST_VALUES} values, and the series has {counts[s]}{with_covariates}; give it more."
        for s in np.flatnonzero(counts < FEWEST_VALUES).tolist()
    }
    problems |= transformed(block, 1.0 if settings.power is None else settings.power)[1]
    least = range_of(block.values)[0]
    lower = np.where(least >= 0, 0, -np.inf) if settings.lower is None else np.full(len(block), settings.lower)
    if settings.power is None:  # a transform would rule out negative values
        allowed = np.stack([np.ones(len(block), bool), lower >= 0, (lower >= 0) & (least > 0)], axis=1)
        allowed[least < 0, 1] = False
    else:
        allowed = np.tile(settings.power == POWERS, (len(block), 1))

    cohorts, groups = [], _shrinking_groups(model, columns)
    fitted = np.setdiff1d(np.arange(len(block)), list(problems))
    for shape, places in _by_shape(model, block, rows.take(fitted)).items():
        series, candidates = fitted[places], Candidates(family_of(settings.priors, shape.family), shape)
        cohorts.append((series, fit_cohort(candidates, rows.take(series), allowed[series], groups)))
    slopes = np.full((len(block), len(POWERS), len(groups)), np.nan)
    for series, cohort in cohorts if len(groups) else ():
        slopes[series] = _slopes(cohort, rows.take(series))
    return Automatic(model, columns.names, problems, tuple(cohorts), lower, slopes)


@dataclass(frozen=True, eq=False)
class Automatic(Estimate):
    """An average of many exact posteriors for each series. Its coefficients and components are in the units of y."""

    model: Model
    names: Sequence[str]
    problems: Mapping[int, str]
    cohorts: tuple[tuple[Ints, Cohort], ...]  # each with its series' places in the block
    lower: Floats  # (S,)
    slopes: Floats  # (S, 3, p): what a unit of each coefficient, as transformed, comes to in y

    def coefficients(self) -> Marginals:
        count, size = len(self.lower), len(self.names)
        location, scale = np.full((2, count, len(POWERS), size), np.nan)
        for series, cohort in self.cohorts:
            location[series] = cohort.effects.mean[..., :size]
            scale[series] = np.sqrt((cohort.effects.root[:, :, :size] ** 2).sum(axis=-1))
        location, scale = (np.swapaxes(each * self.slopes, 1, 2) for each in (location, scale))
        return Marginals(self._each("powers"), location, scale, self._coefficient_df()[:, None])

    def posterior(self, series: int) -> StudentT:
        """The t with the mean and the scale matrix of the mixture over the powers."""
        if not self.names:
            raise PosterityError("auto() alone has no coefficients; see components(), or add terms: auto() + price.")
        cohort, place = next((each, places == series) for places, each in self.cohorts if series in places)
        weights, slopes, size = cohort.weights.powers[place][0], self.slopes[series], len(self.names)
        means, roots = cohort.effects.mean[place][0, :, :size] * slopes, cohort.effects.root[place][0, :, :size]
        centre = weights @ means / weights.sum()
        roots = np.dstack([roots * slopes[..., None], means - centre]) * np.sqrt(weights)[:, None, None]
        return StudentT.from_root(centre, np.hstack(list(roots)), float(self._coefficient_df()[series]))

    def forecast(self, block: Block, horizon: int) -> Marginals:
        location, scale = np.full((2, len(block), horizon, len(POWERS)), np.nan)
        unit, halved = np.ones(len(block)), np.where(POWERS == 0.5, 0.5, 1)  # the filter reads 2√y
        for series, cohort, rows in self._with_rows(block):
            unit[series] = cohort.unit
            for outlook in outlooks(cohort, rows, block.ahead(horizon)[series]):
                location[series[outlook.series]] = outlook.location.swapaxes(1, 2) * halved
                scale[series[outlook.series]] = outlook.scale.swapaxes(1, 2) * halved
        powers = np.tile(POWERS, (len(block), 1))
        return Marginals(self._each("powers"), location, scale, self._each("df")[:, None], powers, unit, self.lower)

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        paths = np.full((len(block), count, horizon), np.nan)
        for series, cohort, rows in self._with_rows(block):
            for outlook in outlooks(cohort, rows, block.ahead(horizon)[series]):
                for place, s in enumerate(series[outlook.series]):
                    paths[s] = outlook.paths(cohort, place, count, generators[s]).clip(self.lower[s], LARGEST)
        return paths

    def curve(self, block: Block, level: float) -> Floats:
        bands = np.full((*block.values.shape, 3), np.nan)
        for s, past in self._pasts(block):
            (mean, variance), _ = past.parts({})
            z = mean[:, None] + np.sqrt(variance)[:, None] * _points(past, level)
            bands[s, : len(z)] = past.in_units(z).clip(self.lower[s], LARGEST)
        return bands

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        draws = np.full((count, block.values.shape[1]), np.nan)
        for _, past in self._pasts(block, series):
            draws[:, : len(past.steps)] = past.draws(count, generator).clip(self.lower[series], LARGEST)
        return draws

    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """Under a transform, a part is what it adds to those before it, so that the medians add up to the curve."""
        blank = np.zeros((*block.values.shape, 3))
        blank[list(self.problems)] = np.nan
        bands, spans = defaultdict(blank.copy, level=blank.copy()), _added_columns(self.model, block).groups
        for s, past in self._pasts(block):
            before = None
            for name, (mean, variance) in past.parts(spans)[1].items():
                z = (mean if before is None else before + mean)[:, None] + np.sqrt(variance)[:, None] * _points(
                    past, level
                )
                bands[name][s, : len(z)] = past.in_units(z) - (0 if before is None else past.in_units(before[:, None]))
                before = z[:, 0]
        return dict(bands)

    def residuals(self, block: Block) -> Floats:
        errors = np.full(block.values.shape, np.nan)
        for s, past in self._pasts(block):
            errors[s, : len(past.steps)] = past.residuals()
        return np.where(np.isnan(block.values), np.nan, errors)

    def statistics(self, block: Block) -> dict[str, Floats]:
        aside = np.full(len(block), np.nan)
        for series, cohort in self.cohorts:
            aside[series] = np.bincount(cohort.shocked[0], minlength=len(series))
        weights = self._each("powers")
        return {"weight_sqrt": weights[:, 1], "weight_log": weights[:, 2], "set_aside": aside}

    def findings(self, block: Block, series: int) -> list[str]:
        def time_of(row: int) -> str:
            return str(block.calendar.times(block.take(np.array([series])).steps[0, [row]])[0]).removesuffix(
                " 00:00:00"
            )

        found: list[str] = []
        for _, past in self._pasts(block, series):
            aside = np.isnan(past.z[past.steps]) & ~np.isnan(
                _rows(_added_columns(self.model, block), block).values[series, : len(past.steps)]
            )
            found += wording.sentences(past, {}, int(block.lengths[series]))
            found += [
                wording.transforms(self._each("powers")[series]),
                *wording.set_aside(np.flatnonzero(aside), time_of),
            ]
        return found

    def _each(self, weight: str) -> Floats:
        """One field of the cohorts' weights, for every series of the block."""
        values = np.full((len(self.lower), len(POWERS)) if weight == "powers" else len(self.lower), np.nan)
        for series, cohort in self.cohorts:
            values[series] = getattr(cohort.weights, weight)
        return values

    def _coefficient_df(self) -> Floats:
        """(S,): as the forecast's. It is lower than a count of rows would give, which allows for the choice of model."""
        return np.maximum(2 * self._each("df"), 5)

    def _with_rows(self, block: Block) -> Iterator[tuple[Ints, Cohort, Rows]]:
        rows = _rows(_added_columns(self.model, block), block)
        return ((series, cohort, rows.take(series)) for series, cohort in self.cohorts)

    def _pasts(self, block: Block, only: int | None = None) -> Iterator[tuple[int, Past]]:
        horizon = block.values.shape[1] - block.lengths.max()
        for series, cohort, rows in self._with_rows(block):
            for place, past in pasts(
                cohort, rows, block.lengths[series] + horizon, None if only is None else series == only
            ):
                yield int(series[place]), past


def _added_columns(model: Model, block: Block) -> Columns:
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


def _rows(columns: Columns, block: Block) -> Rows:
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
    return Rows(values, np.broadcast_to(matrix, (count, *matrix.shape[1:])), moved)


def _shrinking_groups(model: Model, columns: Columns) -> Ints:
    """(p,): a number for each set of columns that shrink together: a term's holidays, or what is in ridge()."""
    groups = np.full(len(columns.names) + 1, UNSHRUNK)
    for number, (term, span) in enumerate(columns.spans.items()):
        groups[span][columns.dated[span] | isinstance(term, Ridge)] = number
    return groups[1:]


def _by_shape(model: Model, block: Block, rows: Rows) -> dict[Shape, Ints]:
    """The series of each shape. Seasons are those given, or else the calendar's, or else those that the data shows."""
    if not len(rows.values):
        return {}
    values, term = rows.gridded(rows.values), model.find(Auto)
    starts, ends = np.isnan(values).argmin(axis=1), ends_of(values)
    shape = calendar_shape({unit: block.calendar.period(unit) for unit in ("day", "week", "year")})
    if term and term.periods is not None:
        shape = given_shape({str(period): period_in_steps(period, block) for period in term.periods}, shape)
    places: dict[Shape, list[Ints]] = defaultdict(list)
    if shape is None:
        for s, (start, end) in enumerate(zip(starts, ends, strict=True)):
            found = {f"{period:g}": period for period in detect_periods(values[s, start:end])}
            places[given_shape(found, None)].append(np.array([s]))
    else:
        for span in np.unique(ends - starts).tolist():
            places[shape.within(span)].append(np.flatnonzero(ends - starts == span))
    return {each: np.sort(np.concatenate(series)) for each, series in places.items()}


def _slopes(cohort: Cohort, rows: Rows) -> Floats:
    """(S, 3, p): the change in y for a unit of z, averaged over the history. For a dummy, it is from off to on."""
    size = rows.columns.shape[1]
    _, history = cohort.history(rows)
    z, slopes = history.transformed(), np.empty((len(history), len(POWERS), size))
    for j in range(size):
        column = np.where(np.isnan(history.values), np.nan, history.columns[:, j])
        dummy: Bools = ((column == 0) | (column == 1) | np.isnan(column)).all(axis=1, keepdims=True)
        for which, power in enumerate(POWERS):
            effect = cohort.effects.mean[:, which, j, None]
            step = np.where(dummy & (abs(effect) > 1e-6), effect, 1e-6)
            off = z[:, which] - np.where(dummy, effect * column, 0)
            with np.errstate(invalid="ignore"):
                slopes[:, which, j] = mean_of((from_z(off + step, power) - from_z(off, power)) / step)
    result: Floats = np.where(history.allowed[..., None], slopes, 0) * cohort.unit[:, None, None]
    return result


def _points(past: Past, level: float) -> Floats:
    """(3,): the median and the bounds of a standard t."""
    return np.asarray(stdtrit(past.df, np.append(0.5, tails(level))))
