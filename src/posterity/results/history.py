"""The tables that describe a fit: its coefficients, its curve and its checks."""

from functools import lru_cache, partial

import numpy as np
import polars as pl

from posterity.core.compiled import Bools, Floats
from posterity.core.mixture import transform
from posterity.core.uncertain import median_and_tails
from posterity.estimation.checks import autocorrelation, ljung_box
from posterity.estimation.loop import Part, Run
from posterity.results.assembly import Piece, band, long_table, piece, row_each, timed_piece


def coefficients(run: Run, level: float) -> pl.DataFrame:
    """keys, term, estimate, stderr, lower, upper, p_positive."""
    return long_table(run.panel, run.each(partial(coefficient_rows, median_and_tails(level))))


def coefficient_rows(fractions: Floats, part: Part) -> Piece:
    """One block's share of that, with the estimate and the bounds at these three fractions."""
    posterior = part.estimate.coefficients()
    bands = band(posterior.quantile(fractions))
    shown = ~np.isnan(bands["estimate"])
    shown[list(part.estimate.problems)] = True
    terms = _tiled(tuple(part.estimate.names), len(shown))
    columns: dict[str, Floats | pl.Series] = {
        "term": terms if shown.all() else terms.filter(shown.ravel()),
        "estimate": bands.pop("estimate"),
        "stderr": posterior.spread(),
        **bands,
        "p_positive": 1 - posterior.cdf(0.0),
    }
    return piece(part.series, columns, shown)


def fitted(run: Run, horizon: int, level: float) -> pl.DataFrame:
    """keys, time, estimate, lower, upper."""

    def rows(part: Part) -> Piece:
        curve = band(part.estimate.curve(part.block, level))
        return timed_piece(run.panel, part, part.block.steps, curve, _rows_of(part, horizon))

    return long_table(run.panel, run.each(rows, horizon))


def components(run: Run, horizon: int, level: float) -> pl.DataFrame:
    """keys, time, component, estimate, lower, upper."""

    def rows(part: Part) -> list[Piece]:
        shown = _rows_of(part, horizon)
        return [
            timed_piece(run.panel, part, part.block.steps, {"component": _repeated(name, shown), **band(bands)}, shown)
            for name, bands in part.estimate.components(part.block, level).items()
        ]

    return long_table(run.panel, (each for pieces in run.each(rows, horizon) for each in pieces))


def design(run: Run) -> pl.DataFrame:
    """keys, time, and a column for each of the model's own. A lag is of the transformed values."""

    def rows(part: Part) -> Piece:
        columns, power = run.model.columns(part.block), run.settings.written_power
        with np.errstate(all="ignore"):
            matrix = columns.dense(transform(part.block.values, power))
        # A time that is named t is told from the trend's t.
        names = [f"{name} (column)" if name == run.panel.time else name for name in columns.names]
        named = dict(zip(names, matrix.swapaxes(0, 1), strict=True))
        return timed_piece(run.panel, part, part.block.steps, named, _rows_of(part, 0))

    return long_table(run.panel, run.each(rows))


def residuals(run: Run) -> pl.DataFrame:
    """keys, time, actual, residual, influence."""

    def rows(part: Part) -> Piece:
        block, estimate = part.block, part.estimate
        columns = {
            "actual": block.values,
            "residual": estimate.residuals(block),
            "influence": estimate.influence(block),
        }
        return timed_piece(run.panel, part, block.steps, columns, _rows_of(part, 0))

    return long_table(run.panel, run.each(rows))


def diagnostics(run: Run) -> pl.DataFrame:
    """keys, n, the model's own statistics, autocorrelation, p_ljung_box."""

    def rows(part: Part) -> Piece:
        errors = part.estimate.residuals(part.block)
        statistics = {
            "n": (~np.isnan(errors)).sum(axis=1),
            **part.estimate.statistics(part.block),
            "autocorrelation": autocorrelation(errors, 1)[:, 0],
            "p_ljung_box": ljung_box(errors),
        }
        return row_each(part.series, statistics)

    return long_table(run.panel, run.each(rows))


def _rows_of(part: Part, horizon: int) -> Bools:
    return np.arange(part.block.values.shape[1]) < part.block.lengths[:, None] + horizon


@lru_cache(maxsize=4)  # most blocks have as many series
def _tiled(names: tuple[str, ...], times: int) -> pl.Series:
    return pl.Series(names, dtype=pl.String)[np.tile(np.arange(len(names)), times)]


def _repeated(name: str, shown: Bools) -> pl.Series:
    return pl.Series([name]).new_from_index(0, int(shown.sum()))
