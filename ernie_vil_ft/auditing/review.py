"""Audits the splits of a dataset with a model, and writes the page to review the suspects in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ernie_vil_ft.auditing import outliers
from ernie_vil_ft.auditing.sampling import typical_rows
from ernie_vil_ft.auditing.suspects import (
    MIN_CLASS_SAMPLES,
    PASSES,
    Suspect,
    find_suspects,
    find_tag_suspects,
    judged_classes,
)
from ernie_vil_ft.auditing.wrong_tags import MIN_TAG_SAMPLES, judged_tags
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.core.prompts import labels_in, tags_as_cell
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import verify_fully
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.formats.audit_folder import PAGE, TABLE, write_audit
from ernie_vil_ft.formats.manifest import AppliedCorrection
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.dataset import AuditIssue, AuditResult
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.media.stored import thumbnail
from ernie_vil_ft.report.audit_page import AuditPage, render_audit
from ernie_vil_ft.system.hardware import available_cores

MAX_PAGE_ISSUES = 2000
_SUSPECT_SIDE = 256
_TYPICAL_SIDE = 112
_TYPICAL_A_CLASS = 6
# Those of the most suspect samples come first.
_MAX_CLASSES_PICTURED = 500


class _Copy(NamedTuple):
    split: str
    sample: Sample


@dataclass(frozen=True)
class _Pictures:
    """A row for each distinct picture and label. Copies are judged once, or they would vouch for each other."""

    samples: list[Sample]
    copies: list[list[_Copy]]

    @property
    def labels(self) -> list[str | None]:
        return list(map(_label_of, self.samples))

    @property
    def tags(self) -> list[tuple[str, ...]] | None:
        if self.samples[0].tags is None:
            return None
        return [sample.all_labels for sample in self.samples]

    @property
    def splits(self) -> list[str]:
        return [copies[0].split for copies in self.copies]


def write_review(
    splits: Sequence[Split],
    corrections: Sequence[AppliedCorrection],
    model: LoadedModel,
    output: Path,
    diagnostics: Diagnostics,
) -> AuditResult:
    """Audit all splits together. Samples that `corrections` decide on are not listed again."""
    observer = model.observer
    for split in splits:
        verify_fully(split, observer)

    pictures = _distinct_pictures(splits)
    tags = pictures.tags
    if tags:
        _warn_of_unjudged_tags(tags, diagnostics)
    else:
        _warn_of_unjudged_classes(pictures.labels, diagnostics)
    _warn_of_limits(len(pictures.samples), model, diagnostics)
    title = message("progress-encoding", "Encoding").text
    vectors = embed_samples(model.encoder(diagnostics), pictures.samples, title, observer)
    model.release()  # Its memory is now free for the analysis.
    with observer.progress(message("progress-auditing", "Auditing").text, PASSES * len(vectors), "image") as advance:
        if tags:
            suspects = find_tag_suspects(vectors, tags, advance)
        else:
            suspects = find_suspects(vectors, pictures.labels, pictures.splits, advance)

    issues, suspect_samples = _issues_of(suspects, pictures, corrections, diagnostics)
    names = {}
    for split in splits:
        names.update({entry.label: entry.name for entry in split.classes})
    page = AuditPage(
        source=splits[0].source or str(splits[0].origin),
        samples=sum(map(len, splits)),
        issues=issues,
        pictures=_thumbnails(suspect_samples[:MAX_PAGE_ISSUES], _SUSPECT_SIDE),
        names=names,
        typical=_typical_pictures(vectors, pictures, suspects),
        corrections=corrections,
        has_tags=bool(tags),
    )
    write_audit(output, render_audit(page), issues)
    diagnostics.report_warnings(observer.warn)
    return {
        "output_dir": str(output),
        "page": str(output / PAGE),
        "csv": str(output / TABLE),
        "samples": page.samples,
        "issues": issues,
        **warned(diagnostics.warnings),
    }


def _label_of(sample: Sample) -> str | None:
    """In a review, a picture's tags are one label, which another set of tags can replace."""
    return sample.label if sample.tags is None else tags_as_cell(sorted(sample.tags))


