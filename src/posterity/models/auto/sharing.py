"""What the series of a panel learn from each other: seasons, effects, dynamics, and the level of a new series.

`learn` reads a sample of the panel, and gives plain JSON. `Shared` reads that for one block.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from posterity.models.auto.adjusting.shared_seasons import (
    Loadings,
    Ratios,
    SharedSeason,
    profiles_of,
    ratios_of,
    shareable,
)
from posterity.models.auto.cohort import Cohort, fit_cohort
from posterity.models.auto.direct.counts import CountBand, fit_count_bands
from posterity.models.auto.direct.quantiles import Band, fit_bands
from posterity.models.auto.effects.basis import Terms
from posterity.models.auto.effects.fitting import Borrowed
from posterity.models.auto.forecasting.averaging import Lessons
from posterity.models.auto.forecasting.readings import Readings, readings_of
from posterity.models.auto.observations import Observations
from posterity.models.auto.seasons import Shape
from posterity.models.auto.structural.candidates import candidates_of
from posterity.models.auto.structural.history import History
from posterity.models.auto.structural.predictive import predictives
from posterity.models.interface import Prior
from posterity.panel.block import Labels
from posterity.runtime.compiled import Floats, Ints, in_parallel
from posterity.runtime.gapped import mean_of

_DYNAMICS = "dynamics 2"  # the number changes with the direct regressors, so that a saved prior is not misread
_CASES, _COUNT_CASES = 2400, 6000  # in a band, of the whole sample
_INTRADAY_DAYS = 35  # of each series, that are learned from
_FAINT = 0.02  # the range of a log profile that is not worth lending
_SMALL, _LARGE = 12, 60  # series
_VOTES = (32, 16), (8, 8)  # the series that choose candidates, and how many are kept: in general, and of daily data
_LEAST_SPREAD = 0.05  # of an effect, by which series differ however alike they seem
_FEWEST_SERIES = 4  # that show an effect, for the others to borrow it


class Member(NamedTuple):
    """A cohort, with all that it is fitted to."""

    places: Ints  # of its series in their block or sample
    groups: Labels
    cohort: Cohort
    observed: Observations
    terms: Terms

    def fitted(self, shared: Shared, sparse: bool = True) -> Member:
        """With its cohort fitted under this prior. Estimates that are to be pooled are not `sparse`."""
        terms = self.terms._replace(may_idle=self.terms.may_idle & sparse)
        cohort = replace(self.cohort, shared=(), recurring=())
        seasons, effects = shared.seasons(cohort.shape), shared.effects(self.terms.names, self.groups, cohort.counts)
        return self._replace(cohort=fit_cohort(cohort, self.observed, terms, self.groups, seasons, effects))


@dataclass(frozen=True)
class Shared:
    """A prior, in the terms of the fit."""

    prior: Prior

    @property
    def has_dynamics(self) -> bool:
        return any(
            record.get("bands") or record.get("count bands") for record in self.prior.get(_DYNAMICS, {}).values()
        )

    def seasons(self, shape: Shape) -> Mapping[str, Any]:
        return dict(self.prior.get("seasons", {}).get(shape.name, {}))

    def effects(self, names: Sequence[str], groups: Labels, counts: bool) -> Borrowed | None:
        if not (records := self.prior.get("effects", {}).get("counts" if counts else "continuous")):
            return None
        labels, places = np.unique(groups, return_inverse=True)
        unknown = {"": [[np.nan] * 3] * 2, None: np.nan}
        rows = [
            [(own := records.get(name, {"by": unknown})["by"]).get(label, own[""]) for name in names]
            for label in labels
        ]
        mean, deviation = np.array(rows, float).reshape(len(labels), -1, 2, 3).transpose(2, 0, 3, 1)[:, places]
        return Borrowed(mean, deviation, np.array([records.get(name, {}).get("span", np.nan) for name in names]))

    def lessons(self, shape: Shape) -> Lessons:
        record = self.prior.get(_DYNAMICS, {}).get(shape.name, {})
        bands = [Band(np.array(a), np.array(b), np.array(c), *rest) for a, b, c, *rest in record.get("bands", [])]
        count_bands = [CountBand(np.array(a), np.array(b), *rest) for a, b, *rest in record.get("count bands", [])]
        chosen = tuple(record.get("candidates", ()))
        return Lessons(bands, count_bands, record.get("usual change"), chosen, record.get("series", 0) <= _SMALL)

    def levels(self, groups: Labels) -> Floats | None:
        """(3, S): the usual level of each group's series, the deviation of its log, and the size of a count."""
        levels = self.prior.get("levels")
        if not levels:
            return None
        if len(levels) == 1:
            return np.repeat(np.array(levels[""])[:, None], len(groups), axis=1)
        return np.array([levels.get(group, levels[""]) for group in groups]).reshape(-1, 3).T


