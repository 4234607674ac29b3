"""Files that are easily misread. Each gives its right values, or a question whose answers run as they are printed."""

import datetime as dt
import io
import json
import re
import shlex
import uuid
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from test_files_reading import DAYS, HOURS, MONTHS, lines, workbook

import posterity as po
from posterity.calendars.parsing import parse_when
from posterity.cli import main
from posterity.io import read_file


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (path := tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.fixture
def answers(saved, capsys):
    """What the command reads with each flag that its refusal suggests."""

    def answers(content, *flags):
        command = ["read", str(saved(content)), "--format", "csv", *flags]
        assert main(command) == 2
        tables = []
        for advice in re.findall(r"\((--[a-z]+[ =].*?)\)(?:[.,;]| [a-z])", capsys.readouterr().err):
            assert main([*command, *shlex.split(advice)]) == 0, capsys.readouterr().err
            tables.append(pl.read_csv(capsys.readouterr().out.encode(), try_parse_dates=True))
        return tables

    return answers


def daily(cells, separator=","):
    return lines(f"date{separator}n", [f'{day}{separator}"{cell}"' for day, cell in zip(DAYS, cells, strict=False)])


def panel(**cells):
    rows = [f'{key},{day},"{cell}"' for key in cells for day, cell in zip(DAYS, cells[key], strict=False)]
    return lines("key,date,n", rows)


def values(table):
    return table[:, -1].to_list()


def test_the_invented_layouts(public_data, capsys):
    for name, right in json.loads((public_data / "cases/expected.json").read_text("utf-8")).items():
        assert main(["read", str(public_data / "cases" / name), *right["options"], "--format", "csv"]) == 0, name
        times, numbers = pl.read_csv(capsys.readouterr().out.encode()).drop_nulls()
        assert (len(numbers), numbers.sum()) == (right["count"], pytest.approx(right["sum"])), name
        for at, (time, value) in ((0, right["first"]), (-1, right["last"])):
            assert (times[at][: len(time)], numbers[at]) == (time, value), name


# Numbers


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_stored_numbers_are_never_read_as_text(saved, options):
    numbers = [987, 1.012, "n/a", 995, 12.125]
    right = [None if each == "n/a" else each for each in numbers]
    sheet = workbook(Data=[["date", "n"], *zip(DAYS, numbers, strict=False)])
    wide = workbook(Data=[["shop", *DAYS[:5]], ["A", *numbers]])
    records = json.dumps([{"date": str(day), "n": n} for day, n in zip(DAYS, numbers, strict=False)])
    for content in (sheet, wide, records):
        assert values(po.read(saved(content), **options)) == right
    mixed = pd.DataFrame({"date": DAYS[:5], "n": numbers})
    assert values(pl.from_pandas(po.read(mixed))) == right


def test_text_beside_stored_numbers_has_its_own_mark(saved):
    sheet = workbook(Data=[["date", "n"], *zip(DAYS, [2.5, "1.234,5", 1.125], strict=False)])
    assert values(po.read(saved(sheet))) == [2.5, 1234.5, 1.125]


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        ({"count": [420, 388], "price": ["3.121", "3.204"]}, [420, 388, 3.121, 3.204]),
        ({"a": [120, 95, "12.125"]}, [120, 95, 12.125]),
        ({"a": [987, "1,012"], "b": ["2,345"]}, [987, 1012, 2345]),
        ({"a": ["5 kg", "6 kg"], "b": ["7 l", "8 l"], "c": [9]}, [5, 6, 7, 8, 9]),
        ({"a": ["12%", "13%"], "b": [0.5, 0.6]}, [12, 13, 0.5, 0.6]),
        ({"a": ["$5", "$6"], "b": ["€7"]}, [5, 6, 7]),
        ({"heat": [15.2, -999, 14.1], "loss": [-1500, -999, -800]}, [15.2, None, 14.1, -1500, -999, -800]),
        ({"a": [15.2, -9999, 14.1, -999]}, [15.2, None, 14.1, None]),
        ({"a": [700, 999, 9000], "b": [2.5, 3]}, [700, 999, 9000, 2.5, 3]),
        ({"a": [1, 9, 80, 700, "760 p"]}, [1, 9, 80, 700, 760]),
        ({"a": ["$98", 102, 99, "$1,200"]}, [98, 102, 99, 1200]),
        ({"a": [1200, "1.250", 1300]}, [1200, 1250, 1300]),
        ({"a": ["120¹", 130, "125 ²⁾"]}, [120, 130, 125]),
        ({"a": ["12,-", "1.200,-- €", "35,50", "8,50-"]}, [12, 1200, 35.5, -8.5]),
        ({"a": ["12.–", "CHF 15.-", "13.50"]}, [12, 15, 13.5]),
        ({"one return": [98, -1, 103, 100]}, [98, -1, 103, 100]),
        ({"returns": [0, -1, 3, 2, -1]}, [0, -1, 3, 2, -1]),
        ({"frost": [-9, -2, 4, -9, 11, 7]}, [-9, -2, 4, -9, 11, 7]),
        ({"switch": [-1, 1, 1, -1]}, [-1, 1, 1, -1]),
    ],
)
def test_each_series_is_judged_by_its_own_cells(saved, cells, right):
    assert values(po.read(saved(panel(**cells)), by="key")) == right


