"""Terms with an unknown that is no coefficient. The posterior is a mixture over it."""

from dataclasses import dataclass
from typing import ClassVar

from posterity import limits
from posterity.errors import PosterityError
from posterity.terms.arguments import Period, as_period, several
from posterity.terms.model import Model, Term, call_text


@dataclass(frozen=True, repr=False)
class Auto(Term):
    periods: tuple[Period, ...] | None = None
    once, multiplies, is_auto = True, False, True

    def __str__(self) -> str:
        if self.periods == ():
            return "auto(period=1)"
        return call_text("auto", period=self.periods[0] if self.periods and len(self.periods) == 1 else self.periods)


@dataclass(frozen=True, repr=False)
class Unknown(Term):
    """A term that the posterior is mixed over."""

    once, multiplies = True, False

    @property
    def has_unknown(self) -> bool:
        return True


@dataclass(frozen=True, repr=False)
class Noise(Unknown):
    order: int = 1
    white: bool = False
    p_unit_root: ClassVar[float] = 0.2  # the prior probability that it is a random walk, or has one in it
    p_white: ClassVar[float] = 0.25  # that of white noise on top, where that is allowed

    def __str__(self) -> str:
        return f"noise(ar={self.order}{', white=True' if self.white else ''})"


@dataclass(frozen=True, repr=False)
class Cycle(Unknown):
    def __str__(self) -> str:
        return "cycle()"


@dataclass(frozen=True, repr=False)
class Changepoint(Unknown):
    kind: str = "slope"

    def __str__(self) -> str:
        return "changepoint()" if self.kind == "slope" else call_text("changepoint", self.kind)


@dataclass(frozen=True, repr=False)
class Ridge(Unknown):
    shrunk: Model

    @property
    def members(self) -> tuple[Term, ...]:
        return self.shrunk.terms

    @property
    def shared_prior(self) -> str:
        return RIDGE

    @property
    def component(self) -> str:
        return "ridge"

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        return self.shrunk.inputs

    def __str__(self) -> str:
        return f"ridge({self.shrunk})"


def auto(period: object = None) -> Auto:
    """The automatic forecaster. `period` gives its seasons, one or a list; 1 means none."""
    if period is None:
        return Auto()
    periods = tuple(dict.fromkeys(as_period(each) for each in several(period) if not each == 1))  # noqa: SIM201
    limits.check_count("The number of periods", len(periods), limits.SEASONS, least=0)
    return Auto(periods)


def noise(ar: int = 1, white: bool = False) -> Noise:
    """Errors that follow an autoregression of order `ar`, up to a random walk, perhaps with `white` noise on top."""
    return Noise(limits.check_count("The order of noise", ar, limits.NOISE_ORDER), bool(white))


def cycle() -> Cycle:
    """A sinusoid of unknown period, from 2 steps to half the series."""
    return Cycle()


def changepoint(kind: str = "slope") -> Changepoint:
    """A change of "slope" or of "level" at an unknown time.

    Args:
        kind: "slope" for a bend, or "level" for a jump.
    """
    if kind not in ("slope", "level"):
        raise PosterityError(f'A changepoint is one of "slope" or "level"; got {kind!r}.')
    return Changepoint(kind)


def ridge(terms: Term | Model | str) -> Ridge:
    """These terms, shrunk together by an amount that is integrated out.

    Args:
        terms: A sum of terms. Their columns are standardised for the prior, and reported in their own units.
    """
    shrunk = Model((Model() + terms).terms)  # without the 0 that Python's sum() starts from
    if not shrunk.terms:
        raise PosterityError("ridge() takes a sum of terms, like ridge(price + promo).")
    for term in shrunk.terms:
        if isinstance(term, Auto | Unknown):
            raise PosterityError(f"{term} cannot go inside ridge(); add it beside it.")
    return Ridge(shrunk)


STEP, PERIOD = "changepoint.step", "cycle.period"
RIDGE = "ridge"  # the name of its prior
