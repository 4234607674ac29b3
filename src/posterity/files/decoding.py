"""From bytes to text."""

import re

import chardet

from posterity.errors import PosterityError

UNICODE = ["ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "cp1252"
CODE_PAGES = [WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
CODE_PAGES += ["cp932", "cp949", "gb18030", "big5hkscs"]
WESTERN_ODDS = 2  # it is the commonest by far, and a word or two often fits a neighbour as well
SIGNS = "€£¥°²³µº©®™±×§½‰•–—’“”…\xa0".encode(WESTERN)  # these belong to no language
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
    """Among thousands of digits a few letters tell chardet nothing, so it is shown only the phrases that have them."""
    phrases = dict.fromkeys(re.split(rb"[\r\n0-9]+", data[:TELLING_BYTES]))
    telling = b"\n".join(phrase for phrase in phrases if not phrase.translate(None, SIGNS).isascii())
    guesses = chardet.detect_all(
        telling, ignore_threshold=True, include_encodings=CODE_PAGES, compat_names=False, empty_input_encoding=WESTERN
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * (WESTERN_ODDS if guess["encoding"] == WESTERN else 1))
    return best["encoding"] or WESTERN
