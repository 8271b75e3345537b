"""What `export`, `blend` and `update` print."""

from __future__ import annotations

from ernie_vil_ft.core.messages import Message, counted, message, phrase, some
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.formats.results.export import BlendResult, BlendRow, BlendScore, ExportResult
from ernie_vil_ft.formats.results.training import UpdateResult
from ernie_vil_ft.report.console.tables import skipped_lines, table
from ernie_vil_ft.tasks.registry import METRICS

_MAX_SKIPPED_SHOWN = 20


def export_summary(result: ExportResult) -> str:
    """How well the export agrees with its source, and how to use it."""
    output = result["output_dir"]
    command = shell_command("ernie-ft", "predict", "photo.jpg", "--model", output)
    lines = [
        *(_agreement(result) if result["max_difference"] else []),
        message("export-use", "Use it as a model: {command}", command=command),
    ]
    if "predict.py" in result["files"]:
        lines.append(message("export-hand-over", "To run it without ernie-ft, see the README.md in it."))
    return "\n".join(map(str, lines))


def _agreement(result: ExportResult) -> list[Message]:
    differences = result["max_difference"]
    if result["precision"] == "float32":
        written = message(
            "export-written",
            "Wrote {output}. Its vectors are within {difference:.1e} of the source's.",
            output=result["output_dir"],
            difference=max(differences["image"], differences.get("text", 0.0)),
        )
        return [written]
    written = message(
        "export-written-int8",
        "Wrote {output}, with the image tower in int8. On {samples:,} of your images it gives {agreement:.1%} of the "
        "source's answers. Its accuracy is {export:.3f}, and the source's {source:.3f}.",
        output=result["output_dir"],
        samples=result["samples"],
        agreement=result["agreement"],
        export=result["accuracy"]["export"],
        source=result["accuracy"]["source"],
    )
    if not result["spared_layers"]:
        return [written]
    spared = message(
        "export-spared-layers", "Sensitive layers left in float32: {count}.", count=len(result["spared_layers"])
    )
    return [written, spared]


def blend_summary(result: BlendResult) -> str:
    """The scores of each ratio, if any were taken, and what was written."""
    rows = result["scores"]
    if len(rows) > 1:
        written = message(
            "blend-written-best",
            "{output} holds {tuned:.0%} tuned and {base:.0%} base weights, the best on validation.",
            output=result["output_dir"],
            tuned=result["ratio"],
            base=1 - result["ratio"],
        )
    else:
        written = message(
            "blend-written",
            "{output} holds {tuned:.0%} tuned and {base:.0%} base weights.",
            output=result["output_dir"],
            tuned=result["ratio"],
            base=1 - result["ratio"],
        )
    if not rows:
        return str(written)
    lines = [[phrase("ratio"), *_scores_by_heading(rows[0])]]
    for row in rows:
        cells = [f"{score['score']:.3f}" for score in _scores_by_heading(row).values()]
        lines.append([f"{row['ratio']:g}", *cells])
    return f"{table(lines)}\n\n{written}"


def _scores_by_heading(row: BlendRow) -> dict[str, BlendScore]:
    scores = {}
    if "validation" in row:
        metric = METRICS[row["validation"]["metric"]].title
        scores[message("blend-heading-validation", "validation {metric}", metric=metric).text] = row["validation"]
    if "general" in row:
        metric = METRICS[row["general"]["metric"]].title
        scores[message("blend-heading-general", "general {metric}", metric=metric).text] = row["general"]
    return scores


def update_summary(result: UpdateResult) -> str:
    """What changed, and how to go on from the new model."""
    lines: list[object] = [*skipped_lines(result["skipped"][:_MAX_SKIPPED_SHOWN])]
    if result["added"]:
        lines.append(message("classes-added", "New classes: {labels}.", labels=some(result["added"], 20)))
    if result["removed"]:
        lines.append(message("classes-withdrawn", "Withdrawn: {labels}.", labels=some(result["removed"], 20)))
    if photos := sum(result["photos"].values()):
        lines.append(message("photos-added", "Added {photos}.", photos=counted(photos, "image")))
    written = message(
        "update-written",
        "{output} has {classes}. Pass it as --model from now on, also to the next update.",
        output=result["output_dir"],
        classes=counted(len(result["classes"]), "class"),
    )
    return "\n".join(map(str, [*lines, written]))
