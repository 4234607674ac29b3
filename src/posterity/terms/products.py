"""Products of terms: a:b, and a*b, which is a + b + a:b."""

from collections.abc import Sequence
from dataclasses import dataclass

from posterity import limits
from posterity.errors import PosterityError
from posterity.terms.covariates import Ar, column
from posterity.terms.model import Term
from posterity.terms.unknowns import Auto, Changepoint, Cycle, Noise, Ridge

_MOST_FACTORS = 6


@dataclass(frozen=True, repr=False)
class Product(Term):
    """`Model.columns` multiplies its factors' columns, since a category's coding depends on the other terms."""

    multiplied: tuple[Term, ...]

    @property
    def factors(self) -> tuple[Term, ...]:
        return self.multiplied

    @property
    def component(self) -> str:
        return ":".join(factor.component for factor in self.factors)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return tuple(read for factor in self.factors for read in factor.inputs)

    def __str__(self) -> str:
        return ":".join(map(str, self.factors))


def interaction(first: Term | str, second: Term | str, /, *more: Term | str) -> Term:
    """The products of these terms' columns, which model text writes as a:b. Text names a column."""
    terms = (each if isinstance(each, Term) else column(each) for each in (first, second, *more))
    factors = tuple(dict.fromkeys(factor for term in terms for factor in term.factors))
    for factor in factors:
        if isinstance(factor, Ar | Auto | Noise | Cycle | Changepoint | Ridge):
            raise PosterityError(f"{factor} cannot be multiplied by another term; add it beside them.")
    limits.check_count("The number of terms in a product", len(factors), _MOST_FACTORS)
    return Product(factors) if len(factors) > 1 else factors[0]


def multiplied(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    """The terms of (a + b + …):(c + d + …)."""
    limits.check_count("The number of products", len(left) * len(right), limits.MODEL_COLUMNS)
    return [interaction(first, second) for first in left for second in right]


def crossed(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    """The terms of (a + b + …) * (c + d + …)."""
    return list(dict.fromkeys([*left, *right, *multiplied(left, right)]))
