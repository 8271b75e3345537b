"""What --model names, checked and ready to load: a model folder, a published model or an export."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES, ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.caption_checks import check_captions
from ernie_vil_ft.formats.export_folder import ExportFolder, is_export
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.formats.run_folder import unfinished_run_warning
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, nothing_seen, read_trust
from ernie_vil_ft.hub.download import download_model
from ernie_vil_ft.hub.names import TINY_NOTICE, ModelSource, find_model
from ernie_vil_ft.inference.int8 import quantize_encoder
from ernie_vil_ft.inference.placement import check_precision, device_for
from ernie_vil_ft.inference.runtimes import open_export
from ernie_vil_ft.media.preprocess import Pixels
from ernie_vil_ft.settings.defaults import DEFAULT_FRAMES
from ernie_vil_ft.system.installation import require_paddle

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder


class ModelHandle:
    """Its weights load at first use, so that a mistake in a call is found at once. Safe to share between threads.

    `flag` is how messages name it. `batch` is the number of pictures or texts to encode at once. `wrap` may put
    another encoder in front of the model's own, as the server does to batch requests.
    """

    def __init__(
        self,
        name: str,
        device: str | None,
        observer: Observer,
        flag: str = "--model",
        *,
        batch: int | None = None,
        precision: Precision | None = None,
        wrap: Callable[[Encoder], Encoder] | None = None,
    ) -> None:
        self.name = os.path.expanduser(name)
        self.flag = flag
        self.observer = observer
        self.export: ExportFolder | None = None
        self.trust: Trust | None = None
        self._source = ModelSource(self.name)
        self._batch = batch
        self._precision = precision
        self._quantized: Encoder | None = None
        self._wrap = wrap
        self._lock = threading.RLock()
        self._paddle_encoder: PaddleEncoder | None = None
        self._loaded: Encoder | None = None
        self._trained_class_vectors: Vectors | None = None

        diagnostics = Diagnostics()
        with diagnostics.collecting():
            self._find()
        with diagnostics.collecting():
            self.device = device_for(self.export, device, precision)
        with diagnostics.collecting():
            check_precision(self.name, self.export, precision)
        diagnostics.raise_problems()

        self.classes: tuple[ClassPrompts, ...] = ()
        self.templates: tuple[str, ...] = DEFAULT_TEMPLATES
        self.frames = DEFAULT_FRAMES
        self.from_tiny = False
        trained = self.export or self.record
        if trained:
            self.classes = trained.classes
            self.templates = trained.templates
            self.frames = trained.frames
            self.from_tiny = trained.from_tiny
        self._warnings: list[Message] = []
        if self.from_tiny:
            self._warnings.append(TINY_NOTICE)
        unfinished = unfinished_run_warning(Path(self.name))
        if unfinished:
            self._warnings.append(unfinished)

    @property
    def record(self) -> RunRecord | None:
        """How it was trained, if it is a model folder that ernie-ft wrote."""
        if self._source.folder is None:
            return None
        return self._source.folder.record

    @property
    def precision(self) -> Precision:
        """The precision of an export, or else the one that was asked for."""
        if self.export:
            return self.export.precision
        return self._precision or "float32"

    @property
    def image_settings(self) -> ImageSettings:
        """How it takes its pictures."""
        if self.export:
            return self.export.images
        return self.folder.images

    @property
    def was_tuned(self) -> bool:
        """Whether it may have met the user's images. An export of a stock model has no classes and no trust file."""
        return self.record is not None or bool(self.classes) or self.trust is not None

    @property
    def seen(self) -> SeenImages:
        """The images that it and its ancestors have met."""
        if self.trust:
            return self.trust.seen
        return nothing_seen(is_complete=not self.was_tuned)

    @property
    def lasting_name(self) -> str:
        """A name that holds in any working folder."""
        if os.path.isdir(self.name):
            return os.path.abspath(self.name)
        return self.name

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models whose vectors can be compared. An export has that of the model that it came from."""
        if self.export:
            return self.export.model_fingerprint
        return self.folder.fingerprint()

    @property
    def folder(self) -> ModelFolder:
        """The model's folder, which is downloaded if need be."""
        self.require_weights()
        with self._lock:
            if self._source.folder is None:
                require_paddle()
                diagnostics = Diagnostics()
                self._source = download_model(self._source.name, self.observer, diagnostics)
                self._warnings += diagnostics.warnings
            assert self._source.folder
            return self._source.folder

    def require_weights(self) -> None:
        """Raise InputError for an export, which has no weights to train, mix or export."""
        if self.export:
            raise input_error(
                "model-is-an-export",
                "{flag} {model} is an export.",
                fix="pass the model folder that it was exported from.",
                flag=self.flag,
                model=self.name,
            )

    @property
    def encoder(self) -> PaddleEncoder:
        """The Paddle model of a model folder."""
        with self._lock:
            if self._paddle_encoder is None:
                self._paddle_encoder = self._load_paddle_encoder()
            return self._paddle_encoder

    def load(
        self, diagnostics: Diagnostics, classes: Sequence[ClassPrompts] = (), captions: Sequence[str] = ()
    ) -> Encoder:
        """Load it, and warn of what it makes of these texts. All the warnings of `diagnostics` are passed on."""
        encoder = self._load_once()
        diagnostics.add_warnings(self._warnings)
        texts = list(captions)
        if not captions:
            for image_class in classes:
                texts += image_class.prompts
        check_captions(encoder, texts, classes, diagnostics)
        diagnostics.report_warnings(self.observer.warn)
        return encoder

    def at_precision(self, crops: Callable[[], Sequence[Pixels]], diagnostics: Diagnostics) -> Encoder:
        """The encoder for pictures. For int8, it is quantized once, and checked on `crops` of the user's."""
        encoder = self._load_once()
        if self._precision != "int8" or self.export:
            return encoder
        with self._lock:
            if self._quantized is None:
                samples = crops()
                if not samples:  # Nothing can be read, which the caller is about to find.
                    return encoder
                self.observer.note(message("quantizing", "Converting the image tower to int8, and checking it.").text)
                quantizing = Diagnostics()
                self._quantized = quantize_encoder(self.encoder, samples, quantizing)
                self._warnings += quantizing.warnings
        diagnostics.add_warnings(self._warnings)
        diagnostics.report_warnings(self.observer.warn)
        return self._quantized

    def class_vectors(self, classes: tuple[ClassPrompts, ...]) -> Vectors:
        """A unit vector for each class. Those of the trained classes are computed once."""
        encoder = self._load_once()
        if classes != self.classes:
            return encoder.embed_classes(classes)
        if self._trained_class_vectors is None:
            self._trained_class_vectors = encoder.embed_classes(classes)
        return self._trained_class_vectors

    def _find(self) -> None:
        if is_export(Path(self.name)):
            self.export = ExportFolder.read(Path(self.name))
            self.export.require_whole()
            self.trust = read_trust(Path(self.name))
            return
        self._source = find_model(self.name, self.flag)
        if self._source.folder:
            self.trust = read_trust(self._source.folder.path)
        if self._source.is_tiny:
            raise input_error(
                "tiny-is-untrained",
                "{flag} tiny is random until it is trained.",
                fix="pass the output folder of a run.",
                flag=self.flag,
            )

    def _load_once(self) -> Encoder:
        with self._lock:
            if self._loaded is None:
                encoder = open_export(self.export) if self.export else self.encoder
                encoder.batch = self._batch
                self._loaded = self._wrap(encoder) if self._wrap else encoder
            return self._loaded

    def _load_paddle_encoder(self) -> PaddleEncoder:
        folder = self.folder
        require_paddle()
        from ernie_vil_ft.model.runtime import computing_on
        from ernie_vil_ft.model.storage import load_encoder

        diagnostics = Diagnostics()
        with computing_on(self.device):
            encoder = load_encoder(folder, diagnostics)
        self._warnings += diagnostics.warnings
        return encoder