def learn(members: list[Member]) -> Prior:
    """From the sample's cohorts, which are yet to be fitted."""
    if not members:
        return {}
    members = [
        each._replace(observed=each.observed.latest(_INTRADAY_DAYS * day))
        if (day := each.cohort.shape.day) > 1
        else each
        for each in members
    ]
    if has_terms := any(member.terms.names for member in members):
        members = list(in_parallel(lambda member: member.fitted(Shared({}), sparse=False), members))
    prior: dict[str, Any] = {"seasons": {}, "effects": {}, "levels": _levels(members), _DYNAMICS: {}}
    for shape, some in _by(members, lambda cohort: cohort.shape._replace(cycle=0)).items():
        prior["seasons"][shape.name] = _seasons(shape, some)
    for counts, some in _by(members, lambda cohort: cohort.counts).items() if has_terms else ():
        prior["effects"]["counts" if counts else "continuous"] = _effects(some)
    if not has_terms or any(member.cohort.shape.day == 1 for member in members):
        members = list(in_parallel(lambda member: member.fitted(Shared(prior)), members))
    for shape, some in _by(members, lambda cohort: cohort.shape._replace(cycle=0)).items():
        if shape.is_direct:
            prior[_DYNAMICS][shape.name] = _dynamics(shape, some)
    return prior


def _by(members: list[Member], key: Callable[[Cohort], Any]) -> dict[Any, list[Member]]:
    sets = defaultdict(list)
    for member in members:
        sets[key(member.cohort)].append(member)
    return sets


def _joined[Arrays: tuple[Any, ...]](members: Sequence[Member], pieces: Iterable[Arrays]) -> Arrays:
    """Arrays with a row for each series of each member, in the sample's order, which unlike the blocks' is fixed."""
    order, pieces = np.argsort(np.concatenate([member.places for member in members])), list(pieces)
    arrays = (np.concatenate(each)[order] for each in zip(*pieces, strict=True))
    return cast(Arrays, getattr(pieces[0], "_make", tuple)(arrays))


def _levels(members: list[Member]) -> dict[str, list[float]]:
    def latest(member: Member) -> tuple[Floats, Floats, Labels]:
        values = member.observed.latest(max(12, round(max(member.cohort.shape.periods[:2], default=0)))).values
        return mean_of(values), member.cohort.lots, member.groups

    levels, lots, groups = _joined(members, map(latest, members))

    def summary(own: Floats, lot: float) -> list[float]:
        logs = np.log(abs(own[own != 0]))
        spread = 1.2 * np.sqrt((np.sum((logs - logs.mean()) ** 2) + 0.5) / len(logs)) if len(logs) else 1.0
        return [float(np.mean(own) if lot else np.median(own)), float(min(spread, 2.5)), lot]

    labels = sorted({"", *groups})
    chosen = [(groups == label) | (label == "") for label in labels]
    return {
        label: summary(levels[own], float(np.quantile(lots[own], 0.5, method="lower")))
        for label, own in zip(labels, chosen, strict=True)
    }


