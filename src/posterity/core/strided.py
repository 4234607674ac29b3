"""Kernels that read users' arrays where they lie."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numba

from posterity.core.compiled import Function, kernel


def strided_kernel(inputs: int) -> Callable[[Function], Function]:
    """As `kernel`, but its first `inputs` arrays may have any strides and be read-only, with no second compilation."""

    def decorate(function: Function) -> Function:
        compiled: Any = kernel(function)
        lock, ready = threading.Lock(), threading.Event()

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if not ready.is_set():
                with lock:
                    if not ready.is_set():
                        given = [numba.typeof(argument) for argument in arguments]
                        loose = [array.copy(layout="A", readonly=True) for array in given[:inputs]]
                        compiled.compile((*loose, *given[inputs:]))
                        compiled.disable_compile()
                        ready.set()
            return compiled(*arguments)

        return cast(Function, call)

    return decorate
