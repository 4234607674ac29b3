"""From a block's columns to its series' components, in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from posterity import limits
from posterity.models.mixed.sample import NUMBERS_AT_ONCE, Sample
from posterity.models.mixed.search import GRID, Search, last_round, most_components
from posterity.models.mixed.structure import GIVEN, ColumnPriors, Structure, stray_prior
from posterity.panel.block import Block
from posterity.regression.basis import NO_ANCHOR, unshifted
from posterity.regression.batch import Posteriors, solve
from posterity.regression.design import LAG, OWN, Design
from posterity.regression.mixtures.autoregression import Observed
from posterity.regression.mixtures.components import Mixture
from posterity.regression.mixtures.scans import Histogram
from posterity.runtime.compiled import Bools, Floats, Ints, kernel
from posterity.runtime.gapped import ends_of
from posterity.terms import Columns, Model
from posterity.terms.unknowns import RIDGE

_FEWEST_DF = 2  # with one, every candidate for the noise is as good as any other
_SHORTEST_FOR_CYCLE = 6
_CYCLE_GRID = 2  # times the memory that a step takes otherwise


class Fits(NamedTuple):
    """What became of a block's series, each known by its place in it."""

    batches: list[Mixture]
    histograms: dict[int, Mapping[str, Histogram]]
    problems: dict[int, str]
    log_bayes_factor: Floats  # (S,): over the regression on the flat columns alone, with independent noise


def fit_block(model: Model, block: Block, columns: Columns, y: Floats) -> Fits:
    """Fit as many series at a time as memory allows. `y` (S, T) is transformed."""
    structure, priors, fits = (
        Structure.of(model),
        ColumnPriors.of(model, columns),
        Fits([], {}, {}, np.full(len(y), np.nan)),
    )
    if stray := stray_prior(model, columns):
        return fits._replace(problems=dict.fromkeys(range(len(y)), stray))
    proper, t, matrices = priors.proper, np.broadcast_to(block.t, y.shape), _matrices(structure, priors)
    spanned = f"In {model}, the other terms already span every change or cycle that could be tried. Remove some."
    for series in _batches(structure, matrices, len(proper), *y.shape):
        extra = dense(columns, y, series)[:, proper] if proper.any() else np.empty((len(series), 0, y.shape[1]))
        design, roots = flat_design(columns, ~proper, y, series), weight_roots(columns.design, y, series)
        own = np.where(np.isnan(extra).any(axis=1) | np.isnan(roots), np.nan, y[series])
        plain, rows = _least_squares(design, own)
        spans = t[series, rows.ends - 1] if structure.cycle else rows.ends
        refusals = _refusals(
            model, structure, plain, list(compress(columns.names, ~proper)), len(proper), matrices, spans
        )
        problems = {s: refusals.get(s, spanned) for s in range(len(series))}
        if len(rest := np.delete(np.arange(len(series)), list(refusals))):
            plain, fitted = plain.take(rest), series[rest]
            sample, to_user = _sample(plain, rows.take(rest), own[rest], t[fitted], roots[rest], extra[rest], priors)
            if found := Search(replace(sample, df=sample.df - structure.varying), structure).run():
                mixture, members = _in_user_units(found.mixture, to_user, plain, proper), found.mixture.members
                fits.batches.append(replace(mixture, series=fitted[mixture.series]))
                fits.histograms.update({int(fitted[s]): each for s, each in found.histograms.items()})
                df = plain.df[members]  # which is also the S that the flat columns leave of the sample's y
                fits.log_bayes_factor[fitted[members]] = found.log_evidence + df / 2 * np.log(df)
                for s in rest[members].tolist():
                    del problems[s]
        fits.problems.update({int(series[s]): why for s, why in problems.items()})
    return fits


def dense(columns: Columns, y: Floats, series: Ints) -> Floats:
    """(S, p, T): some series' columns, written out."""
    matrix = columns._replace(design=columns.design.take(series)).dense(y[series])
    return np.broadcast_to(matrix, (len(series), *matrix.shape[1:]))


def weight_roots(design: Design, y: Floats, series: Ints) -> Floats:
    """(S, T): the square roots of some series' weights."""
    return np.ones((len(series), y.shape[1])) if design.weights is None else np.sqrt(design.weights[series])


