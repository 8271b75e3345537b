"""The object that `open_index` returns."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ernie_vil_ft.api.model import Model
from ernie_vil_ft.core.messages import plain
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.paths import PathLike, path_of
from ernie_vil_ft.formats.index_file import Among
from ernie_vil_ft.formats.results.index import SearchManyResult, SearchResult
from ernie_vil_ft.index.model_match import model_for_index, require_model_of
from ernie_vil_ft.index.reader import LoadedIndex
from ernie_vil_ft.inference.pictures import Picture
from ernie_vil_ft.jobs.search import Query, SearchOptions, search_many, search_once


class Index:
    """An index in memory, as it was when it was opened, with its model. Safe to call from several threads."""

    def __init__(self, path: PathLike, model: Model | PathLike | None, device: str | None, observer: Observer) -> None:
        self._index = LoadedIndex(path_of(path))
        if isinstance(model, Model):
            self._model = model._model
        else:
            name = None if model is None else os.fspath(model)
            self._model = model_for_index(self._index.header, name, device, observer)
        require_model_of(self._index.path, self._index.header, self._model)

    def __repr__(self) -> str:
        return f"Index({str(self._index.path)!r})"

    def __len__(self) -> int:
        return self._index.header.rows

    def search(
        self,
        text: str | None = None,
        top: int = 10,
        *,
        image: Picture | None = None,
        like: int | None = None,
        among: Among | None = None,
    ) -> SearchResult:
        """Return the `top` matches, as `ernie-ft search --json` prints them.

        The query is a `text`, an `image` of any kind that `Model` takes, or, as `like`, the `row` of an earlier result.
        `among` is "images" or "texts": by default images, if the index has any.
        """
        query = Query(text=text, image=image, row=like)
        return plain(search_once(self._model, self._index, query, SearchOptions(top=top, among=among)))

    def search_many(self, texts: Iterable[str], top: int = 10, *, among: Among | None = None) -> SearchManyResult:
        """Return the `top` matches of each text, as `ernie-ft search --queries FILE --json` prints them."""
        return plain(search_many(self._model, self._index, texts, SearchOptions(top=top, among=among)))
