"""A model is a sum of terms, and a term gives columns."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from posterity import limits
from posterity.errors import PosterityError
from posterity.panel import Panel
from posterity.panel.block import Block
from posterity.panel.checks import blank_covariates
from posterity.regression.design import LAG, SHARED, Design
from posterity.runtime.compiled import Bools, Floats
from posterity.runtime.gapped import lagged
from posterity.terms.columns import CONSTANT, DATED_RANK, Column, design_of

_MOST_FACTORS = 6

Coding = Mapping["Term", bool]  # the categorical factors of some columns, and whether each has all its levels


class Fault(NamedTuple):
    """Values of a column that a term cannot take."""

    column: str
    rows: Bools  # (S, T): where the term reads one
    reason: str  # what follows "… is 3 at some time"
    lag: int = 0  # how far before those rows the value lies


@dataclass(frozen=True, repr=False)
class Term:
    """A piece of a model. A new one gives `columns`, and a `__str__` that reads back."""

    once: ClassVar[bool] = False  # whether a model takes at most one of its kind
    multiplies: ClassVar[bool] = True  # whether it may stand in a product

    is_auto: ClassVar[bool] = False  # whether the other terms of its model bring what they have `beside_auto`

    def columns(self, block: Block) -> Iterator[Column]:
        """This term's columns at every row of the block, past and future alike."""
        return iter(())

    def is_categorical(self, block: Block) -> bool:
        """Whether its columns are dummies that add up to a constant."""
        return False

    def contrasts(self, block: Block) -> Iterator[Column]:
        """A categorical term's columns without its baseline."""
        return (column for column in self.columns(block) if column.identity != CONSTANT)

    def faults(self, block: Block) -> Iterator[Fault]:
        """What it cannot take of the block's covariates."""
        return iter(())

    def notes(self, panel: Panel, horizon: int) -> Iterator[str]:
        """What the user should know of its columns: over the history or, given a `horizon`, over those steps."""
        return iter(())

    def beside_auto(self, block: Block) -> tuple[Term, ...]:
        """Further terms that it brings to auto()."""
        return ()

    @property
    def component(self) -> str:
        """The part of the fitted curve that these columns make up."""
        return str(self)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        """The covariates that it reads, each with how many steps back."""
        return ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that it reads once for each series, and so needs no future of."""
        return ()

    @property
    def members(self) -> tuple[Term, ...]:
        """The terms whose columns it has side by side: itself, unless it wraps a sum."""
        return (self,)

    @property
    def factors(self) -> tuple[Term, ...]:
        """The terms whose columns it multiplies: itself, unless it is a product."""
        return (self,)

    @property
    def shared_prior(self) -> str | None:
        """The name of a prior that all its columns share, if they do."""
        return None

    @property
    def has_unknown(self) -> bool:
        """Whether it brings an unknown that is no coefficient, so that the posterior is a mixture."""
        return False

    @property
    def reads_history(self) -> bool:
        """Whether a row's columns depend on the other rows, so that new rows change the old ones."""
        return False

    def __add__(self, other: Term | Model | str) -> Model:
        return Model((self,)) + other

    def __radd__(self, other: int | str) -> Model:
        return other + Model((self,))

    def __mul__(self, other: Term | Model | str) -> Model:
        return Model((self,)) * other

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Product(Term):
    """a:b. `Model.columns` multiplies the factors' columns, since a category's coding depends on the other terms."""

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