def flat_design(columns: Columns, flat: Bools, y: Floats, series: Ints) -> Design:
    """Some series' design of some of the columns.

    Lags are written out, so that a row of y can be left out by itself. So is a power that lacks a lower one.
    """
    design = columns.design.take(series)
    kind, index, power, own = design.kind.copy(), design.index.copy(), design.power.copy(), design.own
    lacks_lower = np.array([not flat[j + 1 - each : j].all() for j, each in enumerate(power.tolist())], np.bool_)
    if (written := flat & ((kind == LAG) | lacks_lower)).any():
        own = np.concatenate([own, dense(columns, y, series)[:, written]], axis=1)
        kind[written], index[written], power[written] = OWN, np.arange(design.own.shape[1], own.shape[1]), 1
    intercept = design.intercept and bool(flat[0])
    return Design(
        design.shared, own, kind[flat], index[flat], power[flat], design.rank[flat], intercept, design.weights
    )


def _matrices(structure: Structure, priors: ColumnPriors) -> int:
    """About how many candidates each need a factor of their own."""
    noise, axes = structure.noise, len(priors.shared) + int(GIVEN in priors.group)
    if noise is None and len(priors.shared) == axes <= 1:
        return 1
    return GRID * (axes + (noise.order + 4 * noise.white if noise else 0) + 1)


