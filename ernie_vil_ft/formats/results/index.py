"""The results of `embed` and `search`."""

from __future__ import annotations

from typing import Any

from typing_extensions import TypedDict

from ernie_vil_ft.core.names import EntryKind
from ernie_vil_ft.formats.results.common import SkippedFile, Warned


class EmbedResult(Warned):
    """The result of `embed`."""

    index: str
    rows: int
    encoded: int
    reused: int
    removed: int
    precision: str
    skipped: list[SkippedFile]


class _FromTable(TypedDict, total=False):
    text: str
    line: int
    table: str
    fields: dict[str, Any]


class IndexEntry(_FromTable):
    """A row of an index. A text has `text` and `line`. A picture from a table has `table`, `line` and `fields`."""

    key: str
    row: int
    path: str
    kind: EntryKind
    id: str


class Match(IndexEntry):
    """A row that a search found. `score` is its cosine to the query."""

    score: float


class SearchResult(Warned):
    """The result of `search`. `query` is None for a picture that was passed from memory.

    `no_match` is None where the model cannot tell.
    """

    query: str | None
    no_match: bool | None
    results: list[Match]


class QueryMatches(TypedDict):
    """The matches of one of several queries. `id` is its `text_id`, or else its number, counted from 1."""

    id: str
    query: str
    no_match: bool | None
    results: list[Match]


class SearchManyResult(Warned):
    """The result of `search --queries`."""

    queries: list[QueryMatches]
    skipped: list[SkippedFile]
