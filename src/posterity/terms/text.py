"""Models from text. It is parsed over a fixed list of terms, and never evaluated."""

import ast
import difflib
import inspect
import re
import warnings
from collections.abc import Callable
from functools import lru_cache

from posterity import limits
from posterity.errors import PosterityError
from posterity.terms.covariates import ar, category, column, lag, log, poly, sqrt
from posterity.terms.curves import season, sinusoid, trend
from posterity.terms.dated import event, holidays, place_or_column, step, working_days
from posterity.terms.model import Model, Term, crossed, multiplied, summed
from posterity.terms.splines import spline
from posterity.terms.unknowns import auto, changepoint, cycle, noise, ridge

_MAKERS: tuple[Callable[..., Term], ...] = (
    *(auto, trend, season, sinusoid, ar, column, lag, poly, log, sqrt, category, spline),
    *(holidays, working_days, event, step, noise, cycle, changepoint, ridge),
)
_TERMS = {maker.__name__: maker for maker in _MAKERS}
_TEXT_OR_DATE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b(\d{4}-(?:Q\d|W?\d\d(?:-\d\d)?))\b|:|\*\*""")
_EXAMPLE = 'A model is a sum of terms, like trend(1) + season(12) + price + column("unit cost").'


def as_model(model: Model | Term | str) -> Model:
    """A model from its text, from a single term, or as it is."""
    if isinstance(model, Model):
        return model
    if isinstance(model, Term):
        return Model((model,))
    if not isinstance(model, str):
        raise PosterityError(f"Expected a model, but got a {type(model).__name__}. {_EXAMPLE}")
    if len(model) > limits.MODEL_CHARACTERS:
        raise PosterityError(f"The model has {len(model):,} characters; the limit is {limits.MODEL_CHARACTERS:,}.")
    return _parse(model)


Model.of = as_model


@lru_cache(maxsize=64)
def _parse(text: str) -> Model:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_as_python(" ".join(text.strip().splitlines())), mode="eval")
        model = _sum(tree.body)
    except RecursionError, MemoryError:
        raise PosterityError(f"The model is too long or nested too deeply. {_EXAMPLE}") from None
    except PosterityError:
        raise
    except (SyntaxError, ValueError) as error:
        hint = "Leave out `y ~`, and name the value with value= (--value)." if "~" in text else "Text goes in quotes."
        reason = getattr(error, "msg", error)
        raise PosterityError(f"Cannot read the model {text[:200]!r}: {reason}. {_EXAMPLE} {hint}") from None
    if not model.terms and not model.intercept:
        raise PosterityError(f"The model has no terms. {_EXAMPLE}")
    return model


def _as_python(text: str) -> str:
    """A shell eats quotes, and Python would take step(2020-11) for a subtraction. Its `**` binds as `:` should."""

    def spelled(found: re.Match[str]) -> str:
        if found[0] == "**":
            raise PosterityError(
                "Cannot read `**`. For the powers of a column, write poly(x, 2); for those of time, trend(2)."
            )
        return "**" if found[0] == ":" else repr(found[1]) if found[1] else found[0]

    return _TEXT_OR_DATE.sub(spelled, text)


def _sum(node: ast.expr) -> Model:
    summands = _summands(node)
    lead = summands[0].value if isinstance(summands[0], ast.Constant) else None
    if lead in (0, 1):
        del summands[0]
    return Model(summed(term for summand in summands for term in _terms(summand)), intercept=lead != 0)


def _summands(node: ast.expr) -> list[ast.expr]:
    summands: list[ast.expr] = []
    waiting = [node]
    while waiting:  # a loop, because a long sum is a deep tree
        summand = waiting.pop()
        if isinstance(summand, ast.BinOp) and isinstance(summand.op, ast.Add):
            waiting += [summand.right, summand.left]
        else:
            summands.append(summand)
    return summands


def _terms(node: ast.expr) -> list[Term]:
    """One term, or those that a product of sums multiplies out to."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow):
        sides = ([term for each in _summands(side) for term in _terms(each)] for side in (node.left, node.right))
        return (crossed if isinstance(node.op, ast.Mult) else multiplied)(*sides)
    return [_term(node)]


def _text(node: ast.expr) -> str:
    return ast.unparse(node).replace(" ** ", ":")[:200]


def _term(node: ast.expr) -> Term:
    if isinstance(node, ast.Name | ast.Attribute):
        return column(ast.unparse(node))
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return column(node.value)
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        raise PosterityError(f"{_text(node)!r} is not a term. {_EXAMPLE} Start with `0 +` to leave out the intercept.")
    name = node.func.id
    if name not in _TERMS:
        guess = "".join(f" Did you mean {near}()?" for near in difflib.get_close_matches(name.lower(), _TERMS, 1))
        raise PosterityError(f"Unknown term {name}().{guess} The terms are: {', '.join(_TERMS)}.")
    maker = _TERMS[name]
    arguments = [_argument(argument, name) for argument in node.args]
    if maker in (holidays, working_days) and node.args and isinstance(node.args[0], ast.Name):
        arguments[0] = place_or_column(node.args[0].id)
    options = {str(option.arg): _argument(option.value, name) for option in node.keywords}
    signature = inspect.signature(maker)
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        raise PosterityError(f"{name}() takes {', '.join(signature.parameters) or 'nothing'}: {error}.") from None
    return maker(*arguments, **options)


def _argument(node: ast.expr, term: str) -> object:
    if term == "ridge":
        return _sum(node)
    if isinstance(node, ast.Call):
        return _term(node)
    if isinstance(node, ast.Name | ast.Attribute):  # a bare word, since a shell eats quotes
        return ast.unparse(node)
    if isinstance(node, ast.List | ast.Tuple):
        return [_argument(element, term) for element in node.elts]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and term in ("season", "sinusoid", "auto"):
        above, below = _argument(node.left, term), _argument(node.right, term)
        if isinstance(above, int | float) and isinstance(below, int | float) and below and abs(above) < 1e300:
            return above / below
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        raise PosterityError(
            f'Cannot read {_text(node)!r} in {term}(): give a number, a list, or text in quotes, like "2020-03".'
        ) from None