def _seasons(shape: Shape, members: list[Member]) -> dict[str, Any]:
    records: dict[str, Any] = {}
    members = [member._replace(observed=member.cohort.recent(member.observed)) for member in members]
    values = [
        np.where(each.cohort.floored[:, None], replace(each.cohort, recurring=()).adjust(each.observed).values, np.nan)
        for each in members
    ]
    (groups,) = _joined(members, [(member.groups,) for member in members])
    for season in shareable(shape, members[0].observed):
        ratios: Ratios = _joined(
            members, (ratios_of(y, each.observed, season) for y, each in zip(values, members, strict=True))
        )
        profiles = profiles_of(ratios, groups)
        if any(np.ptp(each) > _FAINT for each in profiles.values()):
            logs = [SharedSeason.of(season, profiles, each.groups).logs(each.observed) for each in members]
            loadings = _joined(
                members, (Loadings.of(y, log, season.period) for y, log in zip(values, logs, strict=True))
            )
            records[season.name] = {
                "profiles": {name: each.tolist() for name, each in profiles.items()},
                "tau": loadings.tau(),
            }
            values = [y / np.exp(log) for y, log in zip(values, logs, strict=True)]
    return records


def _effects(members: list[Member]) -> dict[str, Any]:
    """For each column, the mean and the spread of its effect over the series, by groups."""
    found = defaultdict(list)
    for member in members:
        if effects := member.cohort.effects:
            (mean, root), basis = effects.named(), effects.basis
            sizes, span = effects.sizes[:, None], (basis.high - basis.low) / effects.sizes
            variance = np.where((span > 0)[:, None], np.vecdot(root, root) * sizes**2, np.inf)
            variance[~effects.allowed] = np.inf
            for j, name in enumerate(basis.terms.names):
                if basis.terms.is_covariate[j] or basis.terms.is_dated[j]:
                    found[name].append((member, ((mean * sizes)[..., j], variance[..., j], span[:, j], member.groups)))
    records = {}
    for name, pieces in sorted(found.items()):
        mean, variance, span, groups = _joined(*zip(*pieces, strict=True))
        if np.count_nonzero(span) >= _FEWEST_SERIES:
            # Under a power that no series took, the effect is much as under the others: the series' mean size is 1.
            enough = np.isfinite(variance).sum(axis=0)
            powers = np.where(enough >= _FEWEST_SERIES, np.arange(3), enough.argmax())
            by = {label: np.zeros((2, 3)) for label in sorted({"", *groups})}
            for which, power in enumerate(powers):
                centre, tau = by[""][:, which] = _random_effects(mean[:, power], variance[:, power])
                for label in list(by)[1:]:
                    weights = (groups == label) / (variance[:, power] + tau**2)
                    by[label][:, which] = (
                        centre + weights @ (mean[:, power] - centre) / (weights.sum() + 2 / tau**2),
                        tau,
                    )
            records[name] = {
                "by": {label: each.tolist() for label, each in by.items()},
                "span": float(np.median(span[span > 0])),
            }
    return records


def _random_effects(estimates: Floats, variances: Floats) -> tuple[float, float]:
    """For estimate ~ N(effect, variance) and effect ~ N(μ, τ²): the likeliest μ, and the deviation of a new effect."""
    known = np.isfinite(variances)
    estimates, variances = estimates[known], variances[known] + 1e-20
    taus = np.sqrt(np.median(variances) + np.median(abs(estimates - np.median(estimates))) ** 2) * np.geomspace(
        0.15, 5, 16
    )
    weights = 1 / (variances + taus[:, None] ** 2)
    centres = (weights * estimates).sum(axis=1) / weights.sum(axis=1)
    best = (np.log(weights) / 2 - 3 * np.log1p(weights * (estimates - centres[:, None]) ** 2 / 5)).sum(axis=1).argmax()
    least = _LEAST_SPREAD * centres[best]
    return float(centres[best]), float(np.sqrt(1.5 * taus[best] ** 2 + 1 / weights[best].sum() + least**2))


