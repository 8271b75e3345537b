"""ernie_ft.json: what a tuned model was trained on, and how. docs/formats.md describes it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.stored_values import check_values, count, flag, text, text_or_null, texts
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.settings.readers import BadValue
from ernie_vil_ft.settings.train import TrainSettings

RECORD_NAME = "ernie_ft.json"
FORMAT = "ernie-ft-model"
# Version 2 added the fields from `updated_from` on, and may have a head.npz that the text tower does not reproduce.
FORMAT_VERSION = 2
# In a published record, in place of a base model that was a local folder.
PRIVATE_BASE = "(not published)"
# Of each split's fingerprint, as a record keeps it.
FINGERPRINT_DIGITS = 32
# The default `max_seq_len` of records that have no `cut_by_default`.
_DEFAULT_CUT = 64


@dataclass(frozen=True)
class RunRecord:
    """The record that a tuned model, and each checkpoint, carries."""

    classes: tuple[ClassPrompts, ...]
    templates: tuple[str, ...]
    frames: int
    settings: TrainSettings
    data_fingerprint: str
    from_tiny: bool
    processes: int
    # Of the split that chose the checkpoint, if there was one.
    valid_fingerprint: str | None
    # The ModelFolder.fingerprint of the model that the run started from. None for tiny, and where the key is missing.
    base_fingerprint: str | None = None
    # Whether `max_seq_len` is a default that nobody chose. It then binds only the run itself, when it resumes.
    cut_by_default: bool = False
    # The fingerprints of the models that `update` made this one from. They give the same image vectors.
    updated_from: tuple[str, ...] = ()
    # Whether its classes are tags, of which a photo has any number.
    has_tags: bool = False
    # Whether it was trained on captions beside its classes. An update then leaves the text pooler alone.
    has_own_captions: bool = False

    def write(self, folder: Path) -> None:
        """Write the record into a model folder."""
        write_json(folder / RECORD_NAME, {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> RunRecord | None:
        """Read a folder's record. Returns None for a model that ernie-ft did not write."""
        path = folder / RECORD_NAME
        if not path.exists():
            return None
        fix = message("copy-model-folder-again", "copy the model folder again.")
        content = read_versioned_json(path, FORMAT, FORMAT_VERSION, fix)
        try:
            check_values(content, frames=count, processes=count, from_tiny=flag, cut_by_default=flag)
            check_values(content, data_fingerprint=text, valid_fingerprint=text_or_null, base_fingerprint=text_or_null)
            # A run on captions has no templates.
            if content["templates"] != []:
                check_values(content, templates=texts)
            return cls(
                classes=tuple(map(ClassPrompts.from_json, content["classes"])),
                templates=tuple(content["templates"]),
                frames=int(content["frames"]),
                settings=_settings_from(content["settings"]),
                data_fingerprint=content["data_fingerprint"],
                from_tiny=content["from_tiny"],
                processes=int(content["processes"]),
                valid_fingerprint=_valid_fingerprint(content),
                updated_from=tuple(content.get("updated_from", ())),
                has_tags=bool(content.get("has_tags")),
                has_own_captions=bool(content.get("has_own_captions")),
                base_fingerprint=content.get("base_fingerprint"),
                cut_by_default=content.get("cut_by_default", content["settings"].get("max_seq_len") == _DEFAULT_CUT),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise input_error(
                "run-record-damaged", "{path} is damaged ({cause}).", fix=fix, path=path, cause=repr(error)
            ) from error


def _settings_from(stored: dict[str, Any]) -> TrainSettings:
    """A setting that the record lacks has its default."""
    values: dict[str, Any] = {}
    for setting in fields(TrainSettings):
        value = stored.get(setting.name)
        if value is None:
            continue
        try:
            values[setting.name] = setting.metadata["read"](value)
        except BadValue:
            raise ValueError(f"{setting.name}: {value!r:.60}") from None
    return TrainSettings(**values)


def _valid_fingerprint(content: dict[str, Any]) -> str | None:
    if "valid_fingerprint" in content:
        return content["valid_fingerprint"]
    # `data_fingerprint` joins those of the splits, and only a run that validated chose a metric.
    if content["settings"].get("metric_for_best_model") is None:
        return None
    return content["data_fingerprint"][FINGERPRINT_DIGITS : 2 * FINGERPRINT_DIGITS]
