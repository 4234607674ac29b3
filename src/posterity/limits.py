"""The sizes past which input is refused. Each is above what real work needs."""

from posterity.errors import PosterityError

MODEL_CHARACTERS = 20_000
MODEL_COLUMNS = 2_000
DEGREE = 20
LAGS = 1_000  # in one ar()
NOISE_ORDER = 12
SEASONS = 5  # of auto()
AUTO_COLUMNS = 400  # added to auto()
MIXED_NUMBERS = 20_000_000  # steps times columns, in a series with noise(), ridge(), changepoint() or cycle()
DESIGN_NUMBERS = 100_000_000  # in the columns of one series
STEPS = 50_000_000  # in one series, gaps included
STEPS_A_ROW = 1_000  # in a series that spans over 100,000 steps
TOTAL_KEYS = 8  # under totals="all"
HORIZON = 100_000
DRAWS = 10_000_000
CURVES = 1_000  # drawn in one picture
RESULT_NUMBERS = 200_000_000  # in one array of draws or paths
FILE_COLUMNS = 20_000
FILE_CELLS = 1_000_000_000  # in a file that is read whole
PADDED_CELLS = 20_000_000  # in a sheet, or in a table that is mostly absent cells
UNPACKED_RATIO = 300  # of a compressed file's contents to its size; tables reach about 30


def check_count(name: str, count: object, most: int, least: int = 1) -> int:
    """`count` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(count, bool) or not hasattr(count, "__index__") or not least <= count.__index__() <= most:
        raise PosterityError(f"{name} must be a whole number from {least} to {most:,}; got {count!r}.")
    return int(count.__index__())
