"""What `convert`, `inspect` and `audit` print."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.text import shell_command, shortened
from ernie_vil_ft.formats.results.dataset import AuditResult, DatasetSummary, SamplePair
from ernie_vil_ft.report.console.tables import skipped_lines, table
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

_MOST_SKIPPED_SHOWN = 20
_MOST_CLASSES_IN_FULL = 40
_CLASSES_AT_EACH_END = 5

_MOST_SUSPECTS_SHOWN = 10
_SUSPECT_HEADINGS = (
    message("audit-heading-image", "image id"),
    message("audit-heading-kind", "issue"),
    message("audit-heading-label", "label"),
    message("audit-heading-suggested", "suggested"),
    message("audit-heading-score", "score"),
)
_SUSPECT_KINDS = {
    "wrong label": message("audit-kind-wrong-label", "wrong label"),
    "outlier": message("audit-kind-outlier", "outlier"),
}


def conversion_summary(summary: DatasetSummary, output: str) -> str:
    """The dataset, and what to do next. `output` is the folder as the user typed it."""
    lines: list[object] = ["", dataset_summary(summary)]
    if "corrected" in summary:
        lines.append(
            message(
                "corrections-applied",
                "Corrections: {relabelled:,} relabelled, {dropped:,} dropped.",
                relabelled=summary["corrected"]["relabelled"],
                dropped=summary["corrected"]["dropped"],
            )
        )
    if summary.get("dry_run"):
        lines.append(
            message(
                "convert-dry-run",
                "Nothing was written, and the files were not checked for damage or duplicates. "
                "To convert, leave out --dry-run.",
            )
        )
    else:
        lines.append(
            message("dataset-written", "Wrote {folder}. Next: {command}", folder=output, command=_next(output))
        )
    return "\n".join(map(str, lines))


def dataset_summary(summary: DatasetSummary) -> str:
    """The counts by class and split, and the files that were left out."""
    skipped = summary["skipped"]
    lines: list[object] = [_class_table(summary), "", _totals(summary), *skipped_lines(skipped[:_MOST_SKIPPED_SHOWN])]
    if (more := len(skipped) - _MOST_SKIPPED_SHOWN) > 0:
        rest = message("more-skipped", "and {count:,} more, all listed in findings.csv", count=more)
        if summary.get("dry_run"):
            rest = message("more-skipped-dry-run", "and {count:,} more, all listed by --json", count=more)
        lines.append(f"  {rest}")
    return "\n".join(map(str, lines))


def sample_pairs(samples: Sequence[SamplePair]) -> str:
    """A few pictures with their captions, so that a wrong reading shows at a glance."""
    rows = []
    for sample in samples:
        captions = some((f'"{shortened(caption)}"' for caption in sample["captions"]), limit=2)
        rows.append(["", shortened(sample["image_id"], 80), captions])
    heading = message("sample-pairs", "Some pairs, as they are stored:")
    return f"{heading}\n{table(rows, text_columns=3)}"


def _next(output: str) -> str:
    if os.path.abspath(output) == os.path.abspath(DEFAULT_DATASET):
        return shell_command("ernie-ft", "train")
    return shell_command("ernie-ft", "train", "--data_root", output)


def _class_table(summary: DatasetSummary) -> str:
    """A row for each class. Of very many, only the largest and the smallest."""
    splits = summary["splits"]
    counts = {}
    rows: list[list[object]] = []
    for entry in summary["classes"]:
        label = entry["label"]
        counts[label] = [split["classes"].get(label, 0) for split in splits.values()]
    classes = summary["classes"]
    is_cut = len(classes) > _MOST_CLASSES_IN_FULL
    if is_cut:
        by_size = sorted(classes, key=lambda entry: -sum(counts[entry["label"]]))
        classes = by_size[:_CLASSES_AT_EACH_END] + by_size[-_CLASSES_AT_EACH_END:]
    for entry in classes:
        rows.append([shortened(entry["label"]), some(map(shortened, entry["prompts"]), 2), *counts[entry["label"]]])
    if is_cut:
        hidden = message("classes-not-shown", "{count:,} more classes", count=len(counts) - len(classes))
        where = message("classes-in-json", "--json lists them all")
        rows.insert(_CLASSES_AT_EACH_END, [f"... {hidden}", where, *["" for _ in splits]])
    heading: list[object] = ["", ""]
    if classes:
        kind = message("heading-tag", "tag") if summary["task"] == "tags" else message("heading-class", "class")
        heading = [kind, message("heading-prompts", "prompts")]
    total = [message("heading-total", "total"), "", *(split["samples"] for split in splits.values())]
    return table([[*heading, *splits], *rows, total], text_columns=2)


def _totals(summary: DatasetSummary) -> Message:
    kept = sum(split["samples"] for split in summary["splits"].values())
    skipped = len(summary["skipped"])
    if not summary["ignored"]:
        return message("files-total", "{kept:,} kept, {skipped:,} skipped, 0 ignored.", kept=kept, skipped=skipped)
    return message(
        "files-total-ignored",
        "{kept:,} kept, {skipped:,} skipped, {ignored:,} ignored ({kinds}).",
        kept=kept,
        skipped=skipped,
        ignored=summary["ignored"],
        kinds=some(_ignored(kind, count) for kind, count in summary["ignored_kinds"].items()),
    )


def _ignored(kind: str, count: int) -> Message | str:
    """A key of `ignored_kinds` is a suffix, or one of three fixed names."""
    if kind == "annotations":
        return message("ignored-annotations", "{count} annotations", count=count)
    if kind == "hidden or system":
        return message("ignored-clutter", "{count} hidden or system", count=count)
    if kind == "no suffix":
        return message("ignored-no-suffix", "{count} with no suffix", count=count)
    return f"{count} {kind}"


def audit_summary(result: AuditResult) -> str:
    """The first suspects, how many there are, and what to do next."""
    issues = result["issues"]
    images = counted(result["samples"], "image")
    if not issues:
        return message(
            "audit-found-nothing", "Found no likely wrong label and no outlier in {images}.", images=images
        ).text
    rows: list[list[object]] = [list(_SUSPECT_HEADINGS)]
    for issue in issues[:_MOST_SUSPECTS_SHOWN]:
        kind = _SUSPECT_KINDS[issue["kind"]]
        rows.append([issue["image_id"], kind, issue["label"] or "", issue["suggested"] or "", f"{issue['score']:.2f}"])
    outliers = sum(issue["kind"] == "outlier" for issue in issues)
    found = message(
        "audit-found",
        "Found {wrong} and {outliers} in {images}. {csv} lists them all.\n"
        "Next: open {page}, save your corrections, and run convert again with --corrections corrections.csv",
        wrong=counted(len(issues) - outliers, "likely wrong label"),
        outliers=counted(outliers, "outlier"),
        images=images,
        csv=result["csv"],
        page=result["page"],
    )
    return f"{table(rows, text_columns=4)}\n\n{found}"
