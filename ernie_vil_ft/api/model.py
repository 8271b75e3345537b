"""The objects that `load` and `open_index` return."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from typing import cast

from typing_extensions import Unpack

from ernie_vil_ft.core.messages import plain
from ernie_vil_ft.core.names import ExportFormat, ExportTowers, Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.paths import PathLike, Tabular, names_of, optional_path, path_of, paths_of
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_file import Among
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.formats.results.export import ExportResult
from ernie_vil_ft.formats.results.index import EmbedResult, SearchManyResult, SearchResult
from ernie_vil_ft.formats.results.predictions import PredictResult
from ernie_vil_ft.formats.results.scores import EvaluationResult
from ernie_vil_ft.formats.results.training import UpdateResult
from ernie_vil_ft.index.model_match import is_model_of, model_for_index, require_model_of
from ernie_vil_ft.index.reader import open_table, stamp_of
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import Picture
from ernie_vil_ft.jobs.encode import run_encode_images, run_encode_texts
from ernie_vil_ft.jobs.predict import PredictOptions, run_predict
from ernie_vil_ft.jobs.search import Query, SearchOptions, require_no_picture_name, search_many, search_once
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET, DEFAULT_INDEX, DEFAULT_UPDATE
from ernie_vil_ft.settings.keywords import ReadingKeywords
from ernie_vil_ft.tables.in_memory import path_or_tables, tables_in


class Model:
    """A checked model folder or export. Its weights load at first use. Safe to call from several threads.

    A picture is a path, the bytes of a file, a file opened with "rb", a PIL image or a uint8 RGB array.
    """

    def __init__(self, model: LoadedModel) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"Model({self._model.name!r})"

    @property
    def classes(self) -> list[str]:
        """The labels of the classes that it was trained on."""
        return [image_class.label for image_class in self._model.description.classes]

    def encode_images(self, images: Picture | Iterable[Picture]) -> Vectors:
        """Return a float32 array with a unit row for each picture, in order. A path may name a video too."""
        return run_encode_images(self._model, images)

    def encode_texts(self, texts: str | Iterable[str]) -> Vectors:
        """Return a float32 array with a unit row for each text, in order."""
        return run_encode_texts(self._model, texts)

    def predict(
        self,
        paths: Picture | Iterable[Picture],
        labels: str | Sequence[str] | None = None,
        top: int = 5,
        *,
        min_precision: float | None = None,
        sort_into: PathLike | None = None,
    ) -> PredictResult:
        """Return the `top` classes for pictures, videos and folders, as `ernie-ft predict --json` prints them.

        `labels` are the classes to choose among: by default, the trained ones. With `min_precision`, each prediction
        says whether it is `accepted`. `sort_into` copies the files into class folders.
        """
        options = PredictOptions(
            labels=labels, top=top, min_precision=min_precision, sort_into=optional_path(sort_into)
        )
        return plain(run_predict(self._model, paths, options))

    def evaluate(
        self,
        data: PathLike | Tabular = DEFAULT_DATASET,
        split: str | None = None,
        baseline: PathLike | Iterable[PathLike] | None = None,
        *,
        gallery: PathLike | Iterable[PathLike] = (),
        report: PathLike | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> EvaluationResult:
        """Return the scores on a dataset's split, by default valid, as `ernie-ft eval --json` prints them.

        `data` may also be whatever `convert` takes. All of it is then evaluated, and `reading` says how to read it.
        """
        from ernie_vil_ft.jobs.evaluate import EvaluateOptions, run_evaluate

        options = EvaluateOptions(
            data=path_or_tables(data),
            split=split,
            baselines=[] if baseline is None else names_of(baseline),
            gallery=paths_of(gallery),
            report=optional_path(report),
            reading={name: value for name, value in reading.items() if value is not None},
            device=self._model.options.device,
        )
        return plain(run_evaluate(self._model, options, self._model.observer))

    def update(
        self,
        source: PathLike | Tabular | None = None,
        output: PathLike = DEFAULT_UPDATE,
        *,
        remove: str | Iterable[str] = (),
        **reading: Unpack[ReadingKeywords],
    ) -> UpdateResult:
        """Write a model with the classes and photos of `source` added, and without the classes in `remove`.

        `source` is whatever `convert` takes, and `reading` says how to read it. This model stays as it is.
        """
        from ernie_vil_ft.jobs.update import run_update

        labels = [remove] if isinstance(remove, str) else list(remove)
        given = {name: value for name, value in reading.items() if value is not None}
        photos = None if source is None else path_or_tables(source)
        return plain(run_update(self._model, photos, labels, path_of(output), given))

    def embed(
        self,
        paths: PathLike | Iterable[PathLike] | Tabular,
        output: PathLike = DEFAULT_INDEX,
        *,
        overwrite: bool = False,
        prune: bool = False,
        among: Among | None = None,
        image_column: str | None = None,
        image_dir: PathLike | None = None,
        encoding: str | None = None,
    ) -> EmbedResult:
        """Bring the index at `output` up to date with images, videos, folders and tables, as `ernie-ft embed` does.

        The pictures of a pandas DataFrame or a `datasets.Dataset` are added, each with the other cells of its row.
        """
        from ernie_vil_ft.jobs.embed import EmbedOptions, run_embed

        options = EmbedOptions(
            overwrite=overwrite,
            prune=prune,
            among=among,
            image_column=image_column,
            image_dir=optional_path(image_dir),
            encoding=encoding,
        )
        sources = tables_in(paths) or paths_of(cast(Iterable[PathLike], paths))
        return plain(run_embed(self._model, sources, path_of(output), options))

    def export(
        self,
        output: PathLike = "./export",
        format: ExportFormat | None = None,
        *,
        precision: Precision = "float32",
        towers: ExportTowers = "both",
        data: PathLike | None = None,
    ) -> ExportResult:
        """Write the towers for Paddle Inference or ONNX Runtime, or a stock model, as `ernie-ft export` does."""
        from ernie_vil_ft.jobs.export import run_export

        return plain(
            run_export(
                self._model, path_of(output), format, precision=precision, towers=towers, data=optional_path(data)
            )
        )


class Index:
    """An index with its model. Each call sees what `embed` last wrote. Safe to call from several threads."""

    def __init__(self, path: PathLike, model: Model | PathLike | None, device: str | None, observer: Observer) -> None:
        self._path = path_of(path)
        self._given_model = model
        self._device = device
        self._observer = observer
        self._lock = threading.Lock()
        self._stamp = stamp_of(self._path)
        self._index = open_table(self._path)
        self._model = self._model_of(self._index)
        self._path = self._index.path

    def __repr__(self) -> str:
        return f"Index({str(self._path)!r})"

    def __len__(self) -> int:
        return self._current()[1].header.rows

    def search(
        self,
        text: str | None = None,
        top: int = 10,
        *,
        image: Picture | None = None,
        like: str | int | None = None,
        among: Among | None = None,
        where: str | Sequence[str] = (),
        group_by: str | None = None,
    ) -> SearchResult:
        """Return the `top` matches, as `ernie-ft search --json` prints them.

        The query is a `text`, an `image` of any kind that `Model` takes, or, as `like`, the `key` of an earlier result.
        `among` is "images" or "texts": by default images, if the index has any. `where` has filters on a catalog's
        columns, such as "price<=10", and `group_by` names a column of whose values each gives one result.
        """
        require_no_picture_name(text)
        query = Query(text=text, image=image, row=like)
        return plain(search_once(*self._current(), query, _search_options(top, among, where, group_by)))

    def search_many(
        self,
        texts: Iterable[str],
        top: int = 10,
        *,
        among: Among | None = None,
        where: str | Sequence[str] = (),
        group_by: str | None = None,
    ) -> SearchManyResult:
        """Return the `top` matches of each text, as `ernie-ft search --queries FILE --json` prints them."""
        return plain(search_many(*self._current(), texts, _search_options(top, among, where, group_by)))

    def _current(self) -> tuple[LoadedModel, IndexTable]:
        with self._lock:
            stamp = stamp_of(self._path)
            if stamp != self._stamp:
                index = open_table(self._path)
                if not is_model_of(index.header, self._model):
                    self._model = self._model_of(index)
                self._index = index
                self._stamp = stamp
            return self._model, self._index

    def _model_of(self, index: IndexTable) -> LoadedModel:
        if isinstance(self._given_model, Model):
            model = self._given_model._model
        else:
            name = None if self._given_model is None else os.fspath(self._given_model)
            model = model_for_index(index.header, name, self._device, self._observer)
        require_model_of(index.path, index.header, model)
        return model


def _search_options(top: int, among: Among | None, where: str | Sequence[str], group_by: str | None) -> SearchOptions:
    filters = [where] if isinstance(where, str) else list(where or ())
    return SearchOptions(top=top, among=among, where=filters, group_by=group_by)
