"""What a block's mixtures answer. Each series has candidates of its own, so each is worked by itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from posterity.blocks import Block
from posterity.core.compiled import Bools, Floats, Ints
from posterity.core.design import LAG
from posterity.core.mixed_posterior import MixedPosterior
from posterity.core.mixture import Distributions, Marginals, as_observed
from posterity.core.parts import Parts
from posterity.core.uncertain import median_and_tails
from posterity.errors import PosterityError
from posterity.estimation import findings
from posterity.estimation.base import Estimate, Settings
from posterity.estimation.mixed import sentences
from posterity.estimation.mixed.fitting import dense, fit_each, varying_count
from posterity.estimation.mixed.lags import Lagged
from posterity.estimation.mixed.search import Found
from posterity.estimation.mixed.series import Series
from posterity.estimation.mixed.unknowns import PERIOD, STEP, Coefficients, Unknown
from posterity.estimation.written import transformed
from posterity.terms import Ar, Changepoint, Columns, Cycle, Model, Noise, Ridge

_LONGEST_EXACT_TOTAL = 200  # under correlated noise, an exact total costs the square of its steps
_CURVE_CELLS = 3_000_000  # parts times rows, past which a curve takes fewer parts


def estimate(model: Model, block: Block, settings: Settings) -> "Mixed":
    """Fit every series of the block."""
    _check(model)
    power, lower = settings.written_power, settings.written_lower
    columns = model.columns(block)
    y, refused = transformed(block, power)
    results = dict(enumerate(fit_each(model, block, columns, y)))
    problems = {s: result for s, result in results.items() if isinstance(result, str)} | refused
    found = {s: result for s, result in results.items() if isinstance(result, Found)}
    return Mixed(model, *_rows(model, columns), len(block), found, problems, power, lower)


def _check(model: Model) -> None:
    noise, ridge = model.find(Noise), model.find(Ridge)
    if noise and (lags := model.find(Ar) or (ridge and ridge.shrunk.find(Ar))):
        raise PosterityError(
            f"{lags} and {noise} are two accounts of the same persistence, and cannot be told apart. "
            "Keep ar() to forecast from the lags, or noise(), with a higher order if need be, to measure effects."
        )
    if noise and noise.white and (scanned := model.find(Changepoint) or model.find(Cycle)):
        raise PosterityError(
            f"{scanned} does not go with white=True. Use noise(ar={noise.order + 1}), which is much like it."
        )


def _rows(model: Model, columns: Columns) -> tuple[tuple[str, ...], Ints]:
    """The coefficients' names in the model's order, and the column of the parts that each is. An unknown's is -1."""
    p, rows = len(columns.names), list(enumerate(columns.names[: model.intercept]))
    for term in model.terms:
        if isinstance(term, Cycle):
            rows += [(p, "cycle.cos"), (p + 1, "cycle.sin"), (-1, PERIOD)]
        elif isinstance(term, Changepoint):
            rows += [(p + varying_count(model) - 1, f"changepoint.{term.kind}"), (-1, STEP)]
        rows += list(enumerate(columns.names))[columns.spans[term]]
    return tuple(name for _, name in rows), np.array([column for column, _ in rows], np.int64)


