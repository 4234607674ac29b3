"""Results go to standard output or to files, and everything else to standard error."""

import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

lazy import polars as pl
lazy from numba.core import event

from posterity.cli.flags import TableFlags
from posterity.errors import CAUTIONS, LOG, PosterityWarning
lazy from posterity.io import table_text, write_table
lazy from posterity.options import Options, Source, load
lazy from posterity.runtime.text import Passage, as_text, printable

_MOST_CAUTIONS = 5
_MORE_CAUTIONS = "More series have such notes. `posterity attention` lists those that need a look."


def say(message: str) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def saying_all() -> Iterator[None]:
    """Put the library's log and its warnings on standard error, a plain line each."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name != CAUTIONS.name:
                say(record.getMessage())
            elif record.getMessage() not in cautions and CAUTIONS.isEnabledFor(logging.INFO):
                cautions.add(record.getMessage())
                if len(cautions) > _MOST_CAUTIONS:
                    CAUTIONS.setLevel(logging.WARNING)
                say(record.getMessage() if len(cautions) <= _MOST_CAUTIONS else _MORE_CAUTIONS)

    cautions: set[str] = set()
    handler, level = Handler(), LOG.level
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=PosterityWarning):
            warnings.showwarning = lambda message, *_, **__: say(str(message))
            yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)
        CAUTIONS.setLevel(logging.NOTSET)


def open_source(file: str, options: Options, named: Sequence[str] = ()) -> Source:
    """Read the file, which is the first of a command's work."""
    start_work()
    return load(file, options, named)


def show(
    table: pl.DataFrame, flags: TableFlags, inputs: Sequence[str | None], passages: Sequence[Passage] | None = None
) -> None:
    """Write or print a table. People get the `passages` in its place; for a program their sentences go aside."""
    if flags.output is None and flags.for_program is None:
        print(as_text(passages or [table]))
        return
    for passage in passages or ():
        if isinstance(passage, str):
            say(passage)
    if flags.output is None:
        text = table_text(table, str(flags.for_program)).rstrip("\n")
        print("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)
    else:
        say_written(write_table([table], flags.output, format=flags.for_program, source=list(inputs)), flags)


def say_written(rows: int, flags: TableFlags) -> None:
    say(f"Wrote {rows:,} rows to {flags.output}")


@cache
def start_work() -> None:
    """Load the library, and see to it that a run which has to compile says so, once."""
    import_module("posterity.api")
    if not gc.isenabled():
        gc.freeze()
        gc.enable()

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                say("Compiling for this machine. That takes some seconds, and later runs skip it if it can be cached.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())
