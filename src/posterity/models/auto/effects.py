"""The coefficients of added terms and of fixed seasons: a ridge regression on the whole history, whitened."""

from dataclasses import dataclass

import numpy as np

from posterity.distributions.quadrature import shares
from posterity.models.auto.candidates import Candidates
from posterity.models.auto.history import POWERS, History
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel, kernel
from posterity.runtime.gapped import deviation_of, ends_of, mean_of, range_of
from posterity.runtime.lanes import LANES, fused, load, spread, store
from posterity.statespace.filter import predict
from posterity.statespace.system import SEEN, System, kinds_of

UNSHRUNK = -1  # the group of a column whose prior is wide, and is not learned

_SEGMENT = 8192  # steps whitened at a time; each segment starts afresh, which loses little and bounds the memory
_KEPT = 6  # candidates that the coefficients are averaged over
_ROUNDS = 6
_ROWS_IN_CACHE = 16


@dataclass(frozen=True)
class Effects:
    """Under each power, a normal posterior for the coefficients of the columns as given."""

    mean: Floats  # (S, 3, p)
    root: Floats  # (S, 3, p, p), of the covariance
    evidence: Floats  # (S, 3): the log of each power's

    def at(self, columns: Floats) -> Floats:
        """(S, 3, T): the sum of the effects of `columns` (S, p, T)."""
        total = np.zeros((*self.mean.shape[:2], columns.shape[2]))
        for j in range(columns.shape[1]):
            total += self.mean[:, :, j, None] * columns[:, None, j]
        return total

    def take(self, series: Ints) -> "Effects":
        return Effects(self.mean[series], self.root[series], self.evidence[series])


def fit_effects(candidates: Candidates, history: History, groups: Ints) -> Effects:
    """Regress each transform of the series on its columns. Columns with one number in `groups` (p,) shrink together."""
    count, size, _ = history.columns.shape
    effects = Effects(np.zeros((count, 3, size)), np.zeros((count, 3, size, size)), np.zeros((count, 3)))
    if not size:
        return effects
    ends = ends_of(history.values)
    system = candidates.system(min(int(ends.max()), _SEGMENT))
    for long in np.unique(ends > candidates.window):
        pilots = system.take(np.arange(LANES)) if long else system  # a long history takes only the likeliest
        (series,) = np.nonzero((ends > candidates.window) == long)
        numbers = (size + 3) * (len(system.loadings) + 3 * size) * len(pilots)
        for tile in history.take(series).tiles(ends[series], numbers):
            chosen = series[tile]
            found = _regress(pilots, history.take(chosen), ends[chosen], groups)
            effects.mean[chosen], effects.root[chosen], effects.evidence[chosen] = found
    return effects


