"""What may leave the user's machine: a model's trust without single photos, and a stock folder to publish."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.names import TOWERS
from ernie_vil_ft.data.look_alike import look_alike_clusters
from ernie_vil_ft.exporting.handover.writer import readmes, write_editable
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.derived_model import read_derived_record, write_derived_record
from ernie_vil_ft.formats.export_folder import EXPORT_NAME, ExportFolder, is_export
from ernie_vil_ft.formats.head_file import write_head
from ernie_vil_ft.formats.model_folder import CONFIG
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.export import ExportResult, Int8Check, TowerDifferences
from ernie_vil_ft.formats.run_folder import PUBLISHED
from ernie_vil_ft.formats.run_record import PRIVATE_BASE, RunRecord
from ernie_vil_ft.formats.trust_file import ClassProfile, PhotoProfile, SeenImages, Trust, write_trust
from ernie_vil_ft.hub.names import is_published_name
from ernie_vil_ft.inference.description import ModelDescription
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.settings.train import TrainSettings
from ernie_vil_ft.tasks.cross_validation import LabelledVectors, cross_validate
from ernie_vil_ft.tasks.unknown import class_scores_by_photos

# What using a model reads of its run's settings. None of them names a file.
_PUBLIC_SETTINGS = (
    "tune",
    "freeze",
    "image_blocks",
    "text_blocks",
    "max_seq_len",
    "max_steps",
    "load_best_model_at_end",
)


def public_trust(model: ModelDescription) -> Trust:
    """The model's trust, without what describes a single photo."""
    seen = SeenImages(model.seen.training, model.seen.validation, model.seen.is_complete)
    trust = replace(model.trust or Trust(seen), seen=seen)
    if isinstance(trust.profile, PhotoProfile):
        return replace(trust, profile=_without_photos(trust.profile))
    return trust


def write_published_model(model: LoadedModel, output: Path, diagnostics: Diagnostics) -> ExportResult:
    """Write a stock model folder, with the head and the trust, and without the run's report, recipe and paths."""
    folder = model.fetch_folder()
    encoder = open_on_paddle(folder, "cpu")
    model.warn_of(encoder, diagnostics)
    from ernie_vil_ft.model.storage import save_encoder

    with writing_folder(output, CONFIG, lambda: replaceable_files(output)) as draft:
        save_encoder(encoder, _public_record(folder.record) if folder.record else None, draft, for_taskflow=True)
        if model.description.was_tuned:
            write_trust(draft, public_trust(model.description))
        if folder.head:
            write_head(draft, folder.head)
        texts = readmes(
            "model", is_tuned=model.description.was_tuned, pads=folder.images.fit == "pad", side=folder.images.crop
        )
        checksums = write_editable(texts, draft, output, replaceable_files(output), diagnostics)
        write_derived_record(draft, PUBLISHED, {"readmes": checksums})
        files = sorted(path.name for path in draft.iterdir())
    diagnostics.report_warnings(model.observer.warn)
    return {
        "output_dir": str(output),
        "format": "model",
        "precision": "float32",
        "towers": list(TOWERS),
        "files": files,
        "max_difference": TowerDifferences(),
        **Int8Check(),
        **warned(diagnostics.warnings),
    }


def replaceable_files(output: Path) -> list[str]:
    """The names of the files that an earlier export wrote to `output`, and that this one may replace."""
    require_writable_folder(output, "-o")
    if published := read_derived_record(output, PUBLISHED):
        edited = [
            name
            for name in published["files"]
            if name in published["readmes"] and sha256_of(output / name) != published["readmes"][name]
        ]
        return [name for name in published["files"] if name not in edited]
    if (output / CONFIG).exists():
        raise input_error(
            "export-over-model",
            "-o {output} holds a model (config.json), which an export would hide.",
            fix="pass another folder.",
            output=output,
        )
    if not is_export(output):
        return []
    try:
        earlier = ExportFolder.read(output)
    except InputError as error:
        raise input_error(
            "export-over-unknown",
            "-o {output} holds an export.json that does not say which files may be replaced.",
            detail="{cause}",
            fix="pass another folder.",
            output=output,
            cause=error.problems[0].what,
        ) from error
    return [EXPORT_NAME, *earlier.files, *earlier.unedited_handover()]


def _public_record(record: RunRecord) -> RunRecord:
    base = record.settings.model_name_or_path
    if not is_published_name(base):
        base = PRIVATE_BASE
    public = {name: getattr(record.settings, name) for name in _PUBLIC_SETTINGS}
    return replace(record, settings=TrainSettings(model_name_or_path=base, **public))


def _without_photos(profile: PhotoProfile) -> ClassProfile | None:
    """A profile of the classes, from the photos that version 1 stored. Alike vectors stand in for the groups."""
    vectors = profile.photos.astype(np.float32)
    labels = np.zeros(len(vectors), np.int64)
    if profile.coefficients.size:
        labels = class_scores_by_photos(profile, vectors)[1].argmax(axis=1)
    groups = np.arange(len(vectors))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        for cluster in look_alike_clusters(vectors[rows], np.ones(len(rows)), chance=np.inf):
            groups[rows[cluster]] = rows[cluster[0]]
    # The mean of one photo would be its vector.
    has_company = np.bincount(labels)[labels] > 1
    images = LabelledVectors(vectors, labels, groups, has_company).select(has_company)
    held_out = cross_validate(images, labels.max() + 1)
    return held_out.profile(images.statistics(labels.max() + 1)) if len(held_out) > 1 else None
