"""From bytes to text."""

from chardet import EncodingEra, detect

from posterity.errors import PosterityError


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text in `data`, and the name of its encoding."""
    era = EncodingEra.MODERN_WEB  # Unicode and the code pages of Windows, not those of DOS or mainframes
    encoding = encoding or detect(data, encoding_era=era, max_bytes=len(data) + 1, compat_names=False)["encoding"]
    if encoding is None:
        raise PosterityError("The file is binary, and not Excel, Parquet or compressed text. Save the data as CSV.")
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except (UnicodeError, LookupError) as error:
        raise PosterityError(f"The file is not text in {encoding}: {error}. Give encoding= (--encoding).") from error
