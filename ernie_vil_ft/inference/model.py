"""A model in use: its description, and its encoder, which is opened at first use."""

from __future__ import annotations

import copy
import gc
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Callable

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.caption_checks import check_captions
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.hub.download import download_model
from ernie_vil_ft.inference.description import ModelDescription, describe_model
from ernie_vil_ft.inference.opening import EncoderOptions, open_encoder
from ernie_vil_ft.system.installation import require_paddle
from ernie_vil_ft.tasks.classes import classifier_of
from ernie_vil_ft.tasks.classifier import Classifier
from ernie_vil_ft.tasks.tags import tagger_of
from ernie_vil_ft.tasks.unknown import familiarity_by

# A client sends the same labels with photo after photo.
_CLASSIFIERS_KEPT = 16


class LoadedModel:
    """Nothing slow happens until it is needed, so that a mistake in a call is found at once. Threads may share it.

    Its weights and its fingerprint are those of the files that `description` was read from, or else an error.
    """

    def __init__(self, description: ModelDescription, options: EncoderOptions, observer: Observer) -> None:
        self.description = description
        self.name = description.name
        self.options = options.resolved_for(description)
        self.observer = observer
        self._lock = threading.RLock()
        self._files = description.files
        self._warnings: list[Message] = [*description.warnings, *self.options.warnings]
        self._fingerprint: str | None = None
        self._encoder: Encoder | None = None
        self._classifier = lru_cache(_CLASSIFIERS_KEPT)(self._new_classifier)

    def fetch(self) -> ModelFolder | ExportFolder:
        """Its files. A published model is downloaded the first time."""
        with self._lock:
            self.options.require_working_device()
            if self._files is None:
                require_paddle()
                diagnostics = Diagnostics()
                self._files = download_model(self.description.lasting_name, self.observer, diagnostics).folder
                self._warnings += diagnostics.warnings
            assert self._files
            return self._files

    def fetch_folder(self) -> ModelFolder:
        """As `fetch`, for a model that must not be an export."""
        self.description.require_weights()
        files = self.fetch()
        assert isinstance(files, ModelFolder)
        return files

    def fingerprint(self) -> str:
        """Equal for models whose vectors can be compared. An export has that of the model that it came from."""
        with self._lock:
            if self._fingerprint is None:
                files = self.fetch()
                self._fingerprint = files.model_fingerprint if isinstance(files, ExportFolder) else files.fingerprint()
            return self._fingerprint

    def encoder(
        self, diagnostics: Diagnostics, classes: Sequence[ClassPrompts] = (), captions: Sequence[str] = ()
    ) -> Encoder:
        """Its encoder, with warnings of what that makes of these texts. All those of `diagnostics` are passed on."""
        encoder = self._opened()
        self.warn_of(encoder, diagnostics, classes, captions)
        return encoder

    def warn_of(
        self,
        encoder: Encoder,
        diagnostics: Diagnostics,
        classes: Sequence[ClassPrompts] = (),
        captions: Sequence[str] = (),
    ) -> None:
        """The warnings of `encoder` alone, for a caller that has opened a copy of its own."""
        diagnostics.add_warnings([*self._warnings, *encoder.warnings])
        if encoder.tagger and self.description.are_its_tags(classes):
            classes = []
        classes = [image_class for image_class in classes if image_class not in encoder.class_vectors]
        prompts = [prompt for image_class in classes for prompt in image_class.prompts]
        check_captions(encoder, captions or prompts, classes, diagnostics)
        diagnostics.report_warnings(self.observer.warn)

    def classifier(
        self, classes: Sequence[ClassPrompts], min_probability: float | None, diagnostics: Diagnostics
    ) -> Classifier:
        """What chooses among `classes`, and accepts the answers that reach `min_probability`."""
        self.encoder(diagnostics, classes)
        return replace(self._classifier(tuple(classes)), min_probability=min_probability)

    def shared(self, in_front: Callable[[Encoder], Encoder], observer: Observer) -> LoadedModel:
        """The same opened model behind another encoder and with another observer, as a server's requests use it."""
        shared = copy.copy(self)
        shared._encoder = in_front(self._opened())
        shared.observer = observer
        return shared

    def release(self) -> None:
        """Let the weights go. They are opened again if they are needed."""
        with self._lock:
            self._encoder = None
        gc.collect()

    def _opened(self) -> Encoder:
        with self._lock:
            if self._encoder is None:
                self._encoder = open_encoder(self.fetch(), self.options, self.observer)
            return self._encoder

    def _new_classifier(self, classes: tuple[ClassPrompts, ...]) -> Classifier:
        build = tagger_of if self.description.are_its_tags(classes) else classifier_of
        classifier = replace(build(self._opened(), classes), unchecked=self.description.unchecked)
        trust = self.description.trust
        if trust and trust.profile:
            classifier = replace(classifier, familiarity=familiarity_by(trust.profile))
        return classifier


def load_model(
    name: str,
    observer: Observer,
    flag: str = "--model",
    *,
    device: str | None = None,
    precision: Precision | None = None,
    batch: int | None = None,
) -> LoadedModel:
    """Check the model called `name`, and how it is to run."""
    return LoadedModel(describe_model(name, flag), EncoderOptions(device, precision, batch), observer)
