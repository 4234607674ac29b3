"""What steps stand for: periods, spans, the days in them, and the groups that they are in."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from posterity.calendars import infer_calendar, row_calendar
from posterity.errors import PosterityError


class Located:
    def __init__(self, times, freq=None):
        self.times = times if isinstance(times, pl.Series) else pl.from_pandas(pd.Series(times))
        self.calendar = infer_calendar(self.times, np.array([0, len(times)]), freq)
        self.steps = self.calendar.locate(self.times)

    def within(self, when):
        first, stop = self.calendar.span(when)
        return self.chosen((self.steps >= first) & (self.steps < stop))

    def holding(self, *days):
        return self.chosen(self.calendar.day_counts(days, self.steps[None])[0] > 0)

    def chosen(self, rows):
        return [str(time).removesuffix(" 00:00:00") for time in self.times.filter(rows)]


def dates(freq, zone=None):
    return Located(pd.date_range("2019", "2022", freq=freq, tz=zone))


def test_periods():
    assert dates("W").calendar.period("year") == pytest.approx(52.18, abs=0.005)
    assert [dates(freq).calendar.period("year") for freq in ("YE", "QS", "ME", "SMS", "D")] == [1, 4, 12, 24, 365.25]
    assert [dates("h").calendar.period(unit) for unit in ("day", "week", "year")] == [24, 168, 8766]
    assert dates("B").calendar.period("year") == pytest.approx(260.9, abs=0.05)
    with pytest.raises(PosterityError, match="Choose one of"):
        dates("D").calendar.period("decade")


@pytest.mark.parametrize("freq", ["MS", "ME", "BME", "SMS", "W", "W-FRI", "D", "B", "bh", "h"])
@pytest.mark.parametrize("zone", [None, "America/Los_Angeles"])
def test_a_span_holds_the_times_that_pandas_finds_in_it(freq, zone):
    times = pd.date_range("2019-12", "2021-02", freq=freq, tz=zone)
    located = Located(times)
    for when in ("2020", "2020-02", "2020-03", "2020-Q4", "2020Q2"):
        assert located.within(when) == located.chosen(times.tz_localize(None).to_period(pd.Period(when).freq) == when)


@pytest.mark.parametrize(
    "when",
    [
        *("2020-03", "2020/3", "2020M03", "2020-03-15", "2020-3-1", "2020-03-31T23:59", "2020-W11", "20200315"),
        *(date(2020, 3, 2), datetime(2020, 3, 1), np.datetime64("2020-03"), np.datetime64("2020-03-09", "ns")),
        *(pd.Timestamp("2020-03-20"), pd.Period("2020-03"), pd.Period("2020-03-31")),
    ],
    ids=repr,
)
def test_every_spelling_finds_its_month(when):
    assert dates("MS").within(when) == ["2020-03-01"]
    assert dates("ME").within(when) == ["2020-03-31"]
    assert dates("QS").within(when) == ["2020-01-01"]


def test_days_and_moments_in_hourly_data():
    hours = dates("h", "Europe/Berlin")
    assert [len(hours.within(day)) for day in ("2020-03-29", date(2020, 7, 1), "2020-10-25")] == [23, 24, 25]
    for when in ("2020-07-01 14:00", "2020-07-01T14:30", "2020-07-01T12:00Z", datetime(2020, 7, 1, 12, tzinfo=UTC)):
        assert hours.within(when) == ["2020-07-01 14:00:00+02:00"]


def test_a_closed_day_is_empty_and_before_the_next_step():
    calendar = dates("B").calendar
    monday = calendar.span("2020-03-16")[0]
    assert calendar.span("2020-03-14") == calendar.span("2020-03-15T10:00") == (monday, monday)


def test_spans_far_outside_the_data_stay_in_order():
    located = Located(pd.date_range("2020", periods=9, freq="MS", unit="ns", tz="Asia/Tokyo"))
    assert located.calendar.span("1066")[1] < located.steps[0] < located.calendar.span("3000")[0]


def test_spans_on_no_grid():
    located = Located(pd.to_datetime(["2020-01-03", "2020-02-29", "2020-03-02", "2020-03-31", "2020-04-11"]))
    assert located.within("2020-03") == ["2020-03-02", "2020-03-31"]
    assert located.within(datetime(2020, 3, 2)) == located.holding(date(2020, 3, 2)) == ["2020-03-02"]


@pytest.mark.parametrize("when", ["soon", "2020-13", "2020-Q5", "2020-02-30", "03/04/2020", 7, 1.5, None, pd.NaT])
def test_what_is_no_date_is_refused(when):
    with pytest.raises(PosterityError, match="not a date"):
        dates("MS").calendar.span(when)


@pytest.mark.parametrize(
    ("freq", "label"),
    [
        ("D", "2020-12-25"),
        ("W-MON", "2020-12-21"),
        ("W-SUN", "2020-12-20"),
        ("W-FRI", "2020-12-25"),
        ("W-SAT", "2020-12-26"),
        ("SMS", "2020-12-15"),
        ("SME", "2020-12-31"),
        ("MS", "2020-12-01"),
        ("ME", "2020-12-31"),
        ("QS", "2020-10-01"),
        ("QE", "2020-12-31"),
        ("QE-JAN", "2021-01-31"),
        ("YE-JUN", "2021-06-30"),
    ],
)
def test_a_day_counts_in_the_period_that_contains_it(freq, label):
    assert dates(freq).holding(date(2020, 12, 25)) == dates(freq).within("2020-12-25") == [label]


def test_the_user_may_say_which_end_labels_a_week():
    sundays = pd.date_range("2020", "2022", freq="W-SUN")
    assert Located(sundays, "week ending").holding(date(2020, 12, 25)) == ["2020-12-27"]


def test_day_counts():
    months = dates("ME")
    every_day = list(pd.date_range("2019", "2022").date)
    assert months.calendar.day_counts(every_day, months.steps).tolist() == months.times.dt.day().to_list()
    assert len(dates("h", "Asia/Tokyo").holding(date(2020, 1, 1))) == 24
    assert dates("h", "Asia/Tokyo").holding(date(2020, 1, 1))[0] == "2020-01-01 00:00:00+09:00"
    assert dates("B").holding(date(2020, 7, 4)) == dates("D").holding() == []


@pytest.mark.parametrize("freq", ["W", "D", "B", "5h"])
@pytest.mark.parametrize(("unit", "period"), [("week", "W"), ("month", "M"), ("quarter", "Q"), ("year", "Y")])
def test_groups_are_those_of_pandas(freq, unit, period):
    times = pd.date_range("1968", "1972", freq=freq, tz="Europe/Rome" if freq == "5h" else None)
    located = Located(times)
    ordinals = times.tz_localize(None).to_period(period).asi8
    assert np.ptp(located.calendar.groups(located.steps, unit) - ordinals) == 0


def test_a_week_from_sunday_is_one_group():
    located = Located(pd.bdate_range("2024-01-07", periods=30, freq="C", weekmask="Sun Mon Tue Wed Thu"))
    assert np.unique(located.calendar.groups(located.steps, "week"), return_counts=True)[1].tolist() == [5] * 6


def test_groups_shorter_than_a_step_are_refused():
    with pytest.raises(PosterityError, match="less than one step"):
        dates("MS").calendar.groups(np.zeros(1), "week")


@pytest.mark.parametrize(("shift", "march"), [(0, "2020.167"), (0.5, "2020.208")])
def test_decimal_years_are_dates(shift, march):
    located = Located(pl.Series(np.round(2019 + (np.arange(36) + shift) / 12, 3)))
    for when in ("2020-03", "2020-03-01", "2020-03-31", float(march)):
        assert located.within(when) == [march]
    assert located.holding(date(2020, 3, 1), date(2020, 3, 31)) == [march]
    assert len(located.within(2020)) == len(located.within("2020")) == 12
    assert (located.calendar.groups(located.steps, "quarter") == 49 * 4 + np.arange(36) // 3).all()


def test_whole_years_are_dates():
    located = Located(pl.Series("year", range(2000, 2020)))
    assert located.within(2005) == located.within("2005-07") == located.holding(date(2005, 12, 31)) == ["2005"]


def test_a_plain_index_has_no_dates():
    calendar = row_calendar()
    with pytest.raises(PosterityError, match="Give a number"):
        calendar.span("2020-03")
    with pytest.raises(PosterityError, match="need dates"):
        calendar.day_counts([date(2020, 1, 1)], np.zeros(1))
    with pytest.raises(PosterityError, match="need dates"):
        calendar.groups(np.zeros(1), "year")