@pytest.mark.parametrize(
    ("content", "readings"),
    [
        (daily(["$12.500", "$950"], ";"), [[12.5, 950], [12500, 950]]),
        (daily([15.2, 9999, 14.1]), [[15.2, 9999, 14.1], [15.2, None, 14.1]]),
        (daily([1.5, 99.99, -9999999]), [[1.5, 99.99, None], [1.5, None, None]]),
        (daily([15.2, "-3.4e38", 14.1]), [[15.2, -3.4e38, 14.1], [15.2, None, 14.1]]),
        (daily([15.2, 999.99, -999]), [[15.2, 999.99, None], [15.2, None, None]]),
        (panel(a=[987, "1.012"], b=["3.121"]), [[987, 1.012, 3.121], [987, 1012, 3121]]),
        (daily([15, -9, 14, 17]), [[15, -9, 14, 17], [15, None, 14, 17]]),
        (daily([0, -888, 40, 7]), [[0, -888, 40, 7], [0, None, 40, 7]]),
        (daily([0, -9, -8, 40, -9, 7]), [[0, -9, -8, 40, -9, 7], [0, None, None, 40, None, 7]]),
        (daily([15, -1, -999, 14, -1, 17]), [[15, -1, None, 14, -1, 17], [15, None, None, 14, None, 17]]),
        (daily([15, 8888, 14, 999]), [[15, 8888, 14, 999], [15, None, 14, None]]),
    ],
)
def test_numbers_in_doubt_are_asked_about(answers, content, readings):
    flags = ["--by", "key"] if content.startswith("key") else []
    assert list(map(values, answers(content, *flags))) == readings


@pytest.mark.parametrize(
    "cells",
    [[980, "1.1 s", 950], ["98 p", "£1.02"], ["$5", "€6"], ["980 ms", "1.1 s"], [98, "$1.02"], ["98%", 1.02, "99%"]],
)
def test_a_change_of_unit_is_refused(saved, cells):
    with pytest.raises(po.PosterityError, match=r"mixes units.*in row 2|in row 3.*in row 2"):
        po.read(saved(daily(cells)))


def test_a_refund_in_a_log_is_not_taken_for_a_code(answers):
    content = lines("at,n", [f"{day},{amount}" for day in DAYS[:3] for amount in (99, 15, -99)])
    assert list(map(values, answers(content, "--freq", "daily", "--aggregate", "sum"))) == [[15] * 3, [114] * 3]


def test_a_log_of_nothing_but_times_is_counted(saved):
    table = po.read(saved(lines("created", map(str, HOURS[:24]))), freq="daily", aggregate="count")
    assert table.rows(named=True) == [{"created": HOURS[0].date(), "count": 24}]


