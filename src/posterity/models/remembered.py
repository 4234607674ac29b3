"""An estimate that works out its residuals and statistics only once, for a report that reads them again and again."""

from functools import partial
from typing import Any, cast

from posterity.models.interface import Estimate
from posterity.panel.block import Block

_REMEMBERED = ("residuals", "statistics")


def remembered(estimate: Estimate) -> Estimate:
    """It is for blocks of the values that were fitted, which differ only in how far ahead they reach."""
    return cast(Estimate, _Remembered(estimate))


class _Remembered:
    def __init__(self, inner: Estimate) -> None:
        self._inner = inner
        self._answers: dict[tuple[str, int], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return partial(self._answer, name) if name in _REMEMBERED else getattr(self._inner, name)

    def _answer(self, name: str, block: Block) -> Any:
        if (key := (name, block.horizon)) not in self._answers:
            self._answers[key] = getattr(self._inner, name)(block)
        return self._answers[key].copy()
