"""The sizes past which input is refused. Each is above what real work needs."""

from posterity.errors import PosterityError

MODEL_CHARACTERS = 20_000
MODEL_COLUMNS = 2_000
HORIZON = 100_000
DRAWS = 10_000_000
RESULT_NUMBERS = 200_000_000  # in one array of draws, paths or columns


def check_count(name: str, count: object, most: int, least: int = 1) -> int:
    """`count` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(count, bool) or not hasattr(count, "__index__") or not least <= count.__index__() <= most:
        raise PosterityError(f"{name} must be a whole number from {least} to {most:,}; got {count!r}.")
    return int(count.__index__())