def test_an_answer_about_one_code_keeps_those_of_other_columns(answers):
    rows = [f"{day},{a},{b}" for day, a, b in zip(DAYS, [15, -9, 14, 17], [3, 4, -999, 5], strict=False)]
    kept, blank = map(values, answers(lines("date,a,b", rows), "--value", "all"))
    assert (kept, blank) == ([15, -9, 14, 17, 3, 4, None, 5], [15, None, 14, 17, 3, 4, None, 5])


def test_a_log_with_serial_times_is_asked_for_its_time(saved):
    path = saved(lines("paid,amount", [f"{45292.25 + n / 2},5" for n in range(6)]))
    with pytest.raises(po.PosterityError, match="--time"):
        summed(path)
    assert summed(path, time="paid", dates="excel") == [10] * 3


def summed(path, **options):
    return values(po.read(path, freq="daily", aggregate="sum", **options))


def test_an_order_number_is_not_summed(saved):
    orders = [f"{DAYS[n // 2]},{1000 + n}" for n in range(6)]
    assert summed(saved(lines("at,order_id,fare", [f"{order},3" for order in orders]))) == [6] * 3
    assert summed(saved(lines("at,order_id,load", [f"{order},3 kg" for order in orders]))) == [6] * 3
    with pytest.raises(po.PosterityError, match="Several columns could be the value: 'invoice', 'fare'"):
        summed(saved(lines("at,invoice,fare", [f"{order},3" for order in orders])))
    with pytest.raises(po.PosterityError, match="--aggregate count"):
        summed(saved(lines("at,order_id", orders)))


@pytest.mark.parametrize(
    ("items", "last", "right"),
    [
        (["a,5", "b,7", "Subtotal,12"], [], [12, 12, 12]),
        (["Total,12", "a,5", "b,7"], [], [12, 12, 12]),
        (["a,5", "b,7"], ["Grand total,36"], [12, 12, 12]),
        (["a,5", "b,7", "Total Wine,30"], [], [42, 42, 42]),
        (["a,500", "b,700"], ["Annual fee,1199"], [1200, 1200, 2399]),
    ],
)
def test_totals_in_a_log_are_not_summed_again(saved, items, last, right):
    rows = [f"{day},{item}" for day in DAYS[:3] for item in items] + [f"{DAYS[2]},{item}" for item in last]
    assert summed(saved(lines("date,item,n", rows))) == right


