"""What a block's mixtures answer. Each series has its own components, and a batch of series is worked at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from posterity.distributions.mixture import Distributions, Marginals, as_observed, transform
from posterity.distributions.piecewise import Piecewise
from posterity.distributions.uncertain import median_and_tails
from posterity.models.conditionals import students
from posterity.models.interface import Estimate, Estimator, Prior, Simulation
from posterity.models.misfit import Misfit
from posterity.models.mixed import sentences
from posterity.models.mixed.change_and_cycle import Coefficients, change_time, cycle_period
from posterity.models.mixed.conditionals import conditionals, held_out
from posterity.models.mixed.fitted import FittedMixture
from posterity.models.mixed.fitting import Fits, dense, fit_block, flat_design, weight_roots
from posterity.models.mixed.lags import Lagged
from posterity.models.mixed.sample import NUMBERS_AT_ONCE, noise_of
from posterity.models.mixed.structure import ColumnPriors, Structure
from posterity.models.transforms import log_jacobian, transformed
from posterity.models.written import findings
from posterity.panel.block import Block
from posterity.regression.design import LAG
from posterity.regression.mixed_posterior import MixedPosterior
from posterity.regression.mixtures.components import Mixture
from posterity.regression.sequential import OneStep, one_step
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.terms import Changepoint, Columns, Cycle, Model, Ridge
from posterity.terms.unknowns import PERIOD, STEP

_FOR_ROWS = 256  # components, for forecasts and curves
_PERSISTENCE = ("noise_autocorrelation", "p_random_walk")


class MixedEstimator(Estimator):
    """The exact posterior, mixed over what the noise, a shared prior, a change or a cycle leaves unknown."""

    takes_weights = takes_priors = True

    def estimate(self, block: Block, prior: Prior) -> Mixed:
        model, settings = self.model, self.settings
        structure, power, lower = Structure.of(model), settings.written_power, settings.written_lower
        columns = model.columns(block)
        y, refused = transformed(block, power)
        fits, lags = fit_block(model, block, columns, y), np.where(columns.design.kind == LAG, columns.design.index, 0)
        names, places = _rows(model, structure, columns)
        shared, problems = ColumnPriors.of(model, columns).shared, fits.problems | refused
        return Mixed(model, structure, names, places, shared, lags, fits, problems, power, lower)


def _rows(model: Model, structure: Structure, columns: Columns) -> tuple[tuple[str, ...], Ints]:
    """The coefficients' names in the model's order, and each one's column in the mixture. An unknown's is -1."""
    p, rows = len(columns.names), list(enumerate(columns.names[: model.intercept]))
    for term in model.terms:
        if isinstance(term, Cycle):
            rows += [(p, "cycle.cos"), (p + 1, "cycle.sin"), (-1, PERIOD)]
        elif isinstance(term, Changepoint):
            rows += [(p + structure.varying - 1, f"changepoint.{term.kind}"), (-1, STEP)]
        rows += list(enumerate(columns.names))[columns.spans[term]]
    return tuple(name for _, name in rows), np.array([column for column, _ in rows], np.int64)


@dataclass(frozen=True, eq=False)
class Mixed(Estimate):
    """A mixture of exact posteriors for each series. Coefficients and components are on the scale of the transform."""

    model: Model
    structure: Structure
    names: Sequence[str]
    places: Ints  # (len(names),): each one's column in the components, or -1 for an unknown
    shared: Sequence[str]  # the priors whose scales are unknown
    lags: Ints  # (p,): how far back in y a fixed column looks, or 0 for one that does not
    fits: Fits
    problems: Mapping[int, str]
    power: float
    lower: float

    def unknowns(self, series: int) -> dict[str, Piecewise]:
        histograms = self.fits.histograms.get(series, {})
        readings = {"change": (STEP, change_time), "frequency": (PERIOD, cycle_period)}
        return {name: read(histograms[key]) for key, (name, read) in readings.items() if key in histograms}

    def posterior(self, series: int) -> MixedPosterior:
        """One series' joint posterior, over the columns that it kept."""
        mixture = self._mixture(series)
        rows = np.flatnonzero((self.places >= 0) & _kept(mixture)[0, self.places])
        columns, found = self.places[rows], mixture.unknowns
        labels = {"change": STEP, "partials": "noise.partials", "white": "noise.white"}
        unknowns = {label: found[name] for name, label in labels.items() if name in found}
        unknowns |= {"sigma": mixture.sigma} if "sigma" in found else {}
        unknowns |= {PERIOD: 1 / found["frequency"]} if "frequency" in found else {}
        unknowns |= {f"{name}.scale": found["scales"][:, g] for g, name in enumerate(self.shared)}
        root, names = _Root(mixture, columns), [self.names[row] for row in rows.tolist()]
        df, sigma = mixture.tail_df[0], _innovation_scale(mixture)
        return MixedPosterior(mixture.weights, mixture.coef[:, columns], root, df, sigma, names, unknowns)

    def coefficients(self) -> Marginals:
        def of(mixture: Mixture) -> Marginals:
            (count, size, m), is_column = mixture.border.shape, self.places >= 0
            rows = np.eye(size)[:, self.places]
            variance = mixture.linear(rows[None, : size - m], np.tile(rows[size - m :], (count, 1, 1)))[1]
            location = np.where(_kept(mixture)[mixture.group], mixture.coef, np.nan)[:, self.places]
            return mixture.marginals(np.where(is_column, location, 0), np.where(is_column, variance, 0))

        each = [(mixture.members, of(mixture)) for mixture in self.fits.batches]
        unknowns = [{self.names.index(name): u for name, u in self.unknowns(s).items()} for s in range(self.count)]
        return Coefficients(*self._padded(each, len(self.names)), unknowns=unknowns)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        def each() -> Iterator[tuple[Ints, Marginals]]:
            for places, series in self._each(block, None if self._has_lags else horizon):
                steps = (Lagged(series) if self._has_lags else series).forecast(horizon)
                yield places, replace(steps, power=self.power, lower=self.lower)

        return _Batched((self.count, horizon), each)

    def total(self, block: Block, weights: Floats) -> Marginals | None:
        if self.power != 1 or self.lower > -np.inf or self._has_lags:
            return None
        each = [(s, series.total(weights[s % len(weights)])) for s, series in self._each(block, weights.shape[2])]
        return Marginals(*self._padded(each, weights.shape[1]))

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        paths = np.full((self.count, count, horizon), np.nan)
        for (s,), series in self._each(block):
            paths[s] = (Lagged(series) if self._has_lags else series).paths(horizon, count, generators[s])
        return as_observed(paths, self.power, self.lower)

    def curve(self, block: Block, level: float) -> Floats:
        """Persistent noise is no part of it. With lags, the history's curve looks one step ahead."""
        q, curve, horizon = median_and_tails(level), np.full((*block.values.shape, 3), np.nan), block.horizon
        for places, series in self._each(block, curve.shape[1]):
            curve[places] = series.band(q)
        for (s,), series in self._each(block) if horizon and self._has_lags else ():
            curve[s, block.lengths[s] :][:horizon] = Lagged(series).forecast(horizon, noise=False).quantile(q)[0]
        return as_observed(curve, self.power, self.lower)

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        one = self._one(block, series)
        curves = Lagged(one).curves(block.horizon, count, generator) if self._has_lags else one.curves(count, generator)
        return as_observed(curves, self.power, self.lower)

    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """A change belongs to the trend. Lags that lie in the future are taken at the median of their forecast."""
        q, columns, horizon = median_and_tails(level), self.model.columns(block), block.horizon
        p = len(columns.names)
        place = np.arange(p + self.structure.varying)
        masks = {label: np.isin(place, place[group]) for label, group in columns.groups.items()}
        masks = masks or {"trend": place < 0}
        if self.structure.change:
            masks["trend"] = masks.get("trend", False) | (place == place[-1])
        if self.structure.cycle:
            masks["cycle()" if "cycle" in masks else "cycle"] = np.isin(place, (p, p + 1))
        bands = {label: np.full((*block.values.shape, 3), np.nan) for label in masks}
        continued = horizon and self._has_lags
        for places, series in self._each(block, None if continued else block.values.shape[1]):
            if continued:
                series = Lagged(series).continued(horizon)
            for label, mask in masks.items():
                bands[label][places] = series.band(q, mask)
        return bands

    def residuals(self, block: Block) -> Floats:
        residuals = np.full(block.values.shape, np.nan)
        for places, series in self._each(block, 0):
            residuals[places] = series.residuals()
        return residuals

    def held_out(self, block: Block, values: Floats, rows: Ints) -> Marginals:
        parameters, y = np.full((3, *values.shape), np.nan), transform(values, self.power)
        for places, series in self._each(block, 0):
            parameters[:, places] = held_out(series, y[places])
        return students(parameters, rows, self.power, self.lower)

    def smoothed(self, block: Block, rows: Ints) -> Marginals:
        parameters = np.full((3, *block.values.shape), np.nan)
        for places, series in self._each(block, 0):
            parameters[:, places] = conditionals(series, smooth=True).plain()
        return students(parameters, rows, self.power, self.lower)

    def one_step(self, block: Block) -> OneStep:
        """The unknowns, and the coefficients that have a normal prior, are held at their likeliest values."""
        steps, flat = (
            np.full((4, *block.values.shape), np.nan),
            ~ColumnPriors.of(self.model, self.model.columns(block)).proper,
        )
        for places, series in self._each(block, 0):
            steps[:, places] = series.one_step(flat)
        return OneStep(*steps)

    def log_predictive(self, block: Block, start: Ints) -> Floats:
        """Their sum is exact: log p(y from the start on | y before) is the difference of two log evidences.

        Each evidence is that of the flat columns alone, times a Bayes factor. The sum is shared among the rows as
        `one_step` shares it, with the cost of learning the unknowns spread evenly.
        """
        columns, y, every = self.model.columns(block), transformed(block, self.power)[0], np.arange(self.count)
        flat, held = ~ColumnPriors.of(self.model, columns).proper, self.one_step(block).log_density(y)
        y = np.where(np.isnan(dense(columns, y, every).sum(axis=1)), np.nan, y)
        plain = one_step(flat_design(columns, flat, transformed(block, self.power)[0], every), y).log_density(y)
        plain[np.arange(y.shape[1]) < start[:, None]] = np.nan
        held = np.where(np.isnan(held + plain), plain, held)
        early = block.head(start)
        before = fit_block(self.model, early, self.model.columns(early), transformed(early, self.power)[0])
        gain = self.fits.log_bayes_factor - np.nan_to_num(before.log_bayes_factor)
        each = (gain + np.nansum(plain - held, axis=1)) / np.maximum(np.isfinite(held).sum(axis=1), 1)
        return np.asarray(held + each[:, None] + log_jacobian(block.values, self.power))

    def simulate(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Simulation:
        whole = next(self._with_rows(block, [self._mixture(series)]))[1]
        drawn, location, scale = whole.simulate(count, generator)
        values = {STEP: drawn.unknowns.get("change"), PERIOD: 1 / drawn.unknowns.get("frequency", np.ones(count))}
        kept, parameters = _kept(whole.mixture)[0], dict[str, Floats]()
        for name, place in zip(self.names, self.places.tolist(), strict=True):
            if place < 0 or kept[place]:
                parameters[name] = np.asarray(values[name] if place < 0 else drawn.coef[:, place])
        parameters |= {
            f"noise.partial{k}": each for k, each in enumerate(drawn.unknowns.get("partials", np.empty((0, 0))).T, 1)
        }
        parameters |= {f"{name}.scale": drawn.unknowns["scales"][:, g] for g, name in enumerate(self.shared)}
        return Simulation(parameters | {"sigma": _innovation_scale(drawn)}, location, scale, self.power)

    def statistics(self, block: Block) -> dict[str, Floats]:
        """Posterior means: of the size of one step's error, and of how the noise persists."""
        noise = self.structure.noise
        statistics = {name: np.full(self.count, np.nan) for name in ("sigma", "df", *(_PERSISTENCE if noise else ()))}
        for mixture in self.fits.batches:
            measures = (
                mixture.mean(_innovation_scale(mixture)),
                mixture.df[mixture.starts],
                *(sentences.persistence(mixture) if noise else ()),
            )
            for column, measure in zip(statistics.values(), measures, strict=True):
                column[mixture.members] = measure
        return statistics

    def answers(self, block: Block, series: int) -> list[str]:
        if series in self.problems:
            return []
        posterior, unknowns, one = self.posterior(series), self.unknowns(series), block.take(np.array([series]))
        answers: list[str] = []
        for term in self.model.terms:
            if isinstance(term, Changepoint):
                answers += sentences.change(term, unknowns[STEP], posterior, one, self.power)
            elif isinstance(term, Cycle):
                mixture, cosine = self._mixture(series), self.places[self.names.index("cycle.cos")]
                heights = np.hypot(mixture.coef[:, cosine], mixture.coef[:, cosine + 1])
                answers += sentences.cycle(unknowns[PERIOD], heights, mixture.weights, one, self.power)
            elif isinstance(term, Ridge):
                columns = self.model.columns(one)
                matrix = dense(columns, transformed(one, self.power)[0], np.array([0]))[0, :, : one.lengths[0]]
                shrunk = dict(list(zip(columns.names, matrix, strict=True))[columns.spans[term]])
                answers += sentences.ridge(shrunk, posterior)
        return answers

    def findings(self, block: Block, series: int) -> list[str]:
        if series in self.problems:
            return []
        one, mixture = self._one(block, series), self._mixture(series)
        residuals, kept = one.residuals()[0], (self.places < 0) | _kept(mixture)[0, self.places]
        noise, misfit = self.structure.noise, Misfit(self.model, block.take(np.array([series])), residuals, self.power)
        return [
            *self.answers(block, series),
            *findings.rows_left_out(one.y[0], np.isfinite(residuals), one.lags[one.lags > 0], bool(self.model.weights)),
            *findings.columns_left_out(self.names, kept),
            *findings.perfect_fit(mixture.unit[0]),
            *(sentences.noise(noise, mixture, misfit) if noise else misfit.autocorrelation()),
            *misfit.size_and_shape(),
        ]

    @property
    def count(self) -> int:
        return len(self.fits.log_bayes_factor)

    @property
    def _has_lags(self) -> bool:
        return bool(self.lags.any())

    def _mixture(self, series: int) -> Mixture:
        return next(mixture for mixture in self.fits.batches if mixture.series[-1] >= series).between(series, series)

    def _for_rows(self, mixture: Mixture) -> Mixture:
        """Fewer: forecasts and curves differ far less between components than the size of a change or a cycle does."""
        structure = self.structure
        return mixture.thinned(
            _FOR_ROWS * (1 if structure.is_simple else 4 * (1 + structure.varying * bool(structure.change)))
        )

    def _one(self, block: Block, series: int) -> FittedMixture:
        return next(self._with_rows(block, [self._for_rows(self._mixture(series))]))[1]

    def _each(self, block: Block, rows: int | None = None) -> Iterator[tuple[Ints, FittedMixture]]:
        """The series that were fitted: one at a time, or as many as leave room for some `rows` a component."""

        # Under noise, a component's own columns are carried forward from as far back as the whole history.
        history = block.values.shape[1] if rows and self.structure.noise and self.structure.varying else 0

        def pieces() -> Iterator[Mixture]:
            for mixture in map(self._for_rows, self.fits.batches):
                members, numbers = mixture.members, len(mixture) * (mixture.coef.shape[1] + 4) * ((rows or 0) + history)
                most = 1 if rows is None else max(1, len(members) * NUMBERS_AT_ONCE // (numbers + 1))
                for start in range(0, len(members), most):
                    yield mixture.between(*members[start : start + most][[0, -1]])

        return self._with_rows(block, pieces())

    def _with_rows(self, block: Block, pieces: Iterable[Mixture]) -> Iterator[tuple[Ints, FittedMixture]]:
        """Each piece's series, with their places in the block."""
        columns, y = self.model.columns(block), transformed(block, self.power)[0]
        t, slope = np.broadcast_to(block.t, y.shape), self.structure.bends
        for mixture in pieces:
            s = mixture.members
            fixed, roots = dense(columns, y, s), weight_roots(columns.design, y, s)
            yield s, FittedMixture(mixture, fixed, self.lags, y[s], t[s], roots, block.lengths[s], slope)

    def _padded(self, each: Sequence[tuple[Ints, Marginals]], width: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The weights, location, scale and df of the block, from the (any, width) of the series that have them."""
        most = max((some.weights.shape[1] for _, some in each), default=1)
        weights, df = np.zeros((self.count, most)), np.full((self.count, 1), np.nan)
        location, scale = np.full((2, self.count, width, most), np.nan)
        for places, some in each:
            size = some.weights.shape[1]
            weights[places, :size], df[places] = some.weights, some.df
            location[places, :, :size], scale[places, :, :size] = some.location, some.scale
        return weights, location, scale, df


@dataclass(frozen=True, eq=False)
class _Batched(Distributions):
    """Distributions that are made for a few series at a time, as those of a whole block may not fit in memory."""

    shape: tuple[int, int]
    each: Callable[[], Iterator[tuple[Ints, Marginals]]]

    def quantile(self, q: ArrayLike) -> Floats:
        quantiles = np.full((*self.shape, np.size(q)), np.nan)
        for places, some in self.each():
            quantiles[places] = some.quantile(q)
        return quantiles

    def cdf(self, x: ArrayLike) -> Floats:
        below = np.full(self.shape, np.nan)
        for places, some in self.each():
            below[places] = some.cdf(np.broadcast_to(x, self.shape)[places])
        return below


@dataclass(frozen=True, eq=False)
class _Root:
    """Each component's root, over some columns. Unlike a closure, it pickles."""

    mixture: Mixture
    columns: Ints

    def __call__(self, component: int) -> Floats:
        return np.asarray(self.mixture.sigma[component] * self.mixture.root(component)[self.columns])


def _innovation_scale(mixture: Mixture) -> Floats:
    """(K,): the standard deviation of one step's error, which white noise on top makes more than the shocks'."""
    if "white" not in mixture.unknowns or not mixture.unknowns["white"].any():
        return mixture.sigma
    return np.asarray(mixture.sigma * np.sqrt(noise_of(mixture.unknowns).innovation_variances()))


def _kept(mixture: Mixture) -> Bools:
    """(G, p + m): which columns were not left out."""
    return np.hstack([mixture.axes.any(axis=2), np.ones((len(mixture.axes), mixture.border.shape[2]), np.bool_)])
