"""The ways in which times are spelled, as patterns that both Python and polars understand. Text is in lower case."""

# ruff: noqa: RUF001

import re
import unicodedata
from functools import lru_cache

# English, German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Polish, Turkish, Russian, Czech, Finnish,
# Hungarian and Romanian. Each has twelve words, and a word lists its forms.
_MONTHS = """
january/jan february/feb march/mar april/apr may june/jun july/jul august/aug september/sep/sept october/oct
    november/nov december/dec
januar/jänner/jän februar märz/mär/mrz april mai juni juli august september oktober/okt november dezember/dez
janvier/janv février/févr/fév mars avril/avr mai juin juillet/juil août septembre octobre novembre décembre/déc
enero/ene febrero marzo abril/abr mayo junio julio agosto/ago septiembre octubre noviembre diciembre/dic
janeiro fevereiro/fev março abril maio junho julho agosto setembro/set outubro/out novembro dezembro
gennaio/gen febbraio marzo aprile maggio/mag giugno/giu luglio/lug agosto settembre ottobre/ott novembre dicembre
januari februari maart/mrt april mei juni juli augustus september oktober november december
januar februar marts april maj juni juli augusti september oktober november desember/des
styczeń/sty luty/lut marzec kwiecień/kwi maj czerwiec/cze lipiec/lip sierpień/sie wrzesień/wrz październik/paź
    listopad/lis grudzień/gru
stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada grudnia
ocak/oca şubat/şub mart nisan/nis mayıs/mayis haziran/haz temmuz/tem ağustos/ağu eylül/eyl ekim/eki kasım/kasim/kas
    aralık/aralik/ara
январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь
января/янв февраля/фев/февр марта/мар апреля/апр мая июня/июн июля/июл августа/авг сентября/сен/сент октября/окт
    ноября/ноя/нояб декабря/дек
leden únor březen duben květen červen červenec srpen září říjen listopad prosinec
ledna února března dubna května června července srpna září října listopadu prosince
tammikuu helmikuu maaliskuu huhtikuu toukokuu kesäkuu heinäkuu elokuu syyskuu lokakuu marraskuu joulukuu
január február március április május június július augusztus szeptember október november december
ianuarie februarie martie aprilie mai iunie iulie august septembrie octombrie noiembrie decembrie
"""
MONTH_NUMBERS = {form: at % 12 + 1 for at, word in enumerate(_MONTHS.split()) for form in word.split("/")}
ROMAN_NUMBERS = {"i": 1, "ii": 2, "iii": 3, "iv": 4}

_PIECES = {
    "_": r"[-/., ]+",
    "~": r"[-/.,:' ]*",
    "YEAR": r"(?P<year>[0-9]{4})",
    "YY": r"(?P<year>[0-9]{4}|[0-9]{2})",
    "MONTH": r"(?P<month>[0-9]{1,2})",
    "NAME": rf"(?P<month>{'|'.join(MONTH_NUMBERS)})\.?",
    "DAY": r"(?P<day>[0-9]{1,2})",
    "WEEK": r"(?:w|wk|week|kw|cw)",
    "QUARTER": r"(?:q|qtr|quarter|quartal|t|trimestre|k)",
    "HALF": r"(?:h|s|half)",
    "ROMAN": rf"(?P<nth>{'|'.join(ROMAN_NUMBERS)})",
    "NTH": r"(?P<nth>[0-9]{1,2})",
}
# The first that fits a cell reads it. NTH counts periods of the unit within the year.
_SPELLINGS = (
    ("day", r"YEAR_MONTH_DAY\.?"),
    ("day", "(?P<year>[0-9]{4})m?(?P<month>[0-9]{2})d?(?P<day>[0-9]{2})"),
    ("day", r"(?P<first>[0-9]{1,2})_(?P<second>[0-9]{1,2})_(?P<third>[0-9]{4}|[0-9]{2})\.?"),
    ("day", "YEAR~NAME~DAY"),
    ("day", "DAY~NAME~YY"),
    ("day", "NAME~DAY_YY"),
    ("day", "YEAR~WEEKNTH-(?P<weekday>[1-7])"),
    ("year", "YEAR~m13"),
    ("month", "YEAR(?:_|~mm?~)MONTH"),
    ("month", "(?P<year>[0-9]{4})(?P<month>[0-9]{2})"),
    ("month", "m?MONTH_YEAR"),
    ("month", "YEAR~NAME"),
    ("month", "NAME~YY"),
    ("month", "(?P<year>[0-9]{2})-NAME"),
    ("month", "(?P<month>[0-9]{1,2})/(?P<year>[0-9]{2})"),
    *(
        (unit, form.replace("UNIT", unit.upper()))
        for unit in ("week", "quarter", "half")
        for form in ("(?:fy ?)?YY~UNIT~NTH", "UNIT~NTH[-/.,' ]+(?:fy ?)?YY", "NTH~UNIT~YY", "YEAR_NTH~UNIT")
    ),
    ("quarter", "YEAR~q?ROMAN"),
    ("quarter", "q?ROMAN_YEAR"),
    ("year", "(?:fy ?|yr|[xyf])?YEAR(?:~a01|~[aefp])?"),
    ("year", "(?:fy ?)?YEAR[-/–][12][0-9]{3}"),
)
SPELLINGS = tuple(
    (unit, "^" + re.sub("|".join(_PIECES), lambda piece: _PIECES[piece[0]], form) + "$") for unit, form in _SPELLINGS
)

