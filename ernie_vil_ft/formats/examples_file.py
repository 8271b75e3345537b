"""report_examples.json: the pictures that a report shows, kept so that it can be rebuilt without the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from ernie_vil_ft.core.messages import Text, message, translations_of
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.formats.results.scores import CoveragePoint
from ernie_vil_ft.formats.run_folder import EXAMPLES

FORMAT = "ernie-ft-examples"
FORMAT_VERSION = 1


class ShownSample(TypedDict):
    """A sample's id, its score, and a small JPEG in base64."""

    path: str
    score: float
    thumbnail: str


class Mistake(ShownSample):
    """A sample whose predicted class is not its label. `score` is the probability of the prediction.

    With tags, `label` has those that were missed, and `predicted` those that were wrongly given.
    """

    label: str
    predicted: str


class Hit(ShownSample):
    """A sample that a query found. `rank` starts at 1."""

    rank: int
    is_match: bool


class Query(TypedDict):
    """A caption, and the best images for it."""

    text: str
    hits: list[Hit]


class Examples(TypedDict):
    """`sources` are what the datasets were converted from, and `names` the classes' names by label."""

    sources: list[str]
    names: dict[str, str]
    mistakes: list[Mistake]
    queries: list[Query]
    precision_curve: list[CoveragePoint]


def write_examples(folder: Path, examples: Mapping[str, object], warnings: Iterable[str] = ()) -> None:
    """Write `Examples` into a run's folder, with the translations of its warnings, which results.json lacks."""
    translations = {warning: translations_of(warning) for warning in warnings}
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **examples, "translations": translations}
    write_json(folder / EXAMPLES, content)


def read_examples(folder: Path) -> Examples:
    """Read a run's examples. With no such file there are none, and the report has no pictures."""
    content = _read(folder)
    return Examples(
        sources=content.get("sources", []),
        names=content.get("names", {}),
        mistakes=content.get("mistakes", []),
        queries=content.get("queries", []),
        precision_curve=content.get("precision_curve", []),
    )


def with_translations(folder: Path, warnings: Iterable[str]) -> list[Text]:
    """A run's warnings, with whatever translations were kept of them."""
    translations = _read(folder).get("translations", {})
    return [Text.of(warning, translations.get(warning, {})) for warning in warnings]


def _read(folder: Path) -> dict[str, Any]:
    path = folder / EXAMPLES
    if not path.exists():
        return {}
    fix = message("remove-examples", "remove it, for a report with no pictures.")
    return read_versioned_json(path, FORMAT, FORMAT_VERSION, fix)
