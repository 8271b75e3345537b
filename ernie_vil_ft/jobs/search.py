"""The job of `search`: the rows of an index that are nearest to a text, a picture or each of many texts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.outputs import require_output_file
from ernie_vil_ft.formats.index_file import Among
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.formats.result_tables import write_matches
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.index import QueryMatches, SearchManyResult, SearchResult
from ernie_vil_ft.index.model_match import model_for_index, require_model_of
from ernie_vil_ft.index.previews import page_previews
from ernie_vil_ft.index.reader import find_row, open_table, shown_path
from ernie_vil_ft.index.searching import Search, encode_picture_query, encode_text_queries, matches_of
from ernie_vil_ft.index.text_rows import read_text_file
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import Picture, PictureSource, check_top, picture_source
from ernie_vil_ft.inference.reader import with_names
from ernie_vil_ft.jobs.encode import list_texts
from ernie_vil_ft.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES, kind_of
from ernie_vil_ft.report.pages import write_page


@dataclass(frozen=True)
class SearchOptions:
    """What to return, and the files to write it to. `encoding` is that of a file of queries.

    With `relative_paths`, a result tells nothing of where the files are.
    """

    top: int = 10
    among: Among | None = None
    where: Sequence[str] = ()
    group_by: str | None = None
    relative_paths: bool = False
    html: Path | None = None
    csv: Path | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Query:
    """One of a text, a picture, the key or number of a row, and a file of texts."""

    text: str | None = None
    image: Picture | None = None
    row: str | int | None = None
    file: Path | None = None


def run_search(
    index: Path, query: Query, options: SearchOptions, model: str | None, device: str | None, observer: Observer
) -> SearchResult | SearchManyResult:
    """Open the index and its model, and search once. With no `model`, it is the one that made the index."""
    diagnostics = Diagnostics()
    query = _as_meant(query, diagnostics)
    _check(query, options, diagnostics)
    inputs = [path for path in (query.image, query.file) if isinstance(path, Path)]
    with diagnostics.collecting():
        reader = open_table(index)
        inputs.append(reader.path)
        loaded = model_for_index(reader.header, model, device, observer)
    for flag, path in (("--html", options.html), ("--csv", options.csv)):
        with diagnostics.collecting():
            if path:
                require_output_file(path, flag, inputs)
    diagnostics.raise_problems()

    require_model_of(reader.path, reader.header, loaded)
    if query.file:
        return _search_file(loaded, reader, query.file, options)
    return search_once(loaded, reader, query, options)


def require_no_picture_name(text: object) -> None:
    """Raise InputError for a text that names a picture. It is not opened: a program may pass on what strangers type."""
    if isinstance(text, str) and _has_media_suffix(text):
        raise input_error(
            "query-names-a-picture",
            'The query "{text}" is the name of a picture, and would be searched for as a text.',
            fix="pass it as image=. To search for the name itself, use search_many.",
            text=shortened(text),
        )


def _as_meant(query: Query, diagnostics: Diagnostics) -> Query:
    """The query of a command line, where a file's name in the place of the text means that file."""
    if query.text is None or query.image or query.file:
        return query
    path = Path(os.path.expanduser(query.text))
    is_file = os.path.isfile(path)
    if _has_media_suffix(query.text) or (is_file and path.suffix and kind_of(path)):
        return Query(image=path)
    if is_file and path.suffix:
        diagnostics.error(
            "query-names-a-file",
            "The query {path} is a file, and its name would be searched for as a text.",
            fix="pass it as --queries, to search for each text in it.",
            path=path,
        )
    return query


def _has_media_suffix(text: str) -> bool:
    suffix = os.path.splitext(text)[1].lower()
    return suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES


def search_once(model: LoadedModel, index: IndexTable, query: Query, options: SearchOptions) -> SearchResult:
    """Search an open index, which `model` must have made, by a text, a picture or one of its rows."""
    diagnostics = Diagnostics()
    picture = _check(query, options, diagnostics)
    diagnostics.raise_problems()

    search = _search_of(model, index, options)
    name = query.text
    kind: Literal["text", "picture"] = "picture"
    if query.text is not None:
        (vector,) = encode_text_queries(model, [query.text], diagnostics)
        kind = "text"
    elif picture is not None:
        (vector,) = encode_picture_query(model, index, picture, diagnostics)
        ((name, _),) = with_names([picture])
    else:
        assert query.row is not None
        entry, vector = find_row(index, query.row)
        name = entry.text or shown_path(entry, options.relative_paths)
        kind = "text" if entry.is_text else "picture"

    hits, no_match = search.find(vector, kind, query.text or "")
    (matches,) = matches_of([hits], options.relative_paths, diagnostics)
    diagnostics.report_warnings(model.observer.warn)
    if options.html:
        previews = page_previews([hit.entry for hit in hits])
        cards = [{**match, **preview} for match, preview in zip(matches, previews)]
        write_page(options.html, "--html", "search.html", query=name, no_match=no_match, results=cards)
    if options.csv:
        write_matches(options.csv, [QueryMatches(id="1", query=str(name), no_match=no_match, results=matches)])
    return {"query": name, "no_match": no_match, "results": matches, **warned(diagnostics.warnings)}