_WEEKDAY = (  # in the other languages, where "mar" may be Tuesday as well as March
    "mo|di|mi|do|fr|sa|so|ma|wo|vr|za|zo|[a-z]{3,6}dag|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|dimanche|dim"
    "|(?:lun|mar|mer|mié|jeu|jue|gio|ven|vie|sam|s[aá]b|dom)(?:[a-z]{0,5}(?:d[iì]|es)|ado|ato|ingo|enica)?"
)
_WHOLE_DATE = r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2}|[0-9]{1,2}\.? (?:de )?[^0-9 ]{3,12} (?:de )?[0-9]{4}"
# It goes before Unicode's normalization, which would make 20231 of 2023¹.
RAISED_FOOTNOTE = r"([0-9]) ?⁽?[⁰¹²³⁴-⁹]+[⁾)]?$"
# Rewritings that leave only a date and a clock, in order.
NOISE = (
    ("i\u0307", "i"),
    (r"第? ?([1-4]) ?(?:季度|四半期|분기)$", "q${1}"),
    (r"\s*[_年月日년월일\t\n][\s_]*|\s\s+", " "),
    (r"(?: [-–] | to )[0-9][0-9:/., -]{4,}.*$", ""),  # the end of a range
    (r"^([0-9-]{10})/[0-9-]{10}$", "${1}"),
    (r"(?: ?\*+| ?\[[^\[]*\]| ?\([^(]*\)| [pre])$", ""),  # a footnote
    (r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?[., ]+", ""),
    (rf"^(?:{_WEEKDAY}|w/[ce]|week (?:of|ending))[.,]* ({_WHOLE_DATE})", "${1}"),
    (r"^([a-z]{3} [0-9]{1,2}) ([0-9:]{8}(?: [-+0-9a-z]{3,5})?) ([0-9]{4})$", "${1} ${3} ${2}"),  # as `date` prints it
    (r"^([0-9]{2}/?[a-z]{3}/?(?:[0-9]{2}){1,2}):", "${1} "),  # SAS, and the logs of web servers
    (r"^([-0-9./]{8,10}) (?:kl[o.]? )?([0-9]{1,2})[.h]([0-9]{2})$", "${1} ${2}:${3}"),
    (r"([0-9]) ?[гr]\.$", "${1}"),  # "year", in Russian and Polish
    (r"([0-9])(?:st|nd|rd|th|er)\b", "${1}"),
    (r" (?:of|de|at) ", " "),
    (r"^([0-9]{8})t?([0-9]{2})([0-9]{2})([0-9]{2})(z?)$", "${1} ${2}:${3}:${4}${5}"),
    (r"^([0-9]{8})[t :]?([0-9]{2})([0-9]{2})$", "${1} ${2}:${3}"),
    (r"^([0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}[t ])([0-9]{2})$", "${1} ${2}:00"),
    (r" ([0-9]{1,2}) ?([ap]m)$", " ${1}:00 ${2}"),
)
CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?P<noon>[ap]\.? ?m\.?)?"
    r" ?(?P<zone>z|[a-z]{3,4})? ?(?:(?P<sign>[-+])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?)?(?: [a-z]{3,4})?"
)
WITHOUT_YEAR = r"^[0-3]?[0-9][-/.][0-3]?[0-9]\.?$"
CLOCK_AT_END = rf"(?:,? +|t){CLOCK}$"

_NOISE = [(re.compile(pattern), re.sub(r"\$\{(.)\}", r"\\g<\1>", new)) for pattern, new in NOISE]
_DATE = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", pattern) for _, pattern in SPELLINGS))
_CLOCK_AT_END, _CLOCK = re.compile(CLOCK_AT_END), re.compile(CLOCK)


def folded(text: str) -> str:
    """`text` without the differences that a reader would not notice."""
    text = text if text.isascii() else re.sub(RAISED_FOOTNOTE, r"\1", text)
    return unicodedata.normalize("NFKC", text).strip().casefold().replace("i\u0307", "i")  # Turkish İ


@lru_cache(maxsize=32_768)  # the widest header
def is_time(cell: str) -> bool:
    """Whether `cell` has the shape of a time. Some numbers do, such as 1999."""
    if not 4 <= len(cell) <= 80:
        return False
    text = folded(cell)
    for pattern, new in _NOISE:
        text = pattern.sub(new, text)
    return bool(_DATE.match(_CLOCK_AT_END.sub("", text).strip()))


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(folded(cell).split(" - ")[0]))


def month_number(cell: str) -> int | None:
    return MONTH_NUMBERS.get(folded(cell).rstrip("."))