class Columns(NamedTuple):
    """A model's p columns over a block."""

    design: Design
    names: tuple[str, ...]
    groups: Mapping[str, slice]  # the columns of each component; the intercept goes with a trend that follows it
    spans: Mapping[Term, slice]  # the columns of each term
    terms: tuple[Term | None, ...]  # each column's own, be that inside a ridge; None for the intercept
    shrunk: tuple[str | None, ...]  # each column's `Column.shrunk`
    sizes: Mapping[str | None, float]  # `Column.size`, by that name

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
    """A sum of terms. `str(model)` reads back. The options `weights=` and `prior=` ride along with it."""

    of: ClassVar[Callable[[Model | Term | str], Model]]  # `as_model`, which knows every term and so comes later

    terms: tuple[Term, ...] = ()
    intercept: bool = True
    weights: str | None = field(default=None, compare=False)  # the column of each row's precision
    prior: Mapping[str, tuple[float, float]] = field(default_factory=dict, compare=False)  # mean and deviation

    def __post_init__(self) -> None:
        for kind, count in Counter(type(term) if term.once else term for term in self.terms).items():
            if count > 1:
                twice = f"{kind.__name__.lower()}()" if isinstance(kind, type) else kind
                raise PosterityError(f"The model has {twice} {count} times; keep one.")

    def find[SomeTerm: Term](self, kind: type[SomeTerm]) -> SomeTerm | None:
        """The first term of this kind, be it inside a ridge or a product."""
        return next((term for term in (*self.terms, *self.factors) if isinstance(term, kind)), None)

    @property
    def inputs(self) -> tuple[tuple[str, int], ...]:
        """The covariates that the terms read, each with how many steps back."""
        return tuple(dict.fromkeys(read for term in self.terms for read in term.inputs))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of the data that the model names."""
        return tuple(dict.fromkeys([*(name for name, _ in self.inputs), *self.labels]))

    @property
    def labels(self) -> tuple[str, ...]:
        """Those of them that are read once for each series."""
        return tuple(dict.fromkeys(name for term in self.factors for name in term.labels))

    @property
    def is_mixture(self) -> bool:
        """Whether the posterior is a mixture over some unknown. Under `prior=`, σ is one."""
        return bool(self.prior) or any(term.has_unknown for term in (*self.terms, *self.factors))

    @property
    def reads_history(self) -> bool:
        """Whether new rows can change the columns of the old ones."""
        return any(term.reads_history for term in self.factors)

    def columns(self, block: Block) -> Columns:
        """The intercept, if there is one, and then every term's columns."""
        if more := self._beside_auto(block):
            return replace(self, terms=(*self.terms, *more)).columns(block)
        columns = [Column("intercept", np.ones((1, block.values.shape[1])))] if self.intercept else []
        groups = {"trend": slice(0, 1)} if self.intercept else {}
        spans: dict[Term, slice] = {}
        seen: set[Hashable] = {CONSTANT} if self.intercept else set()
        codings, numbers, owners = self._codings(block), 0, list[Term | None]([None] * self.intercept)
        for term in self.terms:
            start = len(columns)
            coded = ((member, each) for member in term.members for each in _coded(member, codings[member], block))
            for member, column in coded:
                if column.identity is None or column.identity not in seen:
                    seen.add(column.identity)
                    owners.append(member)
                    columns.append(column._replace(shrunk=term.shared_prior) if term.shared_prior else column)
                    numbers += np.size(column.source)
                    _check_size(len(columns), max(numbers, len(columns) * block.values.shape[1]), term)
            spans[term] = slice(start, len(columns))
            if len(columns) > start:
                _add_group(groups, term.component, spans[term])
        names = tuple(column.name for column in columns)
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise PosterityError(f"The model has two columns named {twice!r}; drop one term, or rename the covariate.")
        design = design_of(columns, block, self.intercept)._replace(weights=self.precisions(block))
        sizes = {column.shrunk: column.size for column in columns}
        return Columns(design, names, groups, spans, tuple(owners), tuple(column.shrunk for column in columns), sizes)

    def notes(self, panel: Panel, horizon: int = 0) -> list[str]:
        """What the user should know of the columns: over the history or, given a `horizon`, over those steps."""
        names = () if horizon else (*(name for name, _ in self.inputs), *filter(None, [self.weights]))
        covariates = {name: panel.rows.covariates[name] for name in names}
        blanks = blank_covariates(covariates, panel.flags, panel.levels, panel.values)
        return list(dict.fromkeys([*blanks, *(note for term in self.factors for note in term.notes(panel, horizon))]))

    def precisions(self, block: Block) -> Floats | None:
        """(S, T): each row's weight, or NaN where it has none above zero. A future row that gives none has 1."""
        if self.weights is None:
            return None
        if self.weights in block.levels:
            raise PosterityError(f"weights= needs a column of numbers, but {self.weights!r} holds text.")
        given = block.covariates[self.weights]
        return np.where(given > 0, given, np.where(np.isnan(given) & ~in_history(block), 1.0, np.nan))

    def refusals(self, block: Block, horizon: int = 0) -> dict[int, str]:
        """Why the terms cannot take some series' covariates: in the rows with a value, or in the `horizon` after."""
        faults = [fault for term in self.factors for fault in term.faults(block)]
        if self.weights:
            given = block.covariates[self.weights]
            reason = "but a row's variance is σ² over its weight, which must be above zero. Mend it"
            faults.append(Fault(self.weights, given <= 0 if horizon else given < 0, reason))
        if not faults:
            return {}
        counted, messages = ~np.isnan(block.values), dict[int, str]()
        if horizon:
            counted = ~in_history(block) & (np.arange(counted.shape[1]) < block.lengths[:, None] + horizon)
        for name, rows, reason, lag in faults:
            for s in np.flatnonzero((wrong := rows & counted).any(axis=1)).tolist():
                row = int(wrong[s].argmax()) - lag
                (time,) = block.times_text(s, np.array([row]))
                messages.setdefault(s, f"{name!r} is {block.covariates[name][s, row]:g} at {time}, {reason}.")
        return messages

    @property
    def factors(self) -> list[Term]:
        """The simple terms, out of every ridge and product."""
        return list(dict.fromkeys(each for term in self.terms for member in term.members for each in member.factors))

    def _beside_auto(self, block: Block) -> list[Term]:
        if not any(term.is_auto for term in self.factors):
            return []
        brought = (each for term in self.terms for each in term.beside_auto(block))
        return [term for term in dict.fromkeys(brought) if term not in self.factors]

    def _codings(self, block: Block) -> dict[Term, list[Coding]]:
        """How each term's categories are coded so that no two terms span the same direction, as formulas do.

        A product of categories spans a space for each subset of them. It takes those that no simpler term has taken,
        and two spaces that differ by one category are together that category with all its levels.
        """
        taken: set[tuple[frozenset[Term], frozenset[Term]]] = {(frozenset(), frozenset())} if self.intercept else set()
        codings: dict[Term, list[Coding]] = {}
        members = [member for each in self.terms for member in each.members]
        for term in sorted(members, key=lambda member: len(member.factors)):
            categories = [factor for factor in term.factors if factor.is_categorical(block)]
            numeric, spaces = frozenset(term.factors) - {*categories}, list[dict[Term, bool]]()
            for subset in (each for size in range(len(categories) + 1) for each in combinations(categories, size)):
                if (numeric, frozenset(subset)) not in taken:
                    taken.add((numeric, frozenset(subset)))
                    spaces.append(dict.fromkeys(subset, False))
            codings.setdefault(term, [*_merged(spaces)])
        return codings

    def __add__(self, other: Term | Model | str) -> Model:
        more = Model.of(other)
        terms, intercept = summed(self.terms + more.terms), self.intercept and more.intercept
        return Model(terms, intercept, self.weights or more.weights, {**self.prior, **more.prior})

    def __mul__(self, other: Term | Model | str) -> Model:
        return replace(self, terms=summed(crossed(self.terms, Model.of(other).terms)))

    def __radd__(self, other: int | str) -> Model:
        return replace(self, intercept=False) if other == 0 else Model() + str(other) + self

    def __str__(self) -> str:
        return " + ".join([*([] if self.intercept else ["0"]), *map(str, self.terms)]) or "1"

    __repr__ = __str__


