"""An index holds the vectors of one model: finds that model, and turns others away."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.encoders.onnx.runtime import has_quantizer
from ernie_vil_ft.formats.index_file import Header
from ernie_vil_ft.inference.description import describe_model
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import EncoderOptions
from ernie_vil_ft.settings.defaults import DEFAULT_OUTPUT


def model_for_index(
    header: Header | None, name: str | None, device: str | None, observer: Observer, precision: Precision | None = None
) -> LoadedModel:
    """The model to use with an index. Where `name` or `precision` is left out, it is the index's own if that can be."""
    description = describe_model(name or _own_model(header))
    options = EncoderOptions(device, precision)
    can_quantize = not description.export and options.allows_cpu and has_quantizer()
    if precision is None and header and header.precision == "int8" and can_quantize:
        options = replace(options, precision="int8")
    return LoadedModel(description, options, observer)


def _own_model(header: Header | None) -> str:
    """The model that made the index if it is still there, or else the default."""
    if header is None:
        return DEFAULT_OUTPUT
    is_published = not os.path.isabs(header.model)
    if is_published or os.path.isdir(header.model):
        return header.model
    return DEFAULT_OUTPUT


def is_model_of(header: Header, model: LoadedModel) -> bool:
    """Whether `model` made the index, or is an export or an update of the model that did."""
    return header.model_fingerprint in (model.fingerprint(), *model.description.updated_from)


def require_model_of(path: Path, header: Header, model: LoadedModel) -> None:
    """Raise InputError unless `model` can be used with the index at `path`."""
    if is_model_of(header, model):
        return
    rebuild = shell_command("ernie-ft", "embed", "PATH", "-o", path, "--model", model.name, "--overwrite")
    if model.description.lasting_name == header.model:
        raise input_error(
            "index-model-changed",
            "The index {path} was made with another model: {made_with}, whose weights have changed since.",
            detail="The vectors of two models cannot be compared.",
            fix="build the index anew: {command}",
            path=path,
            made_with=header.model,
            command=rebuild,
        )
    raise input_error(
        "index-of-another-model",
        "The index {path} was made with another model: {made_with}, and not {model}.",
        detail="The vectors of two models cannot be compared.",
        fix="pass that model or its export as --model, or build the index anew: {command}",
        path=path,
        made_with=header.model,
        model=model.name,
        command=rebuild,
    )


def precision_conflict(path: Path, stored: str, precision: str) -> InputError:
    """The error for a run that would mix two precisions in an index."""
    return input_error(
        "index-of-other-precision",
        "The index {path} holds {stored} vectors, and this run would add {precision} ones.",
        detail="Their scores would differ a little, for no reason in the pictures.",
        fix="encode as the index was encoded, or build it anew in {precision}: {command}",
        path=path,
        stored=stored,
        precision=precision,
        command=shell_command("ernie-ft", "embed", "PATH", "-o", path, "--precision", precision, "--overwrite"),
    )
