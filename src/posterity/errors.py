"""The one exception and the one warning that Posterity raises."""


class PosterityError(ValueError):
    """A refusal. The message names the cause and the remedy."""


class PosterityWarning(UserWarning):
    """Some series of a panel could not be fitted; the others were."""
