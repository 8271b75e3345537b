"""Checks a model folder and reads its settings, without loading Paddle."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.files.json_files import read_json_object
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.files.snapshot import Snapshot
from ernie_vil_ft.formats.head_file import HEAD, Head, TagHead, read_head
from ernie_vil_ft.formats.image_settings import ImageSettings, read_image_settings
from ernie_vil_ft.formats.model_shape import require_valid_shape, tower_config, towers_of
from ernie_vil_ft.formats.run_record import RECORD_NAME, RunRecord
from ernie_vil_ft.formats.trust_file import TRUST, SeenImages, Trust, nothing_seen, read_trust

CONFIG = "config.json"
VOCABULARY = "vocab.txt"
PREPROCESSOR = "preprocessor_config.json"
TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json")
SAFE_WEIGHTS = "model.safetensors"
PICKLED_WEIGHTS = "model_state.pdparams"
MODEL_FILES = (CONFIG, VOCABULARY, PREPROCESSOR, *TOKENIZER_FILES, SAFE_WEIGHTS, PICKLED_WEIGHTS, RECORD_NAME)
COPY_AGAIN = message("copy-model-again", "copy or download the model again.")
_SPECIAL_TOKENS = {"[CLS]", "[SEP]", "[UNK]", "[PAD]"}


@dataclass(frozen=True)
class ModelFolder:
    """A model folder whose files have passed the quick checks. `config` is config.json, as PaddleNLP takes it.

    What is too large to read at once, such as the weights, must be read inside `snapshot.unchanged()`.
    """

    path: Path
    config: dict[str, Any]
    weights: Path
    images: ImageSettings
    record: RunRecord | None
    trust: Trust | None
    head: Head | TagHead | None
    snapshot: Snapshot

    @property
    def seen(self) -> SeenImages:
        """The images that it and its ancestors have met. A stock model has met none of the user's."""
        if self.trust:
            return self.trust.seen
        return nothing_seen(is_complete=self.record is None)

    @property
    def text_positions(self) -> int:
        """The most tokens that the text tower can take."""
        return towers_of(self.config)["text"].positions

    def fingerprint(self) -> str:
        """A hash that is equal for folders whose vectors can be compared."""
        images = self.images
        settings: list[object] = [images.shorter_side, images.crop, images.resample, images.rescale]
        settings += [images.mean, images.std]
        # Version 1 of the index holds this hash, with no `fit`.
        if images.fit != "crop":
            settings.append(images.fit)
        with self.snapshot.unchanged():
            parts = [sha256_of(self.weights), sha256_of(self.path / VOCABULARY), settings]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def open_model_folder(path: Path) -> ModelFolder:
    """Check a model folder. Raises InputError with everything that is missing or damaged."""
    # Absolute, since the weights may be read after the working folder has changed.
    snapshot = Snapshot.of(path.absolute(), (*MODEL_FILES, TRUST, HEAD))
    with snapshot.unchanged():
        return _read_folder(path, snapshot)


def _read_folder(path: Path, snapshot: Snapshot) -> ModelFolder:
    diagnostics = Diagnostics()
    weights = path / SAFE_WEIGHTS
    if not weights.is_file():
        weights = path / PICKLED_WEIGHTS
    missing = [name for name in (CONFIG, weights.name, VOCABULARY, PREPROCESSOR) if not (path / name).is_file()]
    if missing:
        _report_missing(path, missing, diagnostics)

    config: dict[str, Any] = {}
    images = ImageSettings()
    record = None
    if CONFIG not in missing:
        with diagnostics.collecting():
            config = _read_config(path / CONFIG)
    if weights.name not in missing:
        with diagnostics.collecting():
            _check_weights_file(weights)
    if VOCABULARY not in missing:
        with diagnostics.collecting():
            _check_vocabulary(path / VOCABULARY, tower_config(config, "text").get("vocab_size"))
    if PREPROCESSOR not in missing:
        with diagnostics.collecting():
            images = read_image_settings(path / PREPROCESSOR, COPY_AGAIN)
            _check_image_side(path / PREPROCESSOR, images, config)
    with diagnostics.collecting():
        record = RunRecord.read(path)
    for name in TOKENIZER_FILES:
        if (path / name).exists():
            with diagnostics.collecting():
                read_json_object(path / name, COPY_AGAIN)
    diagnostics.raise_problems()
    embed_dim = tower_config(config, "text").get("hidden_size", 768)
    trust = read_trust(path, embed_dim)
    head = read_head(path, len(record.classes), embed_dim) if record else None
    return ModelFolder(
        path=snapshot.folder,
        config=config,
        weights=snapshot.folder / weights.name,
        images=images,
        record=record,
        trust=trust,
        head=head,
        snapshot=snapshot,
    )


