"""From a block's columns to its series' parts, in the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from posterity import limits
from posterity.blocks import Block
from posterity.core.autoregression import Rows
from posterity.core.basis import shift
from posterity.core.batch import Posteriors, solve
from posterity.core.compiled import Bools, Floats, Ints, kernel
from posterity.core.design import LAG, OWN, Design
from posterity.core.parts import Parts
from posterity.estimation.mixed.regression import NUMBERS_AT_ONCE, Sample
from posterity.estimation.mixed.search import GRID, PARTS, Found, Search
from posterity.terms import Changepoint, Columns, Cycle, Model, Noise, Ridge
from posterity.terms.model import lagged

_FEWEST_DF = 2  # with one, every candidate for the noise is as good as any other
_SHORTEST_FOR_CYCLE = 6
_CYCLE_GRID = 2  # times the memory that a step takes otherwise


def fit_batches(
    model: Model, block: Block, columns: Columns, y: Floats
) -> Iterator[tuple[Found | None, dict[int, str]]]:
    """The posteriors of a few series at a time, and why the others among them have none. `y` (S, T) is transformed."""
    ridge, noise, p = model.find(Ridge), model.find(Noise), len(columns.names)
    shrunk = np.zeros(p, np.bool_)
    shrunk[columns.spans[ridge] if ridge else slice(0)] = True
    design = _flat_design(columns.design, ~shrunk, y)
    names = [name for name, is_shrunk in zip(columns.names, shrunk, strict=True) if not is_shrunk]
    groups, t = GRID * (noise.order + 1 + 4 * noise.white) if noise else 1, np.broadcast_to(block.t, y.shape)
    most = max(1, NUMBERS_AT_ONCE // ((p + 4) * (y.shape[1] + PARTS + groups * p)))
    for start in range(0, len(y), most):
        series = np.arange(start, min(start + most, len(y)))
        extra = dense(columns, y, series)[:, shrunk] if ridge else np.empty((len(series), 0, y.shape[1]))
        own = np.where(np.isnan(extra).any(axis=1), np.nan, y[series])
        plain = solve(design.take(series), own)
        rows = plain.rows(design.take(series), own, np.zeros(len(series), np.int64), y.shape[1])
        seen = ~np.isnan(own + rows @ np.ones(len(names)))
        ends = y.shape[1] - seen[:, ::-1].argmax(axis=1)
        refused = _refusals(model, plain, names, p, t[series, ends - 1] if model.find(Cycle) else ends)
        problems, found = {start + s: why for s, why in refused.items()}, None
        if len(fit := np.setdiff1d(np.arange(len(series)), list(refused))):
            plain, series, given = plain.take(fit), series[fit], Rows(rows[fit], seen[fit], ends[fit])
            found = _fit(model, plain, given, own[fit], t[series], extra[fit], shrunk)
            found = found and Found(
                replace(found.parts, series=series[found.parts.series]),
                {int(series[s]): each for s, each in found.histograms.items()},
            )
            why = f"In {model}, the other terms already span every change or cycle that could be tried. Remove some."
            problems |= dict.fromkeys(np.setdiff1d(series, found.parts.members if found else []).tolist(), why)
        yield found, problems


def dense(columns: Columns, y: Floats, series: Ints) -> Floats:
    """(S, p, T): some series' columns, written out."""
    matrix = columns._replace(design=columns.design.take(series)).dense(y[series])
    return np.broadcast_to(matrix, (len(series), *matrix.shape[1:]))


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


