"""Mixtures of regressions: a component for each candidate value of a series' other unknowns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.distributions.quadrature import thin
from posterity.distributions.student import draw_stretch
from posterity.regression.normal import ROUNDING
from posterity.runtime.compiled import Bools, Floats, Ints, kernel, vector_kernel

_NORMAL = 1e7  # the degrees of freedom of a component whose σ is given
_RARE = 1e-3  # a group of less probability than this moves no bound
_BY_COMPONENT = ("series", "log_weight", "log_posterior", "coef", "squares", "df", "unit", "stretch", "border")


@dataclass(frozen=True, eq=False)
class Mixture:
    """K regressions, of S series, on p fixed columns followed by m columns that depend on an unknown.

    Component k's coefficients are `coef[k] + sigma[k] * root(k) @ t`, for a standard t. Components of one series under
    the same noise differ only in the last m columns, or in how far a ridge shrinks. They lie together in one of G
    groups, which holds the large factor of their roots.
    """

    series: Ints  # (K,), rising
    log_weight: Floats  # (K,)
    log_posterior: Floats  # (K,): the log weight of the component alone, before it came to stand for others
    coef: Floats  # (K, p + m)
    squares: Floats  # (K,): of the residuals
    df: Floats  # (K,)
    unit: Floats  # (K,): of the residuals in `squares`
    group: Ints  # (K,), counting up
    axes: Floats  # (G, p, p)
    stretch: Floats  # (K, p): of each axis
    border: Floats  # (K, p + m, m): the last m columns of each root
    unknowns: Mapping[str, Floats] = field(default_factory=dict)  # (K, ...) each: what a component assumes

    def __len__(self) -> int:
        return len(self.series)

    @property
    def starts(self) -> Ints:
        """(S,): each series' first component."""
        return _run_starts(self.series)

    @property
    def leaders(self) -> Ints:
        """(G,): each group's first component."""
        return _run_starts(self.group)

    @property
    def members(self) -> Ints:
        """(S,): the series that have components."""
        return self.series[self.starts]

    @property
    def owner(self) -> Ints:
        """(K,): the place of each component's series among the members."""
        return _run_numbers(self.series)

    @property
    def weights(self) -> Floats:
        """(K,): each component's probability, within its series."""
        starts, owner = self.starts, self.owner
        weights = np.exp(self.log_weight - np.maximum.reduceat(self.log_weight, starts)[owner])
        return np.asarray(weights / np.add.reduceat(weights, starts)[owner])

    @property
    def sigma(self) -> Floats:
        """(K,): each component's estimate of the noise."""
        return self.unit * (self.unknowns["sigma"] if "sigma" in self.unknowns else np.sqrt(self.squares / self.df))

    @property
    def tail_df(self) -> Floats:
        """(K,): the degrees of freedom of each component's t, which is a normal if σ is among the unknowns."""
        return np.full(len(self), _NORMAL) if "sigma" in self.unknowns else self.df

    def by_series(self) -> Iterator[tuple[int, slice]]:
        """Each member, and its components."""
        starts = self.starts.tolist()
        return zip(self.members.tolist(), map(slice, starts, [*starts[1:], len(self)], strict=True), strict=True)

    def mean(self, values: Floats | Bools) -> Floats:
        """(S,): each series' posterior mean of `values` (K,)."""
        return np.add.reduceat(self.weights * values, self.starts)

    def root(self, component: int) -> Floats:
        """(p + m, p + m): a root of one component's scale matrix, over sigma."""
        p, size = self.stretch.shape[1], self.coef.shape[1]
        root = np.zeros((size, size))
        root[:p, :p], root[:, p:] = self.axes[self.group[component]] * self.stretch[component], self.border[component]
        return root

    def take(self, some: Ints) -> Mixture:
        """Some of the components. One may be taken more than once."""
        group = self.group[some]
        groups = group[_run_starts(group)]
        axes = self.axes if np.array_equal(groups, np.arange(len(self.axes))) else self.axes.take(groups, axis=0)
        arrays: dict[str, Any] = {name: getattr(self, name).take(some, axis=0) for name in _BY_COMPONENT}
        unknowns = {name: values.take(some, axis=0) for name, values in self.unknowns.items()}
        return Mixture(**arrays, group=_run_numbers(group), axes=axes, unknowns=unknowns)

    def between(self, first: int, last: int) -> Mixture:
        """The components of the series from `first` to `last`."""
        start, stop = self.series.searchsorted([first, last + 1])
        return self if stop - start == len(self) else self.take(np.arange(start, stop))

    def likeliest(self) -> Mixture:
        """Each series' component of the greatest posterior density."""
        return self.take(np.lexsort((-self.log_posterior, self.series))[self.starts])

    def thinned(self, count: Ints | int) -> Mixture:
        """For each series, at most `count` components that stand for all.

        Bounds are set by rare, wide components: an unlikely noise, or a change near an end, whose size is hardly known.
        More of those are taken than their probability would earn, and each weighs less for it.
        """
        weights, stops = self.weights, np.append(self.starts[1:], len(self))
        emphasis = (np.add.reduceat(weights, self.leaders)[self.group] + _RARE) ** -0.5
        width = np.ones(len(self))
        if self.border.size:
            width = np.cbrt(self.squares * self.border[:, -1, -1] ** 2)  # of the last coefficient's variance
            emphasis *= width
        # Along one unknown the components are in order already. Along several, each width has to be given its due.
        is_ordered = len(self.unknowns.keys() & {"partials", "change", "frequency"}) < 2
        order = np.arange(len(self)) if is_ordered else np.lexsort((np.round(3 * np.log(width + 1e-300)), self.series))
        some, kept = thin((weights * emphasis)[order], stops, np.full(len(stops), count))
        some, kept = np.sort(order[some]), kept[order[some].argsort()]
        return replace(self.take(some), log_weight=np.log(kept / emphasis[some]))

    def assuming(self, **unknowns: Floats) -> Mixture:
        """The components, labelled with more of what they assume."""
        return replace(self, unknowns={**self.unknowns, **unknowns})

    def linear(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        """(K, N) each: N rows times the coefficients, as a location and a variance over sigma².

        The rows are `fixed` (1 or G, p, N) followed by `varying` (K, m, N).
        """
        location, variance = np.zeros((2, len(self), fixed.shape[2]))
        fixed, varying = np.ascontiguousarray(fixed), np.ascontiguousarray(varying)
        turned = self.axes.mT @ fixed
        _linear(self.coef, self.group, self.stretch, self.border, fixed, varying, turned, location, variance)
        return location, variance

    def marginals(self, location: Floats, variance: Floats) -> Marginals:
        """(S, N): the mixtures whose components have this `location` and `variance` over sigma², (K, N) each."""
        starts, owner = self.starts, self.owner
        place = np.arange(len(self)) - starts[owner]
        weights = np.zeros((len(starts), place.max() + 1))
        centres, scales = np.zeros((2, len(starts), location.shape[1], weights.shape[1]))
        weights[owner, place], centres[owner, :, place] = self.weights, location
        scales[owner, :, place] = self.sigma[:, None] * np.sqrt(variance)
        return Marginals(weights, centres, scales, self.tail_df[starts, None])

    def standardised(self, some: slice, columns: Floats, varying: Floats | None = None) -> Floats:
        """(k, p + m + 1, n): a series' columns times k components' roots, and then their residuals.

        `columns` (1 or k, p + 1, n) end with y, and `varying` is (k, m, n). They share a group, or have one each.
        """
        fixed, (count, p), groups = columns[:, :-1], self.stretch[some].shape, self.group[some]
        both = np.dstack([self.border[some], -self.coef[some]]).mT
        result = np.empty((count, p + both.shape[1], columns.shape[2]))
        np.multiply(self.stretch[some, :, None], self.axes[groups[0] : groups[-1] + 1].mT @ fixed, out=result[:, :p])
        np.matmul(both[..., :p], fixed, out=result[:, p:])
        if varying is not None:
            result[:, p:] += both[..., p:] @ varying
        result[:, -1] += columns[:, -1]
        return result

    def draw(
        self, fixed: Floats, varying: Floats, count: int, generator: np.random.Generator
    ) -> tuple[Floats, Ints, Floats]:
        """Draws (count, N) of one series' `linear`, with each draw's group and sigma."""
        chosen, p = generator.choice(len(self), count, p=self.weights), fixed.shape[1]
        groups, sigma = self.group[chosen], self.sigma[chosen] * draw_stretch(generator, self.tail_df[0], count)
        normals = sigma[:, None] * generator.standard_normal((count, self.coef.shape[1]))
        coef, along = (
            self.coef[chosen] + np.matvec(self.border[chosen], normals[:, p:]),
            normals[:, :p] * self.stretch[chosen],
        )
        draws = np.vecmat(coef[:, p:], varying[chosen])
        for group in np.unique(groups).tolist():
            own = np.flatnonzero(groups == group)
            draws[own] += (coef[own, :p] + along[own] @ self.axes[group].T) @ fixed[group % len(fixed)]
        return draws, groups, sigma

    def points(self, count: int, generator: np.random.Generator) -> Mixture:
        """Independent draws from one series' mixture, each as a component with its own coefficients and σ."""
        chosen = generator.choice(len(self), count, p=self.weights)
        sigma = self.sigma[chosen] * draw_stretch(generator, self.tail_df[0], count)
        coef, normals = self.coef[chosen], sigma[:, None] * generator.standard_normal((count, self.coef.shape[1]))
        for k in np.unique(chosen).tolist():
            coef[chosen == k] += normals[chosen == k] @ self.root(k).T
        without_roots = replace(self, axes=self.axes[:, :0, :0]).take(chosen)
        return replace(without_roots, coef=coef, unit=np.ones(count)).assuming(sigma=sigma)

    def log_gain(self, left: Floats, some: slice = slice(None)) -> Floats:
        """(k, M): the log likelihood that some components gain if only the shares `left` (k, M) of S remain.

        It is −df/2 · log(left) or, given σ, (1 − left) · S / 2σ².
        """
        if "sigma" in self.unknowns:
            return np.asarray((1 - left) * (self.squares / self.unknowns["sigma"] ** 2 / 2)[some, None])
        gain: Floats = np.log(left)
        gain *= -self.df[some, None] / 2
        return gain

    def log_evidence(self, rows: Ints) -> Floats:
        """(S,): the log of each series' total weight, over its `rows` (S,), once the m columns have a proper prior.

        Their flat prior gives no Bayes factor, so they get one worth a single row: Zellner's, with g = n. That turns
        the share r of S that they leave into (1 + g r) / (1 + g), at a cost of (1 + g)^(−m/2).
        """
        log_weight, m = self.log_weight, self.border.shape[2]
        if m:
            g, explained = rows[self.owner], np.linalg.solve(self.border[:, -m:], self.coef[:, -m:, None])[..., 0]
            squares = self.squares + np.vecdot(explained, explained)
            before, left = replace(self, squares=squares), self.squares / squares
            log_weight = log_weight - before.log_gain(left[:, None])[:, 0] - m / 2 * np.log1p(g)
            log_weight += replace(before, df=self.df + m).log_gain(((1 + g * left) / (1 + g))[:, None])[:, 0]
            log_weight -= m * np.log(self.unknowns.get("sigma", np.sqrt(squares)))
        return np.asarray(np.logaddexp.reduceat(log_weight, self.starts))

    def bordered(self, sums: Floats) -> Mixture:
        """The components with j more columns each, of flat prior, without going back to the rows.

        `sums` (K, p + m + 1 + j, j) holds the new columns' whitened products with `standardised`, and then with each
        other. The weights take no determinant from them: it would favour a column that is about to vanish.
        """
        (count, size, m), j = self.border.shape, sums.shape[2]
        left = share_left(self.squares, sums[..., None])
        squares = self.squares * left[:, 0]
        border, coef = np.zeros((count, size + j, m + j)), np.zeros((count, size + j))
        border[:, :size, :m], coef[:, :size] = self.border, self.coef
        _border(self.group, self.axes, self.stretch, sums, np.isfinite(squares), border, coef)
        log_weight = self.log_weight + self.log_gain(left)[:, 0]
        squares = np.minimum(squares, self.squares)
        return replace(self, log_weight=log_weight, log_posterior=log_weight, coef=coef, squares=squares, border=border)


def joined(pieces: Sequence[Mixture]) -> Mixture:
    """The components of all the pieces, whose weights are on one scale, in the order of their series."""
    if len(pieces) == 1:
        return pieces[0]
    offsets = np.cumsum([0, *(len(piece.axes) for piece in pieces[:-1])])
    group = np.concatenate([piece.group + offset for piece, offset in zip(pieces, offsets, strict=True)])
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(p, name) for p in pieces]) for name in (*_BY_COMPONENT, "axes")
    }
    unknowns = {name: np.concatenate([piece.unknowns[name] for piece in pieces]) for name in pieces[0].unknowns}
    return Mixture(**arrays, group=group, unknowns=unknowns).take(arrays["series"].argsort(kind="stable"))


