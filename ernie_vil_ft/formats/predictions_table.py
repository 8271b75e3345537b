"""The file of `predict --csv`."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.files.outputs import writing_file
from ernie_vil_ft.files.spreadsheet import write_csv
from ernie_vil_ft.formats.results.predictions import Prediction, PredictResult

_SCORE_DIGITS = 6


def write_predictions(path: Path, result: PredictResult) -> None:
    """Write a row for every input, the skipped ones too."""
    first = result["predictions"][0]
    header = ["path", "label", "name", "score"]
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
    for candidate in prediction["top"]:
        cells += [candidate["label"], candidate["name"], round(candidate["score"], _SCORE_DIGITS)]
    if prediction["familiarity"] is None:
        cells += [None, None]
    else:
        cells += [prediction["unknown"], round(prediction["familiarity"], _SCORE_DIGITS)]
    if "accepted" in prediction:
        cells.append(prediction["accepted"])
    return cells
