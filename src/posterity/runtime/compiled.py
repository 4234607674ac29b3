"""How loops are compiled, and how work is spread over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from posterity.runtime.cache import keep_compiled

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_this_thread = threading.local()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop with exact IEEE arithmetic. It releases the GIL, so threads run it side by side."""
    return _compiled(function, fastmath=False)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop whose sums may be reordered into vector lanes. NaN and infinity keep their meaning."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def _compiled[Function: Callable[..., Any]](function: Function, fastmath: bool | set[str]) -> Function:
    dispatcher = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    if dispatcher is not function:  # as it is under NUMBA_DISABLE_JIT
        keep_compiled(dispatcher)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function. It is compiled as part of them, and stays plain Python for other callers.

    It only borrows arrays, and so can neither make nor return one: counting references would take half the time.
    """
    return cast(Function, register_jitable(forceinline=True, fastmath=False, error_model="numpy", _nrt=False)(function))


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where that is set."""
    return int(os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_DEFAULT_NUM_THREADS))


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep `in_parallel` to the calling thread, where something else already fills the cores."""
    before, _this_thread.is_worker = getattr(_this_thread, "is_worker", False), True
    try:
        yield
    finally:
        _this_thread.is_worker = before


def in_parallel[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """`map` on all cores: in order, and only a few jobs ahead of the consumer, so that memory stays flat.

    Plain threads, unlike numba's own pool, are safe after a fork and under callers' threads.
    A single job, or a call from inside a job, runs on the calling thread.
    """
    jobs = iter(jobs)
    first = list(islice(jobs, 2))
    if len(first) < 2 or getattr(_this_thread, "is_worker", False) or (threads := thread_count()) == 1:
        yield from map(work, chain(first, jobs))
        return
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "is_worker", True))
    running: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            running.append(pool.submit(work, job))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
