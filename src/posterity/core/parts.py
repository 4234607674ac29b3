"""The parts of one series' posterior: a regression for each candidate value of its other unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posterity.core.compiled import Floats, Ints
from posterity.core.mixture import Marginals
from posterity.core.quadrature import shares, thin

ROUNDING = 1e-14  # of a sum of squares is as little of it as subtraction can be trusted to leave


@dataclass(frozen=True, eq=False)
class Parts:
    """K regressions on p fixed columns, followed by m columns that depend on an unknown.

    Part k's coefficients are `coef[k] + sigma[k] * root(k) @ t`, for a standard t. Many parts differ only in the last
    m columns, or in how far a ridge shrinks, so the roots are kept in factors that G groups of parts share.
    """

    log_weight: Floats  # (K,)
    coef: Floats  # (K, p + m)
    squares: Floats  # (K,): of the residuals
    df: int
    group: Ints  # (K,)
    axes: Floats  # (1 or G, p, r)
    stretch: Floats  # (G, r): of each axis
    border: Floats  # (K, p + m, m): the last m columns of each root
    unknowns: Mapping[str, Floats] = field(default_factory=dict)  # (K, ...) each: what a part assumes
    unit: float = 1.0  # of the residuals in `squares`

    def __len__(self) -> int:
        return len(self.log_weight)

    @property
    def weights(self) -> Floats:
        """(K,): the parts' probabilities."""
        return shares(self.log_weight)

    @property
    def sigma(self) -> Floats:
        """(K,): each part's estimate of the noise."""
        return self.unit * np.sqrt(self.squares / self.df)

    @property
    def likeliest(self) -> int:
        """The heaviest part. Thinning gives many the same weight, and then it is the one that fits best."""
        return int(np.lexsort((self.squares, -self.log_weight))[0])

    def root(self, part: int) -> Floats:
        """(p + m, r + m): a root of one part's scale matrix, over sigma."""
        group, (_, p, r), m = self.group[part], self.axes.shape, self.border.shape[2]
        root = np.zeros((p + m, r + m))
        root[:p, :r], root[:, r:] = self.axes[group % len(self.axes)] * self.stretch[group], self.border[part]
        return root

    def take(self, parts: Ints) -> "Parts":
        """Some of the parts. One may be taken more than once."""
        groups, group = np.unique(self.group[parts], return_inverse=True)
        return replace(
            self,
            log_weight=self.log_weight[parts],
            coef=self.coef[parts],
            squares=self.squares[parts],
            group=group,
            axes=self.axes if len(self.axes) == 1 else self.axes[groups],
            stretch=self.stretch[groups],
            border=self.border[parts],
            unknowns={name: values[parts] for name, values in self.unknowns.items()},
        )

    def thinned(self, count: int) -> "Parts":
        """At most `count` parts that stand for all."""
        parts, log_weight = thin(self.log_weight, count)
        return replace(self.take(parts), log_weight=log_weight)

    def assuming(self, **unknowns: Floats) -> "Parts":
        """The parts, labelled with more of what they assume."""
        return replace(self, unknowns={**self.unknowns, **unknowns})

    def linear(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        """(K, N) each: N rows times the coefficients, as a location and a variance over sigma².

        The rows are `fixed` (1 or G, N, p) followed by `varying` (K, N, m).
        """
        p = fixed.shape[2]
        both = np.dstack([self.coef, self.border])
        forms = self._by_part(fixed) @ both[:, :p] + varying @ both[:, p:]
        variance = np.square(fixed @ self.axes) @ np.square(self.stretch)[..., None]
        return forms[..., 0], variance[self.group, :, 0] + np.square(forms[..., 1:]).sum(axis=2)

    def variances(self) -> Floats:
        """(K, p + m): the square of each coefficient's scale, over sigma²."""
        variances = np.square(self.border).sum(axis=2)
        variances[:, : self.axes.shape[1]] += np.matvec(np.square(self.axes), np.square(self.stretch))[self.group]
        return np.asarray(variances)

    def mixture(self, location: Floats, variance: Floats) -> Marginals:
        """(1, N): the mixture whose parts have this `location` and `variance` over sigma², (K, N) each."""
        scale = self.sigma[:, None] * np.sqrt(variance)
        return Marginals(self.weights[None], location.T[None], scale.T[None], np.full((1, 1), float(self.df)))

    def standardised(self, fixed: Floats, varying: Floats, y: Floats) -> Floats:
        """(K, r + m + 1, n): the columns times each root, and then the residuals. This is all that a scan needs.

        The columns are `fixed` (1 or G, p, n) and `varying` (K, m, n), and `y` is (1 or G, n).
        """
        p = fixed.shape[1]
        both = np.dstack([self.border, -self.coef]).swapaxes(1, 2)
        rest = both[..., :p] @ self._by_part(fixed)
        if varying.size:
            rest += both[..., p:] @ varying
        rest[:, -1] += self._by_part(y)
        along = self.stretch[self.group, :, None] * self._by_part(self.axes.swapaxes(1, 2) @ fixed)
        return np.concatenate([along, rest], axis=1)

    def bordered(self, cross: Floats, own: Floats) -> "Parts":
        """The parts with j more columns each, of flat prior, without going back to the rows.

        `cross` (K, r + m + 1, j) holds the new columns' products with `standardised`, and `own` (K, j, j) those with
        each other. The weights take no determinant from them: it would favour a column that is about to vanish.
        """
        (_, p, r), (count, size, m), j = self.axes.shape, self.border.shape, own.shape[1]
        squares = squares_left(self.squares, cross[..., None], own[..., None])[:, 0]
        along, toward = cross[:, :-1], cross[:, -1]
        left = np.where(np.isfinite(squares)[:, None, None], own - along.swapaxes(1, 2) @ along, np.eye(j))
        explained = self.border @ along[:, r:]
        explained[:, :p] += self._by_part(self.axes) @ (self.stretch[self.group, :, None] * along[:, :r])
        inverse = np.linalg.inv(np.linalg.cholesky(left)).swapaxes(1, 2)
        border, coef = np.zeros((count, size + j, m + j)), np.zeros((count, size + j))
        border[:, :size, :m], border[:, :size, m:], border[:, size:, m:] = self.border, -explained @ inverse, inverse
        coef[:, :size] = self.coef
        coef += np.matvec(border[..., m:], np.vecmat(toward, inverse))
        log_weight = self.log_weight - self.df / 2 * np.log(squares / self.squares)
        squares = np.minimum(squares, self.squares)
        return replace(self, log_weight=log_weight, coef=coef, squares=squares, border=border)

    def _by_part(self, by_group: Floats) -> Floats:
        return by_group if len(by_group) == 1 else by_group[self.group]


def joined(pieces: Sequence[Parts]) -> Parts:
    """The parts of all the pieces, whose weights are on one scale."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    offsets = np.cumsum([0, *(len(piece.stretch) for piece in pieces)])
    axes = [np.broadcast_to(piece.axes, (len(piece.stretch), *first.axes.shape[1:])) for piece in pieces]
    own = ("log_weight", "coef", "squares", "stretch", "border")
    arrays: dict[str, Any] = {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in own}
    return replace(
        first,
        **arrays,
        group=np.concatenate([piece.group + offset for piece, offset in zip(pieces, offsets, strict=False)]),
        axes=first.axes if all(piece.axes is first.axes for piece in pieces) else np.concatenate(axes),
        unknowns={name: np.concatenate([piece.unknowns[name] for piece in pieces]) for name in first.unknowns},
    )


def squares_left(squares: Floats, cross: Floats, own: Floats) -> Floats:
    """(K, M): what each of M choices of one or two more columns leaves of `squares` (K,).

    `cross` (K, any, j, M) and `own` (K, j, j, M) are as in `Parts.bordered`. Where the other columns already span a
    choice, the result is infinite, which gives it no weight.
    """

    def apart(i: int, j: int) -> Floats:
        return np.asarray(own[:, i, j] - np.einsum("kqm,kqm->km", cross[:, :-1, i], cross[:, :-1, j]))

    size = np.trace(own, axis1=1, axis2=2)
    least, toward = apart(0, 0), cross[:, -1, 0]
    with np.errstate(all="ignore"):
        gain = toward**2 / least
        if own.shape[1] == 2:
            shared = apart(0, 1)
            slope = shared / least
            second = apart(1, 1) - slope * shared
            gain += (cross[:, -1, 1] - slope * toward) ** 2 / second
            least = np.minimum(least, second)
        left = np.maximum(squares[:, None] - gain, ROUNDING * squares[:, None])
        return np.where(least > 1e3 * ROUNDING * size, left, np.inf)