def _regress(system: System, history: History, ends: Ints, groups: Ints) -> tuple[Floats, Floats, Floats]:
    z = history.transformed()
    values = np.concatenate([z, history.columns], axis=1)
    columns = values[:, len(POWERS) :]  # changed in place, as those of a long history are large
    np.copyto(columns, np.nan, where=np.isnan(z[:, :1]))
    low, high = range_of(columns)
    varies = high > low
    width = np.where(varies, high - low, np.where(high == 0, 1, abs(high)))
    # A column's whole range may move the series by as much as it ever moved; one never seen to vary, as it tends to.
    least, most = range_of(z)
    prior = np.where(varies[:, None] & (groups == UNSHRUNK), (most - least)[..., None], deviation_of(z)[..., None])
    prior = np.maximum(prior, 1e-6) ** 2
    width = np.where(groups == UNSHRUNK, width, 1)[:, None]
    columns -= low[..., None]
    columns /= width.mT
    products, log_det, count = _products(system, values, ends, history.jumps)

    powers = np.arange(3)
    squares, cross = products[:, :, powers, powers].swapaxes(1, 2), products[:, :, :3, 3:].swapaxes(1, 2)
    gram, log_det, count = products[:, None, :, 3:, 3:], log_det[:, None], count[:, None, None]
    sigma2 = squares / count + 1e-24
    members = (groups[:, None] == groups) & (groups != UNSHRUNK) & varies[:, None]
    for round_ in range(_ROUNDS):
        penalty = np.maximum(sigma2[..., None] / prior[:, :, None], 1e-12 * np.einsum("...jj->...j", gram))
        precision = gram + penalty[..., None] * np.eye(len(groups))
        inverse = np.linalg.inv(precision)
        mean = (inverse * cross[..., None, :]).sum(axis=-1)
        sigma2 = np.maximum(squares - (mean * cross).sum(axis=-1), 1e-14 * squares) / count + 1e-24
        occam = np.linalg.slogdet(precision)[1] - np.log(penalty).sum(axis=-1)
        evidence = -(log_det + occam + count * np.log(sigma2)) / 2
        weights = shares(evidence)[0][..., None]
        if round_ == 0:
            best = np.argsort(-evidence, axis=2, kind="stable")[..., :_KEPT]
            kept = (np.arange(len(z))[:, None, None], powers[:, None], best)
            squares, cross, sigma2 = squares[kept], cross[kept], sigma2[kept]
            gram, log_det = gram[kept[0], 0, best], log_det[kept[0], 0, best]
        else:  # each group's prior variance becomes the mean square that its coefficients now have
            second = (weights * (mean**2 + sigma2[..., None] * np.einsum("...jj->...j", inverse))).sum(axis=2)
            learned = (members[:, None] * second[:, :, None]).sum(axis=-1) / np.maximum(members.sum(-1), 1)[:, None]
            prior = np.where(members.any(axis=-1)[:, None], learned, prior)

    centre = (weights * mean).sum(axis=2)
    apart = mean - centre[:, :, None]
    second = sigma2[..., None, None] * inverse + apart[..., None] * apart[..., None, :]
    values, vectors = np.linalg.eigh((weights[..., None] * second).sum(axis=2))
    root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    jacobian = count[..., 0] * mean_of(history.log_sizes())[:, None] * (POWERS - 1)
    return centre / width, root / width[..., None], np.where(history.allowed, evidence.max(axis=2) + jacobian, -np.inf)


def _products(system: System, values: Floats, ends: Ints, jumps: Bools) -> tuple[Floats, Floats, Ints]:
    """The inner products (S, K, C, C) of the whitened columns of `values` (S, C, G), log|K| (S, K) and their rows."""
    count, size, _ = values.shape
    values = values[..., : ends.max()]

    def segment(start: int) -> tuple[Floats, Floats, Ints]:
        part, stops = np.ascontiguousarray(values[..., start : start + _SEGMENT]), np.clip(ends - start, 0, _SEGMENT)
        restarts, products = jumps[:, start : start + part.shape[2]], np.zeros((count, size, size, len(system)))
        found = predict(system, part, stops, restarts=restarts, keep_errors=True)
        _add_products(found.errors, stops, products)
        return products, found.log_variances[:, 0], (kinds_of(part[:, 0], restarts, flat=True) == SEEN).sum(axis=1)

    segments = in_parallel(segment, range(0, ends.max(), _SEGMENT))
    lower, log_det, rows = next(segments)
    for more in segments:
        lower, log_det, rows = lower + more[0], log_det + more[1], rows + more[2]
    lower = np.moveaxis(lower, 3, 1)
    return lower + np.tril(lower, -1).swapaxes(2, 3), log_det, np.maximum(rows, 1)


@kernel
def _add_products(errors: Floats, ends: Ints, products: Floats) -> None:
    for s in range(len(errors)):
        for top in range(0, ends[s], _ROWS_IN_CACHE):
            for first in range(0, errors.shape[3], LANES):
                for i in range(errors.shape[1]):
                    for j in range(i + 1):
                        total = spread(0.0)
                        for row in range(top, min(top + _ROWS_IN_CACHE, ends[s])):
                            total = fused(load(errors, (s, i, row, first)), load(errors, (s, j, row, first)), total)
                        store(products, (s, i, j, first), load(products, (s, i, j, first)) + total)
