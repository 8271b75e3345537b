"""What `--model` refers to: a folder, a published model, or `tiny`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.formats.export_folder import is_export
from ernie_vil_ft.formats.model_folder import (
    CONFIG,
    PICKLED_WEIGHTS,
    PREPROCESSOR,
    TOKENIZER_FILES,
    VOCABULARY,
    ModelFolder,
    open_model_folder,
)
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL, DEFAULT_OUTPUT, TINY
from ernie_vil_ft.system.installation import paddlenlp_home

TINY_NOTICE = message(
    "tiny-model", "tiny is a small model that starts from random weights, for trying the tool. It is not ERNIE-ViL 2.0."
)
PUBLISHED_FILES = (CONFIG, VOCABULARY, PREPROCESSOR, *TOKENIZER_FILES, PICKLED_WEIGHTS)
# Anything else is a path, so that a mistyped folder never starts a download.
_PUBLISHED_NAME = re.compile(r"PaddlePaddle/\w[\w.-]*|(disco_diffusion_)?ernie_vil-2\.0-base-zh")


@dataclass(frozen=True)
class ModelSource:
    """A base model. `folder` is None for `tiny`, and for a published model that is yet to be downloaded."""

    name: str
    folder: ModelFolder | None = None

    @property
    def is_tiny(self) -> bool:
        """Whether it is the small random model, which is built and not loaded."""
        return self.name == TINY and self.folder is None

    @property
    def needs_download(self) -> bool:
        """Whether it is a published model that is not in the cache."""
        return self.folder is None and not self.is_tiny


def find_model(name: str, flag: str = "--model") -> ModelSource:
    """Find the model that `flag` names, and check its folder. Nothing is downloaded."""
    if name == TINY:
        return ModelSource(TINY)
    path = Path(name)
    if is_export(path):
        raise input_error(
            "export-is-no-base-model",
            "{flag} {name} is an export, which cannot be trained.",
            fix="pass the folder it was exported from.",
            flag=flag,
            name=name,
        )
    if path.is_dir():
        return ModelSource(name, open_model_folder(path))
    if path.exists():
        raise input_error(
            "model-is-a-file",
            "{flag} {name} is a file.",
            fix="pass the folder that holds it: {flag} {folder}",
            flag=flag,
            name=name,
            folder=path.parent,
        )
    if not is_published_name(name):
        raise _not_found(name, flag)

    if "/" not in name:
        name = f"PaddlePaddle/{name}"
    if files_to_download(name):
        return ModelSource(name)
    return ModelSource(name, open_model_folder(cache_folder(name)))


def is_published_name(name: str) -> bool:
    """Whether `name` is that of a published model, and so no path."""
    return bool(_PUBLISHED_NAME.fullmatch(name))


def _not_found(name: str, flag: str) -> InputError:
    if Path(name) == Path(DEFAULT_OUTPUT):
        fix = message(
            "train-or-name-a-model",
            "run ernie-ft train first, or pass a model folder or a name such as {example}.",
            example=DEFAULT_MODEL,
        )
    else:
        fix = message(
            "check-or-name-a-model",
            "check the path, or pass a model folder or a name such as {example}.",
            example=DEFAULT_MODEL,
        )
    return input_error(
        "model-not-found",
        "{flag} {name} does not exist (looked for {path}).",
        fix=fix,
        flag=flag,
        name=name,
        path=Path(name).absolute(),
    )


def cache_folder(name: str) -> Path:
    """Where PaddleNLP keeps a published model, so that neither tool downloads it twice."""
    return paddlenlp_home() / "models" / name


def files_to_download(name: str) -> list[str]:
    """The files of a published model that are not in its cache folder."""
    return [file for file in PUBLISHED_FILES if not (cache_folder(name) / file).is_file()]
