"""Keeping compiled code between runs. It only saves time, so no fault in it may stop a run."""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # numba's stamp is of the function's own file, but its code holds that of all that it calls.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling an empty or damaged file may raise anything
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # the disk is full, or the damaged index could not be replaced
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


@cache
def _source_digest() -> bytes:
    """A hash of all the package's source."""
    return sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))).digest()


def keep_compiled(dispatcher: Any) -> None:
    """Cache a numba function in the first folder that can be written. With none, it is compiled in each run."""
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
