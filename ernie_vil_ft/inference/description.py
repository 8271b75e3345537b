"""What a model is, read once and whole from a folder or an export. Its weights are left to opening.py."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES, ClassPrompts
from ernie_vil_ft.formats.export_folder import ExportFolder, is_export
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.formats.run_folder import unfinished_run_warning
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, nothing_seen, read_trust
from ernie_vil_ft.hub.names import TINY_NOTICE, find_model
from ernie_vil_ft.settings.defaults import DEFAULT_FRAMES


@dataclass(frozen=True)
class ModelDescription:
    """A stock model has the defaults. `flag` is how messages name it."""

    name: str
    flag: str
    # A name that holds in any working folder.
    lasting_name: str
    # None for a published model that is yet to be downloaded.
    files: ModelFolder | ExportFolder | None
    # How it was trained, if it is a model folder that ernie-ft wrote.
    record: RunRecord | None = None
    trust: Trust | None = None
    classes: tuple[ClassPrompts, ...] = ()
    has_tags: bool = False
    templates: tuple[str, ...] = DEFAULT_TEMPLATES
    frames: int = DEFAULT_FRAMES
    from_tiny: bool = False
    # The fingerprints of the models that `update` made it from. They give the same image vectors.
    updated_from: tuple[str, ...] = ()
    warnings: tuple[Message, ...] = ()

    @property
    def export(self) -> ExportFolder | None:
        """Its files, if it is an export."""
        return self.files if isinstance(self.files, ExportFolder) else None

    @property
    def encodes_text(self) -> bool:
        """False for an export of the image tower alone."""
        return self.export is None or "text" in self.export.towers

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
    def unchecked(self) -> tuple[str, ...]:
        """The labels of the classes that were added with too few photos to promise a precision for."""
        if self.trust is None or self.trust.answers is None:
            return ()
        return tuple(self.classes[number].label for number in self.trust.answers.unchecked)

    def are_its_tags(self, classes: Sequence[ClassPrompts]) -> bool:
        """Whether it answers these as tags. Among any other labels it chooses one, as a stock model does."""
        return self.has_tags and bool(classes) and set(classes) <= set(self.classes)

    def require_weights(self) -> None:
        """Raise InputError for an export, which has no weights to mix or to export."""
        if self.export:
            raise input_error(
                "model-is-an-export",
                "{flag} {model} is an export.",
                fix="pass the model folder that it was exported from.",
                flag=self.flag,
                model=self.name,
            )


def describe_model(name: str, flag: str = "--model") -> ModelDescription:
    """Find and check the model that `flag` names. Nothing is downloaded."""
    name = os.path.expanduser(name)
    path = Path(name)
    if is_export(path):
        export = ExportFolder.read(path)
        with export.snapshot.unchanged():
            export.require_whole()
            return _as_trained(
                ModelDescription(name, flag, os.path.abspath(name), export), export, read_trust(path, export.embed_dim)
            )
    source = find_model(name, flag)
    if source.is_tiny:
        raise input_error(
            "tiny-is-untrained",
            "{flag} tiny is random until it is trained.",
            fix="pass the output folder of a run.",
            flag=flag,
        )
    folder = source.folder
    stock = ModelDescription(name, flag, os.path.abspath(name) if path.is_dir() else source.name, folder)
    if folder is None or folder.record is None:
        return replace(stock, trust=folder.trust if folder else None)
    return _as_trained(replace(stock, record=folder.record), folder.record, folder.trust)


def _as_trained(model: ModelDescription, trained: RunRecord | ExportFolder, trust: Trust | None) -> ModelDescription:
    warnings = [TINY_NOTICE] if trained.from_tiny else []
    unfinished = unfinished_run_warning(Path(model.name))
    if unfinished:
        warnings.append(unfinished)
    return replace(
        model,
        trust=trust,
        classes=trained.classes,
        has_tags=trained.has_tags,
        templates=trained.templates,
        frames=trained.frames,
        from_tiny=trained.from_tiny,
        updated_from=trained.updated_from,
        warnings=tuple(warnings),
    )
