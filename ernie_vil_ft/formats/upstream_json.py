"""Writes the score and feature files of PaddleNLP's example."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.json_files import write_json
from ernie_vil_ft.files.outputs import writing_file
from ernie_vil_ft.formats.results.scores import Recalls

_RECALL_NAMES: Final = ("r1", "r5", "r10")


def write_scores(path: Path, flag: str, recalls: Recalls) -> None:
    """Write the recalls of one direction, in percent."""
    percents = {name: 100 * recalls[name] for name in _RECALL_NAMES}
    mean = sum(percents.values()) / len(percents)
    content = {"success": True, "score": mean, "scoreJson": {"score": mean, "mean_recall": mean, **percents}}
    with writing_file(path, flag) as draft:
        write_json(draft, content)


def write_features(path: Path, flag: str, key: str, rows: Iterable[tuple[str, Vectors]]) -> None:
    """Write a line for each id and vector. `key` is image_id or text_id."""
    with writing_file(path, flag) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        for name, vector in rows:
            line = {key: as_upstream_id(name), "feature": vector.tolist()}
            file.write(json.dumps(line, ensure_ascii=False) + "\n")


def as_upstream_id(name: str) -> int | str:
    """An id as upstream writes it: one of digits is a number."""
    if name.isascii() and name.isdigit():
        return int(name)
    return name
