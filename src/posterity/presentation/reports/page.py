"""What a report is made of, and writing one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from posterity.io.writing import PathLike, Sources, whole_file
from posterity.presentation.charts.export import check_path
from posterity.presentation.charts.markup import templates
from posterity.presentation.charts.picture import Picture
from posterity.runtime.version import __version__


@dataclass(frozen=True)
class Caution:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Aside:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A short table of text. Its first `labels` columns are words, and the rest figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


Item = str | Aside | Caution | Grid | Picture


@dataclass(frozen=True)
class Section:
    heading: str
    items: Sequence[Item]


@dataclass(frozen=True)
class Page:
    """A report, from top to bottom."""

    title: str
    path: str | None  # of the data
    answer: str
    lead: Sequence[Item]  # what goes with the answer
    sections: Sequence[Section]
    made_by: str  # the call or the command


def check_report_path(path: PathLike, source: Sources) -> None:
    check_path(path, source, (".html", ".htm"))


def write_page(page: Page, path: PathLike, source: Sources) -> Path:
    """Write the page whole, and give its path."""
    origin = "Posterity" if page.path in (None, "-") else Path(str(page.path)).name
    html = (
        templates()
        .get_template("presentation/reports/page.html.j2")
        .render(page=page, origin=origin, version=__version__)
    )
    with whole_file(path, source) as draft:
        draft.write_text("\n".join(line.lstrip() for line in html.split("\n")), encoding="utf-8")
    return Path(path)
