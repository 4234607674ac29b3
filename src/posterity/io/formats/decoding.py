"""From bytes to text."""

import re

import chardet

from posterity.errors import PosterityError

UNICODE = ["ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "cp1252"
# The code pages of other scripts. Those of Latin letters are too alike to be told apart by a few names.
SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030", "big5hkscs"]
FOREIGN = re.compile(rb"([\x80-\xff])(?!\1)[\x80-\xff]{3}")  # one byte over and over is padding, or a ruled line
TELLING_BYTES = 1 << 20


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text in `data`, and the name of its encoding."""
    try:
        encoding = encoding or encoding_of(data)
        text = data.decode(encoding).removeprefix("\ufeff").rstrip("\x1a")
    except (UnicodeError, LookupError) as error:
        raise PosterityError(
            f"The file is binary, or not text in {encoding}: {error}. Save it as CSV, or give encoding= (--encoding)."
        ) from error
    if len(re.findall("[\0-\x08\x0e-\x1a]", text[:4096])) > max(4, len(text[:4096]) / 20):
        raise PosterityError("The file is binary, and not Excel, Parquet or compressed text. Save the data as CSV.")
    return text, encoding


def encoding_of(data: bytes) -> str:
    found = chardet.detect(data, include_encodings=[*UNICODE, WESTERN], max_bytes=len(data) + 1, compat_names=False)
    name = found["encoding"]
    return "utf-8" if name in (None, "ascii") else _code_page(data) if name == WESTERN else str(name)


def _code_page(data: bytes) -> str:
    """No Western word has four accents in a row. chardet sees only phrases that do, as digits would drown them."""
    phrases = dict.fromkeys(re.split(rb"[\r\n0-9]+", data[:TELLING_BYTES]))
    foreign = b"\n".join(filter(FOREIGN.search, phrases))
    found = foreign and chardet.detect(foreign, include_encodings=[WESTERN, *SCRIPTS], compat_names=False)["encoding"]
    return found or WESTERN
