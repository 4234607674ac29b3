"""Finding calendars. pandas' date ranges are the independent check."""

import json
import pickle
from zoneinfo import ZoneInfo

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from posterity.calendars import calendar_from_json, infer_calendar, row_calendar
from posterity.errors import PosterityError

SUNDAY_WEEK = pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")
WORDS = {
    **dict.fromkeys(["YS", "YE", "YE-JUN", "YS-JUL", "BYE"], "yearly"),
    **dict.fromkeys(["QS", "QE", "QS-FEB", "QE-JAN", "BQE"], "quarterly"),
    **dict.fromkeys(["MS", "ME", "BMS", "BME", "WOM-3FRI", pd.offsets.LastWeekOfMonth(weekday=3)], "monthly"),
    **dict.fromkeys(["SMS", "SME"], "twice a month"),
    **dict.fromkeys(["W-SUN", "W-MON", "W-SAT"], "weekly"),
    "2QS": "half-yearly",
    "2MS": "every 2 months",
    "4W": "every 4 weeks",
    "2W": "every 2 weeks",
    "30D": "every 30 days",
    "15D": "every 15 days",
    "10D": "every 10 days",
    "D": "daily",
    "B": "weekdays",
    SUNDAY_WEEK: "Sunday to Thursday",
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"): "Monday to Saturday",
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"): "Mondays, Wednesdays and Fridays",
    pd.offsets.CustomBusinessDay(weekmask="Mon Thu"): "Mondays and Thursdays",
    "bh": "hourly, 09:00 to 16:00 on weekdays",
    "6h": "every 6 hours",
    "h": "hourly",
    "30min": "half-hourly",
    "7min": "every 7 minutes",
    "s": "every second",
    "40ms": "every 40 milliseconds",
}


def column(times):
    return times if isinstance(times, pl.Series) else pl.from_pandas(pd.Series(times))


def find(*series, **options):
    offsets = np.cumsum([0, *map(len, series)])
    return infer_calendar(pl.concat([column(each) for each in series]), offsets, **options)


def following(calendar, times, count):
    times = column(times)
    anchor = calendar.anchors(times, np.array([0, len(times)]))
    return calendar.times(calendar.locate(times)[-1] + anchor + np.arange(1, count + 1))


def assert_continues(times, known, words=None):
    """The calendar of the first times numbers them all in a row, and gives them all back."""
    calendar, times = find(times[:known]), column(times)
    steps = calendar.locate(times)
    assert str(calendar) == (words or str(calendar))
    assert (np.diff(steps) == 1).all()
    assert calendar.times(steps).equals(times, check_dtypes=True)
    assert calendar.notes == ()
    return calendar


@pytest.mark.parametrize("freq", WORDS, ids=str)
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_every_frequency_is_found_and_continued(freq, zone):
    calendar = assert_continues(
        pd.date_range("2001-03-20", periods=130, freq=freq, tz=zone and ZoneInfo(zone)), 100, WORDS[freq]
    )
    assert calendar_from_json(json.loads(json.dumps(calendar.to_json()))) == calendar
    assert pickle.loads(pickle.dumps(calendar)) == calendar


