"""A forecast's paths, and the sums and peaks of its steps: in closed form, or else from paths."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from posterity.distributions.draws import Draws, SteadyGenerator
from posterity.distributions.mixture import Distributions
from posterity.execution.loop import Job, Run
from posterity.models.reconciled import make_joint
from posterity.panel.totals import Hierarchy
from posterity.runtime.compiled import Floats

DRAWS = 5_000  # a 95% bound is then off by about 1% of the interval's width, and 2% under the heaviest tails

_FEWEST_DRAWS = 600  # over the longest horizons, for about three times that error
_STEPS_DRAWN = 20_000_000  # in all of one series' paths, which sets their number in between
_STEPS_AT_ONCE = 3_000_000  # of one series: a model takes several arrays of this size to draw them
_NUMBERS_A_PATH = 20  # beside its steps, for its own draw of the model's unknowns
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
    if job.run.adds_up or job.run.estimator.is_adaptive:  # as the means of the draws would only roughly
        steps = job.estimate.forecast(job.block, weights.shape[2]).mean()
        means = np.where(weights != 0, weights * steps[:, None], 0).sum(axis=2)
    return Draws(np.concatenate(sums, axis=2), means)


def peaks_of(job: Job, weights: Floats, observed: Floats) -> Distributions:
    """(S, G): the greatest of the `observed` (S, G) and the steps ahead, in runs of them that `weights` marks."""
    starts, stops = weights.argmax(axis=2), weights.sum(axis=(1, 2)).astype(int)
    counts, peaks = weights.any(axis=2).sum(axis=1), []
    for paths in steady_paths(job, weights.shape[2]):
        peaks.append(np.full((*observed.shape, paths.shape[1]), np.nan))
        for s, count in enumerate(counts.tolist()):
            peaks[-1][s, :count] = np.maximum.reduceat(paths[s, :, : stops[s]], starts[s, :count], axis=1).T
    return Draws(np.maximum(np.concatenate(peaks, axis=2), observed[..., None]))


def paths_of(run: Run, horizon: int, count: int, seed: int) -> Floats:
    """(S, count, horizon). Paths that add up are made from a few hundred at least, if there is room for those."""
    panel, drawn = run.panel, count
    if panel.groupings:
        drawn = max(count, int(np.clip(_STEPS_DRAWN // (len(panel) * horizon), *_FEWEST_JOINT)))

    paths = np.empty((len(panel), drawn, horizon))

    def draw(job: Job) -> None:
        generators, done = [_generator(seed, panel.key(series)) for series in job.series.tolist()], 0
        for some in _batches(job, horizon, drawn, generators):
            paths[job.series, done : (done := done + some.shape[1])] = some

    list(run.each(draw, horizon, drawn * horizon))
    if panel.groupings:
        make_joint(Hierarchy(panel), paths, seed)
    return paths if drawn == count else paths[:, :count].copy()


def steady_paths(job: Job, horizon: int) -> Iterator[Floats]:
    """Up to DRAWS paths that are the same on every run, in batches (S, some, horizon) of bounded size."""
    count = int(np.clip(_STEPS_DRAWN // horizon, _FEWEST_DRAWS, DRAWS))
    return _batches(job, horizon, count, [SteadyGenerator() for _ in job.series])


def _batches(job: Job, horizon: int, count: int, generators: Sequence[np.random.Generator]) -> Iterator[Floats]:
    sample, batch = job.estimate.sampler(job.block, horizon), max(1, _STEPS_AT_ONCE // (horizon + _NUMBERS_A_PATH))
    for done in range(0, count, batch):
        yield sample(min(batch, count - done), generators)


def _generator(root: int, key: tuple[object, ...]) -> np.random.Generator:
    """A series' own stream. It follows from its keys, so not from its neighbours."""
    name = hashlib.blake2b(repr([str(each) for each in key]).encode(), digest_size=16).digest()
    return np.random.default_rng([root, int.from_bytes(name)])
