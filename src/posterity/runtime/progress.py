"""A bar on standard error while many series are worked through, if a person is there to see it."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeRemainingColumn

_PATIENCE = 0.5  # seconds before a bar appears
_REDRAW = 0.1  # seconds between drawings


class _Bar:
    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._due = time.monotonic() + _PATIENCE
        self._shown: Progress | None = None

    def advance(self, count: int) -> None:
        self._done += count
        if time.monotonic() < self._due or (self._shown is None and self._done >= self._total):
            return
        if self._shown is None:
            self._shown = _progress()
            self._shown.add_task("Series", total=self._total, completed=self._done)
            self._shown.start()
        self._shown.update(self._shown.task_ids[0], completed=self._done, refresh=True)
        self._due = time.monotonic() + _REDRAW

    def close(self) -> None:
        if self._shown is not None:
            self._shown.stop()


_open: list[_Bar] = []  # the main thread's, if it has one


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each count of series done. Inside another `progress`, that one's bar advances."""
    if threading.current_thread() is not threading.main_thread() or not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
    elif _open:
        yield _open[0].advance
    else:
        _open.append(_Bar(total))
        try:
            yield _open[0].advance
        finally:
            _open.pop().close()


def _progress() -> Progress:
    return Progress(
        "{task.completed:,} of {task.total:,} series",
        BarColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
