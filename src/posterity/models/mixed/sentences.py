"""What a summary says of a change, a cycle, a ridge and the noise."""

from collections.abc import Iterator, Mapping

import numpy as np

from posterity import limits
from posterity.distributions.piecewise import Piecewise
from posterity.distributions.uncertain import median_and_tails, tails
from posterity.models.misfit import Misfit
from posterity.panel.block import Block
from posterity.regression.mixed_posterior import MixedPosterior
from posterity.regression.mixtures.components import Mixture
from posterity.runtime.compiled import Floats
from posterity.runtime.text import count_text, number_text, percent_text, scale_text, time_text
from posterity.terms import Changepoint, Noise

_LEVEL = 0.95
_NAMED = 5  # the most columns that a sentence lists


def change(term: Changepoint, step: Piecewise, posterior: MixedPosterior, block: Block, power: float) -> Iterator[str]:
    """When the block's one series changed, and by how much."""
    low, high = step.quantile(tails(_LEVEL))
    best, first, last = map(time_text, block.calendar.times(block.first[0] - 1 + np.array([step.mode, low, high])))
    row = posterior.names.index(f"changepoint.{term.kind}")
    size, least, most = posterior.quantile(median_and_tails(_LEVEL))[row]
    when = "and hardly at any other time" if low == high else f"and with 95% probability from {first} to {last}"
    yield (
        f"The {term.kind} most probably changed at {best}, {when}. It {'fell' if size < 0 else 'rose'} by "
        f"{number_text(abs(size))}{' a step' * (term.kind == 'slope')}{scale_text(power)} "
        f"(95%: {number_text(least)} to {number_text(most)})."
    )
    if high - low > (step.highs[-1] - step.lows[0]) / 2 or least <= 0 <= most:
        yield "The model assumes one change, but the data do not single one out: there may be several, or none."


def cycle(period: Piecewise, heights: Floats, weights: Floats, block: Block, power: float) -> Iterator[str]:
    """How long the cycle of the block's one series is, and how high, given its `heights` (K,) in the components."""
    median, low, high = period.quantile(median_and_tails(_LEVEL))
    digits = int(np.clip(2 + np.log10(median / max(high - low, 1e-12)), 3, 10))
    height = np.quantile(heights, 0.5, weights=weights, method="inverted_cdf")
    yield (
        f"The cycle is {number_text(median, digits)} steps long{_in_calendar_units(median, block)}, and with 95% "
        f"probability {number_text(low, digits)} to {number_text(high, digits)}. "
        f"It swings about {number_text(height, 3)} each way{scale_text(power)}."
    )
    if (1 / low - 1 / high) * block.lengths[0] > 2:  # wider than any one peak
        yield "The model assumes one cycle, but no single period stands out: there may be several, or none."


def ridge(columns: Mapping[str, Floats], posterior: MixedPosterior) -> Iterator[str]:
    """Which of the shrunk `columns` matter, by their effect for one standard deviation."""
    names = [name for name in columns if name in posterior.names]
    rows = [posterior.names.index(name) for name in names]
    median, low, high = posterior.quantile(median_and_tails(_LEVEL))[rows].T
    effect = median * [np.nanstd(columns[name]) for name in names]
    clear = [j for j in np.argsort(-abs(effect), kind="stable").tolist() if low[j] > 0 or high[j] < 0]
    count = f"the {count_text(len(columns), 'column')} in the ridge"
    if not clear:
        yield f"None of {count} has a clear effect: each 95% interval holds zero."
        return
    listed = ", ".join(f"{names[j]} ({'+' * int(effect[j] > 0)}{number_text(effect[j], 3)})" for j in clear[:_NAMED])
    order = "largest are" if len(clear) > _NAMED else "order is"
    yield (
        f"Of {count}, {len(clear):,} {'has' if len(clear) == 1 else 'have'} a 95% interval that leaves out zero. "
        f"By the effect of one standard deviation, the {order}: {listed}."
    )


def noise(term: Noise, mixture: Mixture, misfit: Misfit) -> Iterator[str]:
    """How the noise persists, and whether the residuals show more that the model misses."""
    (first,), (walk,) = persistence(mixture)
    (white,) = mixture.mean(mixture.unknowns["white"] > 0)
    on_top = f" It has white noise on top with probability {percent_text(white)}." if term.white else ""
    yield (
        f"The noise has autocorrelation {first:z.2f} at lag 1, and wanders like a random walk with probability "
        f"{percent_text(walk)}.{on_top} The intervals allow for that."
    )
    if not misfit.block.calendar.regular:
        yield "The times are on no grid, so the noise is taken to carry from each row to the next, however far apart."
    if misfit.is_autocorrelated:
        higher = f"noise(ar={term.order + 1}), or " if term.order < limits.NOISE_ORDER else ""
        yield f"The residuals are still autocorrelated. Try {higher}a season that the model lacks."


def persistence(mixture: Mixture) -> tuple[Floats, Floats]:
    """(S,) each: the mean autocorrelation at lag 1, under any white noise, and the probability of a random walk."""
    first = mixture.unknowns["partials"][:, 0]
    return mixture.mean(first), mixture.mean(first == 1)


def _in_calendar_units(steps: float, block: Block) -> str:
    """A length in the largest unit of the calendar that it fills, unless that unit is the step."""
    for unit in ("year", "day"):
        if (period := block.calendar.period(unit)) and (steps >= period or period < 1):
            return "" if abs(period - 1) < 1e-9 else f" ({number_text(steps / period)} {unit}s)"
    return ""
