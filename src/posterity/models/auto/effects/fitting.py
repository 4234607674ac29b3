"""The coefficients of added terms and of fixed seasons: a regression under normal priors, on each transform of y."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from posterity.distributions.quadrature import shares
from posterity.models.auto.effects.basis import ALONE, Basis, Column
from posterity.models.auto.effects.whitening import Sums, Whitening
from posterity.models.auto.observations import Observations
from posterity.models.auto.structural.history import POWERS, to_z
from posterity.regression.normal import normal_posterior
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import deviation_of, ends_of, mean_of, range_of

_ROUNDS = 5  # in which the priors' variances are learned
_NUMBERS_AT_ONCE = 2_000_000
_FIXED = 1e12  # the weight of a variance that is not learned
_RECENT = 10  # steps, from which a forecast's columns are measured for the doubt that they bring
_PRIOR_RATIOS = 100, 400
_LONGEST_STEP = 1.8  # of a coefficient of counts, in one pass
_DECISIVE = 300  # the most values that the evidence between the powers counts as
_COUNT_SPREAD = 0.8  # stands for the standard deviation of the log of counts


class Borrowed(NamedTuple):
    """What the panel says of S series' named columns: NaN where nothing. Effects are of a column's usual size."""

    mean: Floats  # (S, 3, p)
    deviation: Floats  # (S, 3, p)
    span: Floats  # (p,): the usual range, over the usual size


@dataclass(frozen=True)
class Effects:
    """Under each power, a normal posterior for the coefficients of the q columns of a basis."""

    basis: Basis
    allowed: Bools  # (S, 3): the powers that each series can take
    weights: Floats  # (S, 3)
    mean: Floats  # (S, 3, q)
    root: Floats  # (S, 3, q, q), of the covariance
    centre: Floats  # (S, q): where the columns have no effect
    least: Floats  # (S, 3, p): the deviation that is reported of a named column, however far it was shrunk
    slopes: Floats  # (S, p, q): the named columns' mean effects, from the coefficients
    limits: Floats  # (S, p): how far beyond its past range a column is believed
    spread: Floats  # (S, 3): the standard deviation of each transform of y
    sizes: Floats  # (S, p): each named column's usual size

    def named(self) -> tuple[Floats, Floats]:
        """The mean effect of a unit of each named column (S, 3, p), and a root of their covariance (S, 3, p, q)."""
        return np.einsum("sjq,swq->swj", self.slopes, self.mean), np.einsum("sjq,swqk->swjk", self.slopes, self.root)

    def columns(self, observed: Observations, series: Ints | slice = slice(None)) -> Iterator[Column]:
        """The basis, measured from its centre. A covariate's effect levels off far outside the range that it had."""
        x, basis = observed.columns, self.basis.take(series)
        inside = np.clip(x, basis.low[..., None], basis.high[..., None])
        believed = inside + (x - inside) / np.sqrt(1 + ((x - inside) / self.limits[series, :, None]) ** 2)
        for j, column in enumerate(basis.columns(observed, believed, self.basis)):
            yield column._replace(values=column.values - self.centre[series, j, None])

    def at(self, observed: Observations) -> Floats:
        """(S, 3, G): the sum of the effects."""
        total, (used,) = (
            np.zeros((len(observed), len(POWERS), observed.values.shape[1])),
            np.nonzero(self.weights.any(axis=0)),
        )
        for j, column in enumerate(self.columns(observed)):
            for which in used:
                total[:, which] += self.mean[:, which, j, None] * column.values
        return total

    def doubt(self, observed: Observations, steps: Ints, cycle: int) -> Floats:
        """(S, 3, H, q): a root of the covariance that the coefficients bring to a forecast of these `steps` (S, H).

        The level and the season of `cycle` steps take up an error in a coefficient. So it matters only as far as the
        column moves from where it lately was, or from where it was at that point of the last cycle.
        """
        recent = observed.latest(max(_RECENT, cycle))
        steps, ends = steps - (recent.first - observed.first)[:, None], ends_of(recent.values)[:, None]
        like = np.maximum(steps + (ends - 1 - steps) // cycle * cycle, 0)
        x = np.stack([column.values for column in self.basis.columns(recent, recent.columns)], axis=1)
        lately = (np.arange(x.shape[2]) >= ends - _RECENT) & ~np.isnan(recent.values)
        ahead, before = (np.take_along_axis(x, each[:, None], axis=2).mT for each in (steps, like))
        root, other = (
            (ahead - each)[:, None] @ self.root
            for each in (mean_of(np.where(lately[:, None], x, np.nan))[:, None], before)
        )
        root = np.where((np.vecdot(other, other) < np.vecdot(root, root))[..., None] & (cycle > 1), other, root)
        # Beyond its past range a covariate may do anything, the more so the greater the share by which it moved.
        basis, named = self.basis, ahead[..., : self.limits.shape[1]]
        inside = np.clip(named, basis.low[:, None], basis.high[:, None])
        beyond = (named - inside) * (np.isfinite(self.limits) & ~basis.is_flag)[:, None]
        root = np.concatenate(
            [root, beyond[:, None] * np.hypot(self.least, 0.3 * self.named()[0])[:, :, None]], axis=-1
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.where((basis.low[:, None] > 0) & (named > 0), abs(np.log(named / inside)), 0).max(
                axis=-1, initial=0
            )
        widest = np.maximum(np.maximum(self.spread, 0.05)[..., None], np.minimum(1.2 * share, 0.7)[:, None])
        widest[:, 2] = np.minimum(widest[:, 2], 0.7)
        return np.asarray(root / np.sqrt(1 + np.einsum("...k,...k", root, root) / widest**2)[..., None])

    def shifted(self, y: Floats, effects: Floats, series: Ints | slice = slice(None)) -> Floats:
        """`y` (N, ...) of some series with these `effects` (N, 3, ...) added on each scale, and the scales averaged."""
        total, weights = np.zeros(np.broadcast_shapes(y.shape, effects[:, 0].shape)), self.weights[series]
        for which, power in enumerate(POWERS):
            if len(own := np.flatnonzero(weights[:, which])):
                if power == 0:  # which takes zeros too
                    moved = y[own] * np.exp(np.minimum(effects[own, which], 200))
                else:
                    z = to_z(y[own], power) + effects[own, which]
                    moved = z if power == 1 else z * abs(z) / 4
                total[own] += weights[own, which].reshape(-1, *[1] * (y.ndim - 1)) * moved
        return total


def fit_effects(
    observed: Observations, basis: Basis, allowed: Bools, borrowed: Borrowed | None, unit: Floats,
    whitening: Callable[[Ints], Whitening], alone: bool, counts: bool,
) -> Effects:  # fmt: skip
    """Regress the series on their basis, a few at a time or each `alone`. Their values are in this `unit` (S,)."""
    size = 3 + observed.columns.shape[1] + 3 * int(basis.bends.any(axis=0).sum()) + 24 * len(basis.seasons)
    tile = 1 if alone else max(_NUMBERS_AT_ONCE // (8 * size * (observed.values.shape[1] + 12 * size)), 1)
    pieces = []
    for series in np.split(np.arange(len(observed)), range(tile, len(observed), tile)):
        some, own = observed.take(series), basis.take(series)
        lent = None if borrowed is None else Borrowed(borrowed.mean[series], borrowed.deviation[series], borrowed.span)
        columns = list(own.columns(some, some.columns, basis))
        pieces.append(
            _regress(some.values, own, columns, allowed[series], lent, unit[series], whitening(series), counts)
        )
    fields = (name for name in Effects.__dataclass_fields__ if name != "basis")
    return Effects(basis, **{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in fields})


class _Priors(NamedTuple):
    """Of q columns that each have the range 1. A variance is drawn towards its group's, or else towards a target."""

    mean: Floats  # (S, 3, q)
    variance: Floats  # (S, 3, q)
    target: Floats  # (S, 3, q); NaN for a column that may do nothing
    weight: Floats  # (S, 1, q): how many coefficients that is worth against a column's own
    members: Floats  # (S, q, q): which columns that vary are in each one's group
    left: Floats  # (S, 3, q): for a column that may do nothing, the variance that its wide prior left
    support: Floats  # (S, 1, q): near 1, unless a few rows hold all of a column's variation, and may be chance errors
    slopes: Floats  # (S, q, q): each named column's mean effect, bends included, from the coefficients


def _regress(
    y: Floats, basis: Basis, columns: list[Column], allowed: Bools, borrowed: Borrowed | None, unit: Floats,
    whitening: Whitening, counts: bool,
) -> Effects:  # fmt: skip
    terms, gaps, p = basis.terms, np.isnan(y), len(basis.terms.names)
    z = [np.where(allowed[:, which, None] & (not counts), to_z(y, power), y) for which, power in enumerate(POWERS)]
    values = np.stack([*z, *(column.values for column in columns)], axis=1)
    values.swapaxes(0, 1)[:, gaps] = np.nan
    x, spread = values[:, 3:], np.full((len(y), 3), _COUNT_SPREAD) if counts else deviation_of(values[:, :3])
    (low, high), centre, sizes = range_of(x), mean_of(x), mean_of(abs(x[:, :p]))
    sizes = np.where(basis.is_flag & (basis.low * basis.high == 0) | (sizes == 0), 1, sizes)
    groups = np.array([column.group for column in columns])
    width = np.where(groups == ALONE, np.where(high > low, high - low, np.where(high == 0, 1, abs(high))), 1)
    width[:, :p] = np.where(terms.is_ridge & (high > low)[:, :p], (high - low)[:, :p], width[:, :p])
    x -= centre[..., None]
    x /= width[..., None]

    slopes = np.zeros((len(y), p, len(columns)))
    for j, column in enumerate(columns):
        if column.owner < p:
            slopes[:, [column.owner] if column.kindred is None else column.kindred, j] = np.reshape(
                column.slope, (-1, 1)
            )
    ranges = 4 * spread if counts else np.subtract(*range_of(values[:, :3])[::-1])
    priors = _priors(
        basis,
        groups,
        high > low,
        width,
        spread,
        ranges,
        borrowed,
        sizes,
        unit[:, None] * mean_of(abs(y))[:, None] ** (1 - POWERS),
    )
    priors.slopes[:, :p] = slopes * width[:, :p, None] / width[:, None]
    squares = x[:, :p] ** 2
    rows = np.count_nonzero(~gaps, axis=1)[:, None] * mean_of(squares) ** 2 / (mean_of(squares**2) + 1e-300)
    priors.support[:, 0, :p] = np.sqrt(rows / (rows + 3))
    jacobian = (POWERS - 1) * mean_of(np.log(np.maximum(abs(y), 0.02 * mean_of(abs(y))[:, None] + 1e-300)))[:, None]
    residuals = None
    for _ in range(whitening.passes):
        sums = whitening(values, residuals)
        mean, root, evidence, priors = _solve(
            sums, priors, _ROUNDS if whitening.passes == 1 else 3 if residuals is None else 2
        )
        # The evidence counts as that of at most a few hundred values, so that no one value decides between scales.
        evidence = (evidence + sums.rows[:, None] * jacobian) / (1 + sums.rows[:, None] / _DECISIVE)
        weights = shares(np.where(allowed, evidence, -np.inf))[0]
        best = weights.argmax(axis=1)
        best_mean, before = mean[np.arange(len(y)), best], 0 if residuals is None else -residuals[:, 3:]
        if counts:  # a full step overshoots a large effect on the log scale
            best_mean = before + np.clip(best_mean - before, -_LONGEST_STEP, _LONGEST_STEP)
        residuals = np.hstack([np.eye(3)[best], -best_mean])
    if counts:  # effects are measured from the rows that hold the sales, as the others say little of the rate
        mean[:, 2] = best_mean
        exposure = np.exp(np.einsum("sq,sqg->sg", best_mean, x).clip(-30, 30))
        centre = centre + width * mean_of(exposure[:, None] * x) / mean_of(exposure)[:, None]
    weights = np.maximum(weights - 0.01, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    effects = Effects(
        basis, allowed, weights, mean / width[:, None], root / width[:, None, :, None],
        centre, (np.sqrt(priors.left) / width[:, None])[..., :p], slopes, sizes, spread, sizes,
    )  # fmt: skip
    return replace(effects, limits=_limits(effects, borrowed, priors.support[:, 0, :p], is_free=allowed[:, 0] | counts))


def _priors(
    basis: Basis, groups: Ints, varies: Bools, width: Floats, spread: Floats, ranges: Floats,
    borrowed: Borrowed | None, sizes: Floats, per_z: Floats,
) -> _Priors:  # fmt: skip
    """A column's whole range may move the series by as much as it ever moved; one never seen to vary, as it tends to.

    `per_z` (S, 3) is the change in y for a unit of each transform.
    """
    terms, p, alone = basis.terms, len(basis.terms.names), groups == ALONE
    variance = np.maximum(np.where((varies & alone)[:, None], ranges[..., None], spread[..., None]), 1e-6) ** 2
    mean, target, weight = np.zeros_like(variance), variance.copy(), np.full((len(width), 1, len(groups)), _FIXED)
    members = (groups[:, None] == groups) & ~alone & varies[:, None] & varies[..., None]
    may_idle = terms.may_idle & alone[:p] & varies[:, :p] & (basis.day == 1)  # thousands of hours need no such care
    target[..., :p] = np.where(may_idle[:, None], np.nan, target[..., :p])
    weight[:, 0, :p] = np.where(terms.is_dated & varies[:, :p], 2, _FIXED)

    def take(known: Floats, deviation: Floats, worth: float) -> None:
        told, is_told = ~np.isnan(known), ~np.isnan(known[:, 0])
        mean[..., :p] = np.where(told, known, mean[..., :p])
        variance[..., :p] = np.where(told, deviation**2, variance[..., :p])
        target[..., :p] = np.where(told, deviation**2, target[..., :p])
        weight[:, 0, :p] = np.where(is_told, worth, weight[:, 0, :p])
        members[:, :p] &= ~is_told[..., None]
        members[..., :p] &= ~is_told[:, None]

    if borrowed is not None:
        scale = (width[:, :p] / sizes)[:, None]
        take(borrowed.mean * scale, borrowed.deviation * scale, 4)
    scale = width[:, None, :p] / per_z[..., None]
    take(terms.given[0] * scale, terms.given[1] * scale, _FIXED)
    return _Priors(
        mean,
        variance,
        target,
        weight,
        members * 1.0,
        np.zeros_like(variance),
        np.ones_like(weight),
        np.zeros(members.shape),
    )


def _solve(sums: Sums, priors: _Priors, rounds: int) -> tuple[Floats, Floats, Floats, _Priors]:
    """The mean (S, 3, q), a root of the covariance and the log evidence (S, 3), averaged over the covariances."""
    three, count = np.arange(3), sums.rows[:, None, None]
    squares, cross = sums.products[:, :, three, three].swapaxes(1, 2), sums.products[:, :, :3, 3:].swapaxes(1, 2)
    gram, variance, target = sums.products[:, None, :, 3:, 3:], priors.variance, priors.target
    floor = 0.01 * np.maximum(1 - count / 6, 0) + 1e-24  # a few values cannot show the noise
    noise, left = squares / count + floor, priors.left
    for turn in range(rounds):
        found = normal_posterior(gram, cross, squares, noise[..., None] / variance[:, :, None], priors.mean[:, :, None])
        noise = found.squares / count + floor
        chances, evidence = shares(found.log_evidence(count) - sums.log_det[:, None] / 2)
        mean = np.einsum("swk,swkq->swq", chances, found.mean)
        apart = (found.mean - mean[:, :, None]) * np.sqrt(chances)[..., None]
        unknown = np.einsum("swk,swkqj,swkqj->swq", chances * noise, found.root, found.root) + (apart**2).sum(axis=2)
        if 0 < turn < rounds - 1:  # the first turn only finds the size of the noise
            if (doubtful := np.isnan(target)).any():
                slope = np.einsum("sjq,swq->swj", priors.slopes, mean)
                roots = priors.slopes[:, None, None] @ found.root
                error = np.einsum("swk,swkj->swj", chances * noise, np.vecdot(roots, roots)) + 1e-300
                target = np.where(doubtful, _sparse(slope * priors.support, error, variance), target)
                left = np.where(doubtful, error, 0)
            square, settled = (mean - priors.mean) ** 2, np.clip(1 - unknown / variance, 1e-6, 1)
            together, effective = (np.einsum("sjq,swq->swj", priors.members, each) for each in (square, settled))
            pulled = np.where(effective > 0, together / np.maximum(effective, 1e-300) + 1e-3 * unknown, target)
            variance = (priors.weight * pulled + square + unknown) / (priors.weight + 1) + 1e-30
    if chances.shape[2] == 1:
        root = np.sqrt(noise)[..., None] * found.root[:, :, 0]
    else:
        roots = np.sqrt(chances * noise)[..., None, None] * found.root
        values, vectors = np.linalg.eigh((roots @ roots.mT).sum(axis=2) + apart.mT @ apart)
        root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    return mean, root, evidence, priors._replace(variance=variance, target=target, left=left)


def _sparse(mean: Floats, unknown: Floats, wide: Floats) -> Floats:
    """The prior variance that shrinks an estimate to about 0 unless it is likelier than not that there is an effect.

    The Bayes factor for one is exp(t² / 2) / √(1 + g), where g is the prior's variance over the estimate's.
    """
    odds = np.exp(np.minimum(mean**2 / unknown, 100) / 2) / np.sqrt(1 + np.clip(wide / unknown, *_PRIOR_RATIOS))
    return np.asarray(np.minimum(unknown * (odds**2 + 0.01), wide))


def _limits(effects: Effects, borrowed: Borrowed | None, support: Floats, is_free: Bools) -> Floats:
    """The surer an effect, the further it is believed. Under a log that was not the user's choice, it may triple."""
    basis, (mean, root) = effects.basis, effects.named()
    span = np.where(basis.is_flag, np.maximum(basis.high - basis.low, effects.sizes), basis.high - basis.low)
    if borrowed is not None:
        span = np.fmax(span, borrowed.span * effects.sizes)
    certainty = np.einsum("sw,swj->sj", effects.weights, abs(mean) / (np.linalg.norm(root, axis=-1) + 1e-300))
    certainty *= support if borrowed is None else 1
    logged = abs(mean[:, 2]) * (effects.weights[:, 2] * is_free)[:, None]
    limits = 1 / (1 / (span * (basis.bends * 0.5 * (basis.day > 1) + 0.05 + certainty**2 / 25) + 1e-300) + logged / 1.2)
    return np.where(
        basis.terms.is_covariate & ~(basis.is_flag & (basis.low == 0) & (basis.high == 0) & (span == 1)), limits, np.inf
    )
