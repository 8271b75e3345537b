"""Tables and summaries as plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from ernie_vil_ft.core.text import counted, printable, some

_MOST_SKIPPED_SHOWN = 20


def table(rows: Sequence[Sequence[object]], text_columns: int = 1) -> str:
    """The first `text_columns` are flush left, and the rest flush right. Chinese characters are two cells wide."""
    cells = [[printable(str(value)).replace("\n", "\\n") for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < text_columns else gap + cell

    return "\n".join("  ".join(padded(cell, column) for column, cell in enumerate(row)).rstrip() for row in cells)


def named_values(values: Mapping[str, object]) -> str:
    return table(list(values.items()), text_columns=2)


def data_set_summary(summary: Mapping[str, Any]) -> str:
    splits, skipped = summary["splits"], summary["skipped"]
    rows: list[list[object]] = [["class", "prompts", *splits] if summary["classes"] else ["", "", *splits]]
    for one in summary["classes"]:
        rows.append(
            [
                one["label"],
                some(one["prompts"], 2),
                *(split["classes"].get(one["label"], 0) for split in splits.values()),
            ]
        )
    rows.append(["total", "", *(split["samples"] for split in splits.values())])
    kept = sum(split["samples"] for split in splits.values())
    kinds = some(f"{count} {kind}" for kind, count in summary["ignored_kinds"].items())
    lines = [
        table(rows, text_columns=2),
        "",
        f"{kept:,} kept, {len(skipped):,} skipped, {summary['ignored']:,} ignored" + (f" ({kinds})." if kinds else "."),
        *_skipped_lines(skipped[:_MOST_SKIPPED_SHOWN]),
    ]
    if len(skipped) > _MOST_SKIPPED_SHOWN:
        lines.append(f"  and {len(skipped) - _MOST_SKIPPED_SHOWN:,} more, all listed in findings.csv")
    return "\n".join(lines)


def _skipped_lines(skipped: Sequence[Mapping[str, str]]) -> list[str]:
    return [f"  skipped {one['path']}: {one['reason']}" for one in skipped]


def _score_rows(scores: Mapping[str, Any]) -> list[tuple[str, object, float]]:
    rows = [(label, one["samples"], one["accuracy"]) for label, one in scores.get("per_class", {}).items()]
    if "accuracy" in scores:
        rows += [("accuracy", scores["samples"], scores["accuracy"]), ("macro-F1", "", scores["macro_f1"])]
    if "mean_recall" in scores:
        for direction in ("text_to_image", "image_to_text"):
            rows += [(f"{direction.replace('_', ' ')} R@{k[1:]}", "", one) for k, one in scores[direction].items()]
        rows.append(("mean recall", scores["samples"], scores["mean_recall"]))
    return rows


def scores_summary(scores: Mapping[str, Any]) -> str:
    rows = [(name, samples, f"{value:.3f}") for name, samples, value in _score_rows(scores)]
    return table([(scores["split"], "images", "score"), *rows])


def training_summary(result: Mapping[str, Any]) -> str:
    lines = []
    if result["after"]:
        rows = [
            (name, samples, f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}")
            for (name, samples, before), (_, _, after) in zip(
                _score_rows(result["before"]), _score_rows(result["after"])
            )
        ]
        lines += [table([("validation", "images", "before", "after", "change"), *rows]), ""]
    kept = f"the weights of update {result['kept_step']:,}" if result["kept_step"] else "the base weights"
    lines.append(
        f"{counted(result['steps'], 'update')} in {result['seconds']:.0f} s. {result['output_dir']} holds {kept}."
    )
    return "\n".join(lines)


def predictions_summary(result: Mapping[str, Any]) -> str:
    lines = []
    for prediction in result["predictions"]:
        lines.append(prediction["path"])
        for one in prediction["top"]:
            name = "" if one["name"] == one["label"] else f" ({one['name']})"
            lines.append(f"  {one['score']:.3f}  {one['label']}{name}")
    return "\n".join([*lines, *_skipped_lines(result["skipped"])])
