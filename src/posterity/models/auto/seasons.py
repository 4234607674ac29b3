"""Which seasons a series may have, and which family of priors suits it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, prev_fast_len, rfft
lazy from scipy.ndimage import median_filter

from posterity.runtime.compiled import Bools, Floats, Ints
from posterity.runtime.gapped import ends_of, mean_of

UNITS = ("day", "week", "year")
CYCLES = 1.2  # of a season that the history must hold for it to be considered
STEPS_A_YEAR = {"yearly": 1, "quarterly": 3, "monthly": 12, "weekly": 52, "daily": 300}
ROLES = {  # the seasons that each family has priors for
    "plain": (),
    "yearly": (),
    "quarterly": ("year",),
    "monthly": ("year",),
    "weekly": ("year",),
    "daily": ("week", "year"),
    "hourly": ("day", "week", "year"),
}

WORKING_WEEK = (3, 1, 1, 1, 1, 7, 7)  # from Monday on, the days back to the last working day, Saturday or Sunday

_FINEST_DAY = 1440  # the most steps in a day whose profile the direct forecaster follows
_USUAL_PERIODS = (4, 7, 12, 24, 48, 52, 96, 144, 168, 288, 365.25, 1440)
_SEARCHED_ROWS = 20_000
_FINE = 16  # points of the periodogram to each independent one
_SHARP = 40.0  # the height from which a peak gives its frequency closely
_LOOKED_AT, _REPEATS = 1000, 0.7  # the latest steps, and the autocorrelation that shows a cycle in them
_TABLED = 10_000  # the longest period whose waves are kept in a table
_TIDAL = 0.3  # the share of its changes that a period must explain to defy the day
_EVIDENCE = 9.0  # the log odds at which a period found in the data is believed


class Season(NamedTuple):
    name: str  # one of the UNITS, or its period where the calendar has no word for it
    period: float  # in steps
    role: str  # the season of its family whose priors it takes

    @property
    def label(self) -> str:
        """Its component's."""
        return f"season({self.name})"


