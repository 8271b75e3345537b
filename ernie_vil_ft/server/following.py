"""Loads the model and the index of a server, and loads them again when their files change."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer, Silence
from ernie_vil_ft.files.publish import READY
from ernie_vil_ft.files.snapshot import Snapshot
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.index.model_match import is_model_of, model_for_index, require_model_of
from ernie_vil_ft.index.reader import open_table, stamp_of
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, with_names
from ernie_vil_ft.jobs.encode import run_encode_texts
from ernie_vil_ft.server.batching import BatchingEncoder
from ernie_vil_ft.server.service import Served, Service

_PICTURES_TO_WARM_UP_ON = 32
_SECONDS_BETWEEN_LOOKS = 0.2


def _warmed_up(model: LoadedModel, index: IndexTable | None, diagnostics: Diagnostics) -> LoadedModel:
    """Load and run both towers, so that a broken model fails now and the first request is quick.

    The model's warnings are passed on here. Those of a request go into its response, and are not printed.
    """
    pictures: list[PictureSource] = []
    if index and model.options.precision == "int8":
        # An int8 tower is checked on the first pictures that it meets.
        entries = index.entries(index.conditions_for("images"), _PICTURES_TO_WARM_UP_ON)
        pictures += [Path(entry.path) for entry in entries]
    pictures.append(Image.new("RGB", (8, 8)))
    list(MediaReader(model, diagnostics).embed(with_names(pictures), message("progress-encoding", "Encoding").text))
    if model.description.classes:
        model.classifier(model.description.classes, None, diagnostics)
    shared = model.shared(BatchingEncoder, Silence())
    if model.description.encodes_text:
        run_encode_texts(shared, "a")
    return shared


class Follower:
    """Loads the model and the index again when their files change. Until a new pair works, the old one answers."""

    def __init__(self, model: str | None, index: Path | None, device: str | None, observer: Observer) -> None:
        self._model_name = model
        self._index_path = index
        self._device = device
        self._observer = observer
        self._index: IndexTable | None = None
        self._index_stamp: object = None
        # The last model that was found on disk. It may be waiting for its index.
        self._model: LoadedModel | None = None
        self._served_model: LoadedModel | None = None

    def find(self) -> tuple[LoadedModel, IndexTable | None]:
        """What is on disk now. No weights are loaded yet."""
        if self._index_path and (self._index is None or stamp_of(self._index_path) != self._index_stamp):
            self._index_stamp = stamp_of(self._index_path)
            self._index = open_table(self._index_path)
        header = self._index.header if self._index else None
        found = model_for_index(header, self._model_name, self._device, self._observer)
        if self._model is None or not _is_same(found, self._model):
            self._model = found
        return self._model, self._index

    def load(self, earlier: Served | None, diagnostics: Diagnostics) -> Served:
        """The pair to answer from."""
        model, index = self.find()
        if index and earlier and not is_model_of(index.header, model) and is_model_of(index.header, earlier.model):
            self._warn_of_new_model(model)
            return Served(earlier.model, index)
        if index:
            require_model_of(index.path, index.header, model)
        if earlier and model is self._served_model:
            return Served(earlier.model, index)
        served = Served(_warmed_up(model, index, diagnostics), index)
        self._served_model = model
        return served

    @contextmanager
    def following(self, service: Service) -> Iterator[None]:
        """Keep `service` up to date for the length of the block."""
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=(service, stop), name="ernie-ft-follower", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _follow(self, service: Service, stop: threading.Event) -> None:
        tried = (self._index_stamp, self._model_snapshot(as_read=True))
        model_before = service.latest.model
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                stamps = (self._index_path and stamp_of(self._index_path), self._model_snapshot())
                if stamps == tried or (stamps[1] and (stamps[1].folder / READY).exists()):
                    continue
                tried = stamps
                service.switch_to(self.load(service.latest, Diagnostics()))
            except Exception as error:  # noqa: BLE001  Whatever lies on disk, the server goes on.
                cause = error.problems[0].what if isinstance(error, InputError) else repr(error)
                self._observer.warn(
                    message(
                        "server-keeps-old",
                        "The files have changed, and what was loaded before is still served. {cause}",
                        cause=cause,
                    )
                )
            if service.latest.model is not model_before:
                model_before = service.latest.model
                gc.collect()  # An old model is in cycles, and holds its weights.

    def _model_snapshot(self, as_read: bool = False) -> Snapshot | None:
        files = self._model.description.files if self._model else None
        if not files:
            return None
        return files.snapshot if as_read else Snapshot.of(files.snapshot.folder, files.snapshot.stamps)

    def _warn_of_new_model(self, model: LoadedModel) -> None:
        self._observer.warn(
            message(
                "server-waits-for-index",
                "{model} has changed. The old model is served until the index is built anew, with embed --overwrite.",
                model=model.name,
            )
        )


def _is_same(one: LoadedModel, other: LoadedModel) -> bool:
    files, other_files = one.description.files, other.description.files
    if files and other_files and files.snapshot != other_files.snapshot:
        return False
    return (one.description.lasting_name, one.options) == (other.description.lasting_name, other.options)
