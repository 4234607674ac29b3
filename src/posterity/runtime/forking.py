"""Working in a forked process, such as `multiprocessing` makes under the start method "fork".

Polars' threads do not survive a fork, and a child that needs them waits for ever. So a child whose parent had loaded
polars hands each public call to one fresh process of its own, which ends when the child does.
"""

import contextlib
import functools
import io
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast
lazy import subprocess

from posterity.errors import PosterityError

_SPECIAL_METHODS = ("__getitem__", "__repr__", "_repr_html_", "_repr_png_")


class _Request(pickle.Pickler):
    """Pickles a call, and refuses by name what would not work in another process."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            if thing.__module__ == "__main__" or "<" in thing.__qualname__:
                raise _refusal(f"{thing.__name__} cannot be sent there", "Define it in a module that can be imported")
        elif type(thing).__module__.startswith("matplotlib."):
            raise _refusal("that cannot draw on ax=", "Use the figure that plot() gives back")
        return NotImplemented


def _refusal(cause: str, remedy: str) -> PosterityError:
    return PosterityError(
        f"A forked worker hands Posterity's calls to another process, and {cause}. "
        f'{remedy}, or start the workers with multiprocessing.get_context("spawn").'
    )


def _generators(arguments: tuple[Any, ...], options: dict[str, Any]) -> list[Any]:
    """The random generators of a call, which it has to advance."""
    return [each.bit_generator for each in (*arguments, *options.values()) if hasattr(type(each), "bit_generator")]


class _Deputy:
    """A fresh interpreter, started when it is first needed, that answers one call at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        try:
            _Request(request := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump((os.getcwd(), function, arguments, options))  # noqa: PTH109
        except (pickle.PicklingError, TypeError) as fault:
            raise _refusal(f"an argument cannot be sent there ({fault})", "Pass plain data") from fault
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as f; f.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            try:
                pickle.dump(request.getvalue(), self._process.stdin)
                self._process.stdin.flush()
                result, error, warned, states = pickle.load(self._process.stdout)
            except BaseException:  # its answer would be taken for that of the next call
                self._process.stdin.close()
                self._process = None
                raise
        for generator, state in zip(_generators(arguments, options), states, strict=False):
            generator.state = state
        for message in warned:
            warnings.warn(message, stacklevel=3)
        if error is not None:
            raise error
        return result


_deputies: list[_Deputy] = []  # this process's is the last, and it has none unless it needs one


def _after_fork() -> None:
    if "polars" in sys.modules:
        _deputies.append(_Deputy())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def fork_safe[Public: Callable[..., Any]](public: Public) -> Public:
    """Make a function, or the public methods and properties of a class, work after a fork."""
    if not isinstance(public, type):
        return cast(Public, _relayed(public))
    for name in dir(public):
        member = next((vars(each)[name] for each in public.__mro__ if name in vars(each)), None)
        if isinstance(member, property) and member.fget and not name.startswith("_"):
            setattr(public, name, property(_relayed(member.fget, name)))
        elif isinstance(member, FunctionType) and (not name.startswith("_") or name in _SPECIAL_METHODS):
            setattr(public, name, _relayed(member, name))
    return cast(Public, public)


def _relayed(function: Callable[..., Any], member: str | None = None) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if not _deputies:
            return function(*arguments, **options)
        return _deputies[-1].call(functools.partial(_use, member) if member else call, arguments, options)

    return call


def _use(member: str, owner: object, /, *arguments: Any, **options: Any) -> Any:
    found = getattr(owner, member)
    return found(*arguments, **options) if isinstance(found, MethodType) else found


def serve() -> None:
    """The deputy's side: answer the calls on standard input until it closes."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed gets among the answers
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while request := pickle.load(sys.stdin.buffer):
            result, error, states = None, None, []
            with warnings.catch_warnings(record=True, action="always") as warned:
                try:
                    folder, function, arguments, options = pickle.loads(request)
                    os.chdir(folder)
                    result = function(*arguments, **options)
                    states = [each.state for each in _generators(arguments, options)]
                except Exception as failure:
                    error = failure
            pickle.dump((result, error, [each.message for each in warned], states), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