class Shape(NamedTuple):
    """All that the candidates for a series depend on."""

    family: str
    seasons: tuple[Season, ...]  # shortest first
    cycle: int = 0  # the whole steps in a cycle of an intraday series that does not fit into its day, if it has one

    @property
    def periods(self) -> tuple[float, ...]:
        return tuple(season.period for season in self.seasons)

    @property
    def day(self) -> int:
        """The steps in the first season of an intraday series, if it has a whole number of them. Otherwise 1."""
        period = self.periods[0] if self.family == "hourly" and self.seasons else 1
        return int(period) if period % 1 == 0 and 4 <= period <= _FINEST_DAY else 1

    @property
    def year(self) -> float:
        """The steps in one, or infinity if it is none of the seasons."""
        return next((each.period for each in self.seasons if each.role == "year"), np.inf)

    @property
    def cycles(self) -> tuple[int, int]:
        """The whole steps in a season like the week, and in one like the year, in whole weeks. 0 for none."""
        short = next((int(each.period) for each in self.seasons if each.role == "week" and each.period % 1 == 0), 0)
        long = self.year if self.year < np.inf else 0
        long = int(long // (short or 1) * (short or 1)) if long % 1 == 0 or long > 50 else 0
        return short, long

    @property
    def is_direct(self) -> bool:
        """Whether the direct forecaster can follow its seasons."""
        return self.day > 1 or (self.family != "hourly" and sum(map(bool, self.cycles)) == len(self.seasons))

    @property
    def name(self) -> str:
        return " ".join([self.family, *(f"{period:g}" for period in self.periods)])

    def within(self, span: int) -> Shape:
        """Without the seasons that a history of `span` steps is too short to show."""
        seasons = tuple(season for season in self.seasons if span >= CYCLES * season.period)
        return Shape(self.family if seasons or self.family == "yearly" else "plain", seasons)


def calendar_shape(units: Mapping[str, float | None]) -> Shape | None:
    """The shape that a calendar suggests, given the steps in each of its UNITS. None for a plain index."""
    if (units["day"] or 0) >= 2:
        family = "hourly"
    elif year := units["year"]:
        family = min(STEPS_A_YEAR, key=lambda name: abs(np.log(STEPS_A_YEAR[name] / year)))
    else:
        return None
    periods = {role: period for role in ROLES[family] if (period := units[role] or 0) >= 2}
    return Shape(family, tuple(Season(role, period, role) for role, period in periods.items()))


def given_shape(periods: Mapping[str, float], suggested: Shape | None) -> Shape:
    """The shape with just these named periods. They keep the calendar's family if they are among its seasons."""
    ordered = sorted(periods.items(), key=lambda named: named[1])
    if suggested:
        pairs = ((name, period, season) for name, period in ordered for season in suggested.seasons)
        known = [
            Season(name, period, like.role) for name, period, like in pairs if abs(period / like.period - 1) < 0.04
        ]
        if len(known) == len(ordered):
            return Shape(suggested.family, tuple(known))
    if not ordered:
        return Shape("plain", ())
    family = _family_of(ordered[0][1], several=len(ordered) > 1)
    roles = ROLES[family][:2]
    return Shape(family, tuple(Season(*named, roles[min(i, len(roles) - 1)]) for i, named in enumerate(ordered)))


def found_shape(values: Floats, suggested: Shape | None) -> Shape:
    """The shape of `values` (T,), which begin and end with a value. The calendar's stands unless they defy it."""
    if suggested is None:
        return given_shape({f"{period:g}": period for period in detect_periods(values)}, None)
    day = suggested.periods[0]
    values = values[-int(max(min(60 * day, 1440), 4 * day)) :]
    if day % 1 == 0 and len(values) >= 4 * day:  # the day's own profile may be too sharp to be told from another cycle
        days = values[len(values) % int(day) :].reshape(-1, int(day))
        rest, hour = (days - mean_of(days.T)).ravel(), max(int(day) // 24, 1)
        left, all_ = (mean_of(abs(each[hour:] - each[:-hour])) for each in (rest, days.ravel()))
        if left**2 < 0.8 * (1 - 1 / len(days)) * all_**2:  # the day explains its share, and so stands
            return suggested
        values = rest
    periods = detect_periods(values[-1 - prev_fast_len(max(len(values) - 1, 1), real=True) :])
    if periods and _share_of(values, periods[0]) < _TIDAL:
        return suggested
    if periods and periods[0] < day / 24.5:  # too quick for the day's harmonics, like an hourly cycle in minutes
        return given_shape({f"{periods[0]:g}": periods[0], "day": day}, None)
    turns = np.maximum(day / np.array(periods), np.array(periods) / day)
    if not periods or (abs(turns - turns.round()) < 0.015 * turns).any():
        return suggested
    if periods[0] > 1.9 * day and (len(values) < 6 * periods[0] or _share_of(values, periods[0]) < _REPEATS):
        return suggested
    return given_shape({f"{periods[0]:g}": periods[0]}, None)  # as of tides


def defying(values: Floats, shape: Shape) -> Bools:
    """(S,): whether a series of days or coarser steps repeats itself closely, after a time that is none of its seasons.

    It is a quick look at the autocorrelation of `values` (S, G), which spares most series the search for a period.
    """
    size = min(values.shape[1], _LOOKED_AT)
    steps = ends_of(values)[:, None] - np.arange(size, 0, -1)
    y = np.where(steps >= 0, np.take_along_axis(values, np.maximum(steps, 0), axis=1), np.nan)
    t = np.where(np.isnan(y), np.nan, np.arange(size))
    y, t = (each - mean_of(each)[:, None] for each in (y / (mean_of(abs(y))[:, None] + 1e-300), t))
    y -= t * (mean_of(y * t) / (mean_of(t * t) + 1e-300))[:, None]
    spans, lags, length = (
        size - np.isnan(y).argmin(axis=1)[:, None],
        np.arange(size // 3 + 1),
        next_fast_len(size * 4 // 3 + 1, True),
    )
    sums = irfft(abs(rfft(np.nan_to_num(y), length)) ** 2, length)[:, : len(lags)]
    correlations = np.where(4 * lags <= spans, sums / (sums[:, :1] + 1e-20) * spans / np.maximum(spans - lags, 1), 0)
    seasonal = correlations[:, [round(period) for period in shape.periods if period < lags[-1]]].max(axis=1, initial=0)
    best = np.where(np.minimum.accumulate(correlations, axis=1) < 0.2, correlations, 0).max(axis=1)
    return np.asarray((best > np.maximum(_REPEATS, seasonal + 0.2)) & (spans[:, 0] >= 30))


def own_shape(values: Floats, suggested: Shape) -> Shape:
    """The shape of such a series (T,). What keeps to the month is left to its slots and blocks, if they apply."""
    if not (periods := detect_periods(values)):
        return suggested
    share = max(_share_of(values, period) for period in periods)
    month = suggested.periods[-1] / 12
    monthly = _share_of(values, month) if suggested.family == "daily" and not (values < 0).any() else 0
    is_quarter = abs(periods[-1] / month - 3) < 0.05  # 13 weeks hold both the week and the month
    if share < max(_TIDAL, 1.5 * monthly) or (is_quarter and monthly > _TIDAL / 3):
        return suggested
    if suggested.family == "daily" and len(periods) == 1 and periods[0] <= 13:  # it moves as days do, in another week
        return Shape("daily", (Season(f"{periods[0]:g}", periods[0], "week"),))
    return given_shape({f"{period:g}": period for period in periods}, None)


def _share_of(values: Floats, period: float) -> float:
    """How much of the variance of the changes over half a `period` the place in that period explains."""
    lag, bins = max(round(period / 2), 1), int(min(period, 48))
    changes = values[lag:] - values[:-lag]
    (known,) = np.nonzero(~np.isnan(changes))
    places, changes = (known % period * bins / period).astype(int), changes[known] - mean_of(changes)
    explained = (np.bincount(places, changes) ** 2 / np.maximum(np.bincount(places), 1)).sum()
    return float(explained / (changes @ changes + 1e-300))


def harmonics_of(period: float, most: int, periods: tuple[float, ...]) -> Floats:
    """Which of the first `most` harmonics whole steps can show, and no shorter one of the `periods` has."""
    harmonics = np.arange(1.0, min(most, period // 2) + 1)
    for shorter in (each for each in periods if each < period):
        turns = harmonics * shorter / period
        harmonics = harmonics[abs(turns - turns.round()) > 1e-6]
    return harmonics


def waves_of(period: float, harmonics: Floats, steps: Ints) -> Floats:
    """The cosines, and then the sines, of these harmonics at `steps`, along a new last axis."""
    if period % 1 == 0 and period <= _TABLED:
        return _cycle(int(period), tuple(harmonics.tolist()))[steps % int(period)]
    return _waves(period, harmonics, steps)


@lru_cache(maxsize=16)
def _cycle(period: int, harmonics: tuple[float, ...]) -> Floats:
    return _waves(period, np.array(harmonics), np.arange(period))


def _waves(period: float, harmonics: Floats, steps: Ints) -> Floats:
    """Powers of the first harmonic, which are far quicker than a sine and a cosine for each."""
    first, count = np.exp(2j * np.pi / period * (steps % period)), int(harmonics.max(initial=0))
    powers = np.empty((count + 1, *first.shape), complex)
    powers[0] = 1
    for k in range(count):
        np.multiply(powers[k], first, out=powers[k + 1])
    cosines, sines = harmonics.astype(int), harmonics[2 * harmonics != period].astype(int)
    return np.moveaxis(np.concatenate([powers.real[cosines], powers.imag[sines]]), 0, -1)


def _family_of(shortest: float, several: bool) -> str:
    if several or 5 <= shortest <= 7:
        return "daily" if shortest < 12 else "hourly"
    if shortest < 20:
        return "quarterly" if shortest < 5 else "monthly"
    return "weekly" if 50 <= shortest <= 54 or 360 <= shortest <= 366 else "hourly"


def detect_periods(values: Floats) -> tuple[float, ...]:
    """Up to two periods whose harmonics stand out of the spectrum of `values` (T,)."""
    values = values[-_SEARCHED_ROWS:]
    if len(values) < 16 or (spectrum := _relative_spectrum(values)) is None:
        return ()
    rows, size = len(values), 2 * (len(spectrum) - 1)
    longest = rows / 2.4
    spectrum[: int(size / longest)] = 0
    # The highest peak may be any harmonic, and a short season may have no one high peak.
    first, odds = _best_period(spectrum, np.arange(2.0, 61), longest)
    if odds < _EVIDENCE:
        return ()
    if first % 7 == 0 and first >= 84 and _log_odds(spectrum, np.array([first / 7]))[0] > _EVIDENCE:
        return first / 7, first
    cycles = np.arange(len(spectrum)) * first / size
    spectrum[abs(cycles - cycles.round()) < 3 * first / rows] = 1  # with the sidebands of a season that changes
    multiples = first * np.arange(2, 13, dtype=np.float64)
    evidence = _log_odds(spectrum, multiples) * (multiples <= min(60, longest))
    if evidence.max() > 1.5 * _EVIDENCE:  # the first was only a harmonic
        return (round(float(multiples[evidence.argmax()]), 3),)
    if 7 * first <= longest and first >= 12 and _log_odds(spectrum, np.array([7 * first]))[0] > _EVIDENCE / 2:
        return first, 7 * first
    second, odds = _best_period(spectrum, np.empty(0), rows / 3.5)
    distinct = max(first / second, second / first) > 3
    return tuple(sorted([first, second])) if odds > 1.5 * _EVIDENCE and distinct and rows >= 200 else (first,)


def _best_period(spectrum: Floats, more: Floats, longest: float) -> tuple[float, float]:
    """The likeliest, and its log odds, of the usual periods, some `more`, and those that explain the highest peak."""
    rows, top = 2 * (len(spectrum) - 1) / _FINE, max(int(spectrum.argmax()), 1)
    multiples = rows * _FINE / top * np.arange(1, 5)
    periods = np.concatenate([_USUAL_PERIODS, more, multiples.round(), multiples])
    periods = periods[(periods >= 2) & (periods <= longest)]
    usual = np.isin(periods, _USUAL_PERIODS)
    odds = _log_odds(spectrum, periods) + np.where(usual, 4.5, 2 * (periods % 1 == 0))
    preference = odds
    if spectrum[top] > _SHARP:  # a harmonic must then meet that peak, and the lower the harmonic the better
        harmonic = np.maximum((periods / multiples[0]).round(), 1)
        cycles_off = abs(harmonic * rows / periods - top / _FINE)
        missed = cycles_off > np.where(usual, 0.25, 0.07) + 1 / np.sqrt(spectrum[top])
        preference = odds - 6 * np.log(harmonic) - 100 * missed
    best = preference.argmax()
    return round(float(periods[best]), 3), float(odds[best])


def _relative_spectrum(values: Floats) -> Floats | None:
    """A finely spaced periodogram over its local median, so that it has mean 1 where there is only noise."""
    changes = np.diff(values)
    known = changes[np.isfinite(changes)]
    if len(known) < 12 or np.ptp(known) <= 1e-9 * abs(known).max():
        return None
    changes = np.nan_to_num(changes - known.mean())
    rows, fine = len(changes), _FINE
    edge = np.minimum(np.arange(0.5, rows), np.arange(0.5, rows)[::-1]) / (rows * (0.1 if rows < 200 else 0.5))
    power = abs(np.fft.rfft(changes * np.minimum(edge, 1) / abs(changes).max(), fine * rows)) ** 2
    # Changes of noise about a wandering level have a spectrum of one of these shapes, which is divided out.
    shapes = np.geomspace(1e-4, 10, 8)[:, None] + np.sin(np.linspace(0, np.pi / 2, len(power))) ** 2
    power /= shapes[np.log(power[fine::fine] / shapes[:, fine::fine] + 1e-30).std(axis=1).argmin()]
    background = median_filter(power[::fine], 2 * int(min(8 + rows / 50, 40, rows / 4)) + 1, mode="mirror") / np.log(2)
    relative: Floats = power / (np.interp(np.arange(len(power)) / fine, np.arange(len(background)), background) + 1e-9)
    return relative


def _log_odds(spectrum: Floats, periods: Floats) -> Floats:
    """For each period, the evidence that some of its harmonics are there, the first ones most likely."""
    harmonics = np.arange(1, 31)
    frequencies, chance = harmonics / periods[:, None], 0.95 / harmonics**0.8
    heights = spectrum[(np.minimum(frequencies, 0.5) * 2 * (len(spectrum) - 1)).round().astype(int)]
    # The median under a peak is itself uncertain, so a height counts for less than it would over a known background.
    factors = 1 - chance + chance * (1 + heights / 6) ** 6 / 12
    odds: Floats = np.log(factors).sum(axis=1, where=frequencies <= 0.5)
    return odds
