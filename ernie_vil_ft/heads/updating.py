"""Writes a model with other classes or more photos. Only its head and its text pooler change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.calibration import FRAMES_CROPPED, Encoded, sample_for_statistics, thinned, with_crops
from ernie_vil_ft.evaluation.seen import content_ids, seen_after_run
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.formats.derived_model import read_derived_record, write_derived_record
from ernie_vil_ft.formats.head_file import Head, write_head
from ernie_vil_ft.formats.model_folder import CONFIG, open_model_folder
from ernie_vil_ft.formats.results.common import SkippedFile, warned
from ernie_vil_ft.formats.results.training import UpdateResult
from ernie_vil_ft.formats.run_folder import UPDATE
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.formats.trust_file import ClassProfile, SeenImages, Trust, read_trust, write_trust
from ernie_vil_ft.heads.pooler import disagreement_warning, put_head_beside, put_head_into, sparing_other_labels
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.tasks.unknown import profile_of
from ernie_vil_ft.tasks.updating import MIN_PHOTOS_TO_CHECK, refitted, with_classes, with_photos

# A class of a few photos gains most from crops.
_FEWEST_CROPS = 32


@dataclass(frozen=True)
class Change:
    """The photos to add, the labels to withdraw, and the files of the source that cannot be used.

    A class that is withdrawn and has photos starts anew from those.
    """

    photos: Split | None
    removed: Sequence[str]
    skipped: Sequence[SkippedFile]


def write_update(model: LoadedModel, change: Change, output: Path, diagnostics: Diagnostics) -> UpdateResult:
    """Write the changed model to `output`, which may be its own folder if an update wrote that."""
    folder = model.fetch_folder()
    assert folder.record and isinstance(folder.head, Head)
    kept = [number for number, known in enumerate(folder.record.classes) if known.label not in change.removed]
    classes = [folder.record.classes[number] for number in kept]
    kept_labels = {known.label for known in classes}
    photos = _new_photos(change.photos, classes, folder.seen, diagnostics)
    added = []
    if photos:
        new_labels = set(photos.labels) - kept_labels
        added = [entry for entry in photos.classes if entry.label in new_labels]
    classes += added
    if len(classes) < 2:
        raise input_error(
            "too-few-classes-left",
            "That would leave {count}, and nothing to choose between.",
            fix="remove fewer.",
            count=counted(len(classes), "class"),
        )
    seen = seen_after_run(folder.seen, photos, None) if photos else folder.seen
    _require_no_update_lost(output, model, seen, kept_labels)

    encoder = open_on_paddle(folder, model.options.device or "cpu")
    model.warn_of(encoder, diagnostics)
    from ernie_vil_ft.model.runtime import computing_on
    from ernie_vil_ft.model.storage import save_encoder

    with computing_on(encoder.device):
        encoder.network.set_pooler(folder.head.mixture.pooler)
        new_priors = encoder.embed_prompts(added) if added else folder.head.mixture.priors[:0]
        head = with_classes(folder.head, kept, new_priors)
        images = head.statistics.means[: len(kept)].astype(np.float32)
        if photos:
            vectors = embed_samples(
                encoder, photos.samples, message("progress-encoding", "Encoding").text, model.observer
            )
            encoded = Encoded(photos, vectors, np.ones(len(photos), bool))
            # The share of the crops that training on everything would give these photos.
            frames = FRAMES_CROPPED * len(photos) / (len(photos) + head.photos.sum())
            encoded = with_crops(encoded, encoder, model.observer, max(frames, _FEWEST_CROPS))
            head = with_photos(head, encoded.labelled(classes))
            images = np.concatenate([images, vectors])
        head = replace(refitted(head), answers=thinned(head.answers) if head.answers else None)
        if folder.record.has_own_captions:
            agreement = put_head_beside(encoder, classes, head, images)
        else:
            head = sparing_other_labels(head, encoder, folder.record.templates)
            agreement = put_head_into(encoder, classes, head, images)

    profile = folder.trust.profile if folder.trust else None
    if isinstance(profile, ClassProfile):
        profile = replace(profile_of(head.statistics), thresholds=profile.thresholds, spreads=profile.spreads)
    unchecked = [classes[number].label for number in head.answers.unchecked] if head.answers else []
    if unchecked:
        diagnostics.warning(
            "classes-unchecked",
            "These classes have too few photos to check, so --min-precision accepts no answer that names them: "
            "{labels}. Add photos until each has {least}, from different times and places.",
            labels=some(unchecked, 20),
            least=MIN_PHOTOS_TO_CHECK,
        )
    diagnostics.add_warnings(filter(None, [disagreement_warning(agreement)]))
    diagnostics.report_warnings(model.observer.warn)

    record = replace(
        folder.record, classes=tuple(classes), updated_from=(*folder.record.updated_from, model.fingerprint())
    )
    summary = {"added": [entry.label for entry in added], "removed": list(change.removed)}
    with writing_folder(output, CONFIG, lambda: replaceable_files(output)) as draft:
        _require_no_update_lost(output, model, seen, kept_labels)  # Another update may have finished meanwhile.
        save_encoder(encoder, record, draft, for_taskflow=True)
        write_trust(draft, Trust(seen, head.answers, profile))
        write_head(draft, head)
        write_derived_record(draft, UPDATE, summary)
    return {
        "output_dir": str(output),
        "added": summary["added"],
        "removed": summary["removed"],
        "classes": [known.label for known in classes],
        "photos": dict(Counter(map(str, photos.labels))) if photos else {},
        "unchecked": unchecked,
        "skipped": list(change.skipped),
        "stock_agreement": agreement,
        **warned(diagnostics.warnings),
    }


def replaceable_files(output: Path) -> list[str]:
    """The names of the files that an earlier update wrote to `output`."""
    require_writable_folder(output, "-o")
    earlier = read_derived_record(output, UPDATE)
    if earlier is None and (output / CONFIG).exists():
        raise input_error(
            "update-over-model",
            "-o {output} holds a model that no update wrote, which this one would overwrite.",
            fix="pass another folder.",
            output=output,
        )
    return earlier["files"] if earlier else []


def _new_photos(
    photos: Split | None, kept: Sequence[ClassPrompts], seen: SeenImages, diagnostics: Diagnostics
) -> Split | None:
    """Each picture once, and none that its class has already: it would count twice."""
    if photos is None:
        return None
    photos = photos.select(sample_for_statistics(photos, limit=None))
    labels = {known.label for known in kept}
    is_known = np.isin(content_ids(photos.samples), seen.training) & [label in labels for label in photos.labels]
    if is_known.any():
        diagnostics.warning(
            "photos-already-known",
            "The model was trained on {count} already, which are left out: {ids}.",
            count=counted(int(is_known.sum()), "image"),
            ids=some((photos.samples[row].image_id for row in np.flatnonzero(is_known)), 3),
        )
    return photos.select(np.flatnonzero(~is_known))


def _require_no_update_lost(output: Path, model: LoadedModel, seen: SeenImages, kept_labels: set[str]) -> None:
    """The update in `output` may be all that is left of its photos, and of the wish to withdraw a class."""
    earlier = RunRecord.read(output)
    earlier_trust = read_trust(output) if earlier else None
    if not earlier or not earlier_trust:
        return
    loses_photos = not np.isin(earlier_trust.seen.training, seen.training).all()
    brings_back_classes = not kept_labels <= {known.label for known in earlier.classes}
    if not loses_photos and not brings_back_classes:
        return
    assert model.description.record
    lineage = (*model.description.record.updated_from, model.fingerprint())
    if open_model_folder(output).fingerprint() not in lineage:
        raise input_error(
            "update-would-be-undone",
            "-o {output} holds an earlier update, whose new photos or withdrawn classes {model} does not have. "
            "It would be undone.",
            fix="go on from it with --model {output}, or pass another folder as -o.",
            output=output,
            model=model.name,
        )
