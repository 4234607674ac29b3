"""Some series' rows in a well-conditioned basis, and their regressions under any candidates for the unknowns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity.models.mixed.structure import GIVEN
from posterity.regression.mixtures.autoregression import Autoregressions, Observed
from posterity.regression.mixtures.components import Mixture
from posterity.regression.normal import NormalPosterior, RidgePath, normal_posterior
from posterity.runtime.compiled import Floats, Ints

NUMBERS_AT_ONCE = 2_000_000  # in the largest arrays of a piece of work


@dataclass(frozen=True, eq=False)
class Sample:
    """S series over T rows, each times the root of its weight.

    A column that a series goes without is all zeros, as is a row that it has not seen.
    """

    t: Floats  # (S, T)
    roots: Floats  # (S, T): of the weights
    rows: Observed  # the columns of flat prior, the q standardised ones of normal prior, and then y
    flat: int  # how many columns have a flat prior
    group: Ints  # (q,): GIVEN, or which of the G shared priors each of the others has
    medians: Floats  # (S, G): of the priors of those priors' scales
    given: Floats  # (S, 2, q): the means and standard deviations of the GIVEN priors
    df: Floats  # (S,): the rows, less the columns of flat prior and those that depend on an unknown

    @property
    def has_given(self) -> bool:
        return bool((self.group == GIVEN).any())

    @cached_property
    def spacing(self) -> Ints:
        """(S,): how many rows apart most of a series' values are, at least."""
        spacing, seen = np.ones(len(self.df), np.int64), self.rows.seen
        for s in np.flatnonzero(2 * (seen[:, 1:] & seen[:, :-1]).sum(axis=1) < seen.sum(axis=1)):
            spacing[s] = np.median(np.diff(np.flatnonzero(seen[s])))
        return spacing

    def take(self, series: Ints) -> Sample:
        arrays = {name: getattr(self, name)[series] for name in ("t", "roots", "medians", "given", "df")}
        return replace(self, rows=self.rows.take(series), **arrays)

    def regressions(self, series: Ints, unknowns: Mapping[str, Floats]) -> Mixture:
        """A component for each of K candidates, of which each of the `series` (K,) has as many.

        Its weight is prior · |K|^(−1/2) · evidence, for the covariance K of its noise.
        """
        count, p, df, sigma = len(series), self.rows.values.shape[2] - 1, self.df[series], unknowns.get("sigma")
        if "partials" not in unknowns and self.medians.shape[1] == 1 and not self.has_given:
            members, group = np.unique(series, return_inverse=True)
            mean, stretch, squares, log_det = self._path.take(members).at(unknowns["scales"].reshape(len(members), -1))
            found = NormalPosterior(mean.reshape(count, p), self._path.axes[members], squares.ravel(), log_det.ravel())
            log_weight, stretch = unknowns["log_prior"], stretch.reshape(count, p)
        else:
            if "partials" in unknowns:
                products, of_noise = noise_of(unknowns).products(series, self.rows)
            else:
                products, of_noise = self._products[series], np.zeros(count)
            found = normal_posterior(*_split(products), *self._priors(series, unknowns))
            log_weight, group, stretch = unknowns["log_prior"] - of_noise / 2, np.arange(count), np.ones((count, p))
        log_weight = log_weight + found.log_evidence(df, sigma)
        unit, border = np.ones(count), np.empty((count, p, 0))
        coef, axes, squares, _ = found
        return Mixture(series, log_weight, log_weight, coef, squares, df, unit, group, axes, stretch, border, unknowns)

    def _priors(self, series: Ints, unknowns: Mapping[str, Floats]) -> tuple[Floats, Floats | None]:
        """(K, p) each: the precisions, in units of 1 / σ², and the means."""
        (precision, mean), group = np.zeros((2, len(series), self.flat + len(self.group))), self.group
        shared, given = np.flatnonzero(group != GIVEN), np.flatnonzero(group == GIVEN)
        if len(shared):
            precision[:, self.flat + shared] = unknowns["scales"][:, group[shared]] ** -2.0
        if not len(given):
            return precision, None
        mean[:, self.flat + given], deviation = self.given[series][..., given].swapaxes(0, 1)
        precision[:, self.flat + given] = (deviation / unknowns["sigma"][:, None]).clip(1e-100, 1e100) ** -2.0
        return precision, mean

    @cached_property
    def _products(self) -> Floats:
        """(S, p + 1, p + 1): those of the columns. Each series is summed alone, so that padding changes no digit."""
        return np.array([each[:end].T @ each[:end] for each, end in zip(self.rows.values, self.rows.ends, strict=True)])

    @cached_property
    def _path(self) -> RidgePath:
        return RidgePath.of(*_split(self._products), self.flat)


def noise_of(unknowns: Mapping[str, Floats], some: Ints | slice = slice(None)) -> Autoregressions:
    """The noise that some candidates assume."""
    return Autoregressions.of(unknowns["partials"][some], unknowns["white"][some])


def _split(products: Floats) -> tuple[Floats, Floats, Floats]:
    """X'X, X'y and y'y."""
    return products[:, :-1, :-1], products[:, -1, :-1], products[:, -1, -1]
