"""From bytes to text."""

import chardet

from posterity.errors import PosterityError

THAI = ("cp874", "tis-620")  # for which chardet takes most Western files that have only a few accents


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text in `data`, and the name of its encoding."""
    encoding = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, compat_names=False, exclude_encodings=THAI)["encoding"]
    )
    if encoding is None:
        raise PosterityError("The file is binary, and not Excel, Parquet or compressed text. Save the data as CSV.")
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except (UnicodeError, LookupError) as error:
        raise PosterityError(f"The file is not text in {encoding}: {error}. Give encoding= (--encoding).") from error
