"""Telling the user of the series that failed."""

import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Mapping

from posterity.errors import PosterityError, PosterityWarning
from posterity.panel import Panel

_MESSAGES_COUNTED = 1000


_IN_PROBLEMS = "`problems` lists them"


IN_THE_COLUMN = "the column `problem` says why"


class Failures:
    """A count of the series that failed, over one panel or many pieces of one, in bounded memory."""

    def __init__(self) -> None:
        self.series = self.failed = 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}  # the first series with each message

    def add(self, panel: Panel, problems: Mapping[int, str]) -> None:
        self.series, self.failed = self.series + len(panel), self.failed + len(problems)
        for series, why in sorted(problems.items()):
            if why not in self._examples and len(self._examples) < _MESSAGES_COUNTED:
                self._examples[why] = panel.label(series)
            if why in self._examples:
                self._counts[why] += 1

    def check(self) -> None:
        """Refuse if no series is left."""
        if self.failed and self.failed == self.series:
            why, label = next(iter(self._examples.items()))
            raise PosterityError(
                f"None of the {self.series:,} series can be used. For {label}: {why}" if label else why
            )

    def warn(self, where: str = _IN_PROBLEMS) -> None:
        """Warn once, if any failed. `where` says where the reasons are."""
        for why, count in self._counts.most_common(1):
            others = f" and {count - 1:,} more" if count > 1 else ""
            warn(
                f"{self.failed:,} of {self.series:,} series failed, and have nulls; {where}. "
                f"For {self._examples[why]}{others}: {why}"
            )


def report_problems(panel: Panel, problems: Mapping[int, str], where: str = _IN_PROBLEMS) -> None:
    """Refuse if no series is left; otherwise warn once of those that failed."""
    refuse_if_all_failed(panel, problems).warn(where)


def refuse_if_all_failed(panel: Panel, problems: Mapping[int, str]) -> Failures:
    failures = Failures()
    failures.add(panel, problems)
    failures.check()
    return failures


def warn(message: str) -> None:
    """A warning that points to the user's own line."""
    warnings.warn(message, PosterityWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The `stacklevel` at which a warning points to the user's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("posterity.")), 1)
