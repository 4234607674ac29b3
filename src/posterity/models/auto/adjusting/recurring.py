"""Peaks and dips that keep to the calendar, such as each month's last day or 14 February.

A slot has an effect if its values stand out from those around them, more often than the series' other values do by
chance. Few slots have one, and their share is learned from the series. An effect θ turns the level m into
m + θ (m + c), where the cushion c lets a series that is otherwise 0 have one. For counts and signed series
it is m + θ c.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from posterity.models.auto.adjusting.slots import Rules
from posterity.models.auto.observations import Observations
from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel
from posterity.runtime.gapped import ends_of, mean_of

_SHOWN = 0.92  # the chance that a slot with an effect shows it
_RULE_CHANCE = 0.02  # that a series follows a given rule, before its values are seen
_ROUNDS = 4  # the most rules that one series follows
_CHANGED = 4  # of the latest occurrences must agree, for an effect to have begun or ended
_CUSHION = 0.03  # of the series' mean size
_LATEST = 10_000  # steps that are searched
_EFFECT, _DEVIATION, _SINCE, _UNTIL, _ODDS, _COUNT, _SUM, _LATELY = range(8)  # the rows of a rule's table

# The reach of the running median, the standard deviations from which an effect counts, and how often those are measured
# again without the far larger values. Coarser data leaves more to its seasons, and the clock to the day's profile.
_SEARCHES = {
    "clock": (3, 6.0, 0),
    "hourly": (5, 4.0, 1),
    "daily": (5, 1.0, 3),
    "weekly": (3, 3.0, 3),
    "monthly": (2, 5.0, 3),
    "quarterly": (2, 6.0, 3),
}


class Lifts(NamedTuple):
    """What the slots do at some steps."""

    effect: Floats  # θ
    deviation: Floats  # how far one occurrence may be from that


@dataclass(frozen=True)
class Recurring:
    """The N effects that S series have."""

    rules: Rules
    cushion: Floats  # (S,)
    grows: Bools  # (S,): whether effects grow with the level
    parts: int  # of the day, that each have effects of their own; or 1
    places: Ints  # (N, 4): the series, the part, the rule and the slot
    sizes: Floats  # (N, 4): θ, its deviation, and the times on the clock from which and until which it holds
    by_weekday: Floats  # (N, 7): θ on each weekday

    def lifts(self, observed: Observations) -> Lifts:
        """(S, G)."""
        lifts, clock = Lifts(*np.zeros((2, *observed.values.shape))), observed.clock
        parts = clock % (observed.day or 1) * self.parts // (observed.day or 1)
        times = *self.rules.slots(observed), _weekdays(observed), parts, clock
        _add_lifts(self.places, self.sizes, self.by_weekday, *times, *lifts)
        return lifts._replace(effect=np.where(self.grows[:, None], np.maximum(lifts.effect, -1), lifts.effect))

    def remove(self, values: Floats, effect: Floats) -> Floats:
        """`values` (S, n) without these effects. A day that they all but empty says nothing of the level."""
        rest = values - effect * self.cushion[:, None]
        # A spike's own noise is far more than the level's, which its neighbours show if they are only minutes away.
        if self.rules.family == "clock" and self.rules.day > 48:
            around = np.pad(np.where(effect == 0, values, np.nan), ((0, 0), (1, 1)), constant_values=np.nan)
            between = mean_of(np.stack([around[:, :-2], around[:, 2:]], axis=-1))
            return np.where((effect == 0) | np.isnan(around[:, :-2] + around[:, 2:] + values), rest, between)
        shrunk = np.maximum(rest, 0.1 * values / np.maximum(1 + effect, 1)) / np.where(
            effect > -0.6, 1 + effect, np.nan
        )
        return np.where(self.grows[:, None] & (effect != 0), shrunk, rest)

    def scales(self, levels: Floats, series: Ints) -> Floats:
        """What an effect of 1 comes to, for some series at these `levels` (N, n)."""
        return np.asarray(np.maximum(levels, 0) * self.grows[series, None] + self.cushion[series, None])

    def named(self, series: int) -> Iterator[tuple[str, float]]:
        """A series' slots in words, with their effects, greatest first."""
        (own,) = np.nonzero((self.places[:, 0] == series) & np.isinf(self.sizes[:, _UNTIL]))
        greatest: dict[str, float] = {}
        for found in own[np.argsort(-abs(self.sizes[own, _EFFECT]), kind="stable")]:
            greatest.setdefault(self.rules.words(*self.places[found, 2:].tolist()), float(self.sizes[found, _EFFECT]))
        return iter(greatest.items())