def _run_starts(labels: Ints) -> Ints:
    """Where each run of equal `labels` starts."""
    return _opens_run(labels).nonzero()[0]


def _run_numbers(labels: Ints) -> Ints:
    return np.asarray(_opens_run(labels).cumsum() - 1)


def _opens_run(labels: Ints) -> Bools:
    opens = np.ones(len(labels), np.bool_)
    opens[1:] = labels[1:] != labels[:-1]
    return opens


@kernel
def share_left(squares: Floats, sums: Floats) -> Floats:
    """(K, M): the share of `squares` (K,) that each of M choices of one or two more columns leaves.

    It is 1 − r'Z (Z'Z)⁻¹ Z'r / S, for residuals r and for new columns Z made orthogonal to the old ones.
    `sums` (K, any, j, M) is as in `Mixture.bordered`. Where the other columns already span a choice, the share is
    infinite, which gives it no weight.
    """
    count, rows, j, choices = sums.shape
    y, shares = rows - j - 1, np.empty((count, choices))
    left = np.empty((3, choices))  # of the first column's square, of the two's product, and of the second's square
    for k in range(count):
        for pair in range(2 * j - 1):
            a, b = pair // 2, min(pair, 1)
            for m in range(choices):
                left[pair, m] = sums[k, y + 1 + a, b, m]
            for i in range(y):
                for m in range(choices):
                    left[pair, m] -= sums[k, i, a, m] * sums[k, i, b, m]
        for m in range(choices):
            least, size, toward = left[0, m], sums[k, y + 1, 0, m], sums[k, y, 0, m]
            gain = toward * toward / least
            if j == 2:
                slope = left[1, m] / least
                second, rest = left[2, m] - slope * left[1, m], sums[k, y, 1, m] - slope * toward
                least, size, gain = min(least, second), size + sums[k, y + 2, 1, m], gain + rest * rest / second
            shares[k, m] = max(1 - gain / squares[k], ROUNDING) if least > 1e3 * ROUNDING * size else np.inf
    return shares


