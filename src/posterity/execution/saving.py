"""A fit as one file: three lines of text and a Parquet table. docs/saved-fits.md describes it.

The file holds what was fitted and how, not the posteriors. The installed release works those out again.
"""

import hashlib
import io
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import polars as pl
lazy import pandas as pd

from posterity import limits
from posterity.calendars import calendar_from_json
from posterity.errors import PosterityError
from posterity.execution.failures import warn
from posterity.execution.loop import Run
from posterity.io import Reading, whole_file
from posterity.io.frames import Kind
from posterity.io.writing import PathLike
from posterity.models.interface import Settings
from posterity.options import Options, Source
from posterity.panel import Shaping, build_panel, used_columns
from posterity.panel.aggregation import Tallies
from posterity.runtime.text import quoted
from posterity.runtime.version import __version__
from posterity.terms import Model, as_model

VERSION = 2

_MARK = b"posterity fit "
_OPENING = re.compile(_MARK + rb"([1-9][0-9]{0,8})\n")
_SEAL = re.compile(rb"sha256 ([0-9a-f]{64}) bytes ([1-9][0-9]{0,18})\n")
_LINE = 128  # bytes, above the length of either
# What a file of version 1 means by the fields that it lacks.
_ADDED_IN_2 = {
    "upper": "auto",
    "exclude_by": (),
    "groups": (),
    "totals": (),
    "share": True,
    "weights": None,
    "coefficient_priors": {},
    "prior": None,
    "present": None,
    "flags": (),
    "aggregation": None,
    "percent": False,
}


def save(path: PathLike, run: Run, source: Source, shaping: Shaping) -> None:
    """Write the file whole or not at all, and never over the data that was fitted."""
    _check_reads_back(run.model)
    body = io.BytesIO()
    body.write(json.dumps(_description(run, source, shaping), allow_nan=False).encode() + b"\n")
    rows = source.tallies.table if source.tallies else used_columns(source.reading, run.model.covariates, shaping)
    rows.write_parquet(table := io.BytesIO())
    body.write(table.getbuffer())
    seal = f"{VERSION}\nsha256 {hashlib.sha256(body.getbuffer()).hexdigest()} bytes {body.tell()}\n"
    with whole_file(path, source.path) as draft, draft.open("wb") as file:
        file.write(_MARK + seal.encode())
        file.write(body.getbuffer())


def load(path: PathLike) -> tuple[Run, Source, Shaping]:
    """What `save` was given, not yet estimated."""
    try:
        text, _, table = _checked_body(Path(path).expanduser()).partition(b"\n")
        fields = _ADDED_IN_2 | json.loads(text)
        run, source, shaping = _restored(fields, _table(table))
        release = str(fields["release"])
    except (PosterityError, OSError) as error:
        raise PosterityError(f"Cannot load {path}: {getattr(error, 'strerror', None) or error}") from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise PosterityError(f"Cannot load {path}: its contents are not those of a fit ({quoted(error)}).") from error
    if release != __version__ and run.estimator.is_adaptive:
        warn(
            f"{path} was saved by release {quoted(release)}, and is fitted again by {__version__}, whose auto() may "
            "give other forecasts. For the old ones, install that release."
        )
    return run, source, shaping


def is_saved_fit(path: PathLike) -> bool:
    """Whether a file begins as a saved fit does."""
    try:
        if not (file := Path(path).expanduser()).is_file():  # reading from a pipe would use it up
            return False
        with file.open("rb") as opened:
            return _OPENING.fullmatch(opened.readline(_LINE)) is not None
    except OSError:
        return False


def _checked_body(path: Path) -> bytes:
    cut = "The file is cut off. Copy it again, or fit and save again."
    altered = "The file was altered or damaged after it was saved: its checksum is wrong. Copy or save it again."
    with path.open("rb") as file:
        if (opening := _OPENING.fullmatch(line := file.readline(_LINE))) is None:
            if (_MARK + str(VERSION).encode()).startswith(line):
                raise PosterityError(cut if line else "The file is empty. Fit and save again.")
            raise PosterityError("It is not a saved fit, or its start is damaged. Give a file that `save` wrote.")
        if int(opening[1]) > VERSION:
            raise PosterityError(
                f"It was saved by a newer release, in version {int(opening[1])} of the format, and this one reads up "
                f"to version {VERSION}. Upgrade posterity."
            )
        line, body = file.readline(_LINE), file.read()
    if (seal := _SEAL.fullmatch(line)) is None:
        raise PosterityError(altered if body else cut)
    is_intact = hashlib.sha256(body).hexdigest() == seal[1].decode()
    if not is_intact or len(body) != int(seal[2]):
        raise PosterityError(cut if not is_intact and len(body) < int(seal[2]) else altered)
    return body


