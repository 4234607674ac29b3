"""Kernels that read users' arrays where they lie."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numba

from posterity.runtime.compiled import kernel


def strided_kernel[Function: Callable[..., Any]](strided: int, outputs: int) -> Callable[[Function], Function]:
    """As `kernel`, but compiled once for whatever arrays it is given.

    Its first `strided` arguments may have any strides, and all but its last `outputs` may be read-only.
    """

    def decorate(function: Function) -> Function:
        compiled: Any = kernel(function)
        lock, ready = threading.Lock(), threading.Event()

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if not ready.is_set():
                with lock:
                    if not ready.is_set():
                        compiled.compile(_signature(arguments, strided, outputs))
                        compiled.disable_compile()
                        ready.set()
            return compiled(*arguments)

        return cast(Function, call)

    return decorate


def _signature(arguments: tuple[Any, ...], strided: int, outputs: int) -> tuple[Any, ...]:
    kinds = [numba.typeof(argument) for argument in arguments]
    for i in range(len(kinds) - outputs):
        if isinstance(kinds[i], numba.types.Array):
            kinds[i] = kinds[i].copy(layout="A" if i < strided else "C", readonly=True)
    return tuple(kinds)
