"""What a name or a label says about time."""

import re
from functools import lru_cache

from posterity.calendars.text.spellings import folded, is_clock, is_time, month_number
from posterity.io.numbers import is_number

# ruff: noqa: RUF001

YEAR = re.compile(r"(?:1[6-9]|2[01])[0-9]{2}")
NUMERIC_DATE = re.compile(  # such as 202401, 2024013109, 2024.01 and 01.2024; a sheet stores October as 2024.1
    r"(?:19|20)[0-9]{2}(?:(?:0[1-9]|1[0-2])(?:[0-3][0-9](?:[0-2][0-9](?:[0-5][0-9]){0,2})?)?|\.(?:0[1-9]|1[0-2]|[1-4]))"
    r"|(?:0[1-9]|1[0-2])\.(?:19|20)[0-9]{2}"
)
# "date" is a whole time, and "step" may be a mere count.
_NAMES = {
    "year": "year|years|yr|yyyy|jahr|année|annee|año|ano|anno|jaar|år|rok|yıl|vuosi|год|年"
    "|fy|(?:fiscal|financial|calendar|iso) ?year",
    "quarter": "quarter|qtr|quartal|trimestre",
    "month": "month|mon|mo|mm|mnth|monat|mois|mes|mês|mese|maand|månad|måned|miesiąc|měsíc|ay|kuukausi|месяц|月"
    "|month (?:name|number|num|no)",
    "week": "week|wk|kw|woche|semaine|semana|(?:iso|calendar) ?week|week (?:number|num|no|of year)",
    "day": "day|dd|dy|tag|jour|día|dia|giorno|dag|dzień|den|gün|päivä|день|日|day of month",
    "yearday": "doy|yday|day of year",
    "hour": "hour|hr|hh|stunde|heure|hora|uur|godzina|hodina|час|hour (?:ending|of day)",
    "minute": "minute",
    "clock": "clock|time of day|uhrzeit",
    "step": "t|step|time ?step|time (?:index|idx)|nth (?:hour|day|week|month)",
    "date": (
        "ds|dt|time|zeit|period|periode|période|time period|datetime|fecha|日付|日期|дата|epoch"
        "|(?:year|yyyy) ?(?:month|mm|week|quarter)|yyyymmdd|decimal year|(?:.* )?(?:date|datum|timestamp)(?: .*)?"
    ),
}
_NAME = re.compile("|".join(f"(?P<{meaning}>{words})" for meaning, words in _NAMES.items()))


@lru_cache(maxsize=4096)
def meaning(name: str) -> str | None:
    """The part of a time that a column's name promises, if any."""
    words = re.sub(r"[\s_.-]+", " ", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", name[:80])))
    found = _NAME.fullmatch(re.sub(r" ?[(\[].*", "", words))
    return found.lastgroup if found else None


def spells_time(cell: str) -> bool:
    """Whether `cell` is a time that no one would take for a number, as they might 1999."""
    return is_time(cell) and not is_number(cell)


def spans_two_years(cell: str) -> bool:
    """Whether `cell` is like 2019/20."""
    found = re.fullmatch("(?i)(?:fy ?)?([0-9]{4})(?:[-/– ](?:[0-9]{2})?)?([0-9]{2})", cell)
    return bool(found and (int(found[1]) + 1) % 100 == int(found[2]))


@lru_cache(maxsize=4096)
def period_kind(name: str) -> str | None:
    """The kind of period that a column or a row with this label stands for, if any."""
    text = folded(name)
    if is_number(text):
        return "year" if YEAR.fullmatch(text) else "time" if NUMERIC_DATE.fullmatch(text) else None
    if is_time(text.removeprefix("x")):  # R puts an X before a name that starts with a digit
        return "year" if re.fullmatch(rf"\D*{YEAR.pattern}(?:\*| ?[(\[].*| \w)?", text) else "time"
    if month_number(text):
        return "month"
    if re.fullmatch("(?:q|qtr) ?[1-4]", text):
        return "quarter"
    return "hour" if re.fullmatch("(?:h|he|hr|hour)[ _]?[0-9]{1,2}", text) else "clock" if is_clock(text) else None
