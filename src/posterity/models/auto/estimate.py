"""Models with auto(): from a block to cohorts of series that share their candidates, and from those to answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from posterity.distributions.mixture import Marginals
from posterity.distributions.quantiles import LARGEST
from posterity.distributions.uncertain import median_and_tails
from posterity.models.auto import description
from posterity.models.auto.candidates import Candidates
from posterity.models.auto.cohort import Cohort, Observations, fit_cohort, slopes_of
from posterity.models.auto.curves import Past, pasts
from posterity.models.auto.history import POWERS
from posterity.models.auto.inputs import added_columns, by_shape, floors_and_powers, rows_of, shrinking_groups
from posterity.models.auto.priors import family_of
from posterity.models.interface import Estimate, Estimator, Prior
from posterity.models.transforms import transformed
from posterity.panel.block import Block
from posterity.regression.mixed_posterior import MixedPosterior
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Model

FEWEST_VALUES = 3


class AutoEstimator(Estimator):
    """An average over many state-space models of each series."""

    is_adaptive = True

    def estimate(self, block: Block, prior: Prior) -> "Automatic":
        model, settings = self.model, self.settings
        columns = added_columns(model, block)
        rows = rows_of(columns, block)
        counts = (~np.isnan(rows.values)).sum(axis=1)
        need = f"auto() needs at least {FEWEST_VALUES} values{' with their covariates' if columns.names else ''}"
        problems = {
            s: f"{need}, and the series has {counts[s]}; give it a longer history."
            for s in np.flatnonzero(counts < FEWEST_VALUES).tolist()
        }
        problems |= transformed(block, settings.written_power)[1]
        lower, allowed = floors_and_powers(block, settings)
        cohorts, groups = [], shrinking_groups(model, columns)
        fitted = np.setdiff1d(np.arange(len(block)), list(problems))
        for shape, places in by_shape(model, block, rows.take(fitted)).items():
            series, candidates = fitted[places], Candidates(family_of(None, shape.family), shape)
            cohorts.append((series, fit_cohort(candidates, rows.take(series), allowed[series], groups, block.horizon)))
        slopes = np.full((len(block), len(POWERS), len(groups)), np.nan)
        for series, cohort in cohorts if len(groups) else ():
            slopes[series] = slopes_of(cohort, rows.take(series))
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

    def posterior(self, series: int) -> MixedPosterior:
        """A mixture over the powers."""
        cohort, s = next((each, int(places.searchsorted(series))) for places, each in self.cohorts if series in places)
        weights, size = cohort.weights, len(self.names)
        used = weights.powers[s] > 0
        slopes, df = self.slopes[series, used], float(self._coefficient_df()[series])
        means, roots = cohort.effects.mean[s, used, :size] * slopes, cohort.effects.root[s, used, :size]
        sigma = (weights.candidates * weights.sigma)[s, used].sum(axis=1) * cohort.unit[s]
        root = (roots * slopes[..., None]).__getitem__
        return MixedPosterior(weights.powers[s, used], means, root, df, sigma, self.names, {"power": POWERS[used]})

    def forecast(self, block: Block, horizon: int) -> Marginals:
        marginals, unit = np.full((len(block), 2, len(POWERS), horizon), np.nan), np.ones(len(block))
        for series, cohort, rows in self._with_rows(block):
            marginals[series], unit[series] = cohort.forecast(rows, horizon), cohort.unit
        location, scale = marginals.transpose(1, 0, 3, 2) * np.where(POWERS == 0.5, 0.5, 1)  # the filter reads 2√y
        powers = np.tile(POWERS, (len(block), 1))
        return Marginals(self._each("powers"), location, scale, self._each("df")[:, None], powers, unit, self.lower)

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        paths = np.full((len(block), count, horizon), np.nan)
        for series, cohort, rows in self._with_rows(block):
            for predictive in cohort.predictives(rows, horizon):
                for place, member in enumerate(predictive.source.series):
                    s = series[member]
                    with np.errstate(over="ignore"):
                        draws = cohort.unit[member] * predictive.paths(place, count, generators[s])
                    paths[s] = draws.clip(self.lower[s], LARGEST)
        return paths

    def curve(self, block: Block, level: float) -> Floats:
        bands = np.full((*block.values.shape, 3), np.nan)
        for s, past in self._pasts(block):
            z = _band(past, *past.curve(), level)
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
        bands, spans = defaultdict(blank.copy, level=blank.copy()), added_columns(self.model, block).groups
        for s, past in self._pasts(block):
            before = None
            for name, (mean, variance) in past.parts(spans).items():
                z = _band(past, mean if before is None else before + mean, variance, level)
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
        time_of = partial(block.times_text, series)
        found: list[str] = []
        for _, past in self._pasts(block, series):
            values = rows_of(added_columns(self.model, block), block).values[series, : len(past.steps)]
            aside, jumps = np.isnan(past.z[past.steps]) & ~np.isnan(values), past.jumps[past.steps]
            found += [*description.level_and_seasons(past), description.transforms(self._each("powers")[series])]
            found += description.departures(np.flatnonzero(aside), np.flatnonzero(jumps), time_of)
        return found

    def _each(self, weight: str) -> Floats:
        """One field of the cohorts' weights, for every series of the block."""
        values = np.full((len(self.lower), len(POWERS)) if weight == "powers" else len(self.lower), np.nan)
        for series, cohort in self.cohorts:
            values[series] = getattr(cohort.weights, weight)
        return values

    def _coefficient_df(self) -> Floats:
        """(S,): fewer than a count of rows would give, to allow for the doubt about the noise."""
        return np.maximum(2 * self._each("df"), 5)

    def _with_rows(self, block: Block) -> Iterator[tuple[Ints, Cohort, Observations]]:
        rows = rows_of(added_columns(self.model, block), block)
        return ((series, cohort, rows.take(series)) for series, cohort in self.cohorts)

    def _pasts(self, block: Block, only: int | None = None) -> Iterator[tuple[int, Past]]:
        for series, cohort, rows in self._with_rows(block):
            wanted = np.ones(len(series), np.bool_) if only is None else series == only
            for place, past in pasts(cohort, rows, block.horizon, wanted):
                yield int(series[place]), past


def _band(past: Past, mean: Floats, variance: Floats, level: float) -> Floats:
    """(T, 3): the median and the bounds, as transformed."""
    return np.asarray(mean[:, None] + np.sqrt(variance)[:, None] * stdtrit(past.df, median_and_tails(level)))
