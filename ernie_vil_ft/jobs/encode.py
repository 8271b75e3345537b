"""The jobs of `encode_images` and `encode_texts`: one vector for each input, in order, or an error."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.paths import require_no_table
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import Picture, picture_sources
from ernie_vil_ft.inference.reader import MediaReader, with_names


def run_encode_images(model: LoadedModel, pictures: Picture | Iterable[Picture]) -> Vectors:
    """A unit vector for each picture. None is skipped, since the rows would then not line up with the inputs."""
    diagnostics = Diagnostics()
    sources = picture_sources(pictures, diagnostics)
    for source in sources:
        if isinstance(source, Path) and source.is_dir():
            diagnostics.error(
                "picture-is-a-folder",
                "{path} is a folder, and encode_images gives one vector for each input.",
                fix="pass the files in it, or use embed.",
                path=source,
            )
    diagnostics.raise_problems()

    return MediaReader(model, diagnostics).embed_all(with_names(sources))


def run_encode_texts(model: LoadedModel, texts: str | Iterable[str]) -> Vectors:
    """A unit vector for each text."""
    diagnostics = Diagnostics()
    listed = list_texts(texts, diagnostics)
    diagnostics.raise_problems()
    return model.encoder(diagnostics, captions=listed).embed_texts(listed)


def list_texts(texts: object, diagnostics: Diagnostics) -> list[str]:
    """One text or several, as a list. Whatever is not a str becomes a problem."""
    require_no_table(texts)
    if isinstance(texts, (str, bytes)) or not isinstance(texts, Iterable):
        texts = [texts]
    listed = []
    for index, text in enumerate(texts):
        if isinstance(text, str):
            listed.append(text)
        else:
            diagnostics.error(
                "text-of-wrong-type",
                "The text at index {index} is of type {type}.",
                fix="pass a str.",
                index=index,
                type=type(text).__name__,
            )
    return listed