@vector_kernel
def _border(
    group: Ints, axes: Floats, stretch: Floats, sums: Floats, usable: Bools, border: Floats, coef: Floats
) -> None:
    """Fill in the last j columns of `border`, and move `coef`: Gram and Schmidt's process, on the products alone."""
    p, j = stretch.shape[1], sums.shape[2]
    size = coef.shape[1] - j
    along, toward = np.empty((j, size + j)), np.empty(j)  # each new column's products with the axes and the residuals
    for k in range(len(group)):
        for a in range(j if usable[k] else 0):
            new, toward[a] = size + a, sums[k, size, a]
            for i in range(size):
                along[a, i] = sums[k, i, a]
            for b in range(a + 1):
                left = sums[k, size + 1 + b, a]
                for i in range(size + b):
                    left -= along[a, i] * along[b, i]
                along[a, size + b] = left / along[b, size + b] if b < a else np.sqrt(left)
                toward[a] -= along[a, size + b] * toward[b] if b < a else 0.0
            toward[a] /= along[a, new]
            for row in range(new + 1):
                entry = 1.0 if row == new else 0.0
                for i in range(p if row < p else 0):
                    entry -= axes[group[k], row, i] * stretch[k, i] * along[a, i]
                for i in range(p, new):
                    entry -= border[k, row, i - p] * along[a, i]
                border[k, row, new - p] = entry / along[a, new]
                coef[k, row] += border[k, row, new - p] * toward[a]


@kernel
def _linear(
    coef: Floats, group: Ints, stretch: Floats, border: Floats,
    fixed: Floats, varying: Floats, turned: Floats, location: Floats, variance: Floats,
) -> None:  # fmt: skip
    """Add to the last two. `turned` (G, p, N) is the fixed rows along each group's axes."""
    (count, size, m), width = border.shape, location.shape[1]
    p, forms = size - m, np.zeros((m, width))
    for k in range(count):
        g = group[k]
        source = min(g, len(fixed) - 1)
        for i in range(size):
            for n in range(width):
                value = fixed[source, i, n] if i < p else varying[k, i - p, n]
                location[k, n] += coef[k, i] * value
                for j in range(m):
                    forms[j, n] += border[k, i, j] * value
        for i in range(p):
            for n in range(width):
                variance[k, n] += (stretch[k, i] * turned[g, i, n]) ** 2
        for j in range(m):
            for n in range(width):
                variance[k, n], forms[j, n] = variance[k, n] + forms[j, n] ** 2, 0.0
