"""The tables and sections that several kinds of report have."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from posterity.errors import PosterityError
from posterity.execution.backtesting import run_trials
from posterity.execution.failures import refuse_if_all_failed
from posterity.execution.loop import Run
from posterity.options import Source
from posterity.panel import Panel
from posterity.presentation.charts.picture import Picture
from posterity.presentation.question_pictures import backtest_picture
from posterity.presentation.reports.page import Aside, Caution, Grid, Item, Section
from posterity.presentation.summary import backtest_text
from posterity.presentation.wording import range_text, rounded, steps_text
from posterity.runtime.text import percent_text, time_text

FEW_ROWS, MOST_ROWS = 28, 40
_FAILURES_SHOWN = 8
_WINDOWS = 20
_SHORTEST_TESTED = 12  # steps
_MOST_TESTED = 50  # series
_BACKTEST_STEPS = 3_000_000  # fitted in all, so that a report stays quick
_SCORE_NAMES = {"model": "Model", "step": "Step", "mase": "MASE", "quantile_loss": "Quantile loss"}


def abridged(table: pl.DataFrame, most: int = MOST_ROWS) -> list[dict[str, Any] | None]:
    """The rows, with None in place of the middle of many."""
    if len(table) <= most:
        return [*table.rows(named=True)]
    return [*table.head(most // 2).rows(named=True), None, *table.tail(most // 2).rows(named=True)]


def interval_grid(
    table: pl.DataFrame, labels: Sequence[str], level: float = 0.95, most: int = MOST_ROWS, *, alike: bool = True
) -> Grid:
    """A table of estimates and their bounds, rounded as those allow: all `alike`, or each row by its own."""
    figures = [name for name in table.columns if name not in labels]
    suffixes = [name.removeprefix("lower") for name in figures if name.startswith("lower")]
    plain = [name for name in ("actual", "median", "estimate", "effect") if name in figures]
    chances = [name for name in ("p_positive",) if name in figures]
    header = [
        *labels,
        *(name.capitalize() for name in plain),
        *(f"{suffix[1:] or f'{100 * level:g}'}% interval" for suffix in suffixes),
        *("Chance of being positive" for _ in chances),
    ]
    widths = pl.max_horizontal(0.0, *(pl.col(f"upper{suffix}") - pl.col(f"lower{suffix}") for suffix in suffixes))
    table = table.with_columns((widths.quantile(0.25) if alike else widths).alias("\0width"))

    def cells(row: Mapping[str, Any]) -> list[str]:
        width = row["\0width"]
        return [
            *("" if row[name] is None else time_text(row[name]) for name in labels),
            *(rounded(row[name], width) for name in plain),
            *(range_text(row[f"lower{suffix}"], row[f"upper{suffix}"], width) for suffix in suffixes),
            *("" if row[name] is None else percent_text(row[name]) for name in chances),
        ]

    skipped = [f"{len(table) - most:,} more", *["…"] * (len(header) - 1)]
    return Grid(header, [skipped if row is None else cells(row) for row in abridged(table, most)], len(labels))


def ranked_grid(table: pl.DataFrame, keys: list[str], level: float) -> Grid:
    """Each series' estimate, from the highest to the lowest."""
    ranked = table.drop_nulls("estimate").sort("estimate", descending=True)
    return interval_grid(ranked, keys, level, FEW_ROWS, alike=False)


def scores_grid(scores: pl.DataFrame, labels: Sequence[str] = ("model",)) -> Grid:
    """A backtest's scores."""
    shares = [name for name in scores.columns if name.startswith("coverage_") and name not in labels]
    header = [*(_SCORE_NAMES.get(name, name) for name in (*labels, "mase", "quantile_loss"))]
    header += [f"Within {name.removeprefix('coverage_')}% interval" for name in shares] + ["Bias", "WAPE"]

    def cells(row: Mapping[str, Any]) -> list[str]:
        return [
            *(str(row[name]) for name in labels),
            *(rounded(row[name], max(row[name] or 0, 1)) for name in ("mase", "quantile_loss")),
            *("" if row[name] is None else f"{row[name]:.0%}" for name in shares),
            "" if row["bias"] is None else f"{row['bias']:+z.1%}".replace("-", "−"),
            "" if row["wape"] is None else f"{row['wape']:.1%}",
        ]

    return Grid(header, [["…"] * len(header) if row is None else cells(row) for row in abridged(scores)], len(labels))


SCORES_EXPLAINED = Aside(
    "MASE is the mean error of the median, and quantile loss that of the whole forecast, both in units of the series' "
    "usual change over a season. Bias is how far the medians added up to more than the actual sum, and WAPE is their "
    "absolute errors as a share of it. Seasonal naive repeats the last season. Forecasts from nearby cutoffs overlap, "
    "so the shares are rough."
)


