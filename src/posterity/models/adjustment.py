"""A series without its seasons and calendar effects."""

import numpy as np
lazy from scipy.signal import lfilter

from posterity.distributions.mixture import transform, untransform
from posterity.models.interface import Estimate, Estimator
from posterity.panel.block import Block
from posterity.regression.design import LAG
from posterity.runtime.compiled import Floats, Ints
from posterity.runtime.gapped import mean_of
from posterity.terms import Event, Holidays, Model, Season, Term
from posterity.terms.dated import WorkingDays
from posterity.terms.model import in_history

_FOUND = ("season", "calendar")  # how the components that an adaptive model finds for itself begin


def adjusted(estimator: Estimator, estimate: Estimate, block: Block, values: Floats) -> Floats:
    """(S, T): `values` less the effects of seasons, holidays and events, and as if with the usual working days."""
    model = estimator.model
    if estimator.is_adaptive:
        named = {term.component: term for term in model.terms if _is_calendar(term)}
        effects = np.zeros(values.shape)
        for name, band in estimate.components(block, 0.5).items():
            if name in named or name.startswith(_FOUND):
                effects += (
                    _centred(band[..., 0], block) if name in named and _counts_days(named[name]) else band[..., 0]
                )
        result = values - effects
    else:
        power = estimator.settings.written_power
        with np.errstate(all="ignore"):
            result = untransform(transform(values, power) - _calendar_effects(model, estimate, block), power)
    result[list(estimate.problems)] = np.nan
    return result


def _calendar_effects(model: Model, estimate: Estimate, block: Block) -> Floats:
    """(S, T), on the scale of the transform."""
    columns, medians = model.columns(block), np.nan_to_num(estimate.coefficients().quantile(0.5)[..., 0])
    coef, matrix = medians[:, [estimate.names.index(name) for name in columns.names]], columns.dense(block.values)
    effects = np.zeros(block.values.shape)
    for term in dict.fromkeys(term for term in columns.terms if term and _is_calendar(term)):
        own = np.array([each == term for each in columns.terms])
        effect = (coef[:, None, own] @ matrix[:, own])[:, 0]
        effects += _centred(effect, block) if _counts_days(term) else effect
    is_lag, is_calendar = columns.design.kind == LAG, [bool(term and _is_calendar(term)) for term in columns.terms]
    for s in range(len(block) if is_lag.any() else 0):
        own_rows = effects[s, : block.lengths[s]]
        span = np.nan_to_num(matrix[s % len(matrix), is_calendar, : len(own_rows)]).T
        own_rows[:] = _through_lags(np.nan_to_num(own_rows), span, columns.design.index[is_lag], coef[s, is_lag])
    return effects


def _through_lags(inputs: Floats, span: Floats, lags: Ints, coefficients: Floats) -> Floats:
    """(T,): the s with s[t] = inputs[t] + Σ coefficient · s[t − lag] that lies nearest the `span` (T, any).

    Beside lags, a season's columns move only the next step, and the lags carry that on. What a season settles
    into is again a sum of its columns, which tells how it must have started.
    """
    feedback = np.zeros(lags.max() + 1)
    feedback[0], feedback[lags] = 1, -coefficients
    responses = lfilter([1], feedback, np.vstack([inputs, np.eye(lags.max(), len(inputs))])).T  # and those of any start
    if not np.isfinite(responses).all():
        return np.full(len(inputs), np.nan)
    outside = responses - span @ np.linalg.lstsq(span, responses)[0]
    return np.asarray(responses[:, 0] - responses[:, 1:] @ np.linalg.lstsq(outside[:, 1:], outside[:, 0])[0])


def _is_calendar(term: Term) -> bool:
    return any(isinstance(each, Season | Holidays | Event | WorkingDays) for each in term.factors)


def _counts_days(term: Term) -> bool:
    return any(isinstance(each, WorkingDays) for each in term.factors)


def _centred(effect: Floats, block: Block) -> Floats:
    return effect - mean_of(np.where(in_history(block), effect, np.nan))[:, None]
