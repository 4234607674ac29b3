"""From a block's columns to each series' parts, in the user's units."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posterity import limits
from posterity.blocks import Block
from posterity.core.basis import shift
from posterity.core.batch import Posteriors, solve
from posterity.core.compiled import Bools, Floats
from posterity.core.design import LAG, OWN, Design
from posterity.estimation.mixed.regression import Sample
from posterity.estimation.mixed.search import GRID, Found, Search
from posterity.terms import Changepoint, Columns, Cycle, Model, Noise, Ridge
from posterity.terms.model import lagged

_FEWEST_DF = 2  # with one, every candidate for the noise is as good as any other
_SHORTEST_FOR_CYCLE = 6
_CYCLE_GRID = 2  # times the memory that a step takes otherwise


def fit_each(model: Model, block: Block, columns: Columns, y: Floats) -> Iterator[Found | str]:
    """Each series' posterior, or the reason that it has none. `y` (S, T) is transformed."""
    ridge = model.find(Ridge)
    shrunk = np.zeros(len(columns.names), np.bool_)
    shrunk[columns.spans[ridge] if ridge else slice(0)] = True
    design = _flat_design(columns.design, ~shrunk, y)
    names = [name for name, is_shrunk in zip(columns.names, shrunk, strict=True) if not is_shrunk]
    for s, length in enumerate(block.lengths.tolist()):
        own = y[s : s + 1, :length]
        extra = dense(columns, y, s)[shrunk, :length] if ridge else np.empty((0, length))
        own = np.where(np.isnan(extra).any(axis=0), np.nan, own)
        flat = design._replace(shared=design.shared[:, :length], own=design.own[s : s + 1, :, :length])
        plain = solve(flat, own)
        t = block.t[s % len(block.t), :length]
        yield _too_few(model, plain) or plain.problem(0, names) or _fit(model, plain, flat, own, t, extra, shrunk)


def dense(columns: Columns, y: Floats, series: int) -> Floats:
    """(p, T): one series' columns, written out."""
    own = columns.design._replace(own=columns.design.own[series : series + 1])
    matrix: Floats = columns._replace(design=own).dense(y[series : series + 1])[0]
    return matrix


def varying_count(model: Model) -> int:
    """How many of the model's columns depend on an unknown."""
    return 2 * bool(model.find(Cycle)) + bool(model.find(Changepoint))


def _flat_design(design: Design, flat: Bools, y: Floats) -> Design:
    """The design of some of the columns. Lags are written out, so that a row of y can be left out by itself."""
    kind, index, own = design.kind[flat], design.index[flat], design.own
    if (is_lag := kind == LAG).any():
        own = np.concatenate([own, np.stack([lagged(y, steps) for steps in index[is_lag].tolist()], axis=1)], axis=1)
        kind[is_lag], index[is_lag] = OWN, np.arange(design.own.shape[1], own.shape[1])
    return design._replace(own=own, kind=kind, index=index, power=design.power[flat], rank=design.rank[flat])


def _too_few(model: Model, plain: Posteriors) -> str | None:
    rows = int(plain.count[0])
    coefficients = (plain.kept.shape[1] if plain.failed[0] else int(plain.kept[0].sum())) + varying_count(model)
    needed = max(coefficients + _FEWEST_DF, _SHORTEST_FOR_CYCLE if model.find(Cycle) else 0)
    if rows >= needed:
        return None
    return f"Too few rows: {rows} usable for {model}. Give at least {needed} complete rows, or use a smaller model."


def _fit(
    model: Model, plain: Posteriors, flat: Design, y: Floats, t: Floats, extra: Floats, shrunk: Bools
) -> Found | str:
    """Mix over the unknowns, working on what least squares leaves of `y` (1, T), where no digits cancel."""
    kept, rows = plain.kept[0], plain.rows(flat, y, np.zeros(1, np.int64), len(t))[0].T
    residuals = y[0] - plain.basis_coef[0] @ rows
    seen, unit = ~np.isnan(residuals), float(plain.sigma[0])
    extra = extra.compress(seen, axis=1)
    centre = extra.mean(axis=1) if model.intercept else np.zeros(len(extra))
    size = np.hypot.reduce(extra - centre[:, None], axis=1) / np.sqrt(extra.shape[1])
    varies = size > 1e-14 * abs(centre)
    standard = (extra - centre[:, None])[varies] / size[varies, None]
    values = np.vstack([rows[kept].compress(seen, axis=1), standard, residuals[seen] / (unit or np.inf)])
    end = len(seen) - int(seen[::-1].argmax())
    sample = Sample(t[:end], seen[:end], values, int(kept.sum()), int(plain.df[0]) - varying_count(model))
    if problem := _too_large(model, sample):
        return problem
    found = Search(sample, model.find(Noise), model.find(Changepoint), bool(model.find(Cycle))).run()
    if found is None:
        return f"In {model}, the other terms already span every change or cycle that could be tried. Remove some."

    # The columns of `to_user` are the sample's columns, as combinations of the model's.
    places, p = np.flatnonzero(~shrunk), len(shrunk)
    uncentred = shift(np.eye(len(kept)), plain.origin[0], flat.power, plain.gram.anchor).T if len(kept) else np.eye(0)
    to_user = np.zeros((p, len(values) - 1))
    to_user[places, : sample.flat] = uncentred[:, kept]
    to_user[np.flatnonzero(shrunk)[varies], np.arange(sample.flat, len(values) - 1)] = 1 / size[varies]
    if model.intercept:
        to_user[0, sample.flat :] = -centre[varies] / size[varies]
    parts, fixed = found.parts, to_user.shape[1]
    coef = unit * np.hstack([parts.coef[:, :fixed] @ to_user.T, parts.coef[:, fixed:]])
    coef[:, places] += np.where(kept, plain.coef[0], 0.0)
    border = np.hstack([to_user @ parts.border[:, :fixed], parts.border[:, fixed:]])
    return found._replace(parts=replace(parts, coef=coef, axes=to_user @ parts.axes, border=border, unit=unit))


def _too_large(model: Model, sample: Sample) -> str | None:
    columns, noise = len(sample.values) - 1, model.find(Noise)
    if noise and GRID * (noise.order + 1) * columns**2 > limits.DESIGN_NUMBERS // 2:
        most = int((limits.DESIGN_NUMBERS // 2 / GRID / (noise.order + 1)) ** 0.5)
        return f"With {noise}, a model takes at most {most:,} columns, and this one has {columns:,}. Use fewer."
    most = limits.MIXED_NUMBERS // (columns + 3) // (_CYCLE_GRID if model.find(Cycle) else 1)
    if (span := sample.t[-1] if model.find(Cycle) else len(sample.t)) > most:
        return (
            f"The series spans {span:,.0f} steps, and {model} takes at most {most:,}. "
            "Use fewer columns, or a shorter or coarser series."
        )
    return None
