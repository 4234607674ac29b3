"""The commands backtest, compare and impact."""

from typing import Annotated, Literal

from cyclopts import Parameter

from posterity.cli.flags import File, FitFlags, Level, Levels, PictureFlags, ReadFlags, TableFlags, levels_of, listed
from posterity.cli.forecasting import ModelText
from posterity.cli.output import open_source, show
from posterity.cli.pictures import check_pictures, write_pictures
lazy import posterity
lazy from posterity.questions.compare import covariates_of
lazy from posterity.terms import as_model


def backtest(
    file: File,
    /,
    *,
    horizon: str,
    model: list[str] | None = None,
    windows: int | None = None,
    step: str = "1",
    level: Levels = None,
    against: list[str] | None = None,
    show_: Annotated[Literal["scores", "steps", "series", "forecasts"], Parameter(name="--show")] = "scores",
    scores_by: list[str] | None = None,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Can I trust it? Forecast from past cutoffs, and score that against what happened.

    Args:
        horizon: How many steps ahead to forecast from each cutoff, or how long, as "3 months".
        model: A model to test; repeat it to compare several. By default auto().
        windows: How many cutoffs. By default 20, or as many as leave half of the series to fit.
        step: The periods between cutoffs. By default 1.
        against: A column of someone's forecasts, such as a plan, to score beside the models.
        show_: The scores overall, by steps ahead or by series; or every forecast.
        scores_by: Give the scores for each value of these keys, as store or store,item.
    """
    check_pictures(pictures, [file])
    models, options = model or ["auto()"], reading.options() | fitting.options()
    plans = listed(against)
    source = open_source(file, options, [*(name for each in models for name in as_model(each).covariates), *plans])
    result = posterity.backtest(
        source, horizon, models, windows=windows, step=step, levels=levels_of(level), against=plans or None, **options
    )
    write_pictures(pictures, [file], result)
    by = [*listed(scores_by), *{"steps": ["step"], "series": ["series"]}.get(show_, [])]
    rows = result._trials.table() if show_ == "forecasts" else result._trials.scores(by)
    show(rows, table, [file], [result._passages()[0], rows])


def compare(
    file: File,
    /,
    *,
    model: list[str],
    start: str | None = None,
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Which model is best? Score each by how well it predicts every value from those before it.

    Args:
        model: A model to score; give two or more. One may have its own transform, as "log(y) ~ trend(1)".
        start: The first time to score. By default the first at which every model has learned enough.
    """
    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    result = posterity.compare(open_source(file, options, covariates_of(model)), model, start=start, **options)
    write_pictures(pictures, [file], result)
    show(result.table(), table, [file], result._passages())


def impact(
    file: File,
    /,
    *,
    start: str,
    end: str | None = None,
    controls: list[str] | None = None,
    treated: list[str] | None = None,
    model: ModelText = "auto()",
    level: Level = 0.95,
    above: float | None = None,
    below: float | None = None,
    show_: Annotated[Literal["total", "percent", "steps", "placebos"], Parameter(name="--show")] = "total",
    reading: ReadFlags = ReadFlags(),
    fitting: FitFlags = FitFlags(),
    table: TableFlags = TableFlags(),
    pictures: PictureFlags = PictureFlags(),
) -> None:
    """Did it work? Compare what followed a start with what the history before it forecasts.

    Args:
        start: The first time that the change could have had an effect.
        end: The last time to count. By default the end of the data.
        controls: Columns that move with the series but that the change did not touch, as north,south.
        treated: The key of the series that was changed, as CA or CA,shoes; the others are its controls. Repeat it.
        above: Add the probability of a summed effect above this.
        below: Add the probability of a summed effect below this; with --above, between the two.
        show_: The summed effect, that in percent, the effect at each step, or the placebos of --treated.
    """
    check_pictures(pictures, [file])
    options = reading.options() | fitting.options()
    source = open_source(file, options, [*as_model(model).covariates, *listed(controls)])
    keys = [tuple(listed([key])) if len(source.reading.by) > 1 else key for key in treated] if treated else None
    result = posterity.impact(
        source, start, end, controls=listed(controls), treated=keys, model=model, level=level, **options
    )
    write_pictures(pictures, [file], result)
    if show_ == "total":
        rows = result.table(above=above, below=below)
    else:
        rows = {"percent": result.percent, "steps": result.steps, "placebos": result.placebos}[show_]()
    show(rows, table, [file], [result._passages()[0], rows])
