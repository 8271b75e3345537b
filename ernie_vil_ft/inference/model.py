"""The object that `load` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from ernie_vil_ft.core.convert_settings import DEFAULT_DATA_SET, DEFAULT_FRAMES
from ernie_vil_ft.core.errors import Findings, InputError, Problem, refusal
from ernie_vil_ft.core.installation import choose_device, require_paddle
from ernie_vil_ft.core.manifest import SPLITS, split_called
from ernie_vil_ft.core.model_source import TINY_NOTICE, find_model, require_reachable
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES, ClassPrompts, name_from_label
from ernie_vil_ft.data.data_set import find_data_set, verify_fully
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.inference.evaluate import candidate_classes, embed_samples, score_split
from ernie_vil_ft.inference.inputs import InputFiles, find_inputs

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import Encoder

PathLike = Union[str, "os.PathLike[str]"]


class Model:
    """A checked model folder. Its weights load at first use, so that a mistake in a call is refused at once."""

    def __init__(self, name: str, device: str | None, observer: Observer) -> None:
        findings = Findings()
        with findings.collecting():
            self._source = find_model(name)
            if self._source.is_tiny:
                raise refusal("--model tiny is random until it is trained.", "pass the output folder of a run.")
        with findings.collecting():
            self._device = choose_device(device)
        findings.raise_problems()
        self._record = self._source.folder.record if self._source.folder else None
        self._trained = self._record.classes if self._record else ()
        self._warnings = [TINY_NOTICE] if self._record and self._record.from_tiny else []
        self._observer = observer

    @property
    def classes(self) -> list[str]:
        """The folder names of the classes that it was trained on."""
        return [one.label for one in self._trained]

    def evaluate(self, data: PathLike = DEFAULT_DATA_SET, split: str = "valid") -> dict[str, Any]:
        """Scores on one split, as `ernie-ft eval --json` prints them."""
        opened = with_known_classes(open_split(data, split), self._trained)
        verify_fully(opened, self._observer)
        findings = Findings()
        classes = candidate_classes(opened, self._trained, findings)
        encoder = self._ready(classes, opened.captions if opened.has_own_captions else [], findings)
        images = embed_samples(encoder, opened.samples, "Scoring", self._observer)
        return {**score_split(encoder, opened, images, classes), "warnings": findings.warnings}

    def predict(
        self, paths: PathLike | Sequence[PathLike], labels: Sequence[str] | None = None, top: int = 5
    ) -> dict[str, Any]:
        """The best classes for images, videos and folders, as `ernie-ft predict --json` prints them."""
        findings = Findings()
        named = [paths] if isinstance(paths, (str, os.PathLike)) else paths
        files = find_inputs([Path(path) for path in named], findings)
        classes = self._classes_called(labels, findings)
        if top < 1:
            findings.refuse(f"--top {top} would show nothing.", "use 1 or more.")
        findings.raise_problems()

        encoder = self._ready(classes, [], findings)
        inputs = InputFiles(files)
        frames = self._record.frames if self._record else DEFAULT_FRAMES
        images = encoder.embed_media(inputs.crops(encoder.images, frames, self._observer))
        if not inputs.read:
            fix = "pass a whole image or video."
            raise InputError(Problem(f"{one['path']}: {one['reason']}.", fix) for one in inputs.skipped)
        for warning in inputs.warnings:
            self._observer.warn(warning)
        logits = encoder.logit_scale * images @ encoder.embed_classes(classes).T
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        predictions = [
            {
                "path": str(path),
                "top": [
                    {"label": classes[place].label, "name": classes[place].name, "score": float(row[place] / row.sum())}
                    for place in np.argsort(-row, kind="stable")[:top]
                ],
            }
            for path, row in zip(inputs.read, odds)
        ]
        warnings = findings.warnings + inputs.warnings
        return {"predictions": predictions, "skipped": inputs.skipped, "warnings": warnings}

    def _classes_called(self, labels: Sequence[str] | None, findings: Findings) -> tuple[ClassPrompts, ...]:
        if labels is None:
            if not self._trained:
                findings.refuse(f"{self._source.name} was not trained on classes.", "name some: --labels 苹果,香蕉")
            return self._trained
        words = labels.replace("，", ",").split(",") if isinstance(labels, str) else labels
        words = list(dict.fromkeys(filter(None, map(str.strip, words))))
        if len(words) < 2:
            findings.refuse(
                f'--labels "{",".join(words)}" leaves nothing to choose between.',
                "name two or more: --labels 苹果,香蕉",
            )
        templates = self._record.templates if self._record else DEFAULT_TEMPLATES
        known = {one.label: one for one in self._trained}
        return tuple(
            known.get(word) or ClassPrompts.from_templates(word, name_from_label(word), templates) for word in words
        )

    def _ready(self, classes: Sequence[ClassPrompts], captions: Sequence[str], findings: Findings) -> Encoder:
        encoder = self._encoder
        from ernie_vil_ft.model.caption_checks import check_captions
        from ernie_vil_ft.model.runtime import use_device

        use_device(self._device)  # Paddle's device is global, and another model may have changed it.
        for warning in self._warnings:
            findings.warn(warning)
        check_captions(encoder, captions or [prompt for one in classes for prompt in one.prompts], classes, findings)
        for warning in findings.warnings:
            self._observer.warn(warning)
        return encoder

    @cached_property
    def _encoder(self) -> Encoder:
        require_paddle()
        if self._source.needs_download:
            require_reachable(self._source.name)
        from ernie_vil_ft.model.download import fetch
        from ernie_vil_ft.model.runtime import use_device
        from ernie_vil_ft.model.storage import load_encoder

        use_device(self._device)
        findings = Findings()
        encoder = load_encoder(fetch(self._source), findings)
        self._warnings += findings.warnings
        return encoder


def open_split(data: PathLike, split: str) -> Split:
    name = split_called(split)
    if name is None:
        raise refusal(f'--split "{split}" is not a split.', f"use {', '.join(SPLITS)}.")
    return find_data_set(Path(data), "--data").open(name)
