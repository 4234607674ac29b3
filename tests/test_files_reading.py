"""Each kind of file is written here from known numbers, and must give them back or be refused by name."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest

from posterity.errors import PosterityError
from posterity.io import read_file, suggest_keys, tidy
from posterity.io.formats import delimited

MONTHS = [date(2019 + n // 12, n % 12 + 1, 1) for n in range(30)]
QUARTERS = [date(2019 + n // 4, n % 4 * 3 + 1, 1) for n in range(30)]
YEARS = [date(1990 + n, 1, 1) for n in range(30)]
DAYS = [date(2023, 12, 20) + dt.timedelta(n) for n in range(30)]
WEEKS = [date(2020, 9, 7) + dt.timedelta(7 * n) for n in range(30)]
HOURS = [datetime(2024, 1, 13) + dt.timedelta(hours=n) for n in range(30)]
VALUES = [1000.25 * n - 1234.5 for n in range(30)]
ROWS = [f"{month},{value}" for month, value in zip(MONTHS, VALUES, strict=True)]
BODY = "\n".join(ROWS) + "\n"
CLEAN = "date,sales\n" + BODY
SERIES = list(zip(MONTHS, VALUES, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, **options)

    return read


def series(reading):
    return reading.table.select(*reading.by, reading.time, reading.value).rows()


def lines(header, rows):
    return "\n".join([header, *rows]) + "\n"


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(**files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet():
    pl.DataFrame({"date": MONTHS, "sales": VALUES}).write_parquet(file := io.BytesIO())
    return file.getvalue()


def test_publishers_files(public_data):
    for name, right in json.loads((public_data / "files/expected.json").read_text("utf-8")).items():
        flags = right["options"]
        options = {flag[2:]: choice for flag, choice in zip(flags[::2], flags[1::2], strict=True)}
        reading = read_file(public_data / "files" / name, **options)
        table = reading.table.filter(pl.col(reading.by) == right["series"]) if reading.by else reading.table
        times, values = table.select(reading.time, reading.value).drop_nulls().sort(reading.time)
        assert (len(values), values.sum()) == (right["count"], pytest.approx(right["sum"], rel=1e-8)), name
        for at, (time, value) in ((0, right["first"]), (-1, right["last"])):
            assert (str(times[at])[: len(time)], values[at]) == (time, value), name


RECORDS = [{"date": str(month), "sales": value} for month, value in SERIES]
SHEET = [["date", "sales"], *SERIES]
OUTLINE = [
    row
    for m, v in SERIES
    for row in [[str(m.year), 5]] * (m.month == 1)
    + [[f"Qtr{m.month // 3 + 1}", 5]] * (m.month % 3 == 1)
    + [[f"{m:%b}", v]]
]
SAME_SERIES = {
    "clean": CLEAN,
    "no header": BODY,
    "no last line end": CLEAN.strip(),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "titles": 'Sales, by month; in "euros"\n\nExported,2024-05-01\nRows,30\n\n' + CLEAN,
    "titles and no header": "Monthly sales\nSource: the shop\n" + BODY,
    "details and no header": "Title,Sales\nExported,2024-05-01\n\n" + BODY,
    "a table of details": "latitude,longitude,zone\n52.5,13.4,GMT\n\n" + CLEAN,
    "details under the header": "date,sales\nDecimals,2\nLast update,2024-05-01 16:00\n" + BODY,
    "year to date": CLEAN + "2021 YTD,5\n",
    "constant codes": lines("date,decimals,sales", [row.replace(",", ",2,") for row in ROWS]),
    "figures at the side": lines("date,sales,,", [f"{ROWS[0]},Mean,5", *(f"{row},," for row in ROWS[1:])]),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "long comments": "# a remark, with 1, 2, 3 commas\n" * 200 + CLEAN,
    "commented header": "# sales\n# date,sales\n" + BODY,
    "comment inside": lines("date,sales", [*ROWS[:5], "# checked, twice, on 2020-01-01", *ROWS[5:]]),
    "units": "date,sales\nmonth,EUR\n" + BODY,
    "groups": ",Figures\ndate,sales\n" + BODY,
    "footer": CLEAN + "\nSource: the shop, its tills, 2024\n1) provisional\n(c) 2024",
    "total": CLEAN + "Total,398073.75\n",
    "total in another tongue": CLEAN + "Yhteensä,398073.75",
    "unlabelled total": CLEAN + ",398073.75\n",
    "subtotal": lines("date,sales", [*ROWS[:12], "2019 Total,5", *ROWS[12:]]),
    "header twice": lines("date,sales", [*ROWS[:12], "date,sales", *ROWS[12:]]),
    "blank rows": lines("\n\ndate,sales", [*ROWS[:12], "", " ", ",", *ROWS[12:], ",", ""]),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "Sales of the shop\n" + CLEAN.replace(",", "     "),
    "aligned under a comment": "# date sales\n" + BODY.replace(",", "  "),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the body": "date,sales\n" + BODY.replace("\n", ",\n"),
    "marks in the cells": lines("date,sales,tags", [f"{row},a;b|c" for row in ROWS]),
    "inch marks": lines("date,sales,item", [f'{row},12" pipe' for row in ROWS]),
    "row numbers": lines(",date,sales", [f"{n},{row}" for n, row in enumerate(ROWS)]),
    "r table": lines('"date" "sales"', [f'"{n}" {row.replace(",", " ")}' for n, row in enumerate(ROWS, 1)]),
    "date of release": lines("released,date,sales", [f"2024-05-01,{row}" for row in ROWS]),
    "parts beside the date": lines("date,sales,year", [f"{row},{row[:4]}" for row in ROWS]),
    "german": lines("Datum;Umsatz in €", [f"{m:%d.%m.%Y};{german(v)} €" for m, v in SERIES]).encode("cp1252"),
    "dotted dates and no header": "".join(f"{m:%d.%m.%y};{german(v)}\n" for m, v in SERIES),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "everything": gzip.compress(
        lines("Bericht\n\nJahr;Monat;Größe", [f"{m.year};{m:%b};{german(v)}" for m, v in SERIES] + ["Summe;;1,5"])
        .replace("\n", "\r\n")
        .encode("utf-16")
    ),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(data=CLEAN),
    "parquet": parquet(),
    "json": json.dumps(RECORDS),
    "json in a fence": f"```json\n{json.dumps(RECORDS, indent=1)}\n```\n",
    "json after comments": f"// sales\n/* by\nmonth */\n# in euros\n{json.dumps(RECORDS)}",
    "json in utf-16": json.dumps(RECORDS).encode("utf-16"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json wrapped": json.dumps({"title": "Sales", "tags": ["a"], "data": {"count": 30, "rows": RECORDS}}),
    "json after a summary": json.dumps([{"page": 1}, [{"shop": {"id": "A"}, **record} for record in RECORDS]]),
    "json columns": json.dumps({"date": [str(month) for month in MONTHS], "sales": VALUES}),
    "json mapping": json.dumps({str(month): value for month, value in SERIES}),
    "json rows": json.dumps([["date", "sales"], *[[str(month), value] for month, value in SERIES]]),
    "excel": workbook(Data=SHEET),
    "excel second sheet": workbook(Notes=[["Made in", 2024]], Data=[["Sales"], [], *[[None, *row] for row in SHEET]]),
    "excel total": workbook(Data=[*SHEET, ["Total", 5], [], ["Source: the shop"]]),
    "excel across": workbook(Data=[["shop", *MONTHS], ["A", *VALUES]]),
    "dates across": lines(
        f"Sales\nshop,{','.join(f'{m:%b %Y}' for m in MONTHS)},Total",
        [f"A,{str(VALUES)[1:-1]},5", f"Total,{str(VALUES)[1:-1]},5", "Source: us"],
    ),
    "year and month": lines("Year,Month,sales", [f"{m.year},{m:%B},{v}" for m, v in SERIES]),
    "year given once": lines("Year,Month,sales", [f"{m.year if m.month == 1 else ''},{m:%b},{v}" for m, v in SERIES]),
    "year and coded period": lines("year,period,value", [f"{m.year},M{m:%m},{v}" for m, v in SERIES]),
    "years over months": lines(
        "," + ",".join(str(m.year) * (m.month == 1) for m in MONTHS),
        ["shop," + ",".join(f"{m:%b}" for m in MONTHS), f"A,{str(VALUES)[1:-1]}"],
    ),
    "week of the month": lines("year,month,week,sales", [f"{m.year},{m.month},1,{v}" for m, v in SERIES]),
    "release beside the parts": lines("as of,year,month,sales", [f"2024-05-01,{m:%Y,%m},{v}" for m, v in SERIES]),
    "details below the header": "date,sales\ndecimals,2\nunit,EUR\nupdated,2024-05-01\n" + BODY,
    "footer with a year": CLEAN + "Change on 2020,5%\n",
    "footer with a date": CLEAN + "Stichtag 01.05.2024\n",
    "excel pivot": workbook(Data=[["Row Labels", "Sum of sales"], *OUTLINE, ["Grand Total", 5]]),
    "months under bare years": lines(",sales", [f"{a},{'' if a.isdigit() else b}" for a, b in OUTLINE if "Q" not in a]),
    "year and month unnamed": "".join(f"{m.year} {m.month:2} {v}\n" for m, v in SERIES),
}


@pytest.mark.parametrize("kind", SAME_SERIES)
def test_kinds_of_file(read, kind):
    assert series(read(SAME_SERIES[kind])) == SERIES


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
@pytest.mark.parametrize("date_format", ["iso", "epoch"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_json_from_pandas(read, orient, date_format):
    frame = pl.DataFrame({"date": MONTHS, "sales": VALUES}).to_pandas().astype({"date": "M8[ns]"})
    text = frame.to_json(orient=orient, date_format="iso" if orient == "table" else date_format)
    assert series(read(text)) == SERIES


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert series(read_file("-")) == SERIES


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Orléans Besançon Nîmes", "cp1252"),
        ("München Köln Düsseldorf", "cp1252"),
        ("Łódź Kraków Gdańsk", "cp1250"),
        ("Москва Казань Самара", "cp1251"),
        ("กรุงเทพ เชียงใหม่", "cp874"),
        ("İstanbul İzmir", "cp1254"),
        ("東京 大阪 さいたま", "cp932"),
        ("東京 Köln €", "utf-8"),
        ("東京 Köln €", "utf-16"),
    ],
)
def test_encodings(read, names, encoding):
    text = lines("city,date,sales", [f"{name},{row}" for name in names.split() for row in ROWS])
    assert set(read(text.encode(encoding), by="city").table["city"]) == set(names.split())


@pytest.mark.parametrize(("name", "encoding"), [("Продажи за месяц", "koi8-r"), ("Sprzedaż", "cp1250")])
def test_another_code_page_is_read_when_it_is_named(read, name, encoding):
    assert read(CLEAN.replace("sales", name).encode(encoding), encoding=encoding).value == name


def quarter(day):
    return (day.month + 2) // 3


SPELLED_TIMES = [
    *[(DAYS, form) for form in ("%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y")],
    *[(DAYS, form) for form in ("%B %d, %Y", "%a, %d %b %Y", "%Y年%m月%d日", "%Y-%m-%dT00:00:00Z", "%y-%m-%d")],
    *[(MONTHS, form) for form in ("%Y-%m", "%YM%m", "%Y%m", "%b-%y", "%Y %b", "%m/%Y", "%m.%Y", "%Y.%m", "%B %Y")],
    *[(MONTHS, form) for form in ("%m/%d/%Y", "%d/%m/%Y", "%d/%m/%y", "%m/%d/%y", "%y-%b", "%Y-%m-%d 00:00:00-05:00")],
    *[(WEEKS, form) for form in ("%G-W%V", "%GW%V", "Week %V %G", "%G-%V", "%G%V", "%G-W%V-%u", "%d/%m/%Y")],
    *[(HOURS, form) for form in ("%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y%m%d%H", "%Y%m%dT%H%M%S", "%F %H")],
    *[(YEARS, form) for form in ("%Y", "%Y.5", "%Y.0", "FY%Y", "%Y*")],
    *[(HOURS, form) for form in ("%d.%m.%Y %H.%M", "%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%d/%m/%Y %Hh%M")],
    (DAYS, "%Y. %m. %d."),
    (HOURS, lambda time: f"{time:%d/%m/%Y %I:%M} {'ap'[time.hour // 12]}. m."),
    (QUARTERS, lambda day: f"{day.year}年第{quarter(day)}季度"),
    (WEEKS, "w/c %d/%m/%Y"),
    (
        DAYS,
        lambda day: f"{['Mo', 'Di', 'Mittwoch', 'jeudi', 'vie.', 'sábado', 'zondag'][day.weekday()]}, {day:%d.%m.%Y}",
    ),
    (MONTHS[:3], lambda day: f"{['Январь', 'февр.', 'Март'][day.month - 1]} {day.year}"),
    (MONTHS[3:6], lambda day: f"{['kwi', 'maj', 'Haziran'][day.month - 4]}-{day:%y}"),
    (YEARS, lambda day: f"{day.year}/{(day.year + 1) % 100:02}"),
    (QUARTERS, lambda day: f"{day.year}Q{quarter(day)}"),
    (QUARTERS, lambda day: f"Q{quarter(day)} {day.year}"),
    (QUARTERS, lambda day: f"{quarter(day)}Q{day:%y}"),
    (QUARTERS, lambda day: f"{day.year}.{quarter(day)}"),
    (QUARTERS, lambda day: f"{day.year} {['I', 'II', 'III', 'IV'][quarter(day) - 1]}"),
    (QUARTERS, lambda day: f"{day.year + (day.month - 1) / 12}"),
    (MONTHS, lambda day: f"{day.year + (day.month - 1) / 12:.2f}"),
    (MONTHS, lambda day: f"{day.year + (day.month - 0.5) / 12:.3f}"),
    (DAYS, lambda day: f"{day.year + (int(f'{day:%j}') - 0.5) / int(f'{date(day.year, 12, 31):%j}'):.4f}"),
    (DAYS, lambda day: (day - date(1899, 12, 30)).days),
    (WEEKS, lambda day: f"{day} - {day + dt.timedelta(6)}"),
    (HOURS, lambda time: int(time.replace(tzinfo=dt.UTC).timestamp())),
    (HOURS, lambda time: int(time.replace(tzinfo=dt.UTC).timestamp()) * 1000),
]


@pytest.mark.parametrize(("times", "form"), SPELLED_TIMES)
def test_spellings_of_time_newest_first(read, times, form):
    cells = [form(time) if callable(form) else time.strftime(form) for time in times[::-1]]
    reading = read(lines("date,n", [f'"{cell}",{n % 7}' for n, cell in enumerate(cells)]))
    assert reading.table["date"].to_list() == times[::-1], cells[0]


@pytest.mark.parametrize(
    ("times", "header", "form"),
    [
        (DAYS, "Day,Month,Year", "%d,%b,%Y"),
        (DAYS, "YEAR,DOY", "%Y,%j"),
        (WEEKS, "year,week", "%G,%V"),
        (HOURS, "Date,Time", "%d/%m/%Y,%H:%M"),
        (HOURS, "Datum,Anfang", "%d.%m.%Y,%H:%M"),
        (HOURS, "date,hour", "%F,%H"),
        (DAYS, ",,", "%Y,%m,%d"),
        (HOURS, "yr,mo,dy,hr,minute", "%Y,%m,%d,%H,%M"),
    ],
)
def test_time_split_over_columns(read, times, header, form):
    reading = read(lines(f"{header},load", [f"{time:{form}},{n * 7.5}" for n, time in enumerate(times)]))
    assert series(reading) == [(time, n * 7.5) for n, time in enumerate(times)]


def test_offsets_keep_the_local_clock(read):
    times = pl.datetime_range(
        datetime(2024, 10, 26), datetime(2024, 10, 28), "1h", time_zone="Europe/Berlin", eager=True
    )
    reading = read(lines("at,n", [f"{time.isoformat()},1" for time in times]))
    assert reading.table["at"].equals(times, check_dtypes=True)


def test_the_end_of_a_range_is_no_offset(read):
    rows = [f"{hour:%F},{hour:%H}:00-{hour.hour + 1:02}:00,{n}" for n, hour in enumerate(HOURS)]
    assert series(read(lines("date,hour,n", rows))) == list(zip(HOURS, range(30), strict=True))


def test_parts_of_a_time_that_the_user_names(read):
    rows = [f"{hour:%F},{hour.hour},{n}" for n, hour in enumerate(HOURS)]
    reading = read(lines("local_date,local_hour,n", rows), time="local_date,local_hour")
    assert series(reading) == list(zip(HOURS, range(30), strict=True))


def test_one_column_of_decimal_commas(read):
    assert read("Umsatz\n980,5\n1017,75\n1055\n1092,25\n").table["Umsatz"].to_list() == [980.5, 1017.75, 1055, 1092.25]
    assert series(read("Sales\n1990,5\n1991,75\n1992,8\n")) == list(zip(YEARS, [5, 75, 8], strict=False))


def test_points_among_decimals_of_their_size_stay_decimal(read):
    assert read("t,n\n1,986.125\n2,987\n3,990.375\n").table["n"].to_list() == [986.125, 987, 990.375]


def test_a_pivot_table_names_each_series_once(read):
    pivot = read("shop,year,n\nA,1990,1\n,1991,2\nB,1990,3\n,1991,4\n", by="shop")
    assert pivot.table["shop"].to_list() == ["A", "A", "B", "B"]
    nameless = read("shop,year,n\nA,1990,1\n,1991,2\n,1992,4\n", by="shop")
    assert nameless.table["shop"].to_list() == ["A", None, None]


def test_a_code_of_the_users_own_replaces_the_usual_ones(read):
    content = lines("date,n", [f"{day},{n}" for day, n in zip(DAYS, [3, -1, -999, "Trace"], strict=False)])
    assert read(content, na="Trace").table["n"].to_list() == [3, -1, -999, None]
    assert read(content.replace("Trace", "-1.0"), na="-1").table["n"].to_list() == [3, None, -999, None]


def test_a_code_in_a_covariate_is_missing_too(read):
    reading = read("date,n,heat\n2020-01,5,12.5\n2020-02,6,-999\n2020-03,7,14\n", named=["heat"])
    assert reading.table["heat"].to_list() == [12.5, None, 14]


def test_identifiers_are_not_values(read):
    assert read("Order ID,storeId,date,paid\n17,3,2020-01,5\n11,4,2020-02,6\n").value == "paid"


@pytest.mark.parametrize("header", [",London,,Paris,\ndate,a,b,a,b", "date,a,b,a,b\ncity,London,London,Paris,Paris"])
def test_repeated_names_take_their_group(read, header):
    reading = read(lines(header, [f"{row},1,2,3" for row in ROWS]), value="london a")
    assert reading.table.columns == ["date", "London a", "London b", "Paris a", "Paris b"]
    assert series(reading) == SERIES


def test_dates_that_a_spreadsheet_half_converted_are_put_back(read):
    days = [date(2023, 1, 1) + dt.timedelta(n) for n in range(365)]
    cells = [f"{day:%d/%m/%Y}" if day.day > 12 else date(2023, day.day, day.month) for day in days]
    reading = read(workbook(Data=[["date", "n"], *zip(cells, range(365), strict=True)]))
    assert series(reading) == list(zip(days, range(365), strict=True))
    assert "swapped" in reading.describe()


def test_dates_spelled_in_two_ways_are_otherwise_left(read):
    rows = [f"{day:%d/%m/%Y},1" if day.day > 12 else f"{day},1" for day in DAYS]
    assert read(lines("date,n", rows)).table["date"].to_list() == DAYS
    rows = [f"{month:%d/%m/%Y},1" if month == MONTHS[0] else f"{month},1" for month in MONTHS[:12]]
    assert read(lines("date,n", rows)).table["date"].to_list() == MONTHS[:12]


def test_a_code_is_found_in_single_precision():
    table = pl.DataFrame({"year": [2001, 2002], "n": pl.Series([1, -999.9], dtype=pl.Float32)})
    assert tidy(table, na=-999.9).table["n"].to_list() == [1, None]


def test_labels_that_look_like_numbers_with_units_stay_labels(read):
    content = "date,bar,screen,n\n2020-01,5m,2K,7\n2020-02,15m,4K,3\n"
    assert read(content, named=["screen"]).table.row(1) == (date(2020, 2, 1), "15m", "4K", 3)
    assert read(content, value="all").value == "n"


def test_labels_that_are_no_dates_can_be_passed_over(read):
    content = "Week,n\nWeek 1,5\nWeek 2,8\nTotal,13\n"
    with pytest.raises(PosterityError, match='dates="none"'):
        read(content)
    reading = read(content, dates="none")
    assert (reading.time, reading.table[reading.value].to_list()) == (None, [5, 8])


def test_durations_are_times():
    table = pl.DataFrame({"time": [dt.timedelta(minutes=n) for n in (0, 1, 3)], "n": [5, 6, 7]})
    assert series(tidy(table)) == [(0, 5), (60, 6), (180, 7)]


def test_two_digit_years_stay_together(read):
    reading = read(lines("month,n", [f"Jan-{year % 100:02},1" for year in range(1949, 2020)]))
    assert reading.table["month"].dt.year().to_list() == list(range(1949, 2020))


def test_steps_on_no_calendar_stay_numbers(read):
    times = [1970 + n / 52 for n in range(200)]
    assert read(lines("time,n", [f"{time},1" for time in times])).table["time"].to_list() == times


@pytest.mark.parametrize(
    ("header", "rows", "first", "last"),
    [
        ("month,2019,2020,2021", [f"{m:%b},1,2,3" for m in MONTHS[:12]], date(2019, 1, 1), date(2021, 12, 1)),
        ("Year,Q1,Q2,Q3,Q4,Year total", ["2019,1,2,2,2,7", "2020,2,2,2,3,9"], date(2019, 1, 1), date(2020, 10, 1)),
        ("land,1990 [YR1990],1991 [YR1991]", ["A,1,3"], date(1990, 1, 1), date(1991, 1, 1)),
        ("land,1990,1995,2000", ["A,1,..,3"], date(1990, 1, 1), date(2000, 1, 1)),
        ("date,00:00,08:00,16:00", ["2024-01-13,1,2,2", "2024-01-14,2,2,3"], HOURS[0], datetime(2024, 1, 14, 16)),
        ("date," + ",".join(f"h{n}" for n in range(1, 25)), ["2024-01-13,1," + "2," * 22 + "3"], HOURS[0], HOURS[23]),
        ("year," + ",".join(map(str, range(1, 13))), ["2019,1," + "2," * 10 + "3"], MONTHS[0], MONTHS[11]),
    ],
)
def test_periods_across_the_columns(read, header, rows, first, last):
    found = sorted(series(read(lines(header, rows))))
    assert (found[0], found[-1]) == ((first, 1), (last, 3))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,234", "-$5,000", "($2,500)"], [1234, -5000, -2500]),
        (["1,234", "1,234,567", "12"], [1234, 1234567, 12]),
        (["1,234", "987", "2,001"], [1234, 987, 2001]),
        (["1.234", "987", "2.001"], [1234, 987, 2001]),
        (["$ 1,234.50", "$ -", "- €"], [1234.5, 0, 0]),
        (["1,234", "0,5", "−3"], [1.234, 0.5, -3]),
        (["1 234,5", "1\u202f000", "7-"], [1234.5, 1000, -7]),
        (["1'234.5", "CHF 3", "1,23,456.5"], [1234.5, 3, 123456.5]),
        (["12.5%", "-3 %", "1e2%"], [12.5, -3, 100]),
        (["1.5 p", "2*", "<1"], [1.5, 2, 0.5]),
        (["1", "n/a", "#DIV/0!", "..", "NaN", "NULL", "—", ""], [1, *[None] * 7]),
        (["315.7", "-99.99", "316"], [315.7, None, 316]),
        (["80.5 kg", "79kg", "0", "n/a"], [80.5, 79, 0, None]),
        (["984", "1.1K", "870K", "$2.5M", "-"], [984, 1100, 870_000, 2_500_000, None]),
        (["-12.4", "-99.9", "3.1"], [-12.4, None, 3.1]),
        (["5000", "-999", "800"], [5000, None, 800]),
        (["-30", "-99", "-99", "12"], [-30, None, None, 12]),
        (["-999", "-1200", "5"], [-999, -1200, 5]),
    ],
)
def test_spellings_of_numbers(read, cells, numbers):
    reading = read(lines("date,n", [f'{day},"{cell}"' for day, cell in zip(DAYS, cells, strict=False)]))
    assert reading.table["n"].to_list() == numbers
    assert bool(reading.notes) == (numbers[0] != -999)


STACKED = lines("when,n", ["2019,1", "2020,2", "2019 Q1,3", "2019 Q2,4", "2019 JAN,5", "2019 FEB,6"])
ONE_YEAR = lines("date,n", [f"{month:%m/%d/%Y},1" for month in MONTHS[:12]])
LOSSES = lines("date,n", [f"{day},{n}" for day, n in zip(DAYS, [120, -35, 40, -99], strict=False)])
YEARS_THEN_QUARTERS = lines("period,n", ["2018,6", "2019,8", "2020,9", "Q1,5", "Q2,4"])
TWO_LISTS = json.dumps({"sales": RECORDS, "costs": RECORDS[:20]})
THOUSANDS = lines("date,n", [f'{day},"1,23{n}"' for n, day in enumerate(DAYS[:9])])


@pytest.mark.parametrize(
    ("content", "asks", "options", "last"),
    [
        (ONE_YEAR, "2019-01-12 or 2019-12-01.*--dates", {"dates": "mdy"}, (MONTHS[11], 1)),
        (ONE_YEAR, "--dates", {"dates": "%d/%m/%Y"}, (date(2019, 1, 12), 1)),
        (THOUSANDS, "1230 or 1.230.*--decimal", {"decimal": "."}, (DAYS[8], 1238)),
        (THOUSANDS, "--decimal", {"decimal": ","}, (DAYS[8], 1.238)),
        ("d;n\n2024-01-01;1.234\n2024-01-02;2.345\n", "--decimal", {"decimal": ","}, (date(2024, 1, 2), 2345)),
        (LOSSES, "-99 in row 5 could be a value.*--na none", {"na": "none"}, (DAYS[3], -99)),
        (LOSSES, "--na=-99", {"na": -99}, (DAYS[3], None)),
        (YEARS_THEN_QUARTERS, "--freq", {"freq": "yearly"}, (date(2020, 1, 1), 9)),
        (YEARS_THEN_QUARTERS, "--freq", {"freq": "quarterly"}, (date(2020, 4, 1), 4)),
        (TWO_LISTS, "'sales', 'costs'.*--sheet", {"sheet": "costs"}, SERIES[19]),
        (STACKED, "--freq.*quarter", {"freq": "quarterly"}, (date(2019, 4, 1), 4)),
        ("Date,A,B\n2024-01-01,1,2\n", "'A', 'B'.*--value", {"value": "b"}, (date(2024, 1, 1), 2)),
        ("Date,A,B\n2024-01-01,1,2\n", "--value", {"value": 2}, (date(2024, 1, 1), 1)),
        ("from,to,n\n2024-01,2024-02,1\n2024-02,2024-03,2\n", "--time", {"time": "2"}, (date(2024, 3, 1), 2)),
        (workbook(A=SHEET, B=SHEET[:9]), "'A', 'B'.*--sheet", {"sheet": "b"}, SERIES[7]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_ambiguous_is_asked(read, content, asks, options, last):
    with pytest.raises(PosterityError, match=asks):
        read(content)
    assert series(read(content, **options))[-1] == last


REFUSED = {
    "is empty": b"",
    "empty: it has no rows": "\n\n",
    "only a header": "date,sales\n",
    "binary": bytes(range(256)) * 20,
    "web page": "<!DOCTYPE html><p>Not found, 404",
    "compressed file or workbook is cut off": gzip.compress(CLEAN.encode())[:-30],
    "Parquet file is cut off": parquet()[:-30],
    "JSON is cut off": json.dumps(RECORDS)[:-30],
    "is cut off or damaged": workbook(Data=SHEET)[:-300],
    "looks cut off.*'2021-06-0'": CLEAN[: CLEAN.rindex(",") - 1],
    "quote in row 32 is never closed": CLEAN + '2021-07-01,"12',
    "'about 5' in row 2": lines("date,sales", ["2018-12-01,about 5", *ROWS]),
    "'300K' in row 2": "date,n\n2020-01,300K\n2020-02,298\n",
    "'512B' in row 2": "date,n\n2020-01,512B\n2020-02,1.2K\n2020-03,3M\n",
    "999.9 in row 3 could be a value": "date,price\n2020-01,399.9\n2020-02,999.9\n2020-03,999.9\n",
    "2024-02-01 could be 2024-01-02": "date,n\n31/12/2023,1\n2024-01-01,5\n2024-02-01,3\n2024-03-01,4\n",
    "December and January": "Row Labels,n\nFY2023,9\nNov,1\nDec,5\nJan,3\n",
    "'5 kg' in row 2": "date,n\n2020-01,5 kg\n2020-02,11 lb\n",
    "percentages, such as '12%' in row 2.*'0.13' in row 3": "date,n\n2020-01,12%\n2020-02,0.13\n",
    "the cells '2020-01-31,5.5'": '"date,n"\n"2020-01-31,5.5"\n',
    "'soon' in row 2": lines("date,sales", ["soon,5", *ROWS]),
    "'2019-02-30' in row 3": CLEAN.replace("2019-02-01", "2019-02-30"),
    "'2021-13-01' in row 32": CLEAN + "2021-13-01,5\n",
    "no readable time in 1 row with data, first row 3": CLEAN.replace("2019-02-01", ""),
    "more cells than columns in 1 row, first row 5": CLEAN.replace("1766.25", "1,766.25"),
    "'1766,25' in row 5": CLEAN.replace("1766.25", '"1766,25"'),
    "no dates that can be read.*'day#1'": "date,n\nday#1,5\nday#2,6\n",
    "no dates that can be read.*'tammi 2019'": "Kuukausi,n\ntammi 2019,5\nhelmi 2019,6\n",
    "several tables: 1, 'date, sales'; 2, 'People'.*--sheet 1": lines(
        "date,sales", [*ROWS[:12], "", "People", "date,staff", *ROWS[12:]]
    ),
    "Row 3 starts a second table": "date,a,b\n2020-01,1,2\ndate,b,a\n2020-02,2,1\n",
    "no year": lines("date,n", [f"{day:%b %d},1" for day in DAYS[:12] + DAYS[22:]]),
    "without a column of years": "shop,Jan,Feb,Mar\nA,1,2,3\n",
    "spans two years": "year,Nov,Dec,Jan\n2020,1,2,3\n2021,1,2,3\n",
    "20,000 columns": "1," * 1_000_000,
    "unpacks to over": gzip.compress(b"0" * 20_000_000, 6),
    "nested too deeply": "[" * 200_000,
    "'value' has no values": json.dumps([{"2020": None, "2021": None}]),
    "holds 2 files": zipped(a=CLEAN, b=CLEAN),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(read, cause):
    with pytest.raises(PosterityError, match=cause):
        read(REFUSED[cause])


def test_absent_files(tmp_path):
    for path, cause in ((tmp_path / "none.csv", "none.csv.*no such file"), (tmp_path, "folder")):
        with pytest.raises(PosterityError, match=cause):
            read_file(path)


def test_what_is_left_out_is_said(read):
    line = read("Sales\n" + CLEAN.replace("1766.25", "n/a") + "Total,5\nSource: \x1b[31m\n").describe()
    assert line == (
        "Read 30 rows: time 'date' from 2019-01-01 to 2021-06-01, value 'sales' (1 missing); skipped 1 line above "
        "the data; skipped 2 rows, first row 33: 'Total 5'; 'n/a' in 'sales' taken as missing."
    )
    assert "may be cut off" in read(CLEAN[:-7]).describe()


def test_keys_are_never_retyped_at_a_loss(read):
    text = lines(
        "zip,land,shop,date,n", [f"{zip_},{land},2,2024-01-01,1" for zip_, land in (("007", "NA"), ("7", "-"))]
    )
    assert [row[:3] for row in series(read(text, by="ZIP,land,3"))] == [("007", "NA", 2), ("7", "-", 2)]


def test_the_models_columns(read):
    text = 'date,Price,Weather,sales\n2024-01-01,"$1,200",rain,5\n2024-01-02,$900,NA,\n'
    with pytest.raises(PosterityError, match=r"'Prize' that the data lacks. Did you mean 'Price'"):
        read(text, named=["Prize"])
    reading = read(text, named=["price", "weather"])
    assert reading.value == "sales"
    assert reading.table.select("price", "weather", "sales").rows() == [(1200, "rain", 5), (900, "NA", None)]
    future = read("date,price\n2024-01-03,5\n", named=["price", "weather"], need_value=False)
    assert (future.time, future.value) == ("date", None)


def test_values_that_look_like_years_are_not_a_header(read):
    reading = read("shop,year,n\nA,2001,2002\nA,2002,2000\nA,2003,2005\n")
    assert series(reading) == [(date(2001, 1, 1), 2002), (date(2002, 1, 1), 2000), (date(2003, 1, 1), 2005)]


def test_no_time_means_row_order(read):
    reading = read("sales\n5\n\n7\n6\n\nSource: us\n")
    assert (reading.time, reading.table["sales"].to_list()) == (None, [5, None, 7, 6])


LONG = [f"{n % 3 + 1},{date(2000, 1, 1) + dt.timedelta(n // 3)},{n % 50}" for n in range(900)]


@pytest.mark.parametrize(
    "last_rows",
    [
        [],
        ["007,2001-01-01,5"],
        ["1,2001-01-01,5.5"],
        ["1 ,2001-01-01,5"],
        ["1,2001-01-01,n/a"],
        ["1,2001-01-01,NaN"],
        ["1,2001-01-01,-999"],
        ["1,2001-01-01,five"],
        ['1,2001-01-01,"1,234.5"'],
        ["1,2001-01-01,1,234"],
        ["1,2001-01-01 12:00,5"],
        ["1,1 Jan 2001,5"],
        ["1,,5", "1,2001-01-01,5"],
        ["", "Total,,5", "Source: a, b, c, d"],
        ['1,2001-01-01,"5'],
    ],
)
def test_a_large_file_reads_as_a_small_one(read, monkeypatch, last_rows):
    def outcome():
        try:
            reading = read(lines("Sales\n\nshop,date,n", LONG + last_rows), by="shop")
        except PosterityError as error:
            return str(error)
        return reading.table.schema, series(reading), reading.describe()

    small = outcome()
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2000)
    assert outcome() == small


def test_a_typed_table_is_taken_as_it_is():
    table = pl.DataFrame({"shop": ["A"] * 30, "when": MONTHS[::-1], "sales": VALUES})
    reading = tidy(table, by="SHOP")
    assert reading.table is table
    assert (reading.by, reading.time, reading.value, reading.notes) == (("shop",), "when", "sales", ())


@pytest.mark.parametrize(
    ("columns", "options", "times"),
    [
        ({"year": [1990, 1991], "n": [5, 3]}, {}, [1990, 1991]),
        ({"t": [0.5, 0.7], "n": [5, 3]}, {}, [0.5, 0.7]),
        ({"month": ["2019 Jan", "2019 Feb"], "n": ["5", "3.0"]}, {}, MONTHS[:2]),
        ({"year": [2019, 2019], "month": [1, 2], "n": [5, 3]}, {}, MONTHS[:2]),
        ({"year": [2019, 2019], "month": [1, 2], "n": [5, 3]}, {"time": "year"}, MONTHS[:2]),
        ({"day": DAYS[:2], "hour": [4, 9], "n": [5, 3]}, {}, DAYS[:2]),
        ({"d": [20231220, 20231221], "n": [5, 3]}, {"time": "d", "dates": "ymd"}, DAYS[:2]),
        ({"year": [1990, 1991], "n": [5, 3]}, {"named": ["year"]}, None),
        ({"time": [5, 3]}, {}, None),
    ],
)
def test_tables_in_memory(columns, options, times):
    reading = tidy(pl.DataFrame(columns), **options)
    assert reading.table[reading.value].to_list() == [5, 3]
    assert (reading.time and reading.table[reading.time].to_list()) == times


def test_suggested_keys_are_the_fewest_that_explain_repeats():
    rows = [(shop, f"Shop {shop}", item, "EUR", day) for day in DAYS for shop in (1, 2) for item in "abc"]
    table = pl.DataFrame(rows, ["shop", "name", "item", "unit", "day"], orient="row").with_row_index("sold")
    assert suggest_keys(table, "day") == ("name", "item")
    assert suggest_keys(table.drop("name"), "day") == ("shop", "item")
    assert suggest_keys(table.drop("item"), "day") == ()


@pytest.mark.parametrize("shops", [["A1", "12"], ["A1", "12", "13", "14", "15"], ["12", "A1", "13"]])
def test_keys_may_be_text_in_some_rows_and_digits_in_others(read, shops):
    rows = [f"{shop},{year},{year / 7:.2f}" for shop in shops for year in range(2001, 2010)]
    assert read(lines("shop,year,sales", rows), by="shop").table["shop"].to_list() == [row[:2] for row in rows]
