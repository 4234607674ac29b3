"""Terms that read the data: other columns, and the series' own past."""

import keyword
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from posterity import limits
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.gapped import lagged, range_of
from posterity.terms.arguments import as_lags, several
from posterity.terms.columns import CONSTANT, LEVEL_RANK, Column
from posterity.terms.curves import powers
from posterity.terms.model import Fault, Term, call_text, in_history, product_of


@dataclass(frozen=True, repr=False)
class Covariate(Term):
    name: str
    lags: tuple[int, ...] = (0,)
    degree: int = 1
    function: Literal["log", "sqrt"] | None = None

    def columns(self, block: Block) -> Iterator[Column]:
        if self.is_categorical(block) and (self.degree > 1 or self.function):
            raise PosterityError(f"{self} needs numbers, but {self.name!r} holds text.")
        every = block.covariates[self.name]
        if self.function:
            every = getattr(np, self.function)(np.where(self._outside(every), np.nan, every))
        for steps in self.lags:
            name, values = self._label, every
            if steps:
                _need_grid(self, block)
                name, values = f"{name}.lag{steps}", lagged(values, steps)
            if not self.is_categorical(block):
                yield from powers(name, Column(name, values), self.degree)
            for code, level in enumerate(block.levels.get(self.name, ())):
                dummy = np.where(np.isnan(values), np.nan, values == code)
                yield Column(f"{name}[{level}]", dummy, rank=LEVEL_RANK, identity=CONSTANT if code == 0 else None)

    def is_categorical(self, block: Block) -> bool:
        return self.name in block.levels

    def faults(self, block: Block) -> Iterator[Fault]:
        need = "above zero" if self.function == "log" else "that are not negative"
        reason = f"but {self._label} needs values {need}. Mend it, or drop the {self.function}"
        for steps in self.lags if self.function and not self.is_categorical(block) else ():
            yield Fault(self.name, self._outside(lagged(block.covariates[self.name], steps)), reason, steps)

    @property
    def component(self) -> str:
        return self._label if self.lags == (0,) else str(self)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return tuple((self.name, steps) for steps in self.lags)

    @property
    def _label(self) -> str:
        return f"{self.function}({self.name})" if self.function else self.name

    def _outside(self, values: Floats) -> Bools:
        return values <= 0 if self.function == "log" else values < 0

    def __str__(self) -> str:
        bare = self.name.isidentifier() and self.name.isascii() and not keyword.iskeyword(self.name)
        text = self.name if bare else call_text("column", self.name)
        if self.function:
            text = f"{self.function}({text})"
        if self.lags != (0,):
            text = f"lag({text}, {self.lags[0] if len(self.lags) == 1 else list(self.lags)})"
        return text if self.degree == 1 else f"poly({text}, {self.degree})"


@dataclass(frozen=True, repr=False)
class Category(Term):
    """Dummies for the numbers in a column. Each series has the levels of its own history, and its least as baseline."""

    name: str

    def columns(self, block: Block) -> Iterator[Column]:
        values = block.covariates[self.name]
        for level in self._levels(values[in_history(block)]):
            yield self._dummy(values, level, True)

    def contrasts(self, block: Block) -> Iterator[Column]:
        values = block.covariates[self.name]
        history = np.where(in_history(block), values, np.nan)
        baseline = range_of(history + 0 * block.values)[0][:, None]
        for level in self._levels(history[history > range_of(history)[0][:, None]]):
            yield self._dummy(values, level, baseline != level)

    def is_categorical(self, block: Block) -> bool:
        if self.name in block.levels:
            raise PosterityError(f"{self.name!r} holds text, which is a category as it is; write {column(self.name)}.")
        return True

    def faults(self, block: Block) -> Iterator[Fault]:
        values, fitted = block.covariates[self.name], ~np.isnan(block.values)
        unseen = ~np.isnan(values) & ~in_history(block)
        for level in np.unique(values[unseen]):
            unseen &= ~((here := values == level) & (here & fitted).any(axis=1, keepdims=True))
        yield Fault(self.name, unseen, "a level that the history lacks, so its effect is unknown. Use one that it has")

    @property
    def component(self) -> str:
        return self.name

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return ((self.name, 0),)

    @property
    def reads_history(self) -> bool:
        return True

    def _levels(self, values: Floats) -> list[float]:
        levels = np.unique(values[~np.isnan(values)])
        if len(levels) > limits.MODEL_COLUMNS:
            raise PosterityError(
                f"{self} has {len(levels):,} levels, and each would be a column of the model; the limit is "
                f"{limits.MODEL_COLUMNS:,}. Group them, or use spline({column(self.name)})."
            )
        return list(levels.tolist())

    def _dummy(self, values: Floats, level: float, wanted: Bools | bool) -> Column:
        name = f"{self.name}[{repr(level + 0.0).removesuffix('.0')}]"
        return Column(name, 0 * values + ((values == level) & wanted), rank=LEVEL_RANK)

    def __str__(self) -> str:
        return f"category({column(self.name)})"


