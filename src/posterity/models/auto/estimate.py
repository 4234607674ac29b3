"""Models with auto(): from a block to its cohorts, and from those to answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from posterity.calendars import Calendar
from posterity.distributions.draws import Assembled
from posterity.distributions.mixture import Distributions, Marginals
from posterity.errors import PosterityError
from posterity.models.auto import description, sharing
from posterity.models.auto.coefficients import Coefficients
from posterity.models.auto.cohort import Cohort
from posterity.models.auto.explanation import Explanation, explanations
from posterity.models.auto.forecasting.forecast import Forecast, forecast
from posterity.models.auto.inputs import added_columns, cohorts_of, components_of, observations_of, terms_of
from posterity.models.auto.observations import Observations
from posterity.models.auto.review.expectation import expected
from posterity.models.auto.sharing import Member, Shared
from posterity.models.interface import Estimate, Estimator, Prior, Sampler
from posterity.models.mixed.structure import stray_prior
from posterity.models.transforms import transformed
from posterity.panel import Panel
from posterity.panel.block import Block, Labels
from posterity.panel.sharing import SampleSize
from posterity.regression.mixed_posterior import MixedPosterior
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import range_of
from posterity.terms.model import Columns

FEWEST_VALUES = 3  # of a series that has no panel to learn from
_BINDING = 0.3  # the chance of lying on the floor, from which that is said


class AutoEstimator(Estimator):
    """An average of a structural and a direct forecast of each series, after what is known in advance."""

    is_adaptive = takes_unstarted = takes_priors = True

    def sample_size(self, calendar: Calendar) -> SampleSize:
        return SampleSize(series=240, values=80_000, groups=100, group_series=8, group_values=2_000)

    def learn(self, sample: Panel) -> Prior:
        def members(series: Ints) -> list[Member]:
            return [
                each._replace(places=series[each.places]) for each in self._sorted(sample.block(series), Shared({}))[1]
            ]

        # Few blocks, as each cohort has a cost of its own. One holds series that are within four times in length.
        kinds = self.column_sets(sample) * 64 + np.log2(np.maximum(sample.lengths, 64)).astype(int) // 2
        return sharing.learn([each for kind in np.unique(kinds) for each in members(np.flatnonzero(kinds == kind))])

    def estimate(self, block: Block, prior: Prior) -> Automatic:
        problems, members = self._sorted(block, shared := Shared(prior))
        members = [member.fitted(shared) for member in members]
        names = members[0].terms.names if members else added_columns(self.model, block).names[1:]
        cohorts = tuple((each.places, each.cohort) for each in members)
        return Automatic(self, shared, names, problems, cohorts, Coefficients.of(len(block), len(names), members))

    def observations(self, block: Block, shared: Shared, columns: Columns | None = None) -> Observations:
        levels, columns = shared.levels(_groups(block)), columns or added_columns(self.model, block)
        return observations_of(self.model, self.settings, block, columns, None if levels is None else levels[0])

    def _sorted(self, block: Block, shared: Shared) -> tuple[dict[int, str], list[Member]]:
        """Why any series cannot be fitted, and the cohorts of the others."""
        columns, groups = added_columns(self.model, block), _groups(block)
        observed = self.observations(block, shared, columns)
        if message := stray_prior(self.model, columns):
            raise PosterityError(message)
        terms, counts = terms_of(self.model, columns), np.count_nonzero(~np.isnan(observed.values), axis=1)
        need = f"auto() needs at least {FEWEST_VALUES} values{' with their covariates' if terms.names else ''}"
        problems = {
            s: f"{need}, and the series has {counts[s]}; give it a longer history, or other series to learn from."
            for s in np.flatnonzero(counts < (1 if shared.has_dynamics else FEWEST_VALUES)).tolist()
        }
        problems |= transformed(block, self.settings.written_power)[1]
        chosen = np.setdiff1d(np.arange(len(block)), list(problems))
        cohorts = cohorts_of(self.model, self.settings, block, observed, chosen, shared.levels(groups))
        return problems, [
            Member(series, groups[series], each, observed.take(series), terms) for series, each in cohorts
        ]


def _groups(block: Block) -> Labels:
    return np.full(len(block), "", object) if block.groups is None else block.groups


@dataclass(frozen=True, eq=False)
class Automatic(Estimate):
    """The cohorts of a block. Its coefficients and components are in the units of y."""

    estimator: AutoEstimator
    shared: Shared
    names: Sequence[str]
    problems: Mapping[int, str]
    cohorts: tuple[tuple[Ints, Cohort], ...]  # each with its series' places in the block
    named: Coefficients

    def coefficients(self) -> Marginals:
        return self.named.marginals()

    def posterior(self, series: int) -> MixedPosterior:
        """A mixture over the powers."""
        return self.named.posterior(series, self.names)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        return Assembled(
            (len(block), horizon), [(series, each.distribution) for series, each in self._forecasts(block, horizon)]
        )

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        return self.sampler(block, horizon)(count, generators)

    def sampler(self, block: Block, horizon: int) -> Sampler:
        forecasts = [(series, each, each.dependences()) for series, each in self._forecasts(block, horizon)]

        def sample(count: int, generators: Sequence[np.random.Generator]) -> Floats:
            paths = np.full((len(block), count, horizon), np.nan)
            for series, each, dependences in forecasts:
                for place, draws in each.paths(dependences, count, [generators[s] for s in series]):
                    paths[series[place]] = draws
            return paths

        return sample

    def curve(self, block: Block, level: float) -> Floats:
        bands = np.full((*block.values.shape, 3), np.nan)
        for s, explained in self.explanations(block):
            bands[s, : len(explained.steps)] = explained.curve(level)
        return bands

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        draws = np.full((count, block.values.shape[1]), np.nan)
        for _, explained in self.explanations(block, series):
            draws[:, : len(explained.steps)] = explained.draws(count, generator)
        return draws

    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """Each part is what it adds to those before it, so that the estimates add up to the curve."""
        blank = np.zeros((*block.values.shape, 3))
        blank[list(self.problems)] = np.nan
        bands, spans = (
            defaultdict(blank.copy, level=blank.copy()),
            components_of(added_columns(self.estimator.model, block)),
        )
        for s, explained in self.explanations(block):
            for name, band in explained.components(spans, level):
                bands[name][s, : len(band)] += band
        return dict(bands)

    def residuals(self, block: Block) -> Floats:
        errors = np.full(block.values.shape, np.nan)
        for s, explained in self.explanations(block, ahead=False):
            errors[s, : len(explained.steps)] = explained.residuals()
        return np.where(np.isnan(block.values), np.nan, errors)

    def held_out(self, block: Block, values: Floats, rows: Ints) -> Distributions:
        return self._reviewed(block, values, rows)

    def smoothed(self, block: Block, rows: Ints) -> Distributions:
        return self._reviewed(block, None, rows)

    def statistics(self, block: Block) -> dict[str, Floats]:
        found = np.full((3, len(block)), np.nan)
        for s, explained in self.explanations(block, ahead=False):
            found[:, s] = (
                *explained.past.powers[1:],
                np.sum(explained.found.discounted[0] & ~np.isnan(explained.adjusted.values[explained.series])),
            )
        return dict(zip(("weight_sqrt", "weight_log", "set_aside"), found, strict=True))

    def findings(self, block: Block, series: int) -> list[str]:
        time_of = partial(block.times_text, series)
        return [
            each
            for _, explained in self.explanations(block, series, False)
            for each in description.findings(explained, time_of)
        ]

    def cautions(self, block: Block, forecast: Distributions) -> Iterator[tuple[int, str]]:
        binds = (range_of(forecast.cdf(0.0))[1] > _BINDING) & (self.estimator.settings.lower is None)
        for series, cohort, observed in self._with_observations(block):
            for place in np.flatnonzero(binds[series] & description.has_untouched_floor(cohort, observed)).tolist():
                yield int(series[place]), description.FLOOR_BINDS
            observed = cohort.recent(observed)
            found = cohort.departures(cohort.adjust(observed).values, observed)
            for place in np.flatnonzero(found.chance).tolist():
                s, steps = int(series[place]), observed.steps[place, : observed.lengths[place]]
                for sentence in description.surprising_end(
                    found, place, steps, cohort.shape.day, partial(block.times_text, s)
                ):
                    yield s, sentence

    def explanations(
        self, block: Block, only: int | None = None, ahead: bool = True
    ) -> Iterator[tuple[int, Explanation]]:
        """Each series, or `only` one, taken apart. With `ahead`, its curve goes on through the forecast's median."""
        horizon = block.horizon * ahead
        for series, cohort, observed in self._with_observations(block):
            if only is None or only in series:
                wanted = np.arange(len(series)) if only is None else np.flatnonzero(series == only)
                medians = np.empty((len(series), 0))
                if horizon:
                    medians = forecast(
                        cohort, observed, horizon, self.shared.lessons(cohort.shape)
                    ).distribution.quantile(0.5)[..., 0]
                for place, explained in explanations(cohort, observed, medians, wanted):
                    yield int(series[place]), explained

    def _reviewed(self, block: Block, values: Floats | None, rows: Ints) -> Distributions:
        pieces = [
            (series[places], piece)
            for series, cohort, observed in self._with_observations(block)
            for places, piece in expected(cohort, observed, None if values is None else values[series], rows[series])
        ]
        return Assembled((len(block), rows.shape[1]), pieces)

    def _forecasts(self, block: Block, horizon: int) -> Iterator[tuple[Ints, Forecast]]:
        for series, cohort, observed in self._with_observations(block):
            yield series, forecast(cohort, observed, horizon, self.shared.lessons(cohort.shape))

    def _with_observations(self, block: Block) -> Iterator[tuple[Ints, Cohort, Observations]]:
        observed = self.estimator.observations(block, self.shared)
        return ((series, cohort, observed.take(series)) for series, cohort in self.cohorts)
