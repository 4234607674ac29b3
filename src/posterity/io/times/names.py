"""What the name of a column says about the time that it holds."""

import re
from functools import lru_cache

from posterity.calendars.text.spellings import folded

# ruff: noqa: RUF001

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
