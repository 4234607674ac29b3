"""Quantiles of mixtures of t distributions: Halley's method inside a bracket, on a table of the t's tail."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from posterity.runtime.compiled import Floats, Ints, inlined, kernel, vector_kernel

LARGEST = 1e300  # what stands for a number that overflowed
_TINY = 1e-300
_CELLS = 512
_BEND = 3.0  # a standard value z is looked up at _CELLS * _BEND / (_BEND + |z|), which gives the whole line a place
_SETTLED = 0.01  # a step this small against the narrowest part leaves an error of about its cube
_PATIENCE = 8  # the steps after which every other one bisects
_WEIGHT, _LOCATION, _SHARPNESS = range(3)  # the rows of `parts`; sharpness is 1 / scale
_LEFTMOST, _RIGHTMOST, _NARROWEST, _WIDEST, _MASS, _CENTRE, _SPREAD = range(7)  # the outline of a group of parts


def t_quantile(df: Floats | float, q: Floats) -> Floats:
    """Quantiles of the standard t."""
    return np.asarray(stdtrit(df, q))


@lru_cache(maxsize=1024)
def tail_table(df: float) -> Floats:
    """(cells + 1, 4): the chance that a t exceeds |z|, as a cubic in each cell. It is right to about 1e-10."""
    df = min(df, 1e15)
    place = np.maximum(np.arange(_CELLS + 1.0), 1e-9)
    z = _BEND * (_CELLS / place - 1)
    tail = stdtr(df, -z)
    tail[0] = 0
    density = np.exp(-(df + 1) / 2 * np.log1p(z * z / df) - betaln(0.5, df / 2)) / np.sqrt(df)
    slope = density * _BEND * _CELLS / place**2
    rise = np.diff(tail)
    left, right = np.minimum(slope[:-1], 3 * rise), np.minimum(slope[1:], 3 * rise)  # which keeps a cubic monotone
    cubics = np.column_stack([tail[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise])
    return np.vstack([cubics, [0.5, slope[-1], -slope[-1] / _CELLS, 0]])  # z = 0, where the density is level


@kernel
def solve_quantiles(
    weights: Floats,
    location: Floats,
    scale: Floats,
    power: Floats,
    which: Ints,
    tables: Floats,
    points: Floats,
    q: Floats,
    order: Ints,
    out: Floats,
) -> None:
    """Fill `out` (S, H, Q) with quantiles of the mixtures that the first four arguments describe, as in `Marginals`.

    `which` (S, 1 or H) picks each one's tail from `tables`, and its t's own quantiles from `points` (any, Q).
    `order` sorts `q`.
    """
    width = weights.shape[1]
    parts, live = np.empty((3, width)), np.empty(width, np.int64)
    ends, powers, outlines = np.empty(width + 1, np.int64), np.empty(width), np.empty((width, 7))
    offsets, drifts = np.empty(len(q)), np.empty(len(q))
    for s in range(len(out)):
        groups = _group_by_power(weights[s], power[s], live, ends, powers, parts)
        for j in range(len(q)):
            offsets[j] = drifts[j] = np.nan
        for h in range(out.shape[1]):
            known = groups > 0 and not np.isnan(location[s, h, live[0]])
            for g in range(groups if known else 0):
                known &= _gather(location[s, h], scale[s, h], live, ends[g], ends[g + 1], parts, outlines[g])
            table = which[s, min(h, which.shape[1] - 1)]
            previous = -np.inf
            for j in order:
                if not known or np.isnan(points[table, j]):
                    out[s, h, j] = np.nan
                    continue
                low, high, guess, size = _bracket(outlines, powers, groups, points[table, j])
                # The guess's error moves smoothly from step to step, so most quantiles take a single evaluation.
                start = guess + (offsets[j] + drifts[j]) * size
                start = start if np.isfinite(start) else guess
                x = _root(parts, ends, powers, outlines, groups, tables[table], q[j], low, high, start)
                offset = (x - guess) / size
                offsets[j], drifts[j] = offset, offset - offsets[j] if np.isfinite(offsets[j]) else 0.0
                out[s, h, j] = previous = max(x, previous)


@inlined
def _group_by_power(weights: Floats, power: Floats, live: Ints, ends: Ints, powers: Floats, parts: Floats) -> int:
    """List the parts that have weight in `live`, by power. Group g is `ends[g]` to `ends[g + 1]`. Gives their count."""
    count, total = 0, 0.0
    for k in range(len(weights)):
        if weights[k] != 0:
            i = count
            while i > 0 and power[live[i - 1]] > power[k]:
                live[i] = live[i - 1]
                i -= 1
            live[i] = k
            count += 1
            total += weights[k]
    groups = ends[0] = 0
    for i in range(count):
        parts[_WEIGHT, i] = weights[live[i]] / total
        if i == 0 or power[live[i]] != powers[groups - 1]:
            powers[groups] = power[live[i]]
            groups += 1
        ends[groups] = i + 1
    return groups if total > 0 else 0


@inlined
def _gather(location: Floats, scale: Floats, live: Ints, start: int, stop: int, parts: Floats, outline: Floats) -> bool:
    """Copy a group of parts into `parts`, and fill in its `outline`. Gives whether they are all numbers."""
    leftmost, rightmost, narrowest, widest = np.inf, -np.inf, np.inf, 0.0
    mass = centres = spreads = 0.0
    known = True
    for i in range(np.uint64(start), np.uint64(stop)):
        centre, spread, weight = location[np.uint64(live[i])], scale[np.uint64(live[i])], parts[_WEIGHT, i]
        if not (abs(centre) < LARGEST and spread < LARGEST):
            known &= not np.isnan(abs(centre) + spread)
            centre, spread = min(max(centre, -LARGEST), LARGEST), min(spread, LARGEST)
        parts[_LOCATION, i], parts[_SHARPNESS, i] = centre, 1 / spread
        leftmost, rightmost = min(leftmost, centre), max(rightmost, centre)
        narrowest, widest = min(narrowest, spread), max(widest, spread)
        mass, centres, spreads = mass + weight, centres + weight * centre, spreads + weight * spread
    outline[_LEFTMOST], outline[_RIGHTMOST] = leftmost, rightmost
    outline[_NARROWEST], outline[_WIDEST] = narrowest, widest
    outline[_MASS], outline[_CENTRE], outline[_SPREAD] = mass, centres / mass, spreads / mass
    return known


@inlined
def _bracket(outlines: Floats, powers: Floats, groups: int, point: float) -> tuple[float, float, float, float]:
    """Bounds on the parts' own quantiles, between which the mixture's lies; about their mean; and a typical scale."""
    low, high, guess, size = np.inf, -np.inf, 0.0, 0.0
    for g in range(groups):
        near, far = outlines[g, _NARROWEST] * point, outlines[g, _WIDEST] * point
        low = min(low, _untransform(outlines[g, _LEFTMOST] + min(near, far), powers[g]))
        high = max(high, _untransform(outlines[g, _RIGHTMOST] + max(near, far), powers[g]))
        z = outlines[g, _CENTRE] + outlines[g, _SPREAD] * point
        middle = _untransform(z, powers[g])
        guess += outlines[g, _MASS] * middle
        size += outlines[g, _MASS] * (_untransform(z + outlines[g, _SPREAD], powers[g]) - middle)
    return low, high, guess, size


@inlined
def inverse_power[Numbers: (float, Floats)](z: Numbers, power: float) -> Numbers:
    """y from z = y ** power, or from z = log y for the power 0. Under a root, what falls below zero is zero."""
    if power == 1:
        return z
    y: Any
    if power == 0:
        y = np.exp(z)
    else:
        root = np.maximum(z, 0.0)
        y = root * root if power == 0.5 else root ** (1 / power)
    return y  # type: ignore[no-any-return]


@inlined
def _untransform(z: float, power: float) -> float:
    return min(max(inverse_power(z, power), -LARGEST), LARGEST)


@inlined
def _root(
    parts: Floats,
    ends: Ints,
    powers: Floats,
    outlines: Floats,
    groups: int,
    table: Floats,
    q: float,
    low: float,
    high: float,
    x: float,
) -> float:
    """The least value from `low` to `high` whose probability reaches `q`, sought from `x`."""
    if not low < high:
        return high
    x = min(x, high) if x > low else low
    low -= 3e-16 * abs(low) + _TINY  # from here on, `low` is known to fall short
    for attempt in range(300):
        excess, density, bend, sharpness = -q, 0.0, 0.0, 0.0
        for g in range(groups):
            power, z, slope, curve = powers[g], x, 1.0, 0.0
            if power != 1:
                sharpness = max(sharpness, 1 / abs(x))  # a transform bends ever more toward zero, and ends there
                if x < 0:
                    continue
                z = math.log(x) if power == 0 else math.sqrt(x) if power == 0.5 else x**power
                slope = (1.0 if power == 0 else power * z) / x
                curve = (power - 1) * slope / x
            below, first, second = _sum_parts(parts, ends[g], ends[g + 1], table, z)
            excess += below
            density += first * slope
            bend += second * slope * slope + first * curve
            sharpness = max(sharpness, slope / outlines[g, _NARROWEST])
        if abs(excess) < 1e-12 * min(q, 1 - q):
            return x
        low, high = (x, high) if excess < 0 else (low, x)
        step = -excess / density
        if np.isfinite(bend):
            step /= min(max(1 + step * bend / (2 * density), 0.5), 2.0)
        else:
            sharpness /= _SETTLED  # Newton's step alone must be smaller to be as good
        if density < np.inf and abs(step) * sharpness < _SETTLED:
            return min(max(x + step, low), high)
        trusted = (attempt < _PATIENCE or attempt % 2 == 0) and (groups == 1 or x * (x + step) > 0)
        x = x + step if trusted and low < x + step < high else _between(low, high, attempt >= _PATIENCE)
        if not low < x < high:
            break
    return high


@inlined
def _between(low: float, high: float, by_magnitude: bool) -> float:
    """Where to cut a bracket. Zero and its neighbour come first, because a root puts a lump of probability there."""
    if low < 0 < high:
        return 0.0
    if high == 0:
        return -_TINY
    near, far = max(min(abs(low), abs(high)), _TINY), max(abs(low), abs(high))
    if by_magnitude and far > 4 * near:
        return math.copysign(math.sqrt(near) * math.sqrt(far), high)
    return low + (high - low) / 2


@vector_kernel
def _sum_parts(parts: Floats, start: int, stop: int, table: Floats, z: float) -> tuple[float, float, float]:
    """The weighted sum of some parts' distribution functions at `z`, with its first two derivatives."""
    below, first, second = 0.0, 0.0, 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        weight, sharpness = parts[_WEIGHT, i], parts[_SHARPNESS, i]
        standard = (z - parts[_LOCATION, i]) * sharpness  # NaN exactly on a part of no width, which then counts whole
        shrink = 1 / (_BEND + abs(standard)) if abs(standard) < LARGEST else 0.0
        place = _CELLS * _BEND * shrink
        cell = np.uint32(place)
        u = place - cell
        cubic = table[cell, 3] * u
        quadratic = table[cell, 2] + cubic
        linear = table[cell, 1] + quadratic * u
        tail = table[cell, 0] + linear * u
        slope = linear + (quadratic + cubic) * u
        rate = shrink * sharpness
        pull = weight * place * rate
        bend = 2 * pull * rate * (slope + place * (quadratic + 2 * cubic))
        below += weight * (tail if standard < 0 else 1 - tail)
        first += pull * slope
        second += bend if standard < 0 else -bend
    return below, first, second
