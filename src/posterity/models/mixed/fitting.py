"""From a block's columns to its series' parts, in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from posterity import limits
from posterity.models.mixed.regression import NUMBERS_AT_ONCE, Sample
from posterity.models.mixed.search import GRID, Found, Search, most_parts
from posterity.panel.block import Block
from posterity.regression.basis import shift
from posterity.regression.batch import Posteriors, solve
from posterity.regression.design import LAG, OWN, Design
from posterity.regression.mixtures.autoregression import Rows
from posterity.regression.mixtures.components import Parts
from posterity.regression.mixtures.scans import Histogram
from posterity.runtime.compiled import Bools, Floats, Ints, kernel
from posterity.runtime.gapped import ends_of
from posterity.terms import Changepoint, Columns, Cycle, Model, Noise, Ridge
from posterity.terms.model import lagged

_FEWEST_DF = 2  # with one, every candidate for the noise is as good as any other
_SHORTEST_FOR_CYCLE = 6
_CYCLE_GRID = 2  # times the memory that a step takes otherwise


class Fits(NamedTuple):
    """What became of a block's series, each known by its place in it."""

    batches: list[Parts]
    histograms: dict[int, Mapping[str, Histogram]]
    problems: dict[int, str]


def fit_block(model: Model, block: Block, columns: Columns, y: Floats) -> Fits:
    """Fit as many series at a time as memory allows. `y` (S, T) is transformed."""
    ridge, shrunk = model.find(Ridge), np.zeros(len(columns.names), np.bool_)
    shrunk[columns.spans[ridge] if ridge else slice(0)] = True
    design, t, fits = _flat_design(columns.design, ~shrunk, y), np.broadcast_to(block.t, y.shape), Fits([], {}, {})
    spanned = f"In {model}, the other terms already span every change or cycle that could be tried. Remove some."
    for series in _batches(model, len(shrunk), *y.shape):
        extra = dense(columns, y, series)[:, shrunk] if ridge else np.empty((len(series), 0, y.shape[1]))
        own = np.where(np.isnan(extra).any(axis=1), np.nan, y[series])
        plain, rows = _least_squares(design.take(series), own)
        spans = t[series, rows.ends - 1] if model.find(Cycle) else rows.ends
        refusals = _refusals(model, plain, list(compress(columns.names, ~shrunk)), len(shrunk), spans)
        problems = {s: refusals.get(s, spanned) for s in range(len(series))}
        if len(rest := np.delete(np.arange(len(series)), list(refusals))):
            found = _fit(model, plain.take(rest), rows.take(rest), own[rest], t[series[rest]], extra[rest], shrunk)
            if found:
                fits.batches.append(replace(found.parts, series=series[rest][found.parts.series]))
                fits.histograms.update({int(series[rest[s]]): each for s, each in found.histograms.items()})
                for s in rest[found.parts.members].tolist():
                    del problems[s]
        fits.problems.update({int(series[s]): why for s, why in problems.items()})
    return fits


def dense(columns: Columns, y: Floats, series: Ints) -> Floats:
    """(S, p, T): some series' columns, written out."""
    matrix = columns._replace(design=columns.design.take(series)).dense(y[series])
    return np.broadcast_to(matrix, (len(series), *matrix.shape[1:]))


def varying_count(model: Model) -> int:
    """How many of the model's columns depend on an unknown."""
    return 2 * bool(model.find(Cycle)) + bool(model.find(Changepoint))


def _batches(model: Model, columns: int, count: int, length: int) -> list[Ints]:
    """Runs of the series. Each series takes room for its rows, for its parts, and for a matrix for each noise."""
    noise = model.find(Noise)
    matrices = GRID * (noise.order + 1 + 4 * noise.white) if noise else 1
    parts = int(most_parts(length)) if varying_count(model) else max(matrices, GRID)
    most = max(1, NUMBERS_AT_ONCE // ((columns + 4) * (length + parts + matrices * columns)))
    return np.split(np.arange(count), range(most, count, most))


def _least_squares(design: Design, y: Floats) -> tuple[Posteriors, Rows]:
    """The plain fit, and the columns in its basis."""
    plain = solve(design, y)
    values = plain.rows(design, y, np.zeros(len(y), np.int64), y.shape[1])
    complete = y + values @ np.ones(values.shape[2])  # NaN wherever y or a column is
    return plain, Rows(values, ~np.isnan(complete), ends_of(complete))


def _flat_design(design: Design, flat: Bools, y: Floats) -> Design:
    """The design of some of the columns. Lags are written out, so that a row of y can be left out by itself."""
    kind, index, own = design.kind[flat], design.index[flat], design.own
    if (is_lag := kind == LAG).any():
        own = np.concatenate([own, np.stack([lagged(y, steps) for steps in index[is_lag].tolist()], axis=1)], axis=1)
        kind[is_lag], index[is_lag] = OWN, np.arange(design.own.shape[1], own.shape[1])
    return design._replace(own=own, kind=kind, index=index, power=design.power[flat], rank=design.rank[flat])


def _refusals(
    model: Model, plain: Posteriors, names: Sequence[str], columns: int, spans: Floats | Ints
) -> dict[int, str]:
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
            rows, centre, reach, squares = 0, 0.0, 1e-300, 0.0
            for row in range(length):
                if seen[s, row]:  # a running mean, as a long sum would round a constant into a column that varies
                    rows, reach = rows + 1, max(reach, abs(columns[s, j, row]))
                    centre += (columns[s, j, row] - centre) * (centred / rows)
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
