"""How one series' residuals depart from independent normal noise of one size, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr

from posterity.models.diagnostics import LJUNG_BOX_LAGS, SIGNIFICANT, autocorrelation, ljung_box
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats, Ints
from posterity.terms import Ar, Model, Season, ar, noise
from posterity.terms.curves import period_in_steps

_RARE = 0.007  # for each test of size and shape, so that together they doubt about one sound model in a hundred
_FEWEST = 20  # residuals for those tests
_UNEVEN = 1.3  # a smaller ratio of sizes hardly moves an interval
_HEAVY = 1.03  # likewise, of the standard deviation over the mean size, against a normal's
_PHASES = 12  # the most that a season is cut into
_LONGEST_SUGGESTED_LAG = 24
_UNITS = ("day", "week", "year")


@dataclass(frozen=True, eq=False)
class Misfit:
    """The checks of a block's one series. Each allows for the others, so that a fault is not given the wrong name."""

    model: Model
    block: Block
    residuals: Floats  # (T,)
    power: float

    @cached_property
    def is_autocorrelated(self) -> bool:
        """Ljung and Box's test assumes noise of one size. Where it is not, a test that allows for that must agree."""
        if not ljung_box(self.residuals[None])[0] < SIGNIFICANT:
            return False
        if not [*self._uneven(self.residuals)]:
            return True
        errors = np.nan_to_num(self.residuals - np.nanmean(self.residuals))
        products = [errors[lag:] * errors[:-lag] for lag in range(1, LJUNG_BOX_LAGS + 1)]
        terms = [each.sum() ** 2 / squares for each in products if (squares := each @ each)]
        return bool(chdtrc(len(terms), sum(terms)) < SIGNIFICANT)

    def size_and_shape(self) -> list[str]:
        """Sentences on noise whose size changes, or whose tails are heavy."""
        if not self.is_autocorrelated:
            return [*self._uneven(self.residuals)]
        # A pattern that the model misses has sizes of its own. What lag 1 leaves of it can still show growth.
        errors = self.residuals.copy()
        errors[1:] -= np.nan_to_num(autocorrelation(errors[None], 1)[0, 0]) * self.residuals[:-1]
        (rows,) = np.nonzero(np.isfinite(errors[1:]))
        return [*self._growth(rows + 1, np.abs(errors[rows + 1]))[0]] if len(rows) >= _FEWEST else []

    def autocorrelation(self) -> Iterator[str]:
        """Doubt a model whose residuals are not independent, and name a better one."""
        if not self.is_autocorrelated:
            return
        p, correlations = (
            ljung_box(self.residuals[None])[0],
            autocorrelation(self.residuals[None], _LONGEST_SUGGESTED_LAG)[0],
        )
        lag = int(np.nanargmax(np.abs(correlations))) + 1
        use = "Use" if self.block.calendar.regular else "Put the times on a grid with freq=, and use"
        yield (
            f"The residuals are autocorrelated ({correlations[lag - 1]:.2f} at lag {lag}; Ljung-Box p "
            f"{'< 0.001' if p < 0.001 else f'= {p:.3f}'}), so the intervals cannot be trusted. "
            f"{use} {_better_models(self.model, lag)}."
        )

    def _uneven(self, errors: Floats) -> Iterator[str]:
        """Each test is of the sizes |e| that are left once those before it have been divided out."""
        (rows,) = np.nonzero(np.isfinite(errors))
        sizes = np.abs(errors[rows])
        if np.count_nonzero(sizes > 1e-9) < _FEWEST:
            return
        rows, sizes = rows[sizes > 1e-9], sizes[sizes > 1e-9]  # a row with a column to itself has no residual
        sentences, sizes = self._growth(rows, sizes)
        yield from sentences
        for name, period in self._periods(len(errors)).items():
            phases = min(round(period), _PHASES)
            phase = ((self.block.clock[0, rows] + 1e-6) % period / period * phases).astype(np.int64)
            p, typical = _differ(sizes, phase)
            if p < _RARE and (ratio := typical.max() / typical.min()) > _UNEVEN:
                (time,) = self.block.times_text(0, rows[typical == typical.max()][-1:])
                yield (
                    f"The variance is seasonal: at one time of the {name}, as at {time}, the noise is "
                    f"{ratio:.1f} times as large as at another, so the intervals are too narrow there and too wide "
                    "elsewhere. Give each row's precision with weights=."
                )
                sizes = sizes / typical
        # For normal noise the standard deviation is √(π/2) mean sizes.
        excess = np.sqrt(np.mean(sizes**2) * 2 / np.pi) / sizes.mean()
        if excess > _HEAVY and ndtr(-np.log(excess) * np.sqrt(len(sizes) / _log_ratio_variance(len(sizes)))) < _RARE:
            (time,), farthest = (
                self.block.times_text(0, rows[[sizes.argmax()]]),
                sizes.max() / np.sqrt(np.mean(sizes**2)),
            )
            yield (
                f"The residuals have heavy tails: the largest, at {time}, is {farthest:.1f} standard deviations out. "
                "So the intervals are too wide for most values and too narrow for the extremes. Leave out what will "
                "not recur with exclude=, or use auto(), which allows for wild values."
            )

    def _growth(self, rows: Ints, sizes: Floats) -> tuple[list[str], Floats]:
        """A sentence if the size follows the time or the level, and the sizes without that."""
        values, count = self.block.values[0], len(rows)
        level = np.convolve(np.pad(values[rows], 2, "reflect"), [1, 1, 0, 1, 1], "valid")  # not the row's own noise
        orders = [np.arange(count), level.argsort(kind="stable").argsort()]
        scores = [
            np.corrcoef(np.sqrt(sizes), order)[0, 1] * np.sqrt(count) if np.ptp(sizes) else 0.0 for order in orders
        ]
        by_level = int(2 * ndtr(-abs(scores[0])) >= _RARE)
        order = orders[by_level]
        first, last = (sizes[third].mean() for third in (order < count / 3, order >= 2 * count / 3))
        if not 2 * ndtr(-abs(scores[by_level])) < _RARE or not 0 < _UNEVEN * min(first, last) < max(first, last):
            return [], sizes
        takes_log = self.power == 1 and scores[1] > 2 and bool(np.nanmin(values) > 0)
        remedy = 'Fit on the scale of the log with transform="log", or give' if takes_log else "Give"
        how, where = ("with the level", "highest") if by_level else ("over time", "latest")
        change = f"grows {how}" if last > first else f"shrinks {how}"
        sentence = (
            f"The variance {change}: in the {where} third of the values the noise is {last / first:.2g} times as large "
            f"as in the {'lowest' if by_level else 'earliest'}, so the intervals are too "
            f"{'narrow' if last > first else 'wide'} there. {remedy} each row's precision with weights=."
        )
        return [sentence], sizes / _differ(sizes, order * min(count // 10, 8) // count)[1]

    def _periods(self, length: int) -> dict[str, float]:
        """The calendar's seasons and the model's, if the history has three of them."""
        periods = {unit: self.block.calendar.period(unit) or 0 for unit in _UNITS}
        for term in self.model.factors:
            if isinstance(term, Season) and (steps := period_in_steps(term.period, self.block)) not in periods.values():
                periods[f"season of {steps:g} steps"] = steps
        return {name: steps for name, steps in periods.items() if 2 <= steps <= length / 3}


def _differ(sizes: Floats, groups: Ints) -> tuple[float, Floats]:
    """The p-value of an analysis of variance of √size, which is nearly normal; and each row's group's mean size."""
    groups, roots = np.unique(groups, return_inverse=True)[1], np.sqrt(sizes)
    counts = np.bincount(groups)
    means, between, within = (np.bincount(groups, roots) / counts)[groups], len(counts) - 1, len(sizes) - len(counts)
    with np.errstate(all="ignore"):
        ratio = np.sum((means - roots.mean()) ** 2) / between / (np.sum((roots - means) ** 2) / within)
    return float(fdtrc(between, within, ratio)), (np.bincount(groups, sizes) / counts)[groups]


def _log_ratio_variance(count: int) -> float:
    """n times the variance of log(deviation / mean size): (π − 3) / 2, and more for few values, where it is skewed."""
    return float((np.pi - 3) / 2 * (1 + 2 / np.sqrt(count)))


def _better_models(model: Model, lag: int) -> str:
    """What to use when the residuals are most correlated at `lag`."""
    lags = {each for term in model.terms if isinstance(term, Ar) for each in term.lags}
    others = replace(model, terms=tuple(term for term in model.terms if not isinstance(term, Ar)))
    if lags:
        return f'"{others + ar(sorted({*lags, max(lags) + 1 if lag in lags else lag}))}" or "auto()"'
    return f'"{model + noise(ar=1)}" for the effects, or "{model + ar(sorted({1, lag}))}" or "auto()" to forecast'
