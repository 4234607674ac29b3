"""Sums of a forecast's steps: in closed form, or else from paths."""

from collections.abc import Iterator

import numpy as np

from posterity.distributions.draws import Draws, SteadyGenerator
from posterity.distributions.mixture import Distributions
from posterity.execution.loop import Job
from posterity.runtime.compiled import Floats

DRAWS = 5_000  # a 95% bound is then off by about 1% of the interval's width, and 2% under the heaviest tails


_STEPS_AT_ONCE = 20_000_000


def sums_of(job: Job, weights: Floats) -> Distributions:
    """(S, G): sums of the steps ahead by `weights` (S, G, horizon), in closed form if the model has one.

    A step that is in no sum need have no forecast.
    """
    exact = job.estimate.total(job.block, weights)
    if exact is not None:
        return exact
    sums = []
    for paths in steady_paths(job, weights.shape[2]):
        paths.swapaxes(1, 2)[~weights.any(axis=1)] = 0
        sums.append(weights @ paths.swapaxes(1, 2))
    return Draws(np.concatenate(sums, axis=2))


def steady_paths(job: Job, horizon: int) -> Iterator[Floats]:
    """DRAWS paths that are the same on every run, in batches (S, some, horizon) of bounded size."""
    generators = [SteadyGenerator() for _ in job.series]
    batch = max(1, _STEPS_AT_ONCE // horizon)
    for done in range(0, DRAWS, batch):
        yield job.estimate.paths(job.block, horizon, min(batch, DRAWS - done), generators)
