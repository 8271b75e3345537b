"""From queries to their best matches in an index."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_file import Among
from ernie_vil_ft.formats.results.index import Match
from ernie_vil_ft.index.ranking import Hit, best_hits
from ernie_vil_ft.index.reader import IndexReader, describe_entry
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, with_names


def encode_text_queries(model: LoadedModel, texts: Sequence[str], diagnostics: Diagnostics) -> Vectors:
    """A vector for each text."""
    return model.encoder(diagnostics, captions=texts).embed_texts(texts)


def encode_picture_query(
    model: LoadedModel, index: IndexReader, picture: PictureSource, diagnostics: Diagnostics
) -> Vectors:
    """The vector of an image or a video, as a batch of one."""
    vectors = MediaReader(model, diagnostics).embed_all(with_names([picture]))
    precision = model.encoder(diagnostics).precision
    if precision != index.header.precision:
        diagnostics.warning(
            "query-of-other-precision",
            "The index holds {stored} vectors and the query is encoded in {precision}, so the scores are a little off.",
            stored=index.header.precision,
            precision=precision,
        )
    return vectors


def find_hits(index: IndexReader, queries: Vectors, top: int, among: Among | None) -> list[list[Hit]]:
    """The best rows for each query. With no `among`, they are images and videos if the index has any.

    A text is nearer to any text than to its own picture, so texts and pictures are never ranked together.
    """
    hits = best_hits(queries, index.chunks(), top, among_texts=among == "texts")
    if hits[0]:
        return hits
    if among is None:
        return best_hits(queries, index.chunks(), top, among_texts=True)
    raise input_error(
        "nothing-to-search-among",
        "--among is {among}, but the index {path} holds no {among}.",
        fix="leave it out.",
        among=among,
        path=index.path,
    )


def matches_of(all_hits: Sequence[Sequence[Hit]], diagnostics: Diagnostics) -> list[list[Match]]:
    """Each query's hits as results, with a warning of those whose files are gone."""
    all_matches = []
    paths: dict[str, None] = {}
    for hits in all_hits:
        matches: list[Match] = []
        for hit in hits:
            entry = hit.entry()
            paths[entry.path] = None
            matches.append({**describe_entry(entry, hit.row), "score": hit.score})
        all_matches.append(matches)
    if gone := [path for path in paths if not os.path.exists(path)]:
        diagnostics.warning(
            "indexed-files-gone",
            "These files are gone since they were indexed: {paths}. Run ernie-ft embed again.",
            paths=some(gone),
        )
    return all_matches
