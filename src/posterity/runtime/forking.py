"""Working in a forked process, which is what `multiprocessing` makes on Linux before Python 3.14.

Polars' threads do not survive a fork, and a child that needs them waits for ever. So a child whose parent had loaded
polars hands each public call to one fresh process of its own, which ends when the child does.
"""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

Public = TypeVar("Public", bound=Callable[..., Any])

_SPECIAL_METHODS = ("__getitem__", "__repr__", "_repr_html_", "_repr_png_")


class _Deputy:
    """A fresh interpreter, started when it is first needed, that answers one call at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        import pickle
        import subprocess

        request = pickle.dumps((os.getcwd(), function, arguments, options), pickle.HIGHEST_PROTOCOL)  # noqa: PTH109
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as f; f.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            try:
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                result, error, warned = pickle.load(self._process.stdout)
            except BaseException:  # its answer would be taken for that of the next call
                self._process.stdin.close()
                self._process = None
                raise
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


def fork_safe(public: Public) -> Public:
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
    import pickle

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed gets among the answers
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while request := pickle.load(sys.stdin.buffer):
            result = error = None
            with warnings.catch_warnings(record=True, action="always") as warned:
                try:
                    folder, function, arguments, options = pickle.loads(request)
                    os.chdir(folder)
                    result = function(*arguments, **options)
                except Exception as failure:
                    error = failure
            pickle.dump((result, error, [each.message for each in warned]), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