def product_of(terms: Iterable[Term]) -> Term:
    """a:b:…, in which a factor counts once."""
    factors = tuple(dict.fromkeys(factor for term in terms for factor in term.factors))
    for factor in factors:
        if not factor.multiplies:
            raise PosterityError(f"{factor} cannot be multiplied by another term; add it beside them.")
    limits.check_count("The number of terms in a product", len(factors), _MOST_FACTORS)
    return Product(factors) if len(factors) > 1 else factors[0]


def multiplied(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    """The terms of (a + b + …):(c + d + …)."""
    limits.check_count("The number of products", len(left) * len(right), limits.MODEL_COLUMNS)
    return [product_of(pair) for pair in product(left, right)]


def crossed(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    """The terms of (a + b + …) * (c + d + …), which are those of both sums and their products."""
    return list(dict.fromkeys([*left, *right, *multiplied(left, right)]))


def summed(terms: Iterable[Term]) -> tuple[Term, ...]:
    """The terms of a sum. Products bring their factors along, so one of those may stand twice, and counts once."""
    terms = tuple(terms)
    factors = {factor for term in terms if len(term.factors) > 1 for factor in term.factors}
    distinct: dict[Hashable, Term] = {}
    for place, term in enumerate(terms):
        distinct.setdefault(frozenset(term.factors) if factors.issuperset(term.factors) else place, term)
    return tuple(distinct.values())


def in_history(block: Block) -> Bools:
    """(S, T): the rows before each series' forecast."""
    return np.arange(block.values.shape[1]) < block.lengths[:, None]


def call_text(name: str, /, *arguments: object, **options: object) -> str:
    """A term as text. An option at None, 0 or empty is its default, and is left out."""
    parts = [json.dumps(argument, ensure_ascii=False) for argument in arguments]
    parts += [f"{option}={json.dumps(value, ensure_ascii=False)}" for option, value in options.items() if value]
    return f"{name}({', '.join(parts)})"


def _merged(spaces: list[dict[Term, bool]]) -> list[dict[Term, bool]]:
    """The spaces, shortest first, with each merged into the first that has just one more category."""
    for short, long in combinations(spaces, 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            long |= dict.fromkeys(long.keys() - short.keys(), True)
            return _merged([space for space in spaces if space is not short])
    return spaces


def _coded(term: Term, codings: Sequence[Coding], block: Block) -> Iterator[Column]:
    """A term's columns: under each coding, every product of a column of each factor. The first varies fastest."""
    for coding in codings:
        factors = [factor for factor in term.factors if factor in coding or not factor.is_categorical(block)]
        sets = [factor.columns(block) if coding.get(factor, True) else factor.contrasts(block) for factor in factors]
        if len(sets) == 1:
            yield from sets[0]
            continue
        for columns in (each[::-1] for each in product(*reversed(sets))):
            source = prod((np.asarray(each.source) ** each.power for each in columns), start=np.ones((1, 1)))
            identity = frozenset(each.name if each.identity in (None, CONSTANT) else each.identity for each in columns)
            shrunk = str(term) if any(each.shrunk for each in columns) else None
            name, rank = ":".join(each.name for each in columns), max(each.rank for each in columns)
            yield Column(name, source, 1, rank, identity, shrunk)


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
