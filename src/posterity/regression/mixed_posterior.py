"""The joint posterior of coefficients under a model with other unknowns: a mixture of multivariate t's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri, logsumexp
lazy from scipy.optimize import brentq

from posterity import limits
from posterity.distributions.mixture import Marginals
from posterity.distributions.student import StudentT, draw_stretch
from posterity.distributions.uncertain import Uncertain, tails
from posterity.distributions.validation import Seed, check_size, generator, points, read_only
from posterity.errors import PosterityError
from posterity.regression.posterior import Draws
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.small_tables import Shown


class StudentMixture(Uncertain, Shown):
    """m numbers whose joint distribution is a weighted average of K Student t's with the same degrees of freedom.

    Component k is centred on `location[k]` (m,), and `root(k)` (m, any) is a root of its scale matrix. Roots are asked
    for one at a time, as K of them may not fit in memory.
    """

    def __init__(self, weights: Floats, location: Floats, root: Callable[[int], Floats], df: float) -> None:
        self._weights, self._location, self._root, self._df = weights / weights.sum(), location, root, float(df)

    @property
    def weights(self) -> Floats:
        """(K,): the probability of each component."""
        return read_only(self._weights)

    @cached_property
    def parts(self) -> tuple[StudentT, ...]:
        """The K t's, each with its `location`, `scale_matrix` and `df`."""
        return tuple(map(self._component, range(len(self._weights))))

    def _component(self, k: int) -> StudentT:
        return StudentT.from_root(self._location[k], self._root(k), self._df)

    @cached_property
    def _marginals(self) -> Marginals:
        count = len(self._weights)
        scale = np.array([np.hypot.reduce(self._root(k), axis=-1, initial=0.0) for k in range(count)])
        location, scale = (each.reshape(count, -1).T[None] for each in (self._location, scale))
        return Marginals(self._weights[None], location, scale, np.full((1, 1), self._df))

    def _quantile(self, q: Floats) -> Floats:
        return self._marginals.quantile(q).reshape(*self._location.shape[1:], len(q))

    def _cdf(self, x: Floats) -> Floats:
        shape = self._location.shape[1:]
        return self._marginals.cdf(np.broadcast_to(x, shape).reshape(-1)).reshape(shape)[()]

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log of the joint density at `x` (m,), or at each row of `x` (..., m)."""
        each = np.stack([self._component(k).logpdf(x) for k in range(len(self._weights))], axis=-1)
        return np.asarray(logsumexp(each, axis=-1, b=self._weights))[()]

    def _draw(self, count: int, seed: Seed) -> tuple[Floats, Ints, Floats]:
        """Draws (count, m), with the component that each came from and the stretch of its t."""
        count = limits.check_count("count", count, limits.DRAWS)
        check_size("The draws", count, self._location[0].size)
        source = generator(seed)
        chosen = source.choice(len(self._weights), count, p=self._weights)
        stretch, draws = draw_stretch(source, self._df, count), self._location[chosen]
        for k in np.unique(chosen).tolist():
            rows, root = np.flatnonzero(chosen == k), self._root(k)
            draws[rows] += (stretch[rows, None] * source.standard_normal((len(rows), root.shape[-1]))) @ root.T
        return draws, chosen, stretch

    def _summary(self) -> dict[str, Floats]:
        median, lower, upper = self._marginals.quantile([0.5, 0.025, 0.975])[0].T
        return {"estimate": median, "stderr": self._marginals.spread()[0], "lower_95": lower, "upper_95": upper}


class Combinations(StudentMixture):
    """Linear combinations of a mixture's coefficients."""

    def sample(self, count: int = 1000, seed: Seed = None) -> Floats:
        """(count, m): independent joint draws."""
        return self._draw(count, seed)[0]

    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        labels = range(self._location.shape[1]) if self._location.ndim > 1 else [""]
        return f"A mixture of {len(self._weights):,} Student t's", labels, self._summary()


class Component(StudentT):
    """The coefficients' posterior given one value of the other unknowns."""

    sigma: float

    @property
    def coef(self) -> Floats:
        """(p,): the same as `location`."""
        return self.location

    @property
    def stderr(self) -> Floats:
        """(p,): the same as `scale`."""
        return self.scale


class MixedPosterior(StudentMixture):
    """The posterior of p coefficients, averaged over the model's other unknowns.

    `interval`, `quantile` and `probability` are about each coefficient by itself. `sigma` (K,) is each component's
    estimate of the noise, which its root already includes, and `unknowns` says what each assumes, (K, ...) by name.
    """

    def __init__(
        self,
        weights: Floats,
        location: Floats,
        root: Callable[[int], Floats],
        df: float,
        sigma: Floats,
        names: Sequence[str],
        unknowns: Mapping[str, Floats] | None = None,
    ) -> None:
        super().__init__(weights, location, root, df)
        self._sigma, self._names, self._unknowns = sigma, tuple(names), unknowns or {}

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names."""
        return self._names

    @property
    def unknowns(self) -> dict[str, Floats]:
        """The value of each other unknown in each component, such as "changepoint.step"."""
        return {name: read_only(values) for name, values in self._unknowns.items()}

    @property
    def coef(self) -> Floats:
        """(p,): the posterior median of each coefficient."""
        return self.quantile(0.5)

    @property
    def stderr(self) -> Floats:
        """(p,): the posterior standard deviation of each coefficient."""
        return read_only(self._marginals.spread()[0])

    @property
    def sigma(self) -> float:
        """The estimate of the standard deviation of new noise, averaged over the components."""
        return float(self._weights @ self._sigma)

    def sigma_interval(self, level: float = 0.95) -> Floats:
        """(2,): the central interval of the standard deviation of new noise."""

        def bound(q: float) -> float:
            each = self._sigma * np.sqrt(self._df / chdtri(self._df, q))  # the components' own quantiles bracket it

            def excess(sigma: float) -> float:
                return float(self._weights @ chdtrc(self._df, self._df * (self._sigma / sigma) ** 2)) - q

            high = 2 * each.max()
            return float(brentq(excess, max(each.min() / 2, 1e-100 * high), high, xtol=1e-15 * high)) if high else 0.0

        return np.array([bound(q) for q in tails(level)])

    def sample(self, count: int = 1000, seed: Seed = None) -> Draws:
        """Independent joint draws: `.coef` (count, p) and `.sigma` (count,)."""
        coef, chosen, stretch = self._draw(count, seed)
        return Draws(read_only(coef), read_only(self._sigma[chosen] * stretch), self._names)

    def linear(self, A: ArrayLike) -> Combinations:
        """The posterior of `A @ beta`, for `A` (m, p) or (p,): contrasts, or fitted values without new noise."""
        rows = points("A", A, len(self._names))
        if rows.ndim > 2:
            raise PosterityError(f"A must be one row or a matrix; its shape is {rows.shape}.")
        return Combinations(self._weights, self._location @ rows.T, lambda k: rows @ self._root(k), self._df)

    def _component(self, k: int) -> Component:
        component = Component.__new__(Component)
        component._hold(self._location[k], self._root(k), 0.0, self._df)
        component.sigma = float(self._sigma[k])
        return component

    def _table(self) -> tuple[str, Sequence[object], Mapping[str, Floats]]:
        title = f"Posterior mixed over {len(self._weights):,} parts: df {self._df:,.10g}, sigma {self.sigma:.7g}"
        return title, self._names, {**self._summary(), "p_positive": self.probability(above=0).round(4)}