def coverage_cautions(scores: pl.DataFrame) -> list[Item]:
    """A warning for each model whose widest interval missed over three times as often as it should."""
    name = max((each for each in scores.columns if each.startswith("coverage_")), key=_level_of, default=None)
    if name is None:
        return []
    return [
        Caution(
            f"The intervals of {model} have been too narrow. In a backtest, its {_level_of(name):g}% intervals held "
            f"only {held:.0%} of the values that followed."
        )
        for model, held in scores.head(-1).select("model", name).rows()
        if held is not None and held < min(0.85, 1 - 3 * (1 - _level_of(name) / 100))
    ]


def trust(run: Run, source: Source, horizon: int, failed: Iterable[int] = ()) -> tuple[list[Item], Section]:
    """A backtest of the model, on a sample of a large panel: what to say of it at the top, and its section."""
    heading, panel = "Can it be trusted?", replace(run.panel, future=None)
    usable = np.setdiff1d(np.arange(len(panel)), list(failed))
    length = int(np.median(panel.lengths[usable]))
    untested = f"The history is too short to test forecasts of {steps_text(horizon, panel.calendar)}"
    if length < _SHORTEST_TESTED:
        caution = Caution(f"{untested}, so the coverage of its intervals has not been measured.")
        return [caution], Section(heading, [caution.text])
    shorter = [f"{untested}, so shorter ones were tested."] if horizon > length // 3 else []
    horizon = min(horizon, length // 3)
    affordable = _BACKTEST_STEPS // (int(panel.lengths[usable].max()) + 20 * horizon)
    count = int(np.clip(affordable // _WINDOWS, 1, min(_MOST_TESTED, len(usable))))
    sample = panel.take(usable[np.linspace(0, len(usable) - 1, count).astype(np.int64)])
    step = int(np.clip((length // 2 - horizon) // _WINDOWS, 1, horizon))  # apart, so that they overlap less
    windows = None if affordable >= _WINDOWS else max(affordable, 2)
    try:
        tested = run_trials(sample, {str(run.model): run.model}, run.settings, horizon, windows=windows, step=step)
        refuse_if_all_failed(sample, tested.problems)
    except PosterityError as refusal:
        caution = Caution("The history allows no backtest of this model, so its coverage has not been measured.")
        return [caution], Section(heading, [caution.text, str(refusal)])
    scores, sentence = tested.scores(None), backtest_text(tested)
    how = "The model was fitted again at cutoffs in the past, and its forecasts were set against what came next."
    picked = f" The {count} series are spread evenly over the {len(panel):,}." if count < len(usable) else ""
    items: list[Item] = [
        *shorter,
        sentence,
        scores_grid(scores),
        Aside(f"{how}{picked} {SCORES_EXPLAINED.text}"),
        untitled(backtest_picture(tested)),
    ]
    return coverage_cautions(scores), Section(heading, items)


def reading(source: Source, panel: Panel) -> Section:
    """How the data was read, and on what calendar."""
    origin = "standard input" if source.path == "-" else source.path or "a table in memory"
    items: list[Item] = [
        source.reading.describe(),
        f"Calendar: {panel.calendar}.",
        *panel.notes,
        Aside(f"From {origin}."),
    ]
    return Section("How the data was read", items)


def failures(panel: Panel, problems: Mapping[int, str]) -> Section:
    """The first few series that failed, and why."""
    rows = [(panel.label(each), problems[each]) for each in sorted(problems)[:_FAILURES_SHOWN]]
    more = (
        f" These are the first {len(rows)}; in Python, .problems lists them all." if len(rows) < len(problems) else ""
    )
    items: list[Item] = [f"{len(problems):,} of {len(panel):,} series failed.{more}", Grid(("Series", "Why"), rows, 2)]
    return Section("Series with no answer", items if problems else [])


def untitled(picture: Picture) -> Picture:
    """A picture whose section's heading is title enough."""
    return replace(picture, title="")


def call_text(function: str, source: Source, *arguments: object, **options: object) -> str:
    """A call in Python that gives the result, on `data` if that was no file."""
    given = {name: choice for name, choice in options.items() if choice is not None} | dict(source.options)
    texts = [repr(source.path) if source.path else "data", *map(repr, arguments)]
    return f"posterity.{function}({', '.join([*texts, *(f'{name}={choice!r}' for name, choice in given.items())])})"


def _level_of(column: str) -> float:
    return float(column.removeprefix("coverage_"))