@pytest.mark.parametrize("step", [1, -1])
def test_the_last_balance_of_a_day_follows_the_order_of_the_rows(saved, tmp_path, monkeypatch, step):
    monkeypatch.setattr("posterity.panel.aggregation.batches.BATCH_ROWS", 7)
    table = pl.DataFrame({"date": [DAYS[n // 3] for n in range(12)], "balance": range(12)})[::step]
    table.write_parquet(tmp_path / "rows.parquet")
    for data in (table, saved(table.write_csv()), tmp_path / "rows.parquet"):
        assert values(po.read(data, freq="daily", aggregate="last")) == [2, 5, 8, 11]


@pytest.mark.parametrize(("cells", "right"), [([5, "NA", 6], 2), (["NA", "NULL", "DE", "FR"], 3)])
def test_marks_for_a_missing_value_are_not_counted(saved, cells, right):
    content = lines("date,n", [f"{day},{cell}" for day in DAYS[:3] for cell in cells])
    assert values(po.read(saved(content), value="n", freq="daily", aggregate="count")) == [right] * 3


def test_a_month_that_an_export_lacks_is_reported(saved, caplog):
    days = pl.date_range(date(2023, 1, 1), date(2023, 3, 31), eager=True)
    content = lines("date,n", [f"{day},1" for day in days if day.month != 2])
    assert values(po.read(saved(content), freq="monthly", aggregate="sum")) == [31, 0, 31]
    assert "0 for 1 period with no rows" in caplog.text


def test_stray_quotes_swallow_no_rows(saved):
    rows = [f"{day},{item},5" for day, item in zip(DAYS, ["pipe", '"', "tap", '"', "nail"], strict=False)]
    with pytest.raises(po.PosterityError, match="stray quote in row 3"):
        summed(saved(lines("date,item,n", rows)))
    assert summed(saved(lines("date,item,n", [f'{day},"a\nb, c, d",5' for day in DAYS[:3]]))) == [5] * 3


def test_a_number_that_spills_into_an_empty_column_is_reported(saved):
    content = lines("date,n,note", [f"{day},{n}," for day, n in zip(DAYS, [980, "1,200", 990], strict=False)])
    assert "a separator too many" in read_file(saved(content)).describe()


def test_percent_signs_are_known(saved):
    assert read_file(saved(daily(["97%", "0", "98.5 %"]))).percent
    assert not read_file(saved(daily([97, 98]))).percent
    assert not read_file(saved(panel(a=["12%"], b=[500])), by="key").percent


# Times

FINANCIAL = [date(2019 + (n + 3) // 12, (n + 3) % 12 + 1, 1) for n in range(24)]
UNDER_START = [(month.year - (month.month < 4), month) for month in FINANCIAL]


@pytest.mark.parametrize(
    "content",
    [
        lines("Year,Month,n", [f"{year},{month:%b},{n}" for n, (year, month) in enumerate(UNDER_START)]),
        lines("Year,Month,n", [f"{year},{month.month},{n}" for n, (year, month) in enumerate(UNDER_START)][::-1]),
        lines("Month,2019,2020", [f"{month:%B},{n},{n + 12}" for n, month in enumerate(FINANCIAL[:12])]),
        lines(
            "Year," + ",".join(f"{month:%b}" for month in FINANCIAL[:12]),
            [f"{2019 + n},{str([*range(12 * n, 12 * n + 12)])[1:-1]}" for n in range(2)],
        ),
        lines("Period,n", [f"{year}-{month:%m},{n}" for n, (year, month) in enumerate(UNDER_START)]),
    ],
    ids=["rows", "newest first", "years across", "months across", "one column"],
)
def test_financial_years_are_asked_about(answers, content):
    by_start, by_end, as_written = answers(content)
    assert by_start.rows() == list(zip(FINANCIAL, range(24), strict=True))
    assert by_end.rows() == [(month.replace(year=month.year - 1), n) for n, month in enumerate(FINANCIAL)]
    assert as_written.row(0) == (date(2019, 1, 1), 9)


def test_a_year_that_names_both_needs_no_question(saved):
    rows = [f"{year}/{year - 1999},{month:%b},{n}" for n, (year, month) in enumerate(UNDER_START)]
    assert po.read(saved(lines("Year,Month,n", rows))).rows() == list(zip(FINANCIAL, range(24), strict=True))
    rows = [f"{month:%b},{n},{n + 12}" for n, month in enumerate(FINANCIAL[:12])]
    assert po.read(saved(lines("Month,2019/20,2020/21", rows))).rows() == list(zip(FINANCIAL, range(24), strict=True))


def test_series_that_start_apart_are_in_no_financial_year(saved):
    rows = [f"{key},2019,{month},1" for key, first in (("a", 4), ("b", 1)) for month in range(first, 13)]
    assert len(po.read(saved(lines("key,year,month,n", rows)), by="key")) == 21


@pytest.mark.parametrize("form", ["%d-%b", "%b %d", "%m/%d", "%d/%m", "%d.%m"])
@pytest.mark.parametrize(("count", "step"), [(31, 1), (10, 7), (365, 1)])
def test_days_with_no_year_are_not_years(saved, form, count, step):
    days = [date(2023, 3, 1) + dt.timedelta(step * n) for n in range(count)]
    with pytest.raises(po.PosterityError, match="no year"):
        po.read(saved(lines("date,n", [f"{day:{form}},1" for day in days])))


LEAP_WINTER = [date(2020, 1, 25) + dt.timedelta(n) for n in range(40)]
QUARTERS = [date(2021 + n // 4, n % 4 * 3 + 1, 1) for n in range(8)]
WEEKS = [date(2024, 1, 1) + dt.timedelta(7 * n) for n in range(11)]


@pytest.mark.parametrize(
    ("header", "times", "spell"),
    [
        ("date", LEAP_WINTER, lambda day: f"{day.day}/{day.month}/{day.year + 543}"),
        ("date", LEAP_WINTER, lambda day: f"{day.year + 543}-{day:%m-%d}"),
        ("year,month", FINANCIAL, lambda day: f"{day.year + 543},{day.month}"),
        ("date", [date(year, 1, 1) for year in range(2470, 2599)], str),
        ("date", LEAP_WINTER, lambda day: f"{day:%y%m%d}"),
        ("date", LEAP_WINTER, lambda day: f"{day:%d%m%Y}"),
        ("date", LEAP_WINTER, lambda day: f"{day.month}{day:%d%Y}"),
        ("date", FINANCIAL, lambda day: f"{day:%m%Y}"),
        ("date", FINANCIAL, lambda day: f"{day:%b %Y}¹"),
        ("year", QUARTERS[::4], lambda day: f"{day.year}²"),
        ("quarter", QUARTERS, lambda day: f"{day.year}{day.month // 3 + 1}"),
        ("quarter", QUARTERS, lambda day: f"{day.year}0{day.month // 3 + 1}"),
        ("period", QUARTERS, lambda day: f"{day.month // 3 + 1}/{day.year}"),
        ("date", [date(year, month, 1) for year in (2021, 2022) for month in range(1, 5)], lambda day: f"{day:%Y-%m}"),
        ("week", WEEKS, lambda day: f"{day:%G%V}"),
        ("KW", WEEKS, lambda day: f"{day:%V/%G}"),
    ],
)
def test_the_digits_of_a_time_are_read_as_they_are_meant(saved, header, times, spell):
    table = po.read(saved(lines(f"{header},n", [f"{spell(time)},{n % 7}" for n, time in enumerate(times)])))
    assert table.rows() == [(time, n % 7) for n, time in enumerate(times)]


def test_financial_quarters_are_said_to_be_dated_from_january(saved):
    assert "as if it began in January" in read_file(saved("date,n\nQ1 FY22,5\nQ2 FY22,6\n")).describe()


def test_digits_that_run_together_may_need_their_order(answers):
    tables = answers(lines("date,n", ["01022024,5", "03042024,6"]))
    assert [table["date"][0] for table in tables] == [date(2024, 2, 1), date(2024, 1, 2)]


def test_one_month_a_year_can_be_said_to_be_so(answers):
    (table,) = answers(lines("date,n", [f"Mar-{year},1" for year in range(15, 20)]))
    assert table["date"].to_list() == [date(year, 3, 1) for year in range(2015, 2020)]


@pytest.mark.parametrize(
    ("times", "form", "order"),
    [
        (MONTHS, "%Y,%m", "1,2"),
        (MONTHS, "%m,%Y", "1,2"),
        (MONTHS, "%Y年,%m月", "1,2"),
        (DAYS, "%d,%m,%Y", "1,2,3"),
        (DAYS, "%Y,%j", "1,2"),
        (HOURS, "%Y,%m,%d,%H", "1,2,3,4"),
        (HOURS, "%d.%m.%Y,%H", "1,2"),
        (HOURS, "%H:%M,%Y%m%d", "1,2"),
        ([date(2020, 9, 7) + dt.timedelta(7 * n) for n in range(30)], "%G,%V", "1,2"),
    ],
)
def test_named_parts_of_a_time_are_known_by_their_values(saved, times, form, order):
    header = ",".join(["év", "hónap", "nap", "óra"][: order.count(",") + 1])
    content = lines(f"{header},érték", [f"{time:{form}},{n / 2}" for n, time in enumerate(times)])
    assert po.read(saved(content), time=order).rows() == [(time, n / 2) for n, time in enumerate(times)]


@pytest.mark.parametrize("count", [30, 3000])
@pytest.mark.parametrize("pattern", ["%Y%m%d%H", "%d.%m.%Y %H:%M:%S.%f", "%S.%f", "%y|%j|%I%p"])
def test_patterns_mean_what_they_do_in_python(saved, pattern, count):
    cells = [f"{HOURS[0] + n * dt.timedelta(hours=1, seconds=0.0105):{pattern}}" for n in range(count)]
    reading = read_file(saved(lines("at,n", [f'"{cell}",1' for cell in cells])), time="at", dates=pattern)
    assert reading.table["at"].to_list() == [datetime.strptime(cell, pattern) for cell in cells]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        *[(text, "2020-03") for text in ("Mar 2020", "März 2020", "03/2020", "2020M03", "Mar-20")],
        *[(text, "2020-03-15") for text in ("15.03.2020", "3/15/20", "March 15, 2020", "20200315")],
        ("Q2 2020", "2020-Q2"),
        ("15 Mar 2020 9:30 pm +05:30", "2020-03-15T21:30+05:30"),
    ],
)
def test_options_spell_dates_as_files_do(text, same):
    assert parse_when(text) == parse_when(same)


@pytest.mark.parametrize("minutes", [330, 570, 630, -210, 120])
@pytest.mark.parametrize("form", ["text", "pandas", "arrow", "parquet"])
def test_offsets_give_the_local_clock(saved, minutes, form):
    local = pd.date_range("2024-06-01", periods=48, freq="h", tz=dt.timezone(dt.timedelta(minutes=minutes)))
    data = pd.DataFrame({"at": local, "n": local.hour + 0.0})
    pq.write_table(arrow := pa.table(data), file := io.BytesIO())
    if form != "pandas":
        data = arrow if form == "arrow" else saved(data.to_csv(index=False) if form == "text" else file.getvalue())
    result = po.forecast(data, 2, "season('day')")
    result = result.to_dict("list") if form == "pandas" else pl.DataFrame(result).to_dict(as_series=False)
    assert [at.replace(tzinfo=None) for at in result["at"]] == [datetime(2024, 6, 3, hour) for hour in (0, 1)]


def test_a_start_date_above_the_table_dates_its_rows(saved):
    content = "# Start date: 20240131\nNth month,users\n0000,5\n0001,6\n"
    assert po.read(saved(content)).rows() == [(date(2024, 1, 1), 5), (date(2024, 2, 1), 6)]


# Tables


def wide(*rows):
    return lines("name,2019,2020,2021", rows)


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (wide("Monthly,5,6,7", "Quarterly,2,2,3", "Annual,9,9,12"), {"Monthly", "Quarterly", "Annual"}),
        (wide("% margin,5,6,7", "# of shops,1,1,2", "sales,9,9,12"), {"% margin", "# of shops", "sales"}),
        (wide("a,5,6,7", "b,2,2,3", "Total,7,8,10"), {"a", "b"}),
        (wide("a,5,6,7", "b,2,2,3", "Average,3.5,4,5"), {"a", "b"}),
        (wide("a,5,6,7", "b,2,2,3", "Total assets,70,80,90"), {"a", "b", "Total assets"}),
        (lines("name,date,n", [f"{key},{day},1" for key in ("% margin", "b") for day in DAYS]), {"% margin", "b"}),
        (lines("name,n", ["Monthly,1", "Monthly,2", "Monthly,4", "Annual,5"]), {"Monthly", "Annual"}),
    ],
)
def test_a_total_is_a_row_that_adds_up(saved, content, keys):
    table = po.read(saved(content), by="name")
    assert set(table["name"]) == keys
    assert table.n_unique() >= len(keys) * (30 if "date" in table else 1)


def test_stacked_tables_are_chosen_by_position_or_title(saved, answers):
    north, south = (lines(f"{title}\ndate,n", [f"{day},{n}" for day in DAYS]) for n, title in enumerate(["N", "South"]))
    content = f"{north}\n{south}\nBy city\ncity,n\nOslo,5\nRome,6\n"
    assert set(values(answers(content)[0])) == {0}
    for sheet in (2, "south"):
        assert set(values(po.read(saved(content), sheet=sheet))) == {1}
    assert len(po.read(saved(content.removeprefix(north)))) == 30


def test_remarks_after_the_last_number_are_left_out(saved):
    assert values(po.read(saved("date n\n2020-01 5\n2020-02 6 Provisional\n"))) == [5, 6]


def test_odd_letters_point_to_the_encoding(saved):
    content = lines("Dönem,Tutar", [f"{name} 2020,1" for name in ("Oca", "Şub", "Mar", "Nis")]).encode("cp1254")
    with pytest.raises(po.PosterityError, match="encoding="):
        po.read(saved(content))
    assert len(po.read(saved(content), encoding="cp1254")) == 4


def edited(content, edit):
    edit(book := openpyxl.load_workbook(io.BytesIO(content)))
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_is_read_as_it_shows(saved):
    rows = [["date", "n"], *zip(DAYS, range(30), strict=True)]
    content = edited(workbook(Old=rows, New=rows[:4]), lambda book: setattr(book["Old"], "sheet_state", "hidden"))
    assert (len(po.read(saved(content))), len(po.read(saved(content), sheet="old"))) == (3, 30)

    keyed = workbook(Data=[["key", "date", "n"], *([key, day, 1] for key in ("a", "#N/A") for day in DAYS)])
    assert set(po.read(saved(keyed), by="key")["key"]) == {"a", "#N/A"}

    serials = workbook(Data=[["date", "n"], *([(day - date(1904, 1, 1)).days, 1] for day in DAYS)])
    assert po.read(saved(edited(serials, lambda book: setattr(book, "epoch", CALENDAR_MAC_1904))))["date"][0] == DAYS[0]

    clocks = workbook(Data=[["date", "time", "n"], *([DAYS[0], at, 1] for at in (dt.time(22), dt.time(23), 1))])
    for form in ("hh:mm", "[h]:mm"):
        content = edited(clocks, lambda book, form=form: setattr(book["Data"]["B4"], "number_format", form))
        assert po.read(saved(content))["date"][-1] == datetime(2023, 12, 21)


# Keys


def keyed(keys):
    return pa.table({"key": keys.take([0] * 30 + [1] * 30), "date": DAYS * 2, "n": [n % 7 for n in range(60)]})


def test_odd_keys_are_kept():
    large = pa.array([2**62 + 1, 2**62 + 2, None])
    table = pa.concat_tables([keyed(large), keyed(large[1:])[30:]]).to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get
    )
    assert po.forecast(table, 1, "trend(1)", by="key")["key"].tolist() == [2**62 + 1, 2**62 + 2, pd.NA]
    ids = [uuid.UUID(int=2**127 + n) for n in range(2)]
    table = keyed(pa.array([each.bytes for each in ids], pa.uuid()))
    for data in (table, table.to_pandas()):
        assert list(map(str, po.forecast(data, 1, "trend(1)", by="key")["key"])) == list(map(str, ids))
    table = keyed(pa.array([Decimal(10**45 + n) for n in range(2)], pa.decimal256(50, 0)))
    assert po.forecast(table, 1, "trend(1)", by="key")["key"].to_pylist() == [str(10**45 + n) for n in range(2)]


@pytest.mark.parametrize(
    "keys",
    [pa.array([1, 2], pa.duration("s")), pa.array([(1, 2, 3), (2, 2, 3)], pa.month_day_nano_interval()), [[1], [2]]],
)
def test_other_keys_are_refused_by_name(keys):
    with pytest.raises(po.PosterityError, match="'key' holds"):
        po.forecast(keyed(pa.array(keys)), 1, "trend(1)", by="key")


def test_long_decimals_in_parquet_are_refused_by_name(saved):
    pq.write_table(keyed(pa.array([Decimal(1), Decimal(2)], pa.decimal256(50, 0))), file := io.BytesIO())
    with pytest.raises(po.PosterityError, match="'key' holds decimals"):
        po.read(saved(file.getvalue()), by="key")
