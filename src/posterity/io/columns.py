"""Columns and sheets by the names and positions that users give."""

from collections.abc import Sequence

from posterity.calendars.text.spellings import folded
from posterity.errors import PosterityError
from posterity.io.raw_table import SURPLUS
from posterity.runtime.text import listed, quoted

type Name = str | int
type Names = Name | Sequence[Name] | None


def match_name(columns: Sequence[str], name: str) -> str | None:
    """The column called `name`, exactly or else apart from case and spacing."""
    if name in columns:
        return name
    wanted = folded(name).split()
    alike = [column for column in columns if folded(column).split() == wanted]
    if len(alike) > 1:
        raise PosterityError(f"{name!r} could be any of {listed(alike)}. Spell it exactly as the one you mean.")
    return alike[0] if alike else None


def find_place(names: Sequence[str], name: Name, option: str) -> int:
    """The index of the column or sheet with that name, or else at that position from 1."""
    names = names[:-1] if SURPLUS in names[-1:] else names
    if (found := match_name(names, str(name))) is not None and (isinstance(name, str) or int(name) > len(names)):
        return names.index(found)
    if str(name).isdecimal() and len(str(name)) < 9 and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise PosterityError(
        f"There is no {'sheet' if option == 'sheet' else 'column'} {quoted(name)}. Give {option}= (--{option}) one of "
        f"{listed(names, 30)}, or a position from 1 to {len(names)}."
    )


def find_columns(columns: Sequence[str], names: Names, option: str) -> tuple[str, ...]:
    """The columns in a list, or in text with commas between them."""
    if names is None:
        return ()
    found: list[str] = []
    for name in names if isinstance(names, Sequence) and not isinstance(names, str) else [names]:
        several = isinstance(name, str) and "," in name and match_name(columns, name) is None
        found += [columns[find_place(columns, one, option)] for one in (str(name).split(",") if several else [name])]
    return tuple(dict.fromkeys(found))
