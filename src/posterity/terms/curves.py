"""Smooth functions of time: trends and seasons."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posterity import limits
from posterity.calendars.parsing import Moment
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.runtime.compiled import Floats
from posterity.terms.arguments import Period, as_moment, as_period, several
from posterity.terms.columns import LEVEL_RANK, Column
from posterity.terms.model import Term, call_text

_LONGEST_FULL_SEASON = 24
_HARMONICS_OF_LONG_SEASON = 10


@dataclass(frozen=True, repr=False)
class Trend(Term):
    degree: int
    knots: tuple[Moment, ...] = ()
    once = True

    def columns(self, block: Block) -> Iterator[Column]:
        yield from powers("t", Column("t", block.t), self.degree)
        for knot in self.knots:
            yield Column(f"knot({knot})", np.maximum(steps_since(knot, block), 0), rank=LEVEL_RANK)

    @property
    def component(self) -> str:
        return "trend"

    def __str__(self) -> str:
        return call_text("trend", self.degree, knots=self.knots)


@dataclass(frozen=True, repr=False)
class Season(Term):
    period: Period
    harmonics: int | None = None

    def columns(self, block: Block) -> Iterator[Column]:
        period = period_in_steps(self.period, block)
        every = int(period / 2) if period <= _LONGEST_FULL_SEASON else _HARMONICS_OF_LONG_SEASON
        phase = block.calendar.month_phase(block.steps) if self.period == "month" and period > 3 else None
        turn = np.exp(2j * np.pi * (block.clock % period / period if phase is None else phase))
        wave = np.ones_like(turn)
        for k in range(1, (self.harmonics or max(every, 1)) + 1):
            wave = wave * turn
            # Whole steps cannot tell a frequency from its aliases, and see nothing of a sine at 0 or 1/2.
            frequency = round(abs(k / period - round(k / period)) if block.calendar.regular else k / period, 12)
            if frequency > 0:
                yield Column(f"{self.component}.cos{k}", wave.real, identity=("cos", frequency))
            if frequency > 0 and not (frequency == 0.5 and block.calendar.regular):
                yield Column(f"{self.component}.sin{k}", wave.imag, identity=("sin", frequency))

    @property
    def component(self) -> str:
        return f"season({self.period})"

    def __str__(self) -> str:
        return call_text("season", self.period, harmonics=self.harmonics)


def trend(degree: int = 1, knots: object = ()) -> Trend:
    """t, t², … up to `degree`, and a change of slope at each knot: a date, a value of a numeric time, or else t.

    Args:
        degree: The highest power of t.
        knots: The times at which the slope may change.
    """
    degree = limits.check_count("A trend's degree", degree, limits.DEGREE, least=0)
    return Trend(degree, tuple(dict.fromkeys(as_moment(knot) for knot in several(knots))))


def season(period: Period, harmonics: int | None = None) -> Season:
    """Cosines and sines of a period in steps, or of an "hour", "day", "week", "month" or "year".

    By default it has every harmonic up to a period of 24 steps, and 10 beyond.

    Args:
        period: A number of steps, or a unit of the calendar.
        harmonics: How many pairs of a cosine and a sine. More follow a sharper pattern.
    """
    if harmonics is not None:
        harmonics = limits.check_count("harmonics", harmonics, limits.MODEL_COLUMNS // 2)
    return Season(as_period(period), harmonics)


def sinusoid(period: Period) -> Season:
    """One cosine and one sine.

    Args:
        period: A number of steps, or a unit of the calendar.
    """
    return season(period, harmonics=1)


def powers(name: str, first: Column, degree: int) -> Iterator[Column]:
    """A column and its powers up to `degree`."""
    for power in range(1, degree + 1):
        yield first._replace(name=name if power == 1 else f"{name}^{power}", power=power)


def period_in_steps(period: Period, block: Block) -> float:
    """A period's length on the block's calendar."""
    if not isinstance(period, str):
        return period
    steps = block.calendar.period(period)
    if steps is None and block.calendar.period("week") is not None:
        raise PosterityError(f'The data is {block.calendar}, so its days differ in length; use season("week").')
    if steps is None:
        raise PosterityError(f'The period "{period}" needs dates; give the period in steps, like season(12).')
    if steps <= 1:
        article = "an" if period == "hour" else "a"
        raise PosterityError(
            f"The data is {block.calendar}, too coarse to show a season of {article} {period}; drop that term."
        )
    return steps


def steps_since(when: Moment, block: Block) -> Floats:
    """(1 or S, T): how long after a moment each row is. Among dates, a number that is no year is a value of t."""
    earliest_year = 1000 if (block.calendar.period("year") or 0) <= 1 else 1800
    if (
        isinstance(when, str)
        or earliest_year <= when <= 2200
        or not block.calendar.times(block.first).dtype.is_temporal()
    ):
        return block.steps - block.calendar.span(when)[0]
    return block.t - when
