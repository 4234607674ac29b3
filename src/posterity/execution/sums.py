"""A forecast's paths, and sums of its steps: in closed form, or else from paths."""

import hashlib
from collections.abc import Iterator

import numpy as np

from posterity.distributions.draws import Draws, SteadyGenerator
from posterity.distributions.mixture import Distributions
from posterity.execution.loop import Job, Run
from posterity.models.reconciled import make_joint
from posterity.panel.totals import Hierarchy
from posterity.runtime.compiled import Floats

DRAWS = 5_000  # a 95% bound is then off by about 1% of the interval's width, and 2% under the heaviest tails


_STEPS_AT_ONCE = 20_000_000
_FEWEST_JOINT = (24, 400)  # for the largest panels, and for small ones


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
    means = None
    if job.run.adds_up:  # as the means of the draws would only roughly
        steps = job.estimate.forecast(job.block, weights.shape[2]).mean()
        means = np.where(weights != 0, weights * steps[:, None], 0).sum(axis=2)
    return Draws(np.concatenate(sums, axis=2), means)


def paths_of(run: Run, horizon: int, count: int, seed: int) -> Floats:
    """(S, count, horizon). Paths that add up are made from a few hundred at least, if there is room for those."""
    panel, drawn = run.panel, count
    if panel.groupings:
        drawn = max(count, int(np.clip(_STEPS_AT_ONCE // (len(panel) * horizon), *_FEWEST_JOINT)))

    def draw(job: Job) -> Floats:
        generators = [_generator(seed, panel.key(series)) for series in job.series.tolist()]
        return job.estimate.paths(job.block, horizon, drawn, generators)

    paths = run.gather(draw, horizon, drawn * horizon)
    if panel.groupings:
        make_joint(Hierarchy(panel), paths, seed)
    return paths if drawn == count else paths[:, :count].copy()


def steady_paths(job: Job, horizon: int) -> Iterator[Floats]:
    """DRAWS paths that are the same on every run, in batches (S, some, horizon) of bounded size."""
    generators = [SteadyGenerator() for _ in job.series]
    batch = max(1, _STEPS_AT_ONCE // horizon)
    for done in range(0, DRAWS, batch):
        yield job.estimate.paths(job.block, horizon, min(batch, DRAWS - done), generators)


def _generator(root: int, key: tuple[object, ...]) -> np.random.Generator:
    """A series' own stream. It follows from its keys, so not from its neighbours."""
    name = hashlib.blake2b(repr([str(each) for each in key]).encode(), digest_size=16).digest()
    return np.random.default_rng([root, int.from_bytes(name)])