def _table(parquet: bytes) -> pl.DataFrame:
    scan = pl.scan_parquet(parquet)
    if scan.select(pl.len()).collect().item() * len(scan.collect_schema()) > limits.FILE_CELLS:
        raise PosterityError(f"Its data has over {limits.FILE_CELLS:,} cells, which is the limit. Split it by key.")
    return scan.collect()


def _description(run: Run, source: Source, shaping: Shaping) -> dict[str, Any]:
    reading, settings, panel = source.reading, run.settings, run.panel
    return {
        "release": __version__,
        "model": str(run.model),
        "time": reading.time,
        "value": reading.value,
        "by": reading.by,
        **asdict(shaping),
        "power": settings.power,
        "lower": _bound_json(settings.lower),
        "upper": _bound_json(settings.upper),
        "share": settings.share,
        "coefficient_priors": dict(settings.prior),
        "prior": run.prior if run.is_part else None,
        "present": _bound_json(panel.present),
        "calendar": panel.calendar.to_json(),
        "levels": dict(panel.levels),
        "flags": panel.flags,
        "percent": reading.percent,
        "aggregation": source.tallies and source.tallies.to_json(),
        "spelling": source.spelling,
        "library": source.kind.library,
        "dtypes": {name: _dtype_text(dtype) for name, dtype in source.kind.dtypes.items()},
    }


def _restored(fields: dict[str, Any], table: pl.DataFrame) -> tuple[Run, Source, Shaping]:
    model, prior = as_model(fields["model"]), fields["prior"]
    reading = Reading(table, fields["time"], str(fields["value"]), tuple(fields["by"]), percent=bool(fields["percent"]))
    shaping = Shaping(
        fields["freq"],
        fields["missing"],
        exclude=tuple(map(tuple, fields["exclude"])),
        origin=fields["origin"],
        exclude_by=tuple(fields["exclude_by"]),
        groups=tuple(fields["groups"]),
        weights=fields["weights"],
        totals="all" if fields["totals"] == "all" else tuple(map(tuple, fields["totals"])),
    )
    lower, upper = _bound(fields["lower"], -math.inf), _bound(fields["upper"], math.inf)
    priors = {name: (float(mean), float(deviation)) for name, (mean, deviation) in fields["coefficient_priors"].items()}
    settings = Settings(fields["power"], lower, upper, bool(fields["share"]), shaping.weights, priors)
    calendar = calendar_from_json(fields["calendar"])
    levels = {name: tuple(each) for name, each in fields["levels"].items()}
    present = _bound(fields["present"], -math.inf)
    source = Source(reading, _kind(fields["library"], fields["dtypes"], table), None, cast(Options, fields["spelling"]))
    if fields["aggregation"]:
        source = source.combined(Tallies.from_json(fields["aggregation"], reading))
    settled = {"calendar": calendar, "levels": levels, "flags": tuple(fields["flags"]), "present": present}
    panel = build_panel(source.reading, model.covariates, shaping, **cast(Any, settled))
    run = Run(panel, model, settings, prior, is_part=prior is not None)
    return run, source, shaping


def _bound_json(bound: float | None) -> float | str | None:
    return "auto" if bound is None else bound if math.isfinite(bound) else None


def _bound(saved: Any, unbounded: float) -> float | None:
    return None if saved == "auto" else unbounded if saved is None else float(saved)


def _check_reads_back(model: Model) -> None:
    """The file holds the model as text, which names only the library's own terms."""
    with suppress(PosterityError):
        if as_model(str(model)) == model:
            return
    raise PosterityError(
        f"A fit of {model} cannot be saved, because it has a term of your own, and a saved fit holds no code. "
        "Add that term's column to the data as a covariate, or pickle the fit."
    )


def _dtype_text(dtype: Any) -> str:
    return "ordered category" if getattr(dtype, "ordered", False) else str(dtype)


def _kind(library: Any, dtypes: Mapping[str, str], table: pl.DataFrame) -> Kind:
    """Tables come back as polars where the library that they came from is not installed."""
    if library not in ("pandas", "pyarrow") or find_spec(library) is None:
        return Kind()
    if library == "pyarrow":
        return Kind("pyarrow")
    types = {}
    for name, text in dtypes.items():
        if text.endswith("category"):
            column = table[name]
            known = (
                column.dtype.categories if isinstance(column.dtype, pl.Enum) else column.drop_nulls().unique().sort()
            )
            types[name] = pd.CategoricalDtype(known.to_numpy(), ordered=text != "category")
        else:
            with suppress(ImportError, NotImplementedError, TypeError):  # then the column gets pandas' usual type
                types[name] = pd.api.types.pandas_dtype(text)
    return Kind("pandas", types)
