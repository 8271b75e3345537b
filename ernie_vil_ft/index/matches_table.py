"""Writes search results as a CSV file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ernie_vil_ft.files.outputs import writing_file
from ernie_vil_ft.files.spreadsheet import write_csv
from ernie_vil_ft.formats.results.index import QueryMatches

_COLUMNS = ("query_id", "query", "rank", "score", "path", "id", "text")


def write_matches(path: Path, queries: Sequence[QueryMatches]) -> None:
    """Write a row for each match. A table's own columns follow ours, as `fields.NAME` where a name is taken."""
    field_names: dict[str, None] = {}
    for query in queries:
        for match in query["results"]:
            field_names.update(dict.fromkeys(match.get("fields", {})))
    header = list(_COLUMNS)
    for name in field_names:
        header.append(f"fields.{name}" if name in _COLUMNS else name)
    with writing_file(path, "--csv") as draft:
        write_csv(draft, header, _rows(queries, list(field_names)))


def _rows(queries: Sequence[QueryMatches], field_names: Sequence[str]) -> Iterator[list[str | float | None]]:
    for query in queries:
        for rank, match in enumerate(query["results"], 1):
            fields = match.get("fields", {})
            score = round(match["score"], 6)
            cells = [_cell(fields.get(name)) for name in field_names]
            yield [query["id"], query["query"], rank, score, match["path"], match["id"], match.get("text"), *cells]


def _cell(value: object) -> str | float | None:
    if value is None or isinstance(value, (str, int, float)):
        return value
    return json.dumps(value, ensure_ascii=False)
