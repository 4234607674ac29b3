"""Terms that read the data: other columns, and the series' own past."""

import keyword
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from posterity import limits
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.terms.arguments import as_lags, several
from posterity.terms.curves import powers
from posterity.terms.model import CONSTANT, LEVEL_RANK, Column, Term, call_text, lagged


@dataclass(frozen=True, repr=False)
class Covariate(Term):
    name: str
    lags: tuple[int, ...] = (0,)
    degree: int = 1

    def columns(self, block: Block) -> Iterator[Column]:
        for steps in self.lags:
            name, values = self.name, block.covariates[self.name]
            if steps:
                _need_grid(self, block)
                name, values = f"{name}.lag{steps}", lagged(values, steps)
            if self.name not in block.levels:
                yield from powers(name, Column(name, values), self.degree)
                continue
            if self.degree > 1:
                raise PosterityError(f"{self} needs numbers, but {self.name!r} holds text.")
            for code, level in enumerate(block.levels[self.name]):
                dummy = np.where(np.isnan(values), np.nan, values == code)
                yield Column(f"{name}[{level}]", dummy, rank=LEVEL_RANK, identity=CONSTANT if code == 0 else None)

    @property
    def component(self) -> str:
        return self.name if self.lags == (0,) else str(self)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return tuple((self.name, steps) for steps in self.lags)

    def __str__(self) -> str:
        bare = self.name.isidentifier() and self.name.isascii() and not keyword.iskeyword(self.name)
        text = self.name if bare else call_text("column", self.name)
        if self.lags != (0,):
            text = f"lag({text}, {self.lags[0] if len(self.lags) == 1 else list(self.lags)})"
        return text if self.degree == 1 else f"poly({text}, {self.degree})"


@dataclass(frozen=True, repr=False)
class Ar(Term):
    lags: tuple[int, ...]

    def columns(self, block: Block) -> Iterator[Column]:
        _need_grid(self, block)
        return (Column(f"ar{steps}", steps, identity=("ar", steps)) for steps in self.lags)

    @property
    def component(self) -> str:
        return "ar"

    def __str__(self) -> str:
        order = len(self.lags)
        return call_text("ar", order if self.lags == tuple(range(1, order + 1)) else self.lags)


def column(name: "str | Covariate") -> Covariate:
    """A column of the data, by any name. Text becomes a dummy for each level after the first."""
    if isinstance(name, Covariate):
        return name
    if not isinstance(name, str) or not name or not name.isprintable():
        raise PosterityError(f'Expected the name of a column, like price or "unit price"; got {name!r}.')
    return Covariate(name)


def lag(name: str | Covariate, steps: int | Iterable[int] = 1) -> Covariate:
    """A column as it was `steps` earlier, or at each of several such lags."""
    covariate = column(name)
    if covariate.lags != (0,):
        raise PosterityError(f"{covariate} is lagged already; give one lag with all the steps.")
    return replace(covariate, lags=as_lags(several(steps)))


def poly(name: str | Covariate, degree: int) -> Covariate:
    """A column and its powers up to `degree`."""
    return replace(column(name), degree=limits.check_count("A polynomial's degree", degree, limits.DEGREE))


def ar(lags: int | Iterable[int] = 1) -> Ar:
    """The series' last `lags` values, or its values at just the listed lags."""
    if isinstance(lags, Iterable):
        return Ar(as_lags(lags))
    return Ar(tuple(range(1, limits.check_count("The order of ar", lags, limits.MODEL_COLUMNS) + 1)))


def _need_grid(term: Term, block: Block) -> None:
    if not block.calendar.regular:
        raise PosterityError(
            f"{term} needs evenly spaced times, because a lag is a number of steps, and these times are on no grid. "
            "Drop the term, or give the grid with freq= (--freq)."
        )
