"""How Posterity speaks up: one exception, one warning, and a log of what it did to the data."""

import logging

# Python shows a library's warnings on standard error by default, so whatever was skipped or retyped gets said.
LOG = logging.getLogger("posterity")
CAUTIONS = LOG.getChild("cautions")  # about single forecasts, at the level INFO, which the command shows


class PosterityError(ValueError):
    """A refusal. The message names the cause and the remedy."""


class PosterityWarning(UserWarning):
    """Some series of a panel could not be fitted; the others were."""
