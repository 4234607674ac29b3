"""The `posterity` command. Arguments in, public calls out; nothing numerical is imported until a command runs."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter

from posterity.cli import evaluating, forecasting, monitoring, pictures, slope
from posterity.cli.output import say, saying_all
from posterity.errors import PosterityError
from posterity.runtime.version import __version__

ALERT, REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

app = App(
    name="posterity",
    help="Forecasts and Bayesian regression for time series, from the file that you have.",
    help_epilogue="Start with: posterity forecast sales.csv --horizon 12",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)
_COMMANDS: list[Callable[..., None]] = [
    forecasting.forecast,
    forecasting.fit,
    evaluating.backtest,
    evaluating.compare,
    slope.slope,
    evaluating.impact,
    monitoring.anomalies,
    monitoring.attention,
    monitoring.fill,
    monitoring.update,
    forecasting.adjusted,
    forecasting.read,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


def run() -> None:
    """The program. Collecting garbage among the libraries' objects would take a third of a short command's time."""
    gc.disable()  # until `start_work` has imported them
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would give a file or a pipe its own code page
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):  # Windows has no SIGHUP, and nohup has it ignored
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    status = main()
    gc.freeze()  # or they would be collected at exit
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # `main` has dealt with that, and Python would complain again when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    try:
        with saying_all():
            pictures.ARGUMENTS.set(sys.argv[1:] if arguments is None else arguments)
            app(arguments)
        sys.stdout.flush()
    except monitoring.Alert:
        return ALERT
    except BrokenPipeError:  # as under `| head`
        return PIPE_CLOSED
    except (PosterityError, OSError) as refusal:  # the second when standard output is on a full disk
        _say_last(f"Error: {refusal}")
        return REFUSED
    except CycloptsError:
        return REFUSED
    except KeyboardInterrupt:
        _say_last("Interrupted.")
        return INTERRUPTED
    return 0


def _stop(number: int, _: object) -> None:
    """Unwind, so that a file that is half written is removed."""
    raise SystemExit(128 + number)


def _say_last(message: str) -> None:
    with suppress(OSError):  # the status still tells
        say(message)