def find_recurring(observed: Observations, rules: Rules, week: int, floored: Bools, lots: Floats) -> Recurring | None:
    """The effects, if there are any. `week` is its steps, or 0, and `lots` (S,) is a count's size.

    In intraday data, each hour is a daily series of its own for the rules of dates.
    """
    (reach, sharpness, trims), grows = _SEARCHES[rules.family], floored & (lots == 0)
    sharpness = max(sharpness, 2.5 * lots.max())  # counts are skewed
    cushion = np.maximum(mean_of(abs(observed.values)) * np.where(grows, _CUSHION, 1), 1e-100)
    parts = (observed.day or 1) // observed.stride if rules.family == "hourly" else 1
    values, (slots, days), clock, weekdays = observed.values, rules.slots(observed), observed.clock, _weekdays(observed)
    if parts > 1:
        steps = (
            np.arange(values.shape[1] // parts * parts + 2 * parts)
            - (observed.first // observed.stride % parts)[:, None]
        )
        inside, steps = (steps >= 0) & (steps < values.shape[1]), steps.clip(0, values.shape[1] - 1)

        def by_part(array: Any) -> Any:
            return (
                np.take_along_axis(array, steps, axis=1)
                .reshape(len(steps), -1, parts)
                .mT.reshape(len(steps) * parts, -1)
            )

        values, days, clock, weekdays = map(by_part, (values, days, clock, weekdays))
        values[~inside.reshape(len(steps), -1, parts).mT.reshape(values.shape)] = np.nan
    chosen, found = np.zeros((len(values), _ROUNDS), int), np.zeros((len(values), _ROUNDS, _ODDS, slots.max() + 1))
    work, table = np.empty((4, max(min(values.shape[1], _LATEST), 16))), np.empty((_LATELY + 1, found.shape[3]))
    cushions, growing, sizes = np.repeat([cushion, grows, lots], parts, axis=1)
    search = slots, week, reach, sharpness, trims, work, table
    _search(np.ascontiguousarray(values), days, ends_of(values), cushions, growing, sizes, *search, chosen, found)
    row, turn, slot = np.nonzero(found[:, :, _EFFECT])
    places, sizes = np.column_stack([*np.divmod(row, parts), chosen[row, turn], slot]), found[row, turn, :, slot]
    bounds = sizes[:, _SINCE:]
    times = clock[row[:, None], np.nan_to_num(bounds, posinf=0, neginf=0).astype(int)] - observed.stride // 2
    sizes[:, _SINCE:] = np.where(np.isfinite(bounds), times, bounds)
    by_weekday = sizes[:, [_EFFECT] * 7]
    for dip in np.flatnonzero(rules.are_dates(places[:, 2]) & (by_weekday[:, 0] < 0) & grows[places[:, 0]]).tolist():
        by_weekday[dip] = _dip_by_weekday(by_weekday[dip], values[row[dip]], weekdays[row[dip]])
    return Recurring(rules, cushion, grows, parts, places, sizes, by_weekday) if len(places) else None


def _weekdays(observed: Observations) -> Ints:
    days = observed.days
    return np.zeros(observed.values.shape, int) if days is None else (days + 3) % 7


def _dip_by_weekday(effect: Floats, y: Floats, weekdays: Ints) -> Floats:
    """(7,): a holiday brings a day down to a level, so it takes less from a weekend that is low already."""
    means = mean_of(np.where(weekdays == np.arange(7)[:, None], y, np.nan))
    shares = np.clip(means / (np.median(means) + 1e-300), 1e-9, 1)
    return np.asarray(np.minimum((1 + effect) / shares - 1, 0))


@kernel
def _search(
    values: Floats, days: Ints, ends: Ints, cushion: Floats, grows: Floats, lots: Floats,
    slots: Ints, week: int, reach: int, sharpness: float, trims: int,
    work: Floats, table: Floats, rules: Ints, found: Floats,
) -> None:  # fmt: skip
    """The rule with the best evidence goes first, and the next is sought in what that one leaves."""
    for s in range(len(values)):
        start = max(ends[s] - _LATEST, 0)
        day, residuals = days[s, start : ends[s]], work[0, : ends[s] - start]
        _set_residuals(values[s, start : ends[s]], cushion[s], grows[s], week, reach, residuals, work[1], work[2])
        noise = max(_noise(residuals, trims), 1e-3, 0.5 * lots[s] / cushion[s])
        for turn in range(_ROUNDS):
            best = 0.0
            for rule in range(len(slots)):
                evidence = _weigh(residuals, slots[rule], day, noise, sharpness, table, work[1:])
                if evidence > 1.05 * best:  # of rules that fit alike, the first is the likelier
                    best, rules[s, turn] = evidence, rule
                    for slot in range(table.shape[1]):
                        for row in range(_ODDS):
                            found[s, turn, row, slot] = table[row, slot] + (start if row >= _SINCE else 0)
            if best == 0:
                break
            for t in range(len(day)):
                own = slots[rules[s, turn], day[t]]
                if own >= 0 and found[s, turn, _EFFECT, own] != 0:
                    residuals[t] = np.nan


@inlined
def _set_residuals(
    y: Floats, cushion: float, grows: float, week: int, reach: int, out: Floats, ratios: Floats, scratch: Floats
) -> None:
    """How far each value is from the median of the same weekday in nearby weeks, and then of the nearby steps."""
    for t in range(len(y)):
        out[t] = _median_around(y, len(y), t, week if week else 1, 4 if week else reach, scratch)
        ratios[t] = (y[t] - out[t]) / (grows * out[t] + cushion)
    for t in range(len(y)):
        lately = _median_around(ratios, len(y), t, 1, reach, scratch) if week else 0.0
        base = out[t] + lately * (grows * out[t] + cushion)
        out[t] = (y[t] - base) / (grows * max(base, 0.0) + cushion)


@inlined
def _median_around(x: Floats, count: int, t: int, stride: int, reach: int, ordered: Floats) -> float:
    size = 0
    for near in range(t - reach * stride, min(t + reach * stride + 1, count), stride):
        if near >= 0 and near != t and not np.isnan(x[near]):
            size = _insert(ordered, size, x[near])
    return float((ordered[size // 2] + ordered[(size - 1) // 2]) / 2) if size else np.nan


@inlined
def _insert(ordered: Floats, size: int, value: float) -> int:
    for i in range(size):
        ordered[i], value = min(ordered[i], value), max(ordered[i], value)
    ordered[size] = value
    return size + 1


@inlined
def _noise(residuals: Floats, trims: int) -> float:
    """The standard deviation, from the mean size of all but the far larger ones."""
    mean = np.inf
    for _ in range(1 + trims):
        total = count = 0.0
        for residual in residuals:
            if abs(residual) <= 3.5 * mean:
                total, count = total + abs(residual), count + 1
        mean = total / max(count, 1)
    return 1.28 * mean


@inlined
def _weigh(
    residuals: Floats, slots: Ints, day: Ints, noise: float, sharpness: float, table: Floats, work: Floats
) -> float:
    """Fill one rule's table, and give the log evidence for the rule: 0 if no slot has an effect."""
    table.fill(0.0)
    unit = 1 / noise
    for t in range(len(day)):
        own = slots[day[t]]
        if own >= 0 and not np.isnan(residuals[t]):
            table[_COUNT, own] += 1
            size = min(max(residuals[t] * unit, -sharpness - 2.5), sharpness + 2.5)
            table[_SUM, own] += size
            table[_LATELY, own] += (size - table[_LATELY, own]) * 0.4
    used = likely = 0
    for slot in range(table.shape[1]):
        count, total = table[_COUNT, slot], abs(table[_SUM, slot])
        used += count >= 2
        stands_out = total > 3.2 * np.sqrt(count) and total > 0.4 * sharpness * count
        if count >= 2 and (stands_out or abs(table[_LATELY, slot]) > 0.8 * (sharpness + 2.5)):
            _measure(residuals, slots, day, slot, noise, sharpness, table, work)
            likely += 1
    share = _RULE_CHANCE / max(used, 1)
    for _ in range(10 if likely else 0):
        expected = _RULE_CHANCE
        for slot in range(table.shape[1]):
            expected += _chance(share, table[_ODDS, slot])
        share = expected / (used + 1)
    evidence = 0.0
    for slot in range(table.shape[1] if likely else 0):
        belief = min(max((_chance(share, table[_ODDS, slot]) - 0.55) / 0.35, 0.0), 1.0)
        table[_EFFECT, slot] *= belief
        if table[_EFFECT, slot] != 0:
            evidence += np.log1p(share * table[_ODDS, slot])
    return evidence


@inlined
def _chance(prior: float, odds: float) -> float:
    return prior * odds / (prior * odds + 1 - prior)


@inlined
def _median_of(x: Floats, start: int, stop: int, sign: float, ordered: Floats) -> float:
    for i in range(start, stop):
        _insert(ordered, i - start, sign * x[i])
    return float((ordered[(stop - start) // 2] + ordered[(stop - start - 1) // 2]) / 2)


@inlined
def _measure(
    residuals: Floats, slots: Ints, day: Ints, slot: int, noise: float, sharpness: float, table: Floats, work: Floats
) -> None:
    """A slot's effect, and the odds of so many of its values reaching a mark that the others reach by chance.

    If the latest occurrences are plainly unlike the first, the effect is that of the ones in which it is greater.
    """
    own, steps, ordered, start, stop = work[0], work[1], work[2], 0, 0
    for t in range(len(day)):
        if slots[day[t]] == slot and not np.isnan(residuals[t]):
            own[stop], steps[stop], stop = residuals[t], t, stop + 1
    table[_SINCE, slot], table[_UNTIL, slot], penalty = -np.inf, np.inf, 2.0
    if stop >= _CHANGED + 3:
        old, new, change = (
            _median_of(own, 0, max(stop // 3, 3), 1.0, ordered),
            _median_of(own, stop - _CHANGED, stop, 1.0, ordered),
            stop,
        )
        while change > 0 and abs(own[change - 1] - new) < abs(own[change - 1] - old):
            change -= 1
        if 3 <= change <= stop - _CHANGED and abs(new - old) > max(4 * noise, 0.6 * max(abs(new), abs(old))):
            table[_SINCE if abs(new) > abs(old) else _UNTIL, slot], penalty = steps[change], 5.0
            start, stop = (change, stop) if abs(new) > abs(old) else (0, change)
    count, sign = stop - start, 1.0 if _median_of(own, start, stop, 1.0, ordered) > 0 else -1.0
    effect = _median_of(own, start, stop, sign, ordered)
    if effect <= sharpness * noise:
        return
    mark = max(0.7 * ordered[(count + 1) // 4], 0.2 * effect)
    hits = distance = others = lucky = 0.0
    for i in range(count):
        hits, distance = hits + (ordered[i] >= mark), distance + abs(ordered[i] - effect)
    for t in range(len(day)):
        if slots[day[t]] != slot and not np.isnan(residuals[t]):
            others, lucky = others + 1, lucky + (sign * residuals[t] >= mark)
    luck = min((lucky + 0.3) / (others + 1), _SHOWN)
    log_odds = hits * np.log(_SHOWN / luck) + (count - hits) * np.log((1 - _SHOWN) / (1 - luck)) - penalty
    variance = (1.25 * distance) ** 2 / (count * (count - 1))
    variance = max(variance - noise**2, 0.7 * variance * (effect > 5 * noise))  # beyond the noise that the level has
    table[_ODDS, slot] = np.exp(min(log_odds, 600.0))
    table[_EFFECT, slot] = sign * effect * min(max((effect / noise / sharpness - 1) * 2, 0.0), 1.0)
    table[_DEVIATION, slot] = np.sqrt(variance + (variance + noise**2 + (0.1 * effect) ** 2) / count)


@kernel
def _add_lifts(
    places: Ints, sizes: Floats, by_weekday: Floats, slots: Ints, days: Ints, weekdays: Ints, parts: Ints, clock: Ints,
    effect: Floats, deviation: Floats,
) -> None:  # fmt: skip
    """A day that is in the slots of two rules takes the effect that was found first."""
    for found in range(len(places)):
        s, part, rule, slot = places[found, 0], places[found, 1], places[found, 2], places[found, 3]
        for t in range(days.shape[1]):
            is_there = parts[s, t] == part and slots[rule, days[s, t]] == slot
            if is_there and effect[s, t] == 0 and sizes[found, _SINCE] <= clock[s, t] < sizes[found, _UNTIL]:
                effect[s, t] = by_weekday[found, weekdays[s, t]]
                deviation[s, t] = np.hypot(sizes[found, _DEVIATION], (effect[s, t] - sizes[found, _EFFECT]) / 3)