def _search_of(model: LoadedModel, index: IndexTable, options: SearchOptions) -> Search:
    return Search(model, index, options.top, options.among, options.where, options.group_by)


def search_many(
    model: LoadedModel, index: IndexTable, texts: Iterable[str], options: SearchOptions
) -> SearchManyResult:
    """Search an open index by each of several texts."""
    diagnostics = Diagnostics()
    listed = list_texts(texts, diagnostics)
    for position, text in enumerate(listed):
        if not text.strip():
            diagnostics.error("query-empty", "The text at index {index} is empty.", fix="leave it out.", index=position)
    _check_options(options, diagnostics)
    diagnostics.raise_problems()
    ids = [str(number) for number in range(1, len(listed) + 1)]
    return _search_texts(model, index, ids, listed, options, diagnostics)


def _search_file(model: LoadedModel, index: IndexTable, path: Path, options: SearchOptions) -> SearchManyResult:
    diagnostics = Diagnostics()
    file = read_text_file(path, options.encoding, diagnostics)
    ids = [entry.id for entry in file.entries]
    texts = [str(entry.text) for entry in file.entries]
    result = _search_texts(model, index, ids, texts, options, diagnostics)
    result["skipped"] = file.skipped
    if options.csv:
        write_matches(options.csv, result["queries"])
    return result


def _search_texts(
    model: LoadedModel,
    index: IndexTable,
    ids: Sequence[str],
    texts: Sequence[str],
    options: SearchOptions,
    diagnostics: Diagnostics,
) -> SearchManyResult:
    search = _search_of(model, index, options)
    queries = []
    if texts:
        vectors = encode_text_queries(model, texts, diagnostics)
        found = [search.find(vector, "text", text) for vector, text in zip(vectors, texts)]
        all_matches = matches_of([hits for hits, _ in found], options.relative_paths, diagnostics)
        for query_id, text, (_, no_match), matches in zip(ids, texts, found, all_matches):
            queries.append(QueryMatches(id=query_id, query=text, no_match=no_match, results=matches))
    diagnostics.report_warnings(model.observer.warn)
    return {"queries": queries, "skipped": [], **warned(diagnostics.warnings)}


def _check(query: Query, options: SearchOptions, diagnostics: Diagnostics) -> PictureSource | None:
    """Add the problems of a search, and return the source of its picture, if it has one."""
    given = [part for part in (query.text, query.image, query.row, query.file) if part is not None]
    is_blank = isinstance(query.text, str) and not query.text.strip()
    if len(given) > 1:
        diagnostics.error(
            "several-queries",
            "There is more than one query.",
            fix="give one of a text, --image FILE and --queries FILE.",
        )
    elif is_blank or not given:
        diagnostics.error(
            "no-query", "No query is given.", fix='give one: a text such as "红色的苹果", or --image FILE.'
        )
    if query.text is not None and not isinstance(query.text, str):
        diagnostics.error(
            "query-of-wrong-type",
            "The query is of type {type}.",
            fix="pass a str, or a picture as image=, or use search_many for several texts.",
            type=type(query.text).__name__,
        )
    if query.file and options.html:
        diagnostics.error(
            "html-of-many-queries",
            "--html shows one query, and --queries gives many.",
            fix="leave out --html. --csv writes the matches of all of them.",
        )
    _check_options(options, diagnostics)
    with diagnostics.collecting():
        if query.image is not None:
            return _checked_picture(query.image, diagnostics)
    return None


def _checked_picture(image: Picture, diagnostics: Diagnostics) -> PictureSource:
    picture = picture_source(image)
    if isinstance(picture, Path) and not picture.is_file():
        diagnostics.error(
            "query-image-not-found",
            "--image {path} is not a file (looked for {absolute}).",
            fix="name an image or a video.",
            path=picture,
            absolute=picture.absolute(),
        )
    return picture


def _check_options(options: SearchOptions, diagnostics: Diagnostics) -> None:
    check_top(options.top, diagnostics)
    names = [*options.where, "" if options.group_by is None else options.group_by]
    if not all(isinstance(name, str) for name in names):
        diagnostics.error(
            "filter-of-wrong-type",
            "A filter or the column to group by is not a text.",
            fix='pass them as in where=["price<=10"], group_by="sku".',
        )
    if options.among not in (None, *get_args(Among)):
        diagnostics.error(
            "among-unknown", "--among {among!r} is not a choice.", fix="use images or texts.", among=options.among
        )
