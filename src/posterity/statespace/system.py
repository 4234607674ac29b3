"""State-space models of errors with unit scale, and the kinds of row that they meet."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, inlined
from posterity.runtime.lanes import LANES, load, store
from posterity.statespace.riccati import Motion, advance, aligned, in_lanes

GAP, SEEN, RESTART = 0, 1, 2  # what a row is
NEVER: Bools = np.zeros((), np.bool_)


@dataclass(frozen=True)
class System:
    """K candidates, of m states. Row t is `loadings[t]` @ state + noise.

    From one row to the next, each link in turn adds some of its source to its target. Then every state decays, and
    takes a shock. A state with no link is an AR(1), or at decay 1 a random walk.
    """

    links: Ints  # (n, 2): each one's target and source
    amounts: Floats  # (K, n)
    decay: Floats  # (K, m), above 0 for a source
    shocks: Floats  # (K, m): their variances
    start: Floats  # (K, m + n): at row 0, each state's variance and then the covariance of each link's two
    noise: Floats  # (K,): the variance of white noise, which may be 0
    loadings: Floats  # (T or more, m)
    flat: bool = False  # whether state 0 is a level, of loading 1, with a flat prior: the first value only sets it

    def __len__(self) -> int:
        return len(self.noise)

    def take(self, candidates: Ints) -> System:
        """The system of some of these candidates."""
        own = "amounts", "decay", "shocks", "start", "noise"
        return replace(self, **{name: getattr(self, name)[candidates] for name in own})

    def loadings_for(self, rows: int) -> Floats:
        """The loadings as kernels take them, which check no index."""
        if len(self.loadings) < rows:
            raise IndexError(f"{len(self.loadings)} rows of loadings for {rows} rows of values")
        return np.require(self.loadings, float, ["C", "W"])

    @cached_property
    def groups(self) -> list[tuple[Motion, Floats, Floats]]:
        """The motion, the start and the noise of each eight candidates, as the kernels take them."""
        links = self.links.astype(np.uint64)
        arrays = map(in_lanes, (self.amounts, self.decay, self.shocks, self.start, self.noise[:, None]))
        return [(Motion(links, *moves), start, noise[0]) for *moves, start, noise in zip(*arrays, strict=True)]


def kinds_of(values: Floats, restarts: Bools, flat: bool) -> Ints:
    """GAP, SEEN or RESTART for each of `values` (..., T). A `flat` level starts at the first."""
    known = ~np.isnan(values)
    first = flat & (np.arange(values.shape[-1]) == known.argmax(axis=-1, keepdims=True))
    kinds: Ints = np.add(known, known & (restarts | first), dtype=np.int64, order="C")
    return kinds


def workspace(system: System, columns: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Room for a kernel's covariance, two vectors, and the states of some columns."""
    size = system.loadings.shape[1]
    vectors = aligned(2 + columns, size + 1, LANES)
    return aligned(size, size, LANES), vectors[0], vectors[1], vectors[2:]


@inlined
def learn(
    covariance: Floats, cross: Floats, noise: Floats, kind: int, motion: Motion, loadings: Floats, row: int,
    gain: Floats,
) -> None:  # fmt: skip
    """`advance` past a row of any kind."""
    if kind == RESTART:  # the level becomes this value less everything else in it
        for i in range(len(covariance)):
            store(covariance, (i, 0, 0), load(covariance, (i, 0, 0)) - load(cross, (i, 0)))
        rest = load(cross, (len(covariance), 0)) + load(noise, (0,)) - load(cross, (0, 0))
        store(covariance, (0, 0, 0), load(covariance, (0, 0, 0)) + rest)
    advance(covariance, cross, noise, kind == SEEN, motion, loadings[min(row + 1, len(loadings) - 1)], gain)
    if kind == RESTART:
        store(gain, (0, 0), 1.0)