def _dynamics(shape: Shape, members: list[Member]) -> dict[str, Any]:
    """The direct forecaster's bands, from cases that are spread over the series by their lengths."""
    record: dict[str, Any] = {"series": sum(len(member.places) for member in members)}
    longest = 8 * shape.day if shape.day > 1 else 90 if shape.cycles[0] else 30
    voters: list[tuple[Member, Readings]] = []
    for counts, some in _by(members, lambda cohort: cohort.counts).items():
        views: list[Any] = []  # all Counted, or all Scaled
        for member in some:
            cohort, observed = member.cohort, member.cohort.recent(member.observed)
            adjusted = cohort.adjust(observed)
            readings, _ = readings_of(
                cohort,
                adjusted,
                cohort.departures(adjusted.values, observed),
                observed,
                np.zeros((len(observed), 0), int),
            )
            readings = readings.take(np.arange(len(observed)))
            if not counts and shape.day == 1 and record["series"] >= _LARGE and cohort.seen.family == shape.family:
                voters.append((member, readings))
            views.append(readings.counted(cohort) if counts else readings.scaled(cohort, None))
        lengths = [view.span.ends - view.span.starts for view in views]
        total, lessons = sum(each.sum() for each in lengths), []
        for member, view, length in zip(some, views, lengths, strict=True):
            quotas = np.ceil(
                (_COUNT_CASES if counts else _CASES * 2 // 3 if shape.day > 1 else _CASES) * length / total
            ).astype(int)
            cases, bands = view.past(longest, quotas, member.places, record["series"])
            lesson = view.lesson(cases, bands, view.design(cases))
            lessons.append(lesson._replace(cases=cases._replace(series=member.places[cases.series])))
        lesson = _merged(lessons)
        if counts:
            record["count bands"] = [[a.tolist(), b.tolist(), float(c)] for a, b, c in fit_count_bands(lesson)]
        else:
            record["bands"] = [[np.asarray(each).tolist() for each in band] for band in fit_bands(lesson, shape.day)]
            (changes,) = _joined(
                some, [(view.unit / (mean_of(abs(view.sources[0])) * view.unit + 1e-100),) for view in views]
            )
            record["usual change"] = float(np.median(changes))
    return record | {"candidates": _favoured(shape, voters)}


def _favoured(shape: Shape, voters: list[tuple[Member, Readings]]) -> list[int]:
    """The structural candidates that the sample's first series give most weight. A large panel runs only those."""
    count, kept = _VOTES[shape.family == "daily"]
    places = np.sort(np.concatenate([np.zeros(0, int), *(member.places for member, _ in voters)]))[:count]
    if len(places) < count:
        return []
    votes = 0.5 * 0.8 ** np.arange(len(candidates_of(shape).family.level))  # they are stored likeliest first
    for member, readings in voters:
        if len(some := np.flatnonzero(member.places <= places[-1])):
            history, _ = History.of(readings.values[some], member.cohort.allowed[some], readings.jumps[some] != 0)
            for each in predictives(
                member.cohort.candidates, history, readings.targets[some], readings.last_shock[some]
            ):
                votes += np.einsum("sp,spk->k", each.weights.powers, each.weights.candidates)
    return sorted(np.argsort(-votes.round(6), kind="stable")[:kept].tolist())


def _merged(lessons: list[Any]) -> Any:
    """The cases of several cohorts, by band and then in the sample's order."""
    series, bands = (
        np.concatenate([each.cases.series for each in lessons]),
        np.concatenate([each.bands for each in lessons]),
    )
    order = np.lexsort((series, bands))

    def merge(pieces: Sequence[Any]) -> Any:
        if not isinstance(pieces[0], np.ndarray):
            return pieces[0]._make(map(merge, zip(*pieces, strict=True)))
        return np.concatenate(pieces, axis=-1).take(order, axis=-1)

    return merge(lessons)
