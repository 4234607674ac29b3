"""The `posterity` command. Arguments in, public calls out; nothing numerical is imported until a command runs."""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from posterity import __version__
from posterity.cli import evaluating, forecasting, pictures, slope
from posterity.cli.output import say, saying_all
from posterity.errors import PosterityError

REFUSED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141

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
    slope.slope,
    evaluating.impact,
    forecasting.read,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


def run() -> None:
    """The program. Collecting garbage among the libraries' objects would take a third of a short command's time."""
    gc.disable()  # until `start_work` has imported them
    status = main()
    gc.freeze()  # or they would be collected at exit
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    try:
        with saying_all():
            pictures.ARGUMENTS.set(sys.argv[1:] if arguments is None else arguments)
            app(arguments)
        sys.stdout.flush()
    except PosterityError as refusal:
        say(f"Error: {refusal}")
        return REFUSED
    except CycloptsError:
        return REFUSED
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return 0