def _batches(structure: Structure, matrices: int, columns: int, count: int, length: int) -> list[Ints]:
    """Runs of the series. Each series takes room for its rows, for its components, and for their `matrices`."""
    matrices *= last_round(structure.noise.order, True) if structure.noise else 1
    components = int(most_components(length, structure)) if structure.varying else max(matrices, GRID)
    most = max(1, NUMBERS_AT_ONCE // ((columns + 4) * (length + components + matrices * columns)))
    return np.split(np.arange(count), range(most, count, most))


def _least_squares(design: Design, y: Floats) -> tuple[Posteriors, Observed]:
    """The plain fit, and the columns in its basis."""
    plain = solve(design, y)
    values = plain.rows(design, y, np.zeros(len(y), np.int64), y.shape[1])
    complete = y + values @ np.ones(values.shape[2])  # NaN wherever y or a column is
    return plain, Observed(values, ~np.isnan(complete), ends_of(complete))


def _refusals(
    model: Model,
    structure: Structure,
    plain: Posteriors,
    names: Sequence[str],
    columns: int,
    matrices: int,
    spans: Floats | Ints,
) -> dict[int, str]:
    """Why some series cannot be fitted, given the fit of their flat columns, and the steps that they span."""
    coefficients = np.where(plain.failed, len(names), plain.kept.sum(axis=1)) + structure.varying
    needed = np.maximum(coefficients + _FEWEST_DF, _SHORTEST_FOR_CYCLE if structure.cycle else 0)
    widest = int((limits.DESIGN_NUMBERS // 2 / matrices) ** 0.5)
    longest = limits.MIXED_NUMBERS // (columns + 3) // (_CYCLE_GRID if structure.cycle else 1)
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
                f"With {structure.noise or 'these priors'}, a model takes at most {widest:,} columns, "
                f"and this one has {columns:,}. Use fewer."
            )
        else:
            refusals[s] = (
                f"The series spans {spans[s]:,.0f} steps, and {model} takes at most {longest:,}. "
                "Use fewer columns, or a shorter or coarser series."
            )
    return refusals


def _sample(
    plain: Posteriors, rows: Observed, y: Floats, t: Floats, roots: Floats, extra: Floats, priors: ColumnPriors
) -> tuple[Sample, Floats]:
    """Orthonormal flat columns, standardised others, and what least squares leaves of `y`, where no digits cancel.

    `rows` has the flat columns in the basis of `plain`, and `extra` (S, q, T) the others. The second result (S, p, p)
    takes the sample's coefficients to the model's.
    """
    (count, length, flat), proper, p = rows.values.shape, priors.proper, len(priors.group)
    values, to_user = np.zeros((count, length, p + 1)), np.zeros((count, p, p))
    for s, end in enumerate(rows.ends.tolist()):  # one at a time, so that padding changes no digit
        basis = rows.values[s, :end]
        values[s, :end, :flat], values[s, :end, p] = basis @ plain.root[s], y[s, :end] - basis @ plain.basis_coef[s]
    if flat:
        to_user[:, ~proper, :flat] = unshifted(plain.root, plain.origin, plain.gram.power, plain.gram.anchor)
    unit = np.where(plain.sigma > 0, plain.sigma, np.inf)[:, None]
    values[..., p] /= unit
    to_user[:, ~proper] *= plain.kept[..., None]
    centred, group = plain.gram.anchor != NO_ANCHOR, priors.group[proper]
    centre, size = _moments(np.ascontiguousarray(extra), rows.seen, roots**2, centred)
    scale, medians = _scales(size, group, priors)
    values[..., flat:p] = ((extra - centre[..., None]) * scale[..., None]).mT
    to_user[:, proper, np.arange(flat, p)] = scale
    if centred:
        to_user[:, 0, flat:] = -centre * scale
    values *= roots[..., None]
    values[~rows.seen] = 0.0
    with np.errstate(all="ignore"):
        given = np.array([priors.mean[proper], priors.deviation[proper]]) / (scale * unit)[:, None]
    return Sample(t, roots, rows._replace(values=values), flat, group, medians, given, plain.df), to_user


def _scales(size: Floats, group: Ints, priors: ColumnPriors) -> tuple[Floats, Floats]:
    """What to multiply the columns of this `size` (S, q) by, and `Sample.medians`.

    A ridge's columns each get the size 1. Those of another shared prior keep their proportions, and have it together.
    A constant column is left out, unless its prior is given: the posterior is then that prior.
    """
    size, medians = np.where((size == 0) & (group == GIVEN), 1.0, size), np.tile(priors.sizes, (len(size), 1))
    for g, name in enumerate(priors.shared):
        own = size[:, group == g]
        if name == RIDGE:
            medians[:, g] /= np.sqrt(np.maximum((own > 0).sum(axis=1), 1))
        else:
            size[:, group == g] = np.hypot.reduce(own, axis=1, keepdims=True) * (own > 0)
    return 1 / np.where(size > 0, size, np.inf), medians


@kernel
def _moments(columns: Floats, seen: Bools, weights: Floats, centred: bool) -> Floats:
    """(2, S, q): the weighted mean of `columns` (S, q, T), or 0, and the root of the mean weighted square about it.

    That of a constant column is 0.
    """
    count, q, length = columns.shape
    moments = np.empty((2, count, q))
    for s in range(count):
        for j in range(q):
            rows, weight, centre, reach, squares = 0, 0.0, 0.0, 1e-300, 0.0
            for row in range(length):
                if seen[s, row]:  # a running mean, as a long sum would round a constant into a column that varies
                    rows, weight, reach = rows + 1, weight + weights[s, row], max(reach, abs(columns[s, j, row]))
                    centre += (columns[s, j, row] - centre) * (centred * weights[s, row] / weight)
            for row in range(length):
                squares += weights[s, row] * ((columns[s, j, row] - centre) / reach) ** 2 if seen[s, row] else 0.0
            varies = reach * np.sqrt(squares / weight) > 1e-14 * abs(centre)
            moments[0, s, j], moments[1, s, j] = centre, reach * np.sqrt(squares / rows) * varies
    return moments


def _in_user_units(mixture: Mixture, to_user: Floats, plain: Posteriors, proper: Bools) -> Mixture:
    """The mixture on the model's own columns, and in the units of y."""
    p, coef, border = to_user.shape[1], mixture.coef.copy(), mixture.border.copy()
    for s, own in mixture.by_series():
        coef[own, :p] = coef[own, :p] @ to_user[s].T
        for j in range(border.shape[2]):
            border[own, :p, j] = border[own, :p, j] @ to_user[s].T
    axes, unit = to_user[mixture.series[mixture.leaders]] @ mixture.axes, plain.sigma[mixture.series]
    coef *= unit[:, None]
    coef[:, np.flatnonzero(~proper)] += np.where(plain.kept, plain.coef, 0.0)[mixture.series]
    return replace(mixture, coef=coef, axes=axes, border=border, unit=unit)
