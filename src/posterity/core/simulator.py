"""Joint draws of a state-space model's forecast errors."""

import numpy as np

from posterity.core.compiled import Bools, Floats, Ints, kernel
from posterity.core.lanes import LANES, load, root, store
from posterity.core.riccati import Motion, begin, follow, observe
from posterity.core.system import NEVER, SEEN, System, kinds_of, learn, workspace


def simulate(system: System, history: Floats, candidates: Ints, shocks: Floats, restarts: Bools = NEVER) -> Floats:
    """(N, H): joint draws of the forecast errors of the H rows after `history` (T,), of which only the gaps matter.

    Draw i is of candidate `candidates[i]`, and is made from the standard normals `shocks[i]`.
    A flat level needs a value in the history.
    """
    horizon = shocks.shape[1]
    kinds = np.append(kinds_of(history, restarts, system.flat), np.full(horizon, SEEN))
    loadings, draws = system.loadings_for(len(kinds)), np.empty(shocks.shape)
    for group, (motion, start, noise) in enumerate(system.groups):
        # Each lane takes its own candidate's draws, so the columns are as many as the likeliest one has.
        (chosen,) = np.nonzero(candidates // LANES == group)
        if chosen.size:
            lane = candidates[chosen] % LANES
            column = (lane[:, None] == np.arange(LANES)).cumsum(axis=0)[np.arange(len(lane)), lane] - 1
            paths = np.zeros((horizon, column.max() + 1, LANES))
            paths[:, column, lane] = shocks[chosen].T
            _simulate(motion, start, noise, loadings, kinds, paths, *workspace(system, paths.shape[1]))
            draws[chosen] = paths[:, column, lane].T
    return draws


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