@dataclass(frozen=True, repr=False)
class Ar(Term):
    lags: tuple[int, ...]
    multiplies = False

    def columns(self, block: Block) -> Iterator[Column]:
        _need_grid(self, block)
        return (Column(f"ar{steps}", steps, identity=("ar", steps)) for steps in self.lags)

    @property
    def component(self) -> str:
        return "ar"

    def __str__(self) -> str:
        order = len(self.lags)
        return call_text("ar", order if self.lags == tuple(range(1, order + 1)) else self.lags)


def column(name: str | Covariate) -> Covariate:
    """A column of the data, by any name. Text becomes a dummy for each level after the first."""
    if isinstance(name, Covariate):
        return name
    if not isinstance(name, str) or not name or not name.isprintable():
        raise PosterityError(f'Expected the name of a column, like price or "unit price"; got {name!r}.')
    return Covariate(name)


def lag(name: str | Covariate, steps: int | Iterable[int] = 1) -> Covariate:
    """A column as it was `steps` earlier, or at each of several such lags.

    Args:
        name: The column, or its log or square root.
        steps: How many steps back, or a list of such numbers.
    """
    covariate = column(name)
    if covariate.lags != (0,):
        raise PosterityError(f"{covariate} is lagged already; give one lag with all the steps.")
    return replace(covariate, lags=as_lags(several(steps)))


def poly(name: str | Covariate, degree: int) -> Covariate:
    """A column and its powers up to `degree`.

    Args:
        name: The column, or its lag, log or square root.
        degree: The highest power.
    """
    return replace(column(name), degree=limits.check_count("A polynomial's degree", degree, limits.DEGREE))


def log(name: str | Covariate) -> Covariate:
    """The natural logarithm of a column, whose values must be above zero.

    Args:
        name: The column.
    """
    return _under("log", name)


def sqrt(name: str | Covariate) -> Covariate:
    """The square root of a column, whose values must not be negative.

    Args:
        name: The column.
    """
    return _under("sqrt", name)


def category(name: str | Covariate) -> Category:
    """A dummy for each number in a column after the least.

    Args:
        name: The column.
    """
    covariate = column(name)
    if covariate != Covariate(covariate.name):
        raise PosterityError(f"category() takes a plain column, like category(store); got {covariate}.")
    return Category(covariate.name)


def interaction(first: Term | str, second: Term | str, /, *more: Term | str) -> Term:
    """The products of these terms' columns, which model text writes as a:b. Text names a column.

    Args:
        first, second, more: Terms, or the names of columns.
    """
    return product_of(each if isinstance(each, Term) else column(each) for each in (first, second, *more))


def ar(lags: int | Iterable[int] = 1) -> Ar:
    """The series' last `lags` values, or its values at just the listed lags."""
    if isinstance(lags, Iterable):
        steps = as_lags(lags)
        limits.check_count("The number of lags in ar", len(steps), limits.LAGS)
        return Ar(steps)
    return Ar(tuple(range(1, limits.check_count("The order of ar", lags, limits.LAGS) + 1)))


def _under(function: Literal["log", "sqrt"], name: str | Covariate) -> Covariate:
    covariate = column(name)
    if covariate.function or covariate.degree > 1:
        raise PosterityError(f"{function}() takes a column or its lag, like {function}(price); got {covariate}.")
    return replace(covariate, function=function)


def _need_grid(term: Term, block: Block) -> None:
    if not block.calendar.regular:
        raise PosterityError(
            f"{term} needs evenly spaced times, because a lag is a number of steps, and these times are on no grid. "
            "Drop the term, or give the grid with freq= (--freq)."
        )