@settings(max_examples=150)
@given(
    freq=st.sampled_from(["YE", "QS", "QE", "MS", "ME", "W-WED", "2W", "D", "B", "3h", "h", "15min", "s"]),
    start=st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2080").date()),
    zone=st.sampled_from([None, "UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]),
    unit=st.sampled_from(["ms", "us", "ns"]),
    missing=st.floats(0, 0.5),
    seed=st.integers(0, 99),
)
def test_gaps_keep_their_places(freq, start, zone, unit, missing, seed):
    skipping = {"tz": zone and ZoneInfo(zone), "ambiguous": "NaT", "nonexistent": "NaT"}
    times = column(pd.date_range(start, periods=120, freq=freq, unit=unit, **skipping))
    assume(not times.has_nulls())  # a clock change skipped or repeated one of these midnights
    assume(zone in (None, "UTC", "Asia/Kolkata") or times.dt.year().max() < 2100)  # polars knows no later clock changes
    kept = np.flatnonzero(np.random.default_rng(seed).random(100) >= missing)
    calendar = find(times[kept])
    steps = calendar.locate(times[kept])
    assert (steps - steps[0] == kept - kept[0]).all()
    assert calendar.times(steps[0] - kept[0] + np.arange(120)).equals(times, check_dtypes=True)


@given(
    ticks=st.lists(st.integers(-(10**5), 10**5), min_size=1, max_size=30),
    scale=st.sampled_from([1, 1000, 60_000, 3_600_000, 86_400_000]),
    zone=st.sampled_from([None, "America/Sao_Paulo"]),
    freq=st.sampled_from([None, None, "D", "B", "bh", "monthly", "SM", "h", "irregular"]),
)
@settings(max_examples=200)
def test_any_times_have_a_calendar_that_keeps_their_order(ticks, scale, zone, freq):
    times = (pl.Series(sorted(ticks)) * scale).cast(pl.Datetime("ms", zone))
    calendar = find(times, freq=freq)
    steps = calendar.locate(times)
    assert (np.diff(steps[~np.isnan(steps)]) >= 0).all()
    if freq is None:
        assert np.isnan(steps).sum() <= 1
        assert calendar.notes or np.isnan(steps).any() or calendar.times(steps).equals(times)


@pytest.mark.parametrize("freq", ["YS", "YE", "QS", "QE", "MS", "ME", "W", "D", "h", "5min"])
@pytest.mark.parametrize("known", [2, 3])
@pytest.mark.parametrize("start", ["2023-02-01", "2024-07-01"])
def test_two_or_three_rows_are_enough(freq, known, start):
    assert_continues(pd.date_range(start, periods=15, freq=freq), known)


def test_a_single_row_gets_a_guess_and_a_note():
    for time, words in [("2024-03-01", "monthly"), ("2024-03-05", "daily"), ("2024-03-05 10:00", "hourly")]:
        calendar = find(pd.to_datetime([time]))
        assert str(calendar) == words
        assert "single time" in calendar.notes[0]


@pytest.mark.parametrize("day", [1, 14, 15, 28, 29, 30, 31])
def test_any_day_labels_a_month(day):
    times = pd.DatetimeIndex([pd.Timestamp(2019, 1, day) + pd.DateOffset(months=k) for k in range(40)])
    assert_continues(column(times).cast(pl.Date), 26, "monthly")


def test_month_ends_keep_their_last_nanosecond():
    times = pd.date_range("2020-02", periods=30, freq="MS", unit="ns") - pd.Timedelta(1, "ns")
    assert_continues(times, 20, "monthly")


def test_months_are_months_however_few_are_there():
    times = pd.date_range("2000", periods=200, freq="MS")[[0, 5, 7, 19, 30, 33, 50, 61, 75, 90, 98, 120, 141]]
    assert str(find(times)) == "monthly"


@pytest.mark.parametrize(("period", "words"), [("M", "monthly"), ("W", "weekly")])
def test_last_trading_days_are_read_with_a_note(period, words):
    days = pd.bdate_range("2018", "2024-12-27", freq="C", holidays=list(holidays.NYSE(years=range(2018, 2025))))
    times = days.to_series().groupby(days.to_period(period)).max()[:-1]
    calendar = find(times)
    assert str(calendar) == words
    assert (np.diff(calendar.locate(column(times))) == 1).all()
    assert "off the calendar" in calendar.notes[0]


def test_trading_days_are_weekdays_with_gaps():
    closed = list(holidays.NYSE(years=2023))
    times = pd.bdate_range("2023", "2023-12-29", freq="C", holidays=closed)
    calendar = find(times)
    assert (str(calendar), calendar.period("week"), calendar.notes) == ("weekdays", 5, ())
    assert np.ptp(calendar.locate(column(times))) + 1 == len(times) + len(closed) - 1
    assert following(calendar, times, 7).equals(column(pd.bdate_range("2024", periods=7)))


def test_one_weekend_shows_weekdays():
    assert_continues(pd.bdate_range("2024-01-03", periods=20), 5, "weekdays")


def test_a_lone_saturday_among_trading_days_is_pointed_out():
    assert "Saturdays" in find(pd.bdate_range("2023", "2024").union(pd.to_datetime(["2023-05-06"]))).notes[0]


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_opening_hours(zone):
    every = pd.date_range("2024-02-05", "2024-04-20", freq="30min", tz=zone)
    hour, day = every.hour + every.minute / 60, every.day_of_week
    market = assert_continues(every[(hour >= 9.5) & (hour < 16) & (day < 5)], 500)
    assert str(market) == "half-hourly, 09:30 to 15:30 on weekdays"
    assert (market.period("day"), market.period("week"), market.clock_shift(np.zeros(1))) == (13, 65, None)

    lunch = assert_continues(every[(hour >= 8) & (hour < 18) & ((hour < 12) | (hour >= 14))], 100)
    assert str(lunch) == "half-hourly, 08:00 to 11:30 and 14:00 to 17:30"

    shop = assert_continues(every[(hour >= 9) & (hour < np.where(day == 5, 13, 18)) & (day < 6)], 700)
    assert str(shop) == "half-hourly, 09:00 to 17:30 on weekdays; 09:00 to 12:30 on Saturdays"
    assert (shop.period("day"), shop.period("week")) == (None, 98)

    week = day * 24 + hour
    currencies = assert_continues(every[(week < 4 * 24 + 17) | (week >= 6 * 24 + 17)], 1800)
    assert (currencies.period("day"), currencies.period("week")) == (48, 240)


def test_opening_hours_are_found_through_random_gaps(rng):
    times = pd.date_range("2024", periods=600, freq="bh")
    assert str(find(times[rng.random(600) > 0.3])) == "hourly, 09:00 to 16:00 on weekdays"


@pytest.mark.parametrize(("freq", "count"), [("D", 14), ("D", 30), ("h", 48), ("h", 200), ("15min", 300)])
def test_random_gaps_are_seldom_taken_for_a_pattern(freq, count, rng):
    times = column(pd.date_range("2024-01-01", periods=count, freq=freq))
    words = [str(find(times.filter(rng.random(count) > 0.25))) for _ in range(100)]
    # Two weeks lose a whole weekend and no other weekend day once in 250 times; then nobody could tell.
    assert words.count(str(find(times))) >= 98


def test_one_outage_is_no_pattern():
    times = pd.date_range("2024-01-01", periods=72, freq="h")
    assert str(find(times.delete(slice(20, 36)))) == "hourly"


def test_hours_go_on_through_clock_changes():
    times = pd.date_range("2023-03-01", "2023-12-01", freq="15min", tz="America/New_York")
    calendar = assert_continues(times, len(times) - 100)
    steps = calendar.locate(column(times))
    clock = steps + calendar.clock_shift(steps[None])[0]
    assert (clock % 96 == times.hour * 4 + times.minute // 15).all()
    assert set(np.unique(calendar.groups(steps, "day"), return_counts=True)[1][:-1]) == {92, 96, 100}


def test_six_hourly_times_may_follow_the_clock():
    times = pd.date_range("2023-01-01", "2023-12-01", freq="6h").tz_localize("Europe/London")
    assert_continues(times, times.get_loc("2023-03-26 12:00") + 1, "every 6 hours")


def test_days_of_utc_may_be_shown_in_a_zone():
    assert_continues(pd.date_range("2023-01-01", periods=400, tz="UTC").tz_convert("Europe/Paris"), 200, "daily")


def test_days_go_on_where_midnight_is_skipped():
    days = pd.date_range("2017-09-01", periods=90)
    times = days.tz_localize("America/Sao_Paulo", nonexistent="shift_forward")
    calendar = find(times)
    assert str(calendar) == "daily"
    assert (np.diff(calendar.locate(column(times))) == 1).all()
    assert following(find(times[:20]), times[:20], 70).equals(column(times[20:]))


def test_local_midnights_stored_as_utc_are_daily():
    times = pd.date_range("2023", periods=400, tz="Europe/London").tz_convert("UTC")
    assert (np.diff(find(times).locate(column(times))) == 1).all()


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin", "Europe/London", "Australia/Melbourne"])
def test_the_hour_that_comes_twice_is_told_from_a_duplicate(zone):
    times = pd.date_range("2019", "2020", freq="30min", tz=zone).tz_localize(None).sort_values()
    calendar = find(times)
    assert str(calendar) == "half-hourly"
    assert calendar.is_repeated_hour(column(times[times.duplicated()])).tolist() == [True, True]
    assert not calendar.is_repeated_hour(column(pd.to_datetime(["2019-07-07 01:00", "2019-11-03 12:00"]))).any()


@pytest.mark.parametrize(("freq", "seconds"), [("10s", 2), ("min", 4), ("15min", 8), ("h", 30), ("bh", 5), ("D", 90)])
def test_jitter_is_read_as_the_grid(freq, seconds, rng):
    grid = pd.date_range("2024-01-01", periods=420, freq=freq, unit="ns")
    kept = np.flatnonzero(rng.random(400) > 0.1)
    times = grid[kept] + pd.to_timedelta(rng.uniform(-seconds, seconds, len(kept)), "s")
    calendar = find(times)
    assert calendar.times(calendar.locate(column(times))).equals(column(grid[kept]))
    assert "off the calendar" in calendar.notes[0]


@pytest.mark.parametrize("unit", ["s", "min", "h", "D"])
def test_times_on_no_grid_keep_their_real_spacing(unit, rng):
    elapsed = np.cumsum(rng.integers(1, 60, 200))
    times = column((pd.Timestamp("1990-01-01") + pd.to_timedelta(elapsed, unit)).as_unit("ns"))
    calendar = find(times)
    steps = calendar.locate(times)
    assert not calendar.regular
    assert "no grid" in calendar.notes[0]
    assert np.median(np.diff(steps)) == pytest.approx(1, abs=0.05)
    days = np.diff(elapsed) * (pd.Timedelta(1, unit) / pd.Timedelta(days=1))
    assert np.diff(steps) / calendar.period("day") == pytest.approx(days)
    assert calendar.times(steps).equals(times)


def test_rare_sales_are_daily_where_absent_rows_are_expected(rng):
    times = pd.date_range("2020", periods=900)[rng.random(900) < 0.07]
    assert not find(times).regular
    assert str(find(times, sparse=True)) == "daily"


@pytest.mark.parametrize("freq", ["MS", "ME", "W", "D", "h"])
@pytest.mark.parametrize("year", [224, 3024])
def test_a_mistyped_year_leaves_the_calendar(freq, year):
    times = pd.date_range("2024-01-02", periods=60, freq=freq, unit="us")
    mistyped = pl.concat(
        [column(times[1:]), pl.Series([times[0].to_pydatetime().replace(year=year, day=3)]).alias("")]
    ).sort()
    assert str(find(mistyped)) == str(find(times))
    assert find(times, mistyped, times[5:]).grid == find(times).grid


@pytest.mark.parametrize("freq", ["QS", "MS", "W", "B", "h"])
@pytest.mark.parametrize("bad", ["random", "D", "7min"])
def test_one_bad_series_leaves_the_others_their_calendar(freq, bad, rng):
    good = pd.date_range("2010-01-01", periods=40, freq=freq, unit="us")
    odd = pd.date_range("2010-01-01", periods=3000, freq="s" if bad == "random" else bad, unit="us")
    if bad == "random":
        odd = (odd + pd.to_timedelta(np.cumsum(rng.integers(1, 10**5, 3000)), "s")).as_unit("us")
    assert find(good, odd, good[7:]) == find(good)


def test_a_stray_row_is_off_the_grid():
    times = pd.date_range("2020", periods=30, freq="MS").union(pd.to_datetime(["2020-03-17"]))
    assert np.flatnonzero(np.isnan(find(times).locate(column(times)))).tolist() == [3]


@pytest.mark.parametrize("freqs", [["W-SUN", "W-SUN", "W-WED", "W-FRI"], ["MS", "ME", "BME", "MS"], ["YS", "YE-JUN"]])
def test_each_series_keeps_its_own_labels(freqs):
    ranges = [pd.date_range("2020-01-01", periods=40, freq=freq) for freq in freqs]
    calendar = find(*(times[:30] for times in ranges))
    for times in ranges:
        assert (np.diff(calendar.locate(column(times))) == 1).all()
        assert following(calendar, times[:30], 10).equals(column(times[30:]))


@pytest.mark.parametrize("freq", ["MS", "B", "h"])
def test_a_large_panel_is_located_like_a_small_one(freq, rng):
    every = column(pd.date_range("2001", periods=300, freq=freq, tz="Europe/Berlin"))
    starts = rng.integers(0, 200, 2000)
    places = (starts[:, None] + np.arange(60)).ravel()
    times = every.gather(places).scatter(70_001, every[int(places[70_001])] + pd.Timedelta(minutes=20))
    calendar = infer_calendar(times, np.arange(2001) * 60)
    expected = calendar.locate(every)[places]
    steps = calendar.locate(times)
    assert np.array_equal(np.delete(steps, 70_001), np.delete(expected, 70_001))
    assert np.isnan(steps[70_001]) != bool(calendar.notes)
    assert calendar.times(expected.reshape(2000, 60)).equals(every.gather(places))


@pytest.mark.parametrize(
    ("spellings", "words"),
    [
        ("yearly annual Y YS YE-DEC 1y 12mo", "yearly"),
        ("quarterly Q QS QE-MAR 3mo 1q", "quarterly"),
        ("monthly Month months M MS ME 1mo m", "monthly"),
        ("weekly W W-MON 1w 7D", "weekly"),
        ("daily D 1d 24h", "daily"),
        ("B weekdays business_days", "weekdays"),
        ("h H hourly 60min", "hourly"),
        ("15min 15T 15m", "every 15 minutes"),
        ("250ms", "every 250 milliseconds"),
    ],
)
def test_freq_overrides_the_data(spellings, words):
    times = pd.to_datetime(["2001-01-01", "2007-01-01", "2018-01-01"])
    assert {str(find(times, freq=freq)) for freq in spellings.split()} == {words}


def test_freq_daily_makes_gaps_of_weekends():
    times = pd.bdate_range("2024", periods=30)
    assert set(np.diff(find(times, freq="D").locate(column(times)))) == {1, 3}


def test_freq_keeps_opening_hours_if_asked():
    times = pd.date_range("2024", periods=100, freq="bh")
    assert str(find(times, freq="h")) == "hourly"
    assert find(times, freq="working 60min").grid == find(times).grid


@pytest.mark.parametrize(("freq", "period"), [("D", "D"), ("W", "W"), ("monthly", "M"), ("h", "h")])
def test_freq_reads_any_time_as_the_step_that_it_falls_in(freq, period, rng):
    periods = pd.period_range("2020-01-06", periods=50, freq=period)
    times = periods.start_time + ((periods.end_time - periods.start_time) * rng.random(50)).floor("s")
    calendar = find(times, freq=freq)
    assert calendar.times(calendar.locate(column(times))).to_list() == list(periods.start_time)
    assert "falls in" in calendar.notes[0]


@pytest.mark.parametrize("freq", ["", "often", "0D", "-1h", "3B", "999999y", 12, "working month"])
def test_a_bad_freq_is_refused(freq):
    with pytest.raises(PosterityError, match="not a frequency"):
        find(pd.date_range("2020", periods=5), freq=freq)


def test_refusals_name_their_cause():
    days = column(pd.date_range("2020", periods=5)).cast(pl.Date)
    with pytest.raises(PosterityError, match="whole days"):
        find(days, freq="h")
    with pytest.raises(PosterityError, match="dates or numbers"):
        find(pl.Series(["a"]))
    with pytest.raises(PosterityError, match="not finite"):
        find(pl.Series([1.0, np.inf]))
    with pytest.raises(PosterityError, match="Give dates"):
        find(days).locate(pl.Series([1]))
    with pytest.raises(PosterityError, match="Give numbers"):
        row_calendar().locate(days)
    with pytest.raises(PosterityError, match="damaged"):
        calendar_from_json({"kind": "dates"})
    with pytest.raises(PosterityError, match="1 to 9999"):
        following(find(days), days, 3_000_000)
    years = pd.date_range("2000", periods=5, freq="YS", unit="ns")
    with pytest.raises(PosterityError, match="nanoseconds"):
        following(find(years), years, 300)


def test_other_types_of_date_are_located_too():
    times = column(pd.date_range("2023-03-01", periods=60, tz="Asia/Tokyo", unit="ns"))
    calendar = find(times)
    for other in (times.dt.date(), times.dt.replace_time_zone(None), times.dt.convert_time_zone("UTC")):
        assert (calendar.locate(other) == calendar.locate(times)).all()
    assert (find(times.dt.date()).locate(times) == calendar.locate(times)).all()


def test_an_unknown_step_has_no_time():
    assert find(pd.date_range("2020", periods=5)).times(np.array([[0, np.nan]])).is_null().to_list() == [False, True]
    assert row_calendar().times(np.array([0, np.nan])).to_list() == [1, None]


def test_rows_count_from_one():
    calendar = row_calendar()
    assert calendar.times(np.arange(3.0)).equals(pl.Series([1, 2, 3]), check_dtypes=True)
    assert (calendar.period("year"), calendar.span(5)) == (None, (4, 5))
    assert (row_calendar("monthly").period("year"), row_calendar("h").period("week")) == (12, 168)
    assert calendar_from_json(json.loads(json.dumps(calendar.to_json()))) == calendar


@pytest.mark.parametrize(
    ("times", "words", "year"),
    [
        (pl.Series("Year", range(1900, 1960), pl.Int16), "yearly", 1),
        (pl.Series("fiscalYear", range(1700, 2000, 5)), "every 5 years", 0.2),
        (pl.Series("time", np.arange(60) + 1700.5), "yearly", 1),
        (pl.Series("time", np.arange(60) / 4 + 1990), "quarterly", 4),
        (pl.Series("time", np.round(np.arange(60) / 12 + 1990, 2)), "monthly", 12),
        (pl.Series("time", np.round((np.arange(60) + 0.5) / 12 + 1990, 4)), "monthly", 12),
        (pl.Series("time", np.round(np.arange(60) / 52 + 1970, 5)), "52 steps a year", 52),
        (pl.Series("day_of_year", range(60)), "a plain index", None),
        (pl.Series("t", range(1900, 1960)), "a plain index", None),
        (pl.Series("t", np.arange(60.0)), "a plain index", None),
        (pl.Series("t", range(3, 600, 10), pl.UInt32), "an index in steps of 10", None),
        (pl.Series("t", np.round(np.arange(60) * 0.1, 1)), "an index in steps of 0.1", None),
        (pl.Series("t", np.arange(60) * 7 + 2**60), "an index in steps of 7", None),
    ],
)
def test_numbers(times, words, year):
    assert assert_continues(times, 40, words).period("year") == year
    gappy = times.gather([0, 1, 2, 5, 6, 9, 10, 11, 20, 21, 22, 30])
    assert np.ptp(find(gappy).locate(gappy)) == 30


def test_the_middles_of_real_months_are_monthly():
    months = pd.period_range("1958-03", periods=700, freq="M")
    times = pl.Series(np.round(months.year + (months.start_time.day_of_year + 14) / 365.25, 4).to_numpy())
    assert (np.diff(find(times).locate(times)) == 1).all()


@pytest.mark.parametrize(("freq", "pattern"), [("MS", "%Y%m"), ("W", "%G%V"), ("D", "%Y%m%d")])
def test_dates_written_as_numbers_are_not_taken_for_an_index(freq, pattern):
    times = pl.Series(pd.date_range("2020-06", periods=40, freq=freq).strftime(pattern).astype(int).tolist())
    with pytest.raises(PosterityError, match='dates="ymd"'):
        find(times)
    assert not find(times, freq="irregular").regular
    assert find(pl.Series(range(202001, 202300))).regular


def test_numbers_on_no_grid(rng):
    times = pl.Series(np.sort(rng.uniform(0, 50, 100)))
    calendar = find(times)
    assert not calendar.regular
    assert calendar.times(calendar.locate(times)).to_numpy() == pytest.approx(times.to_numpy())


def test_a_narrow_integer_widens_when_it_must():
    times = pl.Series(range(120), dtype=pl.Int8)
    assert following(find(times), times, 20).to_list() == list(range(120, 140))
