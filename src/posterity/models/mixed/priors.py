"""The priors of the noise, of shared scales and of σ, as maps from the unit cube, over which the prior is even."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from posterity.runtime.compiled import Bools, Floats
from posterity.terms import Noise

_MOST_SECTORS = 12
_CROWDING = 0.75  # of candidates toward the unit root, where the intercept's and the trend's errors grow fastest
_WIDEST_NOISE = 1e12  # times the variance of its shocks; the filter has no digits left for more


class NoiseKind(NamedTuple):
    """One of the kinds of noise, which have different numbers of unknowns. Of order 0, it is independent."""

    order: int = 0
    unit_root: bool = False
    white: bool = False
    log_prior: float = 0.0
    sector: int = 0  # which one it keeps to, of some equally likely ranges of the first partial autocorrelation
    sectors: int = 1

    @property
    def dimensions(self) -> int:
        return self.order - self.unit_root + self.white

    def at(self, axes: Iterator[Floats], count: int) -> dict[str, Floats]:
        """The "partials" (K, order), the "white" variance and the "log_prior", at K points of the next `axes`."""
        log_prior = np.full(count, self.log_prior)
        if not self.order:
            return {"log_prior": log_prior}
        # The first partial autocorrelation has the arcsine prior, and the others are uniform.
        first = np.ones(count)
        if not self.unit_root:
            angle = np.pi * next(axes)
            first = -np.cos((np.pi * self.sector + angle + _CROWDING * np.sin(angle)) / self.sectors)
            log_prior += np.log1p(_CROWDING * np.cos(angle))
        partials = np.column_stack([first, *(2 * next(axes) - 1 for _ in range(1, self.order))])
        wild = np.prod(1 - partials[:, int(self.unit_root) :] ** 2, axis=1) < 1 / _WIDEST_NOISE
        partials[wild], log_prior[wild] = 0.0, -np.inf
        white = _white_ratio(next(axes)) ** 2 if self.white else np.zeros(count)
        return {"partials": partials, "white": white, "log_prior": log_prior}


def noise_kinds(noise: Noise | None, spacing: int) -> list[NoiseKind]:
    """Those that the term allows, for values that are mostly `spacing` rows apart.

    Values k rows apart cannot tell noise that swings at one frequency from that at k - 1 others. The posterior then
    has a peak in each of k sectors, and a search would blur them into one. Of the first order, it has only two.
    """
    if noise is None:
        return [NoiseKind()]
    sectors = min(spacing, 2 if noise.order == 1 else _MOST_SECTORS)
    roots = {False: (1 - noise.p_unit_root) / sectors, True: noise.p_unit_root}
    whites = {False: 1 - noise.p_white, True: noise.p_white} if noise.white else {False: 1.0}
    return [
        NoiseKind(noise.order, root, white, np.log(roots[root] * whites[white]), sector, sectors)
        for root, white in product(roots, whites)
        for sector in range(1 if root else sectors)
    ]


def shared_scales(fractions: Floats, medians: Floats) -> Floats:
    """Quantiles of a shrunk coefficient's prior deviation, in sigmas: the half-Cauchy's, median · tan(π u / 2).

    For a ridge, the share of the variance that its columns explain then has the arcsine distribution.
    """
    return np.asarray(medians * np.tan(np.pi / 2 * fractions))


def sigmas(fraction: Floats, df: Floats, saturated: Bools) -> tuple[Floats, Floats]:
    """Values of σ = u / (1 − u), in units of what the flat columns leave, and the log of its prior's density in u.

    The prior is flat in log σ, at the height that gives the same evidence as where σ is integrated out exactly.
    A `saturated` model can fit every row, and that prior would put all its mass at σ = 0. There it is flat in σ.
    """
    sigma = fraction / (1 - fraction)
    height = (1 - df / 2) * np.log(2) - gammaln(df / 2)
    return sigma, height - np.log(fraction * (1 - fraction)) + saturated * np.log(sigma)


def _white_ratio(fraction: Floats) -> Floats:
    """Quantiles of the white noise's standard deviation over that of the shocks: about 3, with long tails.

    Much less is nearly an autoregression. Much more cannot be told from plain white noise in a short series, and
    would widen every interval. benchmarks/slope_coverage.py measures the balance.
    """
    return np.asarray(3.15 * fraction**0.2 / (1 - fraction) ** 0.08)
