"""--plot and --report, for every command."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from posterity.cli.arguments import PictureFlags
from posterity.cli.output import say

if TYPE_CHECKING:
    from posterity.plots.picture import Picture

Inputs = Sequence[str | None]


def check_pictures(flags: PictureFlags, inputs: Inputs) -> None:
    """Refuse, before any work, a file that could not be written after it."""
    from posterity.plots.saving import check_path

    if flags.plot is not None:
        check_path(flags.plot, inputs)


def write_pictures(flags: PictureFlags, inputs: Inputs, picture: "Callable[[], Picture]") -> None:
    """Write the files that were asked for."""
    from posterity.plots.saving import plot

    if flags.plot is not None:
        plot(picture(), flags.plot, source=inputs)
        say(f"Drew {flags.plot}")
