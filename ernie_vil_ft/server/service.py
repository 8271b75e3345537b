"""The model and the index that a server answers from."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.server.limits import Limits


@dataclass(frozen=True)
class Served:
    """A model that is ready to answer, and an index that fits it."""

    model: LoadedModel
    index: IndexTable | None


_OF_THIS_REQUEST: ContextVar[Served] = ContextVar("served")


class Service:
    """Routes pass `model` and `index` to the same jobs that the commands and the Python API call."""

    def __init__(self, served: Served, limits: Limits) -> None:
        self.limits = limits
        # Where the models and the index are, in each spelling that a message may use. The gate holds this list.
        self.private_paths: list[str] = []
        self.switch_to(served)

    def switch_to(self, served: Served) -> None:
        """Answer later requests from `served`."""
        description = served.model.description
        paths = {*self.private_paths, description.name, str(Path(description.name)), description.lasting_name}
        if served.index:
            paths.update([str(served.index.path), served.index.header.model])
        with_folders = [path for path in paths if len(Path(path).parts) > 1]
        self.private_paths[:] = sorted(with_folders, key=len, reverse=True)
        self.latest = served

    async def begin_request(self) -> None:
        """Keep this request with one model and one index, whatever is loaded meanwhile."""
        _OF_THIS_REQUEST.set(self.latest)

    @property
    def model(self) -> LoadedModel:
        """The model."""
        return _OF_THIS_REQUEST.get(self.latest).model

    @property
    def index(self) -> IndexTable | None:
        """The index, if one is served."""
        return _OF_THIS_REQUEST.get(self.latest).index

    @property
    def model_name(self) -> str:
        """The model's name without the folders above it, which are not the clients' business."""
        return Path(self.model.description.lasting_name).name

    @property
    def encodes_text(self) -> bool:
        """False for an export of the image tower alone."""
        return self.model.description.encodes_text
