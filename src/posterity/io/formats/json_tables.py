"""The table in a JSON document, or in JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

from posterity.calendars.text.spellings import is_time
from posterity.errors import PosterityError
from posterity.io.columns import find_place
from posterity.io.header import Header, find_header
from posterity.io.raw_table import RawTable, cell_text, check_padding
from posterity.runtime.text import listed, quoted

# Comments, and the fence that a chat or a notebook puts around code.
WRAPPING = r"(?:\s|(?:```|//|#)[^\n]*+|/\*(?s:.*?)\*/)*+"


class _Table(NamedTuple):
    names: list[str] | None  # None if they may be in the first row
    rows: Sequence[Sequence[Any]]


def read_json(text: str, sheet: str | int | None) -> RawTable:
    """The longest table in `text`, wherever it is nested, or the one at the place that `sheet` names."""
    try:
        values = list(_values(text))
        tables = dict(_tables_within(values[0] if len(values) == 1 else values, ""))
    except json.JSONDecodeError as error:
        raise PosterityError(f"The JSON is cut off or malformed: {error}. Fetch it again, or mend it.") from error
    except RecursionError as error:
        raise PosterityError("The JSON is nested too deeply to be a table. Give a list of objects.") from error
    longest = max((len(table.rows) for table in tables.values()), default=0)
    places = [place for place, table in tables.items() if len(table.rows) > longest / 2]
    if not places:
        raise PosterityError("The JSON holds no table, or an empty one. Give a list of objects, one for each row.")
    if sheet is not None:
        places = [list(tables)[find_place(list(tables), sheet, "sheet")]]
    if len(places) > 1:
        raise PosterityError(f"The JSON holds several tables, at {listed(places)}. Choose one with sheet= (--sheet).")
    names, cells = tables[places[0]]
    stored: set[str] = set()
    rows = [[cell_text(cell, stored) for cell in row] for row in cells]
    try:
        raw = (find_header(rows) if names is None else Header(names)).read(rows)
    except UnicodeError as error:
        raise PosterityError(f"The JSON has half a character: {error}. Mend it.") from error
    raw.stored = stored
    if places[0]:
        chosen = f", the longest of {len(tables)}" * (len(tables) > 1 and sheet is None)
        raw.notes.insert(0, f"the table at {quoted(places[0])}{chosen}")
    return raw


def _values(text: str) -> Iterator[Any]:
    """One value, or one after another."""
    decoder, wrapping = json.JSONDecoder(parse_int=str, parse_constant=str), re.compile(WRAPPING)
    end = 0
    while (skipped := wrapping.match(text, end)) and skipped.end() < len(text):
        value, end = decoder.raw_decode(text, skipped.end())
        yield value


def _tables_within(value: Any, place: str) -> Iterator[tuple[str, _Table]]:
    if not value or not isinstance(value, dict | list):
        return
    if table := _from_object(value) if isinstance(value, dict) else _from_list(value):
        yield place, table
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tables_within(item, f"{place}.{key}".removeprefix("."))


def _from_list(items: list[Any]) -> _Table | None:
    if _is_cells(items):
        return _Table([""], [[item] for item in items])
    if all(map(_is_cells, items)):
        return _Table(None, items)
    return _from_records(items)


def _from_object(members: dict[str, Any]) -> _Table | None:
    items = list(members.values())
    if all(is_time(key) or key.isdecimal() for key in members):  # a member for each row
        if _is_cells(items):
            return _Table(["", ""], list(members.items()))
        return _from_records([{"": key} | item if isinstance(item, dict) else item for key, item in members.items()])
    if all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):  # an object for each column
        turned = [[key, *(item[key] for item in items)] for key in items[0]]
        return _Table(["", *members], turned) if all(map(_is_cells, turned)) else None
    names, rows = members.get("columns", members.get("column_names")), members.get("data")
    if _is_cells(names) and isinstance(rows, list) and all(map(_is_cells, rows)):  # names, rows and perhaps an index
        index = members["index"] if _is_cells(members.get("index")) and len(members["index"]) == len(rows) else None
        return _Table(["", *map(str, names)], [[index and index[at], *row] for at, row in enumerate(rows)])
    columns = {key: item for key, item in members.items() if _is_cells(item)}  # a list for each column
    if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
        return _Table(list(columns), list(zip(*columns.values(), strict=True)))
    return None


def _from_records(items: list[Any]) -> _Table | None:
    if not all(isinstance(item, dict) for item in items):
        return None
    records = [_flat(item) for item in items]
    if any(isinstance(cell, list) and len(cell) > 2 and not _is_cells(cell) for cell in records[0].values()):
        return None  # the tables are further in
    names = list(dict.fromkeys(name for record in records for name in record))
    check_padding(len(records), len(names), sum(map(len, records)))
    return _Table(names, [[record.get(name) for name in names] for record in records]) if names else None


def _is_cells(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and not any(isinstance(cell, dict | list) for cell in value)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, item in record.items():
        if isinstance(item, dict):
            flat.update(_flat(item, f"{prefix}{key}."))
        else:
            flat[prefix + key] = item
    return flat
