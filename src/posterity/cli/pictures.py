"""--plot and --report, for every command, and the chart in a terminal."""

import shlex
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace

lazy from rich.console import Console

from posterity.cli.flags import PictureFlags, TableFlags
from posterity.cli.output import say
lazy from posterity.presentation.charts.export import check_path, plot
lazy from posterity.presentation.charts.terminal import chart_text
lazy from posterity.presentation.reports.page import check_report_path, write_page
lazy from posterity.results.forecast import Forecast
lazy from posterity.results.result import Result

Inputs = Sequence[str | None]

ARGUMENTS: ContextVar[Sequence[str]] = ContextVar("ARGUMENTS", default=())  # of the command, which a report repeats
_WIDEST_CHART = 100


def check_pictures(flags: PictureFlags, inputs: Inputs) -> None:
    """Refuse, before any work, a file that could not be written after it."""
    if flags.plot is not None:
        check_path(flags.plot, inputs)
    if flags.report is not None:
        check_report_path(flags.report, inputs)


def write_pictures(flags: PictureFlags, inputs: Inputs, result: Result, *level: object) -> None:
    """Write the files that were asked for, at the `level` if the result does not have its own."""
    if flags.plot is not None:
        plot(lambda: result._picture(*level), flags.plot, source=inputs)
        say(f"Wrote a chart to {flags.plot}")
    if flags.report is not None:
        page = replace(result._page(*level), made_by=shlex.join(["posterity", *ARGUMENTS.get()]))
        write_page(page, flags.report, inputs)
        say(f"Wrote a report to {flags.report}")


def show_chart(forecast: Forecast, levels: Sequence[float], flags: TableFlags) -> None:
    """Print a small fan chart, of a panel's first series, if a person at a terminal is about to get the table."""
    if not sys.stdout.isatty() or flags.output is not None or flags.for_program:
        return
    console = Console()
    if not console.options.ascii_only:
        chart = forecast._picture(sorted(levels)[-2:]).charts[0]
        console.print(chart_text(chart, min(console.width, _WIDEST_CHART)), end="\n\n", soft_wrap=True)
