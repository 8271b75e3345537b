"""Loads the model of a plan, ready for tuning."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.encoders.caption_checks import check_captions, require_readable
from ernie_vil_ft.formats.run_record import RECORD_NAME
from ernie_vil_ft.formats.trust_file import SeenImages, nothing_seen
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.model.storage import build_tiny, grow_tiny, resized
from ernie_vil_ft.model.tuning import prepare_for_tuning
from ernie_vil_ft.preflight.plan import Plan


def load_for_tuning(plan: Plan, diagnostics: Diagnostics) -> PaddleEncoder:
    """Load the model, or build tiny. Freeze what is not tuned, and check that it can read the data."""
    settings = plan.settings
    captions: dict[str, None] = {}
    for split in plan.splits:
        captions.update(dict.fromkeys(split.captions))
    if plan.model.folder:
        encoder = open_on_paddle(plan.model.folder, settings.device, settings.max_seq_len)
        diagnostics.add_warnings(encoder.warnings)
    else:
        encoder = build_tiny(captions, settings.max_seq_len, settings.seed)
    # A run that is under way goes on as it began.
    if not settings.test_only and not plan.checkpoint:
        encoder = _able_to_read(plan, encoder, captions)
    if settings.image_size not in (None, encoder.images.crop):
        encoder = resized(encoder, plan.costs.towers["image"].side)
    encoder.batch = settings.per_device_eval_batch_size
    if encoder.images.fit == "pad" and plan.train.fit == "crop":
        diagnostics.warning(
            "model-fit-changes",
            "The base model was trained on padded pictures, and this dataset is cropped. "
            "To keep padding, convert again with --fit pad.",
        )
    encoder.images = replace(encoder.images, fit=encoder.images.fit if plan.train.fit == "auto" else plan.train.fit)
    prepare_for_tuning(encoder.network, settings)
    check_captions(encoder, list(captions), plan.train.classes if plan.steps else (), diagnostics)
    if plan.keeps_text_states:
        encoder.keep_text_states(list(captions))
    return encoder


def _able_to_read(plan: Plan, encoder: PaddleEncoder, captions: Iterable[str]) -> PaddleEncoder:
    """Raise InputError if the model cannot read the training data. One that began as tiny gets the words it lacks."""
    try:
        _require_readable(plan, encoder)
    except InputError:
        folder = plan.model.folder
        if folder and folder.record and folder.record.from_tiny:
            encoder = grow_tiny(encoder, captions, plan.settings.seed)
            _require_readable(plan, encoder)
        elif plan.steps:  # A fit in closed form learns nothing from the text.
            raise
    return encoder


def _require_readable(plan: Plan, encoder: PaddleEncoder) -> None:
    require_readable(encoder, encoder.tokenizer.vocab.idx_to_token, plan.train.captions, plan.train.classes)


def seen_before_run(plan: Plan) -> SeenImages:
    """The images that the plan's model, which may be the run's own checkpoint, has met."""
    folder = plan.model.folder
    if folder is None:
        return nothing_seen(is_complete=True)
    if plan.checkpoint and folder.trust is None:
        # A checkpoint with no list has met only this run's data, unless its base was tuned too.
        return nothing_seen(is_complete=not Path(plan.settings.model_name_or_path, RECORD_NAME).exists())
    return folder.seen
