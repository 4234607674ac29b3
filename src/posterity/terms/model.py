"""A model is a sum of terms, and a term gives columns."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from posterity import limits
from posterity.errors import PosterityError
from posterity.panel.block import Block
from posterity.regression.design import LAG, OWN, REQUIRED, SHARED, Design
from posterity.runtime.compiled import Bools, Floats

LEVEL_RANK, DATED_RANK = 1, 2  # a series may lack a category or a holiday, and then goes without that column
CONSTANT = "constant"  # the identity of the intercept, and of a text column's first level, which stands in for it

SomeTerm = TypeVar("SomeTerm", bound="Term")


class Column(NamedTuple):
    """A source raised to a power. The solver takes the power, because rounding it here would lose digits."""

    name: str
    source: Floats | int  # (1 or S, T), or how many steps back to look in the series itself
    power: int = 1
    rank: int = REQUIRED
    identity: Hashable = None  # a column is left out if an earlier one has the same identity


@dataclass(frozen=True, repr=False)
class Term:
    """A piece of a model. A new one gives `columns`, and a `__str__` that reads back."""

    once: ClassVar[bool] = False  # whether a model takes at most one of its kind

    def columns(self, block: Block) -> Iterator[Column]:
        """This term's columns at every row of the block, past and future alike."""
        return iter(())

    @property
    def component(self) -> str:
        """The part of the fitted curve that these columns make up."""
        return str(self)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        """The covariates that it reads, each with how many steps back."""
        return ()

    def __add__(self, other: "Term | Model | str") -> "Model":
        return Model((self,)) + other

    def __radd__(self, other: int | str) -> "Model":
        return other + Model((self,))

    def __repr__(self) -> str:
        return str(self)


class Columns(NamedTuple):
    """A model's p columns over a block."""

    design: Design
    names: tuple[str, ...]
    groups: Mapping[str, slice]  # the columns of each component; the intercept goes with a trend that follows it
    spans: Mapping[Term, slice]  # the columns of each term

    @property
    def dated(self) -> Bools:
        """(p,): which columns are holidays or events."""
        return np.asarray(self.design.rank == DATED_RANK)

    def dense(self, values: Floats) -> Floats:
        """(1 or S, p, T): the columns written out. Lags are taken from `values` (S, T)."""
        design = self.design
        matrix = np.empty((1 if (design.kind == SHARED).all() else len(values), len(self.names), values.shape[1]))
        for j, (kind, index, power) in enumerate(zip(design.kind, design.index, design.power, strict=True)):
            if kind == LAG:
                matrix[:, j] = lagged(values, index)
            else:
                matrix[:, j] = (design.shared[index] if kind == SHARED else design.own[:, index]) ** power
        return matrix


@dataclass(frozen=True, repr=False)
class Model:
    """A sum of terms. `str(model)` reads back."""

    terms: tuple[Term, ...] = ()
    intercept: bool = True

    def __post_init__(self) -> None:
        for kind, count in Counter(type(term) if term.once else term for term in self.terms).items():
            if count > 1:
                twice = f"{kind.__name__.lower()}()" if isinstance(kind, type) else kind
                raise PosterityError(f"The model has {twice} {count} times; keep one.")

    def find(self, kind: type[SomeTerm]) -> SomeTerm | None:
        """The first term of this kind."""
        return next((term for term in self.terms if isinstance(term, kind)), None)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        """The covariates that the terms read, each with how many steps back."""
        return tuple(dict.fromkeys(read for term in self.terms for read in term.inputs))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of the data that the model names."""
        return tuple(dict.fromkeys(name for name, _ in self.inputs))

    def columns(self, block: Block) -> Columns:
        """The intercept, if there is one, and then every term's columns."""
        columns = [Column("intercept", np.ones((1, block.values.shape[1])))] if self.intercept else []
        groups = {"trend": slice(0, 1)} if self.intercept else {}
        spans: dict[Term, slice] = {}
        seen: set[Hashable] = {CONSTANT} if self.intercept else set()
        numbers = 0
        for term in self.terms:
            start = len(columns)
            for column in term.columns(block):
                if column.identity is None or column.identity not in seen:
                    seen.add(column.identity)
                    columns.append(column)
                    numbers += np.size(column.source)
                    _check_size(len(columns), numbers, term)
            spans[term] = slice(start, len(columns))
            if len(columns) > start:
                _add_group(groups, term.component, spans[term])
        names = tuple(column.name for column in columns)
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise PosterityError(f"The model has two columns named {twice!r}; drop one term, or rename the covariate.")
        return Columns(_design(columns, block, self.intercept), names, groups, spans)

    def __add__(self, other: "Term | Model | str") -> "Model":
        from posterity.terms.text import as_model

        more = as_model(other)
        return Model(self.terms + more.terms, self.intercept and more.intercept)

    def __radd__(self, other: int | str) -> "Model":
        return Model(self.terms, intercept=False) if other == 0 else Model() + str(other) + self

    def __str__(self) -> str:
        return " + ".join([*([] if self.intercept else ["0"]), *map(str, self.terms)]) or "1"

    __repr__ = __str__


def lagged(values: Floats, steps: int) -> Floats:
    """`values` (S, T) as they were `steps` rows earlier."""
    earlier = np.full_like(values, np.nan)
    earlier[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    return earlier


def call_text(name: str, /, *arguments: object, **options: object) -> str:
    """A term as text. An option at None, 0 or empty is its default, and is left out."""
    parts = [json.dumps(argument, ensure_ascii=False) for argument in arguments]
    parts += [f"{option}={json.dumps(value, ensure_ascii=False)}" for option, value in options.items() if value]
    return f"{name}({', '.join(parts)})"


def _add_group(groups: dict[str, slice], label: str, span: slice) -> None:
    if label not in groups:
        groups[label] = span
    elif groups[label].stop == span.start:
        groups[label] = slice(groups[label].start, span.stop)
    else:
        _add_group(groups, f"{label}'", span)


def _check_size(count: int, numbers: int, term: Term) -> None:
    if count > limits.MODEL_COLUMNS:
        raise PosterityError(f"With {term} the model has over {limits.MODEL_COLUMNS:,} columns, the limit; use fewer.")
    if numbers > limits.DESIGN_NUMBERS:
        raise PosterityError(
            f"With {term} the model's columns hold over {limits.DESIGN_NUMBERS:,} numbers, the limit; "
            "use fewer columns or fewer rows."
        )


def _design(columns: list[Column], block: Block, intercept: bool) -> Design:
    sources: dict[int, list[Floats]] = {SHARED: [], OWN: []}
    layout: list[tuple[int, int, int, int]] = []
    for column in columns:
        if isinstance(column.source, int):
            kind, index = LAG, column.source
        elif column.power > 1:
            kind, index = layout[-1][:2]
        else:
            kind = SHARED if len(column.source) == 1 else OWN
            index = len(sources[kind])
            sources[kind].append(column.source)
        layout.append((kind, index, column.power, column.rank))
    count, rows = block.values.shape
    shared = np.concatenate(sources[SHARED]) if sources[SHARED] else np.empty((0, rows))
    own = np.stack(sources[OWN], axis=1) if sources[OWN] else np.empty((count, 0, rows))
    kinds, indexes, powers, ranks = np.array(layout, np.int64).reshape(-1, 4).T.copy()
    return Design(shared, own, kinds, indexes, powers, ranks, intercept)
