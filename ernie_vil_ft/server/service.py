"""The model and the index that a server answers from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.index.reader import LoadedIndex
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, with_names
from ernie_vil_ft.jobs.encode import run_encode_texts
from ernie_vil_ft.server.batching import BatchingEncoder
from ernie_vil_ft.server.limits import Limits

_PICTURES_TO_WARM_UP_ON = 32


@dataclass(frozen=True)
class Service:
    """Routes pass these to the same jobs that the commands and the Python API call."""

    model: LoadedModel
    index: LoadedIndex | None
    limits: Limits

    @property
    def model_name(self) -> str:
        """The model's name without the folders above it, which are not the clients' business."""
        return Path(self.model.description.lasting_name).name

    @property
    def private_paths(self) -> tuple[str, ...]:
        """Where the model and the index are, in each spelling that a message may use."""
        description = self.model.description
        paths = {description.name, str(Path(description.name)), description.lasting_name}
        if self.index:
            paths.add(str(self.index.path))
        with_folders = [path for path in paths if len(Path(path).parts) > 1]
        return tuple(sorted(with_folders, key=len, reverse=True))

    @property
    def encodes_text(self) -> bool:
        """False for an export of the image tower alone."""
        return self.model.description.export is None or "text" in self.model.description.export.towers

    @classmethod
    def warmed_up(
        cls, model: LoadedModel, index: LoadedIndex | None, limits: Limits, diagnostics: Diagnostics
    ) -> Service:
        """Load and run both towers, so that a broken model fails now and the first request is quick.

        The model's warnings are passed on here. Those of a request go into its response, and are not printed.
        """
        pictures: list[PictureSource] = []
        if index and model.options.precision == "int8":
            # An int8 tower is checked on the first pictures that it meets.
            rows = index.rows("images", 0, index.count("images"))
            pictures += [Path(index.entry(row).path) for row in evenly_spaced(rows, _PICTURES_TO_WARM_UP_ON)]
        pictures.append(Image.new("RGB", (8, 8)))
        list(MediaReader(model, diagnostics).embed(with_names(pictures), message("progress-encoding", "Encoding").text))
        if model.description.classes:
            model.classifier(model.description.classes, None, diagnostics)
        service = cls(model.shared(BatchingEncoder, Silence()), index, limits)
        if service.encodes_text:
            run_encode_texts(service.model, "a")
        return service
