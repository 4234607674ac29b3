"""The coefficients of added terms as they are reported: the effect of one more unit, in the units of y."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.models.auto.effects.fitting import Effects
from posterity.models.auto.sharing import Member
from posterity.models.auto.structural.history import POWERS, from_z, to_z
from posterity.regression.mixed_posterior import MixedPosterior
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import mean_of

_DF = 15.0  # fewer than a count of rows would give, to allow for the doubt about the noise


@dataclass(frozen=True)
class Coefficients:
    """For each of S series, a mixture of three multivariate t's: one for each power. NaN for a series that failed."""

    weights: Floats  # (S, 3)
    mean: Floats  # (S, 3, p)
    root: Floats  # (S, 3, p, p)
    sigma: Floats  # (S,): of the noise, as the changes from step to step show it

    @classmethod
    def of(cls, count: int, size: int, members: Sequence[Member]) -> Coefficients:
        whole = cls(*(np.full((count, *shape), np.nan) for shape in ((3,), (3, size), (3, size, size), ())))
        for series, _, cohort, observed, _ in members:
            observed = cohort.recent(observed)
            y = observed.values / cohort.unit[:, None]
            whole.weights[series], whole.sigma[series] = (
                POWERS == 1,
                np.sqrt(np.pi) / 2 * mean_of(abs(np.diff(y))) * cohort.unit,
            )
            if size and cohort.effects:
                (mean, root), weights = cohort.effects.named(), cohort.effects.weights
                root = root * np.maximum(cohort.effects.least / (np.linalg.norm(root, axis=-1) + 1e-300), 1)[..., None]
                slopes = _slopes(cohort.effects, y, observed.columns, mean) * cohort.unit[:, None, None]
                whole.weights[series], whole.mean[series] = weights, mean * slopes
                whole.root[series] = np.asarray(np.linalg.qr(root.mT, mode="r")).mT * slopes[..., None]
        return whole

    def marginals(self) -> Marginals:
        location, scale = self.mean.swapaxes(1, 2), np.hypot.reduce(self.root, axis=-1, initial=0).swapaxes(1, 2)
        if not location.size:  # which spares compiling the solver of mixtures
            return Marginals.student(location[..., 0], scale[..., 0], np.full(len(location), _DF))
        return Marginals(self.weights, location, scale, np.full((len(location), 1), _DF))

    def posterior(self, series: int, names: Sequence[str]) -> MixedPosterior:
        used = self.weights[series] > 0
        mean, root, sigma = self.mean[series, used], self.root[series, used], np.full(used.sum(), self.sigma[series])
        return MixedPosterior(
            self.weights[series, used], mean, root.__getitem__, _DF, sigma, names, {"power": POWERS[used]}
        )


def _slopes(effects: Effects, y: Floats, columns: Floats, mean: Floats) -> Floats:
    """(S, 3, p): the change in y for a unit of z, averaged over the history. For a dummy, it is from off to on."""
    slopes, basis = np.zeros(mean.shape), effects.basis
    is_dummy = basis.is_flag & (basis.low * (1 - basis.low) == 0) & (basis.high * (1 - basis.high) == 0)
    for which in np.flatnonzero(effects.weights.any(axis=0)).tolist():
        power = POWERS[which]
        z, slope = to_z(y, power), mean_of(abs(y) ** (1 - power))
        slopes[:, which] = slope[:, None]
        for j in np.flatnonzero(is_dummy.any(axis=0) & (power != 1)).tolist():
            effect = mean[:, which, j, None]
            with np.errstate(invalid="ignore", divide="ignore"):
                off = z - effect * columns[:, j]
                exact = mean_of((from_z(off + effect, power) - from_z(off, power)) / effect)
            slopes[:, which, j] = np.where(is_dummy[:, j] & (abs(effect[:, 0]) > 1e-6), exact, slope)
    return slopes
