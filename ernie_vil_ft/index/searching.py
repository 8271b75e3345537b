"""From queries to their best matches in an index. Every query is compared with every vector, a chunk at a time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_file import Among, Chunk, Entry, entries_of
from ernie_vil_ft.formats.results.index import Match
from ernie_vil_ft.index.reader import IndexReader, describe_entry
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, with_names

_QUERIES_AT_ONCE = 1024


class Hit(NamedTuple):
    """A row of the index, with its cosine to a query. Few hits are kept to the end, so the entry is read late."""

    score: float
    row: int
    columns: pa.RecordBatch
    offset: int

    def entry(self) -> Entry:
        """Read what the row holds."""
        return entries_of(self.columns.slice(self.offset, 1))[0]


def best_hits(queries: Vectors, chunks: Iterable[Chunk], top: int, among_texts: bool) -> list[list[Hit]]:
    """The `top` texts or pictures for each query, best first. The earlier row wins a tie."""
    best: list[list[Hit]] = [[] for _ in queries]
    for chunk in chunks:
        offsets = np.flatnonzero(chunk.is_text == among_texts)
        if not len(offsets):
            continue
        vectors = chunk.vectors
        if len(offsets) < len(vectors):
            vectors = vectors[offsets]
        for first in range(0, len(queries), _QUERIES_AT_ONCE):
            all_scores = queries[first : first + _QUERIES_AT_ONCE] @ vectors.T
            for hits, scores in zip(best[first : first + _QUERIES_AT_ONCE], all_scores):
                for position in _contenders(scores, hits, top):
                    offset = int(offsets[position])
                    hits.append(Hit(float(scores[position]), chunk.start + offset, chunk.columns, offset))
                hits.sort(key=lambda hit: -hit.score)
                del hits[top:]
    return best


def _contenders(scores: Vectors, hits: list[Hit], top: int) -> list[int]:
    """The positions of the scores that may enter `hits`. After the first chunks there are few, and little to sort."""
    to_beat = -np.inf
    if len(hits) == top:
        to_beat = hits[-1].score
    positions = np.flatnonzero(scores > to_beat)
    order = np.argsort(-scores[positions], kind="stable")
    return positions[order[:top]].tolist()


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


def find_hits(
    model: LoadedModel, index: IndexReader, queries: Vectors, top: int, among: Among | None
) -> list[list[Hit]]:
    """The best rows for each query. With no `among`, they are images and videos if the index has any.

    A text is nearer to any text than to its own picture, so texts and pictures are never ranked together.
    """
    hits = best_hits(queries, index.chunks(), top, among_texts=among == "texts")
    ranks_texts = among == "texts" or not hits[0]
    if ranks_texts and among != "images" and index.header.model_fingerprint != model.fingerprint():
        raise input_error(
            "index-texts-outdated",
            "The texts of the index {path} were encoded before {model} was updated.",
            fix="run ernie-ft embed again with this model. Only the texts are encoded anew.",
            path=index.path,
            model=model.name,
        )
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