@dataclass(frozen=True, eq=False)
class Mixed(Estimate):
    """A mixture of exact posteriors for each series. Coefficients and components are on the scale of the transform."""

    model: Model
    names: Sequence[str]
    places: Ints  # (len(names),): each one's column in the parts, or -1 for an unknown
    count: int  # of the series
    found: Mapping[int, Found]
    problems: Mapping[int, str]
    power: float
    lower: float

    def unknowns(self, series: int) -> dict[str, Unknown]:
        """The whole posterior of one series' "changepoint.step" and "cycle.period", where it has them."""
        histograms = self.found[series].histograms if series in self.found else {}
        readings = {"change": (STEP, Unknown.step), "frequency": (PERIOD, Unknown.period)}
        return {name: read(histograms[key]) for key, (name, read) in readings.items() if key in histograms}

    def posterior(self, series: int) -> MixedPosterior:
        """One series' joint posterior, over the columns that it kept."""
        parts = self.found[series].parts
        rows = np.flatnonzero((self.places >= 0) & _kept(parts)[self.places])
        columns, sigma = self.places[rows], parts.sigma
        labels = {"change": STEP, "partials": "noise.partials", "white": "noise.white", "spread": "ridge.scale"}
        unknowns = {label: parts.unknowns[name] for name, label in labels.items() if name in parts.unknowns}
        unknowns |= {PERIOD: 1 / parts.unknowns["frequency"]} if "frequency" in parts.unknowns else {}
        root, names = _Root(parts, columns), [self.names[row] for row in rows.tolist()]
        return MixedPosterior(parts.weights, parts.coef[:, columns], root, parts.df, sigma, names, unknowns)

    def coefficients(self) -> Marginals:
        each = {}
        for s, (parts, _) in self.found.items():
            location = np.where(_kept(parts), parts.coef, np.nan)
            variance = parts.variances()
            each[s] = parts.mixture(*(np.where(self.places >= 0, x[:, self.places], 0) for x in (location, variance)))
        unknowns = [{self.names.index(name): u for name, u in self.unknowns(s).items()} for s in range(self.count)]
        return Coefficients(*self._padded(each, len(self.names)), unknowns=unknowns)

    def forecast(self, block: Block, horizon: int) -> Distributions:
        def each() -> Iterator[tuple[int, Marginals]]:
            for s, series in self._each(block):
                steps = (Lagged(series) if series.lags.any() else series).forecast(horizon)
                yield s, replace(steps, power=self.power, lower=self.lower)

        return _Separate((self.count, horizon), each)

    def total(self, block: Block, weights: Floats) -> Marginals | None:
        too_long = self.model.find(Noise) and weights.shape[2] > _LONGEST_EXACT_TOTAL
        if self.power != 1 or self.lower > -np.inf or too_long or (self.model.columns(block).design.kind == LAG).any():
            return None
        each = {s: series.total(weights[s % len(weights)]) for s, series in self._each(block)}
        return Marginals(*self._padded(each, weights.shape[1]))

    def paths(self, block: Block, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Floats:
        paths = np.full((self.count, count, horizon), np.nan)
        for s, series in self._each(block):
            paths[s] = (Lagged(series) if series.lags.any() else series).paths(horizon, count, generators[s])
        return as_observed(paths, self.power, self.lower)

    def curve(self, block: Block, level: float) -> Floats:
        """Persistent noise is no part of it. With lags, the history's curve looks one step ahead."""
        q, curve = median_and_tails(level), np.full((*block.values.shape, 3), np.nan)
        horizon = block.horizon
        for s, series in self._each(block):
            curve[s] = _fewer_parts(series).band(q)
            if horizon and series.lags.any():
                curve[s, series.length :][:horizon] = Lagged(series).forecast(horizon, noise=False).quantile(q)[0]
        return as_observed(curve, self.power, self.lower)

    def curve_draws(self, block: Block, series: int, count: int, generator: np.random.Generator) -> Floats:
        ((_, one),) = self._each(block, series)
        curves = Lagged(one).curves(block.horizon, count, generator) if one.lags.any() else one.curves(count, generator)
        return as_observed(curves, self.power, self.lower)

    def components(self, block: Block, level: float) -> dict[str, Floats]:
        """A change belongs to the trend. Lags that lie in the future are taken at the median of their forecast."""
        q, columns, horizon = median_and_tails(level), self.model.columns(block), block.horizon
        p = len(columns.names)
        place = np.arange(p + varying_count(self.model))
        masks = {label: np.isin(place, place[group]) for label, group in columns.groups.items()}
        masks = masks or {"trend": place < 0}
        if self.model.find(Changepoint):
            masks["trend"] = masks.get("trend", False) | (place == place[-1])
        if self.model.find(Cycle):
            masks["cycle()" if "cycle" in masks else "cycle"] = np.isin(place, (p, p + 1))
        bands = {label: np.full((*block.values.shape, 3), np.nan) for label in masks}
        for s, series in self._each(block):
            if horizon and series.lags.any():
                series = Lagged(series).continued(horizon)
            series = _fewer_parts(series)
            for label, mask in masks.items():
                bands[label][s] = series.band(q, mask)
        return bands

    def residuals(self, block: Block) -> Floats:
        residuals = np.full(block.values.shape, np.nan)
        for s, series in self._each(block):
            residuals[s] = series.residuals()
        return residuals

    def statistics(self, block: Block) -> dict[str, Floats]:
        """Posterior means: of sigma, and of the noise's autocorrelation at lag 1 under any white noise."""
        measures: dict[str, Callable[[Parts], Floats | float]] = {
            "sigma": lambda parts: parts.weights @ parts.sigma,
            "df": lambda parts: parts.df,
        }
        if self.model.find(Noise):
            measures["noise_autocorrelation"] = lambda parts: parts.weights @ parts.unknowns["partials"][:, 0]
            measures["p_random_walk"] = sentences.random_walk_probability
        statistics = {name: np.full(self.count, np.nan) for name in measures}
        for s, (parts, _) in self.found.items():
            for name, measure in measures.items():
                statistics[name][s] = measure(parts)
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
                parts, cosine = self.found[series].parts, self.places[self.names.index("cycle.cos")]
                heights = np.hypot(parts.coef[:, cosine], parts.coef[:, cosine + 1])
                answers += sentences.cycle(unknowns[PERIOD], heights, parts.weights, one, self.power)
            elif isinstance(term, Ridge):
                columns = self.model.columns(one)
                matrix = dense(columns, transformed(one, self.power)[0], 0)[:, : one.lengths[0]]
                shrunk = dict(list(zip(columns.names, matrix, strict=True))[columns.spans[term]])
                answers += sentences.ridge(shrunk, posterior)
        return answers

    def findings(self, block: Block, series: int) -> list[str]:
        if series in self.problems:
            return []
        ((_, one),) = self._each(block, series)
        residuals, kept = one.residuals(), (self.places < 0) | _kept(one.parts)[self.places]
        noise, regular = self.model.find(Noise), block.calendar.regular
        return [
            *self.answers(block, series),
            *findings.rows_left_out(one.y, np.isfinite(residuals), one.lags[one.lags > 0]),
            *findings.columns_left_out(self.names, kept),
            *findings.perfect_fit(one.parts.unit),
            *(
                sentences.noise(noise, one.parts, residuals, regular)
                if noise
                else findings.autocorrelated(self.model, residuals[None], regular)
            ),
        ]

    def _each(self, block: Block, only: int | None = None) -> Iterator[tuple[int, Series]]:
        """The series that were fitted, or just one of them, with their places in the block."""
        columns, y = self.model.columns(block), transformed(block, self.power)[0]
        lags = np.where(columns.design.kind == LAG, columns.design.index, 0)
        slope = self.model.find(Changepoint) == Changepoint("slope")
        for s in self.found if only is None else [only]:
            t, length = block.t[s % len(block.t)], int(block.lengths[s])
            yield s, Series(self.found[s].parts, dense(columns, y, s).T, lags, y[s], t, length, slope)

    def _padded(self, each: Mapping[int, Marginals], width: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The weights, location, scale and df of the block, from the (1, width) of each series that has them."""
        most = max((one.weights.size for one in each.values()), default=1)
        weights, df = np.zeros((self.count, most)), np.full((self.count, 1), np.nan)
        location, scale = np.full((2, self.count, width, most), np.nan)
        for s, one in each.items():
            size = one.weights.size
            weights[s, :size], df[s] = one.weights[0], one.df[0]
            location[s, :, :size], scale[s, :, :size] = one.location[0], one.scale[0]
        return weights, location, scale, df


@dataclass(frozen=True, eq=False)
class _Separate(Distributions):
    """Distributions that are made for one series at a time, as those of a whole block may not fit in memory."""

    shape: tuple[int, int]
    each: Callable[[], Iterator[tuple[int, Marginals]]]

    def quantile(self, q: ArrayLike) -> Floats:
        quantiles = np.full((*self.shape, np.size(q)), np.nan)
        for s, one in self.each():
            quantiles[s] = one.quantile(q)[0]
        return quantiles

    def cdf(self, x: ArrayLike) -> Floats:
        below = np.full(self.shape, np.nan)
        for s, one in self.each():
            below[s] = one.cdf(np.broadcast_to(x, self.shape)[s])[0]
        return below


@dataclass(frozen=True, eq=False)
class _Root:
    """Each part's root, over some columns. Unlike a closure, it pickles."""

    parts: Parts
    columns: Ints

    def __call__(self, part: int) -> Floats:
        return np.asarray(self.parts.sigma[part] * self.parts.root(part)[self.columns])


def _kept(parts: Parts) -> Bools:
    """(p + m,): which columns were not left out."""
    return np.append(parts.axes[0].any(axis=1), np.ones(parts.border.shape[2], np.bool_))


def _fewer_parts(series: Series) -> Series:
    return series.with_parts(series.parts.thinned(max(32, _CURVE_CELLS // series.length)))
