"""The history with its gaps estimated."""

import numpy as np
import polars as pl

from posterity.distributions.uncertain import median_and_tails
from posterity.execution.assembly import Piece, long_table, timed_piece
from posterity.execution.loop import Job, Run


def filled(run: Run, level: float) -> pl.DataFrame:
    """keys, time, value, lower, upper, filled. A value that was fitted is its own bounds."""
    fractions = median_and_tails(level)

    def rows(job: Job) -> Piece:
        block = job.block
        shown = np.arange(block.values.shape[1]) < block.lengths[:, None]
        bands, gaps = np.repeat(block.values[..., None], 3, axis=2), shown & np.isnan(block.values)
        gaps[list(job.own_estimate.problems)] = False
        if gaps.any():
            places = np.argsort(~gaps, axis=1, kind="stable")[:, : gaps.sum(axis=1).max()]
            estimates = job.own_estimate.smoothed(block, places).quantile(fractions)
            bands[gaps] = estimates[np.take_along_axis(gaps, places, axis=1)]
        value, lower, upper = np.moveaxis(bands, -1, 0)
        is_filled = pl.Series((gaps & ~np.isnan(value))[shown])
        columns = {"value": value, "lower": lower, "upper": upper, "filled": is_filled}
        return timed_piece(run.panel, job, block.steps, columns, shown)

    return long_table(run.panel, run.each(rows))
