"""The CSV files of `predict` and `search`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ernie_vil_ft.core.prompts import tags_as_cell
from ernie_vil_ft.files.outputs import writing_file
from ernie_vil_ft.files.spreadsheet import write_csv
from ernie_vil_ft.formats.results.index import QueryMatches
from ernie_vil_ft.formats.results.predictions import Prediction, PredictResult

_SCORE_DIGITS = 6

_COLUMNS = ("query_id", "query", "rank", "score", "path", "id", "text")


def write_predictions(path: Path, result: PredictResult) -> None:
    """Write a row for every input, the skipped ones too."""
    first = result["predictions"][0]
    header = ["path", *(["tags"] if "tags" in first else []), "label", "name", "score"]
    for rank in range(2, len(first["top"]) + 1):
        header += [f"label_{rank}", f"name_{rank}", f"score_{rank}"]
    header += ["unknown", "familiarity"]
    if "accepted" in first:
        header.append("accepted")
    header.append("error")

    rows = [[*_cells(prediction), None] for prediction in result["predictions"]]
    blanks = [None] * (len(header) - 2)
    for skipped in result["skipped"]:
        rows.append([skipped["path"], *blanks, skipped["reason"]])
    with writing_file(path, "--csv") as draft:
        write_csv(draft, header, rows)


def _cells(prediction: Prediction) -> list[str | float | None]:
    cells: list[str | float | None] = [prediction["path"]]
    if "tags" in prediction:
        cells.append(tags_as_cell([tag["label"] for tag in prediction["tags"]]))
    for candidate in prediction["top"]:
        cells += [candidate["label"], candidate["name"], round(candidate["score"], _SCORE_DIGITS)]
    if prediction["familiarity"] is None:
        cells += [None, None]
    else:
        cells += [prediction["unknown"], round(prediction["familiarity"], _SCORE_DIGITS)]
    if "accepted" in prediction:
        cells.append(prediction["accepted"])
    return cells


def write_matches(path: Path, queries: Sequence[QueryMatches]) -> None:
    """Write a row for each match. A table's own columns come before the last, as `fields.NAME` if one is taken."""
    field_names: dict[str, None] = {}
    for query in queries:
        for match in query["results"]:
            field_names.update(dict.fromkeys(match.get("fields", {})))
    header = list(_COLUMNS)
    for name in field_names:
        header.append(f"fields.{name}" if name in (*_COLUMNS, "no_match") else name)
    header.append("no_match")
    with writing_file(path, "--csv") as draft:
        write_csv(draft, header, _rows(queries, list(field_names)))


def _rows(queries: Sequence[QueryMatches], field_names: Sequence[str]) -> Iterator[list[str | float | None]]:
    for query in queries:
        for rank, match in enumerate(query["results"], 1):
            fields = match.get("fields", {})
            score = round(match["score"], 6)
            cells = [_cell(fields.get(name)) for name in field_names]
            ours = (query["id"], query["query"], rank, score, match["path"], match["id"], match.get("text"))
            yield [*ours, *cells, query["no_match"]]


def _cell(value: object) -> str | float | None:
    if value is None or isinstance(value, (str, int, float)):
        return value
    return json.dumps(value, ensure_ascii=False)