def _distinct_pictures(splits: Sequence[Split]) -> _Pictures:
    copies: defaultdict[tuple[str, str | None], list[_Copy]] = defaultdict(list)
    for split in splits:
        for sample in split.samples:
            copies[sample.image_hash, _label_of(sample)].append(_Copy(split.name, sample))
    return _Pictures(samples=[group[0].sample for group in copies.values()], copies=list(copies.values()))


def _warn_of_unjudged_tags(tags: Sequence[Sequence[str]], diagnostics: Diagnostics) -> None:
    if unjudged := {tag for own in tags for tag in own}.difference(judged_tags(tags)):
        diagnostics.warning(
            "audit-tags-too-rare",
            "These tags were not judged, since that takes {least} images with the tag and {least} without: {labels}.",
            least=MIN_TAG_SAMPLES,
            labels=some(sorted(unjudged)),
        )


def _warn_of_unjudged_classes(labels: Sequence[str | None], diagnostics: Diagnostics) -> None:
    judged = judged_classes(labels)
    unjudged = sorted({label for label in labels if label is not None}.difference(judged))
    if not judged:
        diagnostics.warning(
            "audit-without-classes",
            "Only outliers were looked for: labels can be judged where two or more classes have {least} images each.",
            least=MIN_CLASS_SAMPLES,
        )
    elif unjudged:
        diagnostics.warning(
            "audit-classes-too-small",
            "The labels of these classes were not judged, since they have under {least} different images: {labels}.",
            least=MIN_CLASS_SAMPLES,
            labels=some(unjudged),
        )


def _warn_of_limits(pictures: int, model: LoadedModel, diagnostics: Diagnostics) -> None:
    if pictures < outliers.MIN_SAMPLES:
        diagnostics.warning(
            "audit-too-few-images",
            "Outliers were not looked for: that takes {least} different images.",
            least=outliers.MIN_SAMPLES,
        )
    if model.description.record and model.description.record.settings.tunes("image"):
        diagnostics.warning(
            "audit-with-tuned-model",
            "The image tower of {model} was tuned. If that was on these labels, it has learned the wrong ones too, and"
            " hides them. Pass its base model as --model.",
            model=model.name,
        )


def _issues_of(
    suspects: Sequence[Suspect], pictures: _Pictures, corrections: Sequence[AppliedCorrection], diagnostics: Diagnostics
) -> tuple[list[AuditIssue], list[Sample]]:
    """An issue, and its sample, for each copy of each suspect that no correction has decided on."""
    decided = {line.image_id for line in corrections}
    issues = []
    samples = []
    passed_over = []
    for suspect in suspects:
        for split, sample in pictures.copies[suspect.row]:
            if sample.image_id in decided:
                passed_over.append(sample.image_id)
                continue
            issue = AuditIssue(
                image_id=sample.image_id,
                split=split,
                kind=suspect.kind,
                label=_label_of(sample),
                suggested=suspect.suggested,
                score=suspect.score,
            )
            issues.append(issue)
            samples.append(sample)
    if passed_over:
        diagnostics.warning(
            "audit-already-decided",
            "Not listed again, since the dataset's corrections already decide on them: {ids}.",
            ids=some(passed_over),
        )
    return issues, samples


def _typical_pictures(vectors: Vectors, pictures: _Pictures, suspects: Sequence[Suspect]) -> dict[str, list[str]]:
    """Thumbnails, by class or tag, of samples that are not suspects."""
    has_tags = pictures.samples[0].tags is not None
    suspect_rows = {suspect.row for suspect in suspects}
    sound_rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, sample in enumerate(pictures.samples):
        if row not in suspect_rows:
            for label in sample.all_labels:
                sound_rows[label].append(row)
    wanted: list[str] = []
    for suspect in suspects:
        wanted += [*pictures.samples[suspect.row].all_labels, *labels_in(suspect.suggested, has_tags)]
    if suspects:
        wanted += sound_rows  # Any class can be chosen in the page.

    typical = {}
    for label in list(dict.fromkeys(wanted))[:_MAX_CLASSES_PICTURED]:
        rows = typical_rows(vectors, sound_rows[label], _TYPICAL_A_CLASS)
        typical[label] = _thumbnails([pictures.samples[row] for row in rows], _TYPICAL_SIDE)
    return typical


def _thumbnails(samples: Sequence[Sample], side: int) -> list[str]:
    return list(map_ahead(lambda sample: thumbnail(sample.image_bytes(), side), samples, available_cores()))
