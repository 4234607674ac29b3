"""Which seasons a series may have, and which family of priors suits it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from posterity.core.compiled import Floats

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

_USUAL_PERIODS = (4, 7, 12, 24, 52)
_SEARCHED_ROWS = 20_000
_EVIDENCE = 9.0  # the log odds at which a period found in the data is believed


class Season(NamedTuple):
    name: str  # "day", "week", "year", or its period where the calendar has no word for it
    period: float  # in steps
    role: str  # the season of its family whose priors it takes


class Shape(NamedTuple):
    """All that the candidates for a series depend on."""

    family: str
    seasons: tuple[Season, ...]  # shortest first

    @property
    def periods(self) -> tuple[float, ...]:
        return tuple(season.period for season in self.seasons)

    def within(self, span: int) -> "Shape":
        """Without the seasons that a history of `span` steps is too short to show."""
        seasons = tuple(season for season in self.seasons if span >= CYCLES * season.period)
        return Shape(self.family if seasons or self.family == "yearly" else "plain", seasons)


def calendar_shape(units: Mapping[str, float | None]) -> Shape | None:
    """The shape that a calendar suggests, given the steps in its "day", "week" and "year". None for a plain index."""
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


def _family_of(shortest: float, several: bool) -> str:
    if several or 5 <= shortest <= 7:
        return "daily" if shortest < 12 else "hourly"
    if shortest < 20:
        return "quarterly" if shortest < 5 else "monthly"
    return "weekly" if 50 <= shortest <= 54 or 360 <= shortest <= 366 else "hourly"


def detect_periods(values: Floats) -> tuple[float, ...]:
    """Up to two periods whose harmonics stand out of the spectrum of `values` (T,), which begin and end with a value."""
    values = values[-_SEARCHED_ROWS:]
    if len(values) < 16 or (spectrum := _relative_spectrum(values)) is None:
        return ()
    rows, size = len(values), 2 * (len(spectrum) - 1)
    longest = rows / 2.4
    spectrum[: int(size / longest)] = 0
    found: list[float] = []
    for _ in range(2):
        # The highest peak may be any harmonic, and a short season may have no one high peak.
        multiples = size / max(spectrum.argmax(), 1) * np.arange(1, 15)
        periods = np.concatenate([multiples, multiples.round(), np.arange(2, 61)])
        periods = periods[(periods >= 2) & (periods <= longest)]
        odds = _log_odds(spectrum, periods) + 2 * (periods % 1 == 0) + 3 * np.isin(periods, _USUAL_PERIODS)
        if odds.max() < _EVIDENCE:
            break
        period = float(periods[odds.argmax()])
        if period % 7 == 0 and period >= 56 and _log_odds(spectrum, np.array([period / 7]))[0] > _EVIDENCE:
            found.append(period / 7)
        found.append(round(period, 3))
        cycles = np.arange(len(spectrum)) * period / size
        spectrum[abs(cycles - cycles.round()) < 3 * period / rows] = 0
        if len(found) > 1 or rows < 200:
            break
    return tuple(sorted(set(found)))


def _relative_spectrum(values: Floats) -> Floats | None:
    """A finely spaced periodogram over its local median, so that it has mean 1 where there is only noise."""
    from scipy.ndimage import median_filter

    changes = np.diff(values)
    known = changes[np.isfinite(changes)]
    if len(known) < 12 or np.ptp(known) <= 1e-9 * abs(known).max():
        return None
    changes = np.nan_to_num(changes - known.mean())
    rows, fine = len(changes), 16
    edge = np.minimum(np.arange(0.5, rows), np.arange(0.5, rows)[::-1]) / (0.1 * rows)
    power = abs(np.fft.rfft(changes * np.minimum(edge, 1) / abs(changes).max(), fine * rows)) ** 2
    background = median_filter(power[::fine], 2 * int(min(8 + rows / 50, 40, rows / 4)) + 1, mode="mirror") / np.log(2)
    relative: Floats = power / (np.interp(np.arange(len(power)) / fine, np.arange(len(background)), background) + 1e-9)
    return relative


def _log_odds(spectrum: Floats, periods: Floats) -> Floats:
    """For each period, the evidence that about half of its harmonics are there."""
    frequencies = np.arange(1, 31) / periods[:, None]
    heights = spectrum[(np.minimum(frequencies, 0.5) * 2 * (len(spectrum) - 1)).round().astype(int)]
    # The median under a peak is itself uncertain, so a height counts for less than it would over a known background.
    odds: Floats = (np.logaddexp(0, 6 * np.log1p(heights / 6) - 2.5) - np.log(2)).sum(axis=1, where=frequencies <= 0.5)
    return odds
