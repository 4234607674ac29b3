"""Joint draws of a state-space model's forecast errors."""

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, kernel
from posterity.runtime.lanes import LANES, load, root, store
from posterity.statespace.riccati import Motion, aligned, begin, follow, observe
from posterity.statespace.system import NEVER, SEEN, System, kinds_of, learn, workspace


def simulate(system: System, history: Floats, candidates: Ints, shocks: Floats, restarts: Bools = NEVER) -> Floats:
    """(N, H): joint draws of the forecast errors of the H rows after `history` (T,), of which only the gaps matter.

    Draw i is of candidate `candidates[i]`, and is made from the standard normals `shocks[i]`.
    A flat level needs a value in the history.
    """
    horizon = shocks.shape[1]
    kinds = np.append(kinds_of(history, restarts, system.flat), np.full(horizon, SEEN))
    loadings, draws = system.loadings_for(len(kinds)), np.empty(shocks.shape)
    lanes = _lanes(candidates)
    for group, (motion, start, noise) in enumerate(system.take(candidates[[own[0] for own in lanes]]).groups):
        some = lanes[group * LANES :][:LANES]
        paths = aligned(horizon, len(some[0]), LANES)
        for lane, own in enumerate(some):
            paths[:, : len(own), lane] = shocks[own].T
        _simulate(motion, start, noise, loadings, kinds, paths, *workspace(system, paths.shape[1]))
        for lane, own in enumerate(some):
            draws[own] = paths[:, : len(own), lane].T
    return draws


def _lanes(candidates: Ints) -> list[Ints]:
    """The draws that each lane takes, most first. They are of one candidate; a likely one gets several lanes."""
    most = -(-len(candidates) // (LANES + 2))
    runs = np.split(np.argsort(candidates, kind="stable"), np.bincount(candidates).cumsum())
    return sorted((run[start : start + most] for run in runs for start in range(0, len(run), most)), key=len)[::-1]


@kernel
def _simulate(
    motion: Motion, start: Floats, noise: Floats, loadings: Floats, kinds: Ints, paths: Floats,
    covariance: Floats, cross: Floats, gain: Floats, states: Floats,
) -> None:  # fmt: skip
    """Turn the shocks in `paths` (H, columns, 8) into values, each a prediction from those before plus a surprise."""
    size, origin = len(covariance), len(kinds) - len(paths)
    begin(covariance, start, motion)
    observe(covariance, loadings[0], 0, size, cross)
    for row in range(len(kinds)):
        deviation = root(load(cross, (size, 0)) + load(noise, (0,)))
        learn(covariance, cross, noise, kinds[row], motion, loadings, row, gain)
        if row >= origin:
            for c in range(len(states)):
                surprise = load(paths, (row - origin, c, 0)) * deviation
                store(paths, (row - origin, c, 0), load(states, (c, size, 0)) + surprise)
                store(states, (c, size, 0), surprise)
            follow(states, gain, motion, loadings[min(row + 1, len(kinds) - 1)])