def _refusals(model: Model, plain: Posteriors, names: Sequence[str], columns: int, spans: Floats) -> dict[int, str]:
    """Why some series cannot be fitted, given the fit of their flat columns, and the steps that they span."""
    noise, cycle = model.find(Noise), model.find(Cycle)
    coefficients = np.where(plain.failed, len(names), plain.kept.sum(axis=1)) + varying_count(model)
    needed = np.maximum(coefficients + _FEWEST_DF, _SHORTEST_FOR_CYCLE if cycle else 0)
    widest = int((limits.DESIGN_NUMBERS // 2 / GRID / (noise.order + 1)) ** 0.5) if noise else columns
    longest = limits.MIXED_NUMBERS // (columns + 3) // (_CYCLE_GRID if cycle else 1)
    refusals = {}
    for s in np.flatnonzero((plain.count < needed) | plain.failed | (columns > widest) | (spans > longest)).tolist():
        if plain.count[s] < needed[s]:
            refusals[s] = (
                f"Too few rows: {plain.count[s]} usable for {model}. "
                f"Give at least {needed[s]} complete rows, or use a smaller model."
            )
        elif problem := plain.problem(s, names):
            refusals[s] = problem
        elif columns > widest:
            refusals[s] = (
                f"With {noise}, a model takes at most {widest:,} columns, and this one has {columns:,}. Use fewer."
            )
        else:
            refusals[s] = (
                f"The series spans {spans[s]:,.0f} steps, and {model} takes at most {longest:,}. "
                "Use fewer columns, or a shorter or coarser series."
            )
    return refusals


def _fit(
    model: Model, plain: Posteriors, rows: Rows, y: Floats, t: Floats, extra: Floats, shrunk: Bools
) -> Found | None:
    """Mix over the unknowns, on orthonormal columns and on what least squares leaves of `y`, where no digits cancel.

    `rows` has the flat columns in the basis of `plain`, and `extra` (S, q, T) the ridge's.
    """
    (count, length, flat), p = rows.values.shape, len(shrunk)
    values, to_user = np.zeros((count, length, p + 1)), np.zeros((count, p, p))  # the sample's columns, as the model's
    for s, end in enumerate(rows.ends.tolist()):  # one at a time, so that padding changes no digit
        basis = rows.values[s, :end]
        values[s, :end, :flat], values[s, :end, p] = basis @ plain.root[s], y[s, :end] - basis @ plain.basis_coef[s]
        if flat:
            to_user[s, ~shrunk, :flat] = shift(plain.root[s].T, plain.origin[s], plain.gram.power, plain.gram.anchor).T
    values[..., p] /= np.where(plain.sigma > 0, plain.sigma, np.inf)[:, None]
    to_user[:, ~shrunk] *= plain.kept[..., None]
    centre, scale = _standardise(np.ascontiguousarray(extra), rows.seen, model.intercept, values, flat)
    to_user[:, shrunk, np.arange(flat, p)] = scale
    if model.intercept:
        to_user[:, 0, flat:] = -centre * scale
    values[~rows.seen] = 0.0
    df = plain.df - varying_count(model)
    sample = Sample(t, rows._replace(values=values), flat, np.count_nonzero(scale, axis=1), df)
    found = Search(sample, model.find(Noise), model.find(Changepoint), bool(model.find(Cycle))).run()
    offset = np.zeros((count, p + varying_count(model)))
    offset[:, np.flatnonzero(~shrunk)] = np.where(plain.kept, plain.coef, 0.0)
    return found and found._replace(parts=_in_user_units(found.parts, to_user, offset, plain.sigma))


@kernel
def _standardise(columns: Floats, seen: Bools, centred: bool, values: Floats, first: int) -> Floats:
    """Write `columns` (S, q, T) into `values` (S, T, any) from its column `first` on, less a centre and times a scale.

    Gives the two, (2, S, q). The scale of a constant column is 0.
    """
    count, q, length = columns.shape
    centres_and_scales = np.empty((2, count, q))
    for s in range(count):
        for j in range(q):
            rows, total, reach, squares = 0, 0.0, 1e-300, 0.0
            for row in range(length):
                if seen[s, row]:
                    rows, total, reach = rows + 1, total + columns[s, j, row], max(reach, abs(columns[s, j, row]))
            centre = total / rows if centred else 0.0
            for row in range(length):
                squares += ((columns[s, j, row] - centre) / reach) ** 2 if seen[s, row] else 0.0
            size = reach * np.sqrt(squares / rows)
            scale = 1 / size if size > 1e-14 * abs(centre) else 0.0
            for row in range(length):
                values[s, row, first + j] = (columns[s, j, row] - centre) * scale
            centres_and_scales[0, s, j], centres_and_scales[1, s, j] = centre, scale
    return centres_and_scales


def _in_user_units(parts: Parts, to_user: Floats, offset: Floats, unit: Floats) -> Parts:
    """The parts on the model's own columns. Each series has a map `to_user` (p, p), an `offset` and a `unit`."""
    p, coef, border = to_user.shape[1], parts.coef.copy(), parts.border.copy()
    for s, own in parts.by_series():
        coef[own, :p] = coef[own, :p] @ to_user[s].T
        for j in range(border.shape[2]):
            border[own, :p, j] = border[own, :p, j] @ to_user[s].T
    axes, unit = to_user[parts.series[parts.leaders]] @ parts.axes, unit[parts.series]
    return replace(parts, coef=unit[:, None] * coef + offset[parts.series], axes=axes, border=border, unit=unit)
