"""The past forecasts that a direct regression learns from. Leads that are alike form a band, and share coefficients."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from posterity.models.auto.direct.tracks import Cases
from posterity.runtime.compiled import Floats, Ints

_RATIO = 2.5  # of one band's lead to that of the one before
_STRIDES = np.array([0.6180339887, 0.7548776662, 0.5698402910])  # their multiples spread evenly over a cube
_HALF_LIFE = 120  # days, of the chance that an intraday origin is picked; for coarser data it is half the history
_ANY_HOUR = 0.35  # of the intraday origins; the others are near the present time of day


class Span(NamedTuple):
    """The steps of S series that are read, (S,) each."""

    starts: Ints
    ends: Ints  # past the last value


def band_leads(longest: int) -> Floats:
    """The leads at the middle of each band, up to the first that reaches `longest`."""
    return _RATIO ** np.arange(max(np.ceil(np.log(max(longest, 1)) / np.log(_RATIO)), 0) + 1)


def band_shares(leads: Ints, bands: int) -> Floats:
    """(bands, ...): how much each band counts at these leads. It is linear in the log of the lead."""
    place = np.minimum(np.log(leads) / np.log(_RATIO), bands - 1)
    return np.asarray(np.maximum(1 - abs(np.subtract.outer(np.arange(bands), place)), 0))


def past_cases(
    values: Floats, span: Span, leads: Floats, quotas: Ints, seeds: Ints, day: int, pooled: float = 1
) -> tuple[Cases, Ints]:
    """Up to `quotas` (S,) cases of each series in each band, and their bands. Later origins are picked more often.

    They come from an even sequence, which begins at a series' seed. `pooled` is the number of series like each.
    """
    lengths = span.ends - span.starts
    shortest, longest = np.ceil(leads / _RATIO**0.6).astype(int), np.maximum(leads * _RATIO**0.6, 1).astype(int)
    choices = longest - shortest + 1
    quotas = np.ceil(np.outer(quotas, np.clip(np.sqrt(4 * leads / day), 0.4, 1))).astype(int)  # near leads need fewer
    counts = np.minimum(quotas, lengths[:, None] * np.minimum(choices, 3)) * (2 * shortest < lengths[:, None])
    series, band = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(leads))
    number = np.arange(len(band)) - np.repeat(counts.cumsum() - counts.ravel(), counts.ravel())
    even = np.multiply.outer(_STRIDES, number + 0.5 + seeds[series] * 1009)
    even -= np.floor(even)
    length = lengths[series]
    lead = shortest[band] + (even[0] * choices[band]).astype(int)

    oldest = length - np.minimum(max(day, 2), length // 4)
    life = (_HALF_LIFE * day if day > 1 else np.maximum(length / 2, 30)) / np.log(2)
    age = lead - life * np.log1p(even[1] * np.expm1(-np.maximum(oldest - lead, 0) / life))
    if day > 1:
        width = np.maximum(day / 24, 500 * day / (length * pooled * np.sqrt(choices[band])))
        near = np.round(age / day) * day + width * ndtri(np.clip(even[2] / (1 - _ANY_HOUR), 1e-6, 1 - 1e-6))
        age = np.where((even[2] < 1 - _ANY_HOUR) & (width < day / 3), near.round(), age)
    origins = span.ends[series] - 1 - age.astype(int)
    cases = Cases(series, origins, origins + lead)
    (inside,) = np.nonzero((origins >= span.starts[series]) & (cases.targets < span.ends[series]))
    cases = cases.take(inside)
    (known,) = np.nonzero(~np.isnan(values[cases.series, cases.origins] + values[cases.series, cases.targets]))
    return cases.take(known), band[inside[known]]


def future_cases(span: Span, targets: Ints) -> Cases:
    """The forecasts of the steps `targets` (S, H) from each series' last value."""
    series = np.arange(len(targets)).repeat(targets.shape[1])
    origins = span.ends[series] - 1
    return Cases(series, origins, np.maximum(targets.ravel(), origins + 1))


def distinct_share(cases: Cases) -> float:
    """The share of the cases that have a target of their own. A target that is met twice is no more evidence."""
    targets = np.sort(cases.series * (cases.targets.max() + 1) + cases.targets)
    return (1 + np.count_nonzero(np.diff(targets))) / len(targets)