def _report_missing(path: Path, missing: list[str], diagnostics: Diagnostics) -> None:
    if CONFIG in missing and PICKLED_WEIGHTS in missing:
        fix = message("pass-model-folder", "pass the folder that holds the model's files as --model.")
    else:
        fix = message(
            "copy-from-base-model",
            "copy the missing files from the base model. The upstream script saves no tokenizer or preprocessor.",
        )
    diagnostics.error(
        "model-files-missing", "The model folder {path} lacks {names}.", fix=fix, path=path, names=some(missing)
    )


def _read_config(path: Path) -> dict[str, Any]:
    config = read_json_object(path, COPY_AGAIN)
    model_type = config.get("model_type", "ernie_vil")
    has_both_towers = tower_config(config, "text") and tower_config(config, "vision")
    if model_type != "ernie_vil" or not has_both_towers:
        raise input_error(
            "not-ernie-vil",
            '{path} does not describe both towers of ERNIE-ViL (its model_type is "{model_type}").',
            fix="pass an ERNIE-ViL 2.0 folder as --model.",
            path=path,
            model_type=model_type,
        )
    require_valid_shape(config, path, COPY_AGAIN)
    return config


def _check_weights_file(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(64)
        file.seek(max(size - 1, 0), os.SEEK_SET)
        end = file.read()
    if start.startswith(b"version https://git-lfs"):
        raise input_error(
            "weights-lfs-pointer",
            "{path} is a Git LFS pointer, not the weights.",
            fix="run git lfs pull in {folder}.",
            path=path,
            folder=path.parent,
        )
    if path.name == PICKLED_WEIGHTS:
        # Every whole pickle starts with its protocol and ends with a full stop.
        if not start.startswith(b"\x80") or end != b".":
            raise _damaged_weights(path, size, cause="")
        return
    try:
        with safe_open(str(path), framework="np"):
            pass
    except SafetensorError as error:
        raise _damaged_weights(path, size, cause=str(error)) from error


def unreadable_weights(path: Path, cause: Exception) -> InputError:
    """The error for weights that passed the quick checks, and fail as they are read."""
    return input_error(
        "weights-unreadable", "{path} cannot be read as weights: {cause}", fix=COPY_AGAIN, path=path, cause=cause
    )


def _damaged_weights(path: Path, size: int, cause: str) -> InputError:
    return input_error(
        "weights-damaged",
        "{path} is cut short or damaged ({size:,} bytes).",
        fix=COPY_AGAIN,
        detail="{cause}",
        path=path,
        size=size,
        cause=cause,
    )


def _check_vocabulary(path: Path, embedding_rows: int | None) -> None:
    try:
        tokens = path.read_text(encoding="utf-8").rstrip("\n").split("\n")
    except UnicodeDecodeError as error:
        raise input_error("vocabulary-not-utf8", "{path} is not UTF-8 text.", fix=COPY_AGAIN, path=path) from error
    if not _SPECIAL_TOKENS.issubset(tokens):
        raise input_error(
            "vocabulary-damaged",
            "{path} is empty or damaged: it lacks [CLS], [SEP], [UNK] or [PAD].",
            fix=COPY_AGAIN,
            path=path,
        )
    if embedding_rows and len(tokens) > embedding_rows:
        raise input_error(
            "vocabulary-too-large",
            "{path} has {tokens:,} tokens, but config.json has a vocab_size of {vocab_size:,}.",
            fix="use the vocabulary that came with these weights.",
            path=path,
            tokens=len(tokens),
            vocab_size=embedding_rows,
        )


def _check_image_side(path: Path, images: ImageSettings, config: dict[str, Any]) -> None:
    if not config:
        return
    model_side = tower_config(config, "vision").get("image_size", ImageSettings.crop)
    if model_side and images.crop != model_side:
        raise input_error(
            "image-side-mismatch",
            "{path} crops to {crop} pixels, but the model in config.json takes {side}.",
            fix="set size and crop_size to {side}, or use the file that came with these weights.",
            path=path,
            crop=images.crop,
            side=model_side,
        )
