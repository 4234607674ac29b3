"""The tables that describe a fit: its coefficients, its curve and its checks."""

from functools import lru_cache, partial

import numpy as np
import polars as pl

from posterity.distributions.mixture import transform
from posterity.distributions.uncertain import median_and_tails
from posterity.execution.assembly import Piece, band, long_table, piece, row_each, timed_piece
from posterity.execution.loop import Job, Run
from posterity.models import adjustment
from posterity.models.diagnostics import autocorrelation, ljung_box
from posterity.runtime.compiled import Bools, Floats


def coefficients(run: Run, level: float) -> pl.DataFrame:
    """keys, term, estimate, stderr, lower, upper, p_positive."""
    return long_table(run.panel, run.each(partial(coefficient_rows, median_and_tails(level))))


def coefficient_rows(fractions: Floats, job: Job) -> Piece:
    """One block's share of that, with the estimate and the bounds at these three fractions."""
    posterior = job.estimate.coefficients()
    bands = band(posterior.quantile(fractions))
    shown = ~np.isnan(bands["estimate"])
    shown[list(job.estimate.problems)] = True
    terms = _tiled(tuple(job.estimate.names), len(shown))
    columns: dict[str, Floats | pl.Series] = {
        "term": terms if shown.all() else terms.filter(shown.ravel()),
        "estimate": bands.pop("estimate"),
        "stderr": posterior.spread(),
        **bands,
        "p_positive": 1 - posterior.cdf(0.0),
    }
    return piece(job.series, columns, shown)


def fitted(run: Run, horizon: int, level: float) -> pl.DataFrame:
    """keys, time, estimate, lower, upper."""

    def rows(job: Job) -> Piece:
        curve = band(job.estimate.curve(job.block, level))
        return timed_piece(run.panel, job, job.block.steps, curve, _rows_of(job, horizon))

    return long_table(run.panel, run.each(rows, horizon))


def components(run: Run, horizon: int, level: float) -> pl.DataFrame:
    """keys, time, component, estimate, lower, upper."""

    def rows(job: Job) -> list[Piece]:
        shown = _rows_of(job, horizon)
        return [
            timed_piece(run.panel, job, job.block.steps, {"component": _repeated(name, shown), **band(bands)}, shown)
            for name, bands in job.estimate.components(job.block, level).items()
        ]

    return long_table(run.panel, (each for pieces in run.each(rows, horizon) for each in pieces))


def design(run: Run) -> pl.DataFrame:
    """keys, time, and a column for each of the model's own. A lag is of the transformed values."""

    def rows(job: Job) -> Piece:
        columns, power = run.model.columns(job.block), run.settings.written_power
        with np.errstate(all="ignore"):
            matrix = columns.dense(transform(job.block.values, power))
        # A time that is named t is told from the trend's t.
        names = [f"{name} (column)" if name == run.panel.time else name for name in columns.names]
        named = dict(zip(names, matrix.swapaxes(0, 1), strict=True))
        return timed_piece(run.panel, job, job.block.steps, named, _rows_of(job, 0))

    return long_table(run.panel, run.each(rows))


def residuals(run: Run) -> pl.DataFrame:
    """keys, time, actual, residual, influence."""

    def rows(job: Job) -> Piece:
        block, estimate = job.block, job.estimate
        columns = {
            "actual": block.values,
            "residual": estimate.residuals(block),
            "influence": estimate.influence(block),
        }
        return timed_piece(run.panel, job, block.steps, columns, _rows_of(job, 0))

    return long_table(run.panel, run.each(rows))


def adjusted(run: Run) -> pl.DataFrame:
    """keys, time, actual, adjusted."""

    def rows(job: Job) -> Piece:
        values = run.panel.block(job.series, excluding=False).values  # what was left out of the fit has seasons too
        columns = {"actual": values, "adjusted": adjustment.adjusted(run.estimator, job.estimate, job.block, values)}
        return timed_piece(run.panel, job, job.block.steps, columns, _rows_of(job, 0))

    return long_table(run.panel, run.each(rows))


def diagnostics(run: Run) -> pl.DataFrame:
    """keys, n, the model's own statistics, autocorrelation, p_ljung_box."""

    def rows(job: Job) -> Piece:
        errors = job.estimate.residuals(job.block)
        statistics = {
            "n": (~np.isnan(errors)).sum(axis=1),
            **job.estimate.statistics(job.block),
            "autocorrelation": autocorrelation(errors, 1)[:, 0],
            "p_ljung_box": ljung_box(errors),
        }
        return row_each(job.series, statistics)

    return long_table(run.panel, run.each(rows))


def _rows_of(job: Job, horizon: int) -> Bools:
    return np.arange(job.block.values.shape[1]) < job.block.lengths[:, None] + horizon


@lru_cache(maxsize=4)  # most blocks have as many series
def _tiled(names: tuple[str, ...], times: int) -> pl.Series:
    return pl.Series(names, dtype=pl.String)[np.tile(np.arange(len(names)), times)]


def _repeated(name: str, shown: Bools) -> pl.Series:
    return pl.Series([name]).new_from_index(0, int(shown.sum()))
