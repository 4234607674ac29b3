"""Whether and when a forecast first passes a limit, from its paths."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from posterity.distributions.uncertain import as_floats, median_and_tails
from posterity.errors import PosterityError
from posterity.execution.assembly import long_table
from posterity.execution.loop import Job, Run
from posterity.execution.sums import DRAWS, steady_paths
from posterity.runtime.compiled import Floats

DATES = ("median", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Limit:
    """A threshold for each series, to be passed strictly."""

    side: str  # "above" or "below"
    values: Floats  # (S,)

    @classmethod
    def of(cls, above: ArrayLike | None, below: ArrayLike | None, count: int) -> Limit:
        """The limit that the user gave for this many series, checked."""
        side, given = ("below", below) if above is None else ("above", above)
        if given is None or (above is not None and below is not None):
            raise PosterityError("Give one limit to pass: above= (--above) or below= (--below).")
        values = as_floats(side, given)
        if values.shape not in ((), (count,)) or not np.isfinite(values).all():
            raise PosterityError(f"{side}= is one finite number, or one for each series in the order of `keys`.")
        return cls(side, np.broadcast_to(values, count))


def chances(run: Run, horizon: int, limit: Limit) -> Floats:
    """(S, horizon): the chance of having passed the limit by each step."""
    passes = np.greater if limit.side == "above" else np.less

    def work(job: Job) -> Floats:
        passed, count = np.zeros((len(job.series), horizon)), 0
        for paths in steady_paths(job, horizon):
            beyond = passes(paths, limit.values[job.series, None, None])
            passed += np.logical_or.accumulate(beyond, axis=2).sum(axis=1)
            passed[np.isnan(paths[:, 0]).any(axis=1)] = np.nan
            count += paths.shape[1]
        return passed / count

    return run.gather(work, horizon, DRAWS * horizon)


def first_table(run: Run, by_step: Floats, level: float) -> pl.DataFrame:
    """keys, probability, median, lower, upper, from the `chances`. A time that lies past the horizon is null."""
    panel, horizon = run.panel, by_step.shape[1]
    reached = by_step[:, None] >= median_and_tails(level)[:, None] - 1e-12
    steps = np.empty(reached.shape[:2])
    for series in panel.chunks(horizon):
        block = panel.block(series, horizon)
        steps[series] = block.steps_at(block.lengths[:, None] + reached[series].argmax(axis=2))
    steps[~reached[..., -1]] = np.nan
    times = [panel.calendar.times(each).alias(name) for name, each in zip(DATES, steps.T.copy(), strict=True)]
    probability = pl.Series("probability", by_step[:, -1], nan_to_null=True)
    return long_table(panel, [(np.arange(len(panel)), [probability, *times])])
