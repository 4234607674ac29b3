"""What a model leaves unknown beside its coefficients, and which coefficients have which prior."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from posterity.errors import PosterityError
from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.text import listed
from posterity.terms import Ar, Changepoint, Columns, Cycle, Model, Noise

FLAT, GIVEN = -2, -1  # the groups of the columns that have a flat prior, and one from prior=


@dataclass(frozen=True)
class Structure:
    """The terms that change the errors' covariance, or whose columns depend on an unknown."""

    noise: Noise | None = None
    change: Changepoint | None = None
    cycle: Cycle | None = None

    @classmethod
    def of(cls, model: Model) -> Structure:
        """Refuses the combinations that cannot be fitted."""
        noise, change, cycle, lags = model.find(Noise), model.find(Changepoint), model.find(Cycle), model.find(Ar)
        if noise and lags:
            raise PosterityError(
                f"{lags} and {noise} are two accounts of the same persistence, and cannot be told apart. "
                "Keep ar() to forecast from the lags, or noise(), with a higher order if need be, to measure effects."
            )
        if noise and noise.white and (change or cycle):
            raise PosterityError(
                f"{change or cycle} does not go with white=True. "
                f"Use noise(ar={noise.order + 1}), which is much like it."
            )
        return cls(noise, change, cycle)

    @property
    def varying(self) -> int:
        """How many columns depend on an unknown."""
        return 2 * bool(self.cycle) + bool(self.change)

    @property
    def is_simple(self) -> bool:
        """Whether a few hundred components can stand for all, as they cannot for several kinds of unknown at once."""
        return (self.noise.order if self.noise else 0) + bool(self.change) + bool(self.cycle) <= 1

    @property
    def bends(self) -> bool:
        """Whether there is a change, and it is one of slope."""
        return self.change is not None and self.change.kind == "slope"


class ColumnPriors(NamedTuple):
    """The priors of a model's p columns."""

    group: Ints  # (p,): FLAT, GIVEN, or the place in `shared` of a prior whose scale is unknown
    shared: tuple[str, ...]
    sizes: Floats  # of each of those, as `Column.size`
    mean: Floats  # (p,): of the GIVEN ones
    deviation: Floats  # (p,)

    @classmethod
    def of(cls, model: Model, columns: Columns) -> ColumnPriors:
        """prior= names a coefficient, or a term for all of its columns. It overrides a shared prior."""
        given, places = np.full((len(columns.names), 2), np.nan), prior_places(columns)
        for name in sorted(model.prior.keys() & places.keys(), key=lambda name: name in columns.names):
            given[places[name]] = model.prior[name]
        is_free = np.isnan(given[:, 0])
        shared = tuple(dict.fromkeys(name for name, free in zip(columns.shrunk, is_free, strict=True) if name and free))
        group = [shared.index(name) if name in shared else FLAT for name in columns.shrunk]
        sizes = np.array([columns.sizes[name] for name in shared])
        return cls(np.where(is_free, np.array(group, np.int64), GIVEN), shared, sizes, *given.T)

    @property
    def proper(self) -> Bools:
        """(p,): the columns whose prior is not flat."""
        return np.asarray(self.group != FLAT)


def stray_prior(model: Model, columns: Columns) -> str | None:
    """A message, if prior= names what the model lacks."""
    places = prior_places(columns)
    if (name := next((name for name in model.prior if name not in places), None)) is None:
        return None
    guess = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name.lower(), places, 1))
    return f"prior= names {name!r}, and the coefficients that can take one are {listed(columns.names)}.{guess}"


def prior_places(columns: Columns) -> dict[str, slice]:
    """The columns of each name that prior= may give."""
    terms = {name: span for term, span in columns.spans.items() for name in (str(term), term.component)}
    named = {name: slice(j, j + 1) for j, name in enumerate(columns.names)}
    return {name: span for name, span in terms.items() if span.stop > span.start} | named
