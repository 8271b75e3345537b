"""From queries to their best matches in an index."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Sequence
from typing import Literal

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_cells import cell_text, text_column
from ernie_vil_ft.formats.index_file import Among
from ernie_vil_ft.formats.index_table import Hit, IndexTable, rows_condition
from ernie_vil_ft.formats.results.index import Match
from ernie_vil_ft.index.filters import conditions_of, is_one_of
from ernie_vil_ft.index.no_match import has_words, is_no_match
from ernie_vil_ft.index.reader import code_columns, describe_entry, shown_path
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, with_names

_MAX_CODE_CHARACTERS = 64
_MAX_ROWS_OF_A_CODE = 1000
_ROWS_A_GROUP = 4
_ROWS_READ_FOR_WORDS = 10


class Search:
    """What to look among and what to return, checked against an index before any query is encoded.

    A text is nearer to any text than to its own picture, so texts and pictures are never ranked together.
    """

    def __init__(
        self,
        model: LoadedModel,
        index: IndexTable,
        top: int,
        among: Among | None,
        where: Sequence[str],
        group_by: str | None,
    ) -> None:
        self._index = index
        self._top = min(int(top), max(1, index.header.rows))
        self._group_by = group_by
        self._has_own_texts = index.header.model_fingerprint == model.fingerprint()
        self._among = self._chosen_among(among, model)
        self._columns = index.header.columns if self._among == "images" else {}
        self._conditions = index.conditions_for(self._among)
        # How many partitions to search was measured among all the pictures, or all the rows.
        self._is_narrowed = bool(where) or (self._among == "texts" and bool(self._conditions))
        self._conditions += conditions_of(where, group_by, self._columns)

    def find(self, query: Vectors, kind: Literal["text", "picture"], text: str = "") -> tuple[list[Hit], bool | None]:
        """The best rows, and whether none of them matches. A `text` that is a product's code finds it first."""
        by_code = self._with_code(query, text)
        hits = self._distinct(by_code)
        while len(hits) < self._top:
            wanted = self._top - len(hits)
            if self._group_by is not None:
                wanted *= _ROWS_A_GROUP
            everywhere = self._is_narrowed or (bool(hits) and self._has_large_groups())
            found = self._index.nearest(query, wanted, [*self._conditions, *self._besides(hits)], everywhere)
            hits = self._distinct([*hits, *found])
            if len(found) < wanted:
                break
        hits = hits[: self._top]
        if by_code:
            return hits, False
        no_match = self._is_no_match(query, hits, kind)
        if no_match and hits and self._columns and text:
            nearest = self._index.nearest(query, _ROWS_READ_FOR_WORDS, self._conditions, self._is_narrowed)
            no_match = not any(has_words(hit.entry, text) for hit in nearest)
        return hits, no_match

    def _chosen_among(self, among: Among | None, model: LoadedModel) -> Among:
        index = self._index
        if among and not index.count(among):
            raise input_error(
                "nothing-to-search-among",
                "--among is {among}, but the index {path} holds no {among}.",
                fix="leave it out.",
                among=among,
                path=index.path,
            )
        if among != "texts" and (index.count("images") or not index.count("texts")):
            return "images"
        if not self._has_own_texts:
            raise input_error(
                "index-texts-outdated",
                "The texts of the index {path} were encoded before {model} was updated.",
                fix="run ernie-ft embed again with this model. Only the texts are encoded anew.",
                path=index.path,
                model=model.name,
            )
        return "texts"

    def _with_code(self, query: Vectors, text: str) -> list[Hit]:
        names = code_columns(tuple(self._columns))
        text = text.strip()
        if not names or not 0 < len(text) <= _MAX_CODE_CHARACTERS:
            return []
        plain = unicodedata.normalize("NFKC", text)
        spellings = dict.fromkeys([text, plain, plain.upper(), plain.lower()])
        has_code = " OR ".join(is_one_of(name, spellings) for name in names)
        entries, vectors = self._index.with_vectors([f"({has_code})", *self._conditions], _MAX_ROWS_OF_A_CODE)
        hits = [Hit(float(vector @ query), entry) for entry, vector in zip(entries, vectors)]
        return sorted(hits, key=lambda hit: (text not in map(cell_text, hit.entry.cells.values()), -hit.score))

    def _has_large_groups(self) -> bool:
        """Leaving out a product leaves the query's partitions well filled. Leaving out a category may not."""
        return self._group_by is not None and self._group_by not in code_columns(tuple(self._columns))

    def _group_of(self, hit: Hit) -> str:
        """A row with no value is a group of its own."""
        if self._group_by is None:
            return ""
        return cell_text(hit.entry.cells.get(self._group_by))

    def _distinct(self, hits: Sequence[Hit]) -> list[Hit]:
        firsts: dict[str | int, Hit] = {}
        for hit in hits:
            firsts.setdefault(self._group_of(hit) or hit.entry.row, hit)
        return list(firsts.values())

    def _besides(self, hits: Sequence[Hit]) -> list[str]:
        """The conditions that leave out these rows and their groups."""
        conditions = []
        if rows := [hit.entry.row for hit in hits if not self._group_of(hit)]:
            conditions.append(f"(NOT {rows_condition(rows)})")
        if groups := list(filter(None, map(self._group_of, hits))):
            name = str(self._group_by)
            conditions.append(f"({text_column(name)} IS NULL OR NOT {is_one_of(name, groups)})")
        return conditions

    def _is_no_match(self, query: Vectors, hits: Sequence[Hit], kind: Literal["text", "picture"]) -> bool | None:
        if not hits:
            return True
        thresholds = self._index.header.thresholds
        if thresholds is None or self._among == "texts" or (kind == "text" and not self._has_own_texts):
            return None
        return is_no_match(thresholds, query, kind, hits[0].score)


def encode_text_queries(model: LoadedModel, texts: Sequence[str], diagnostics: Diagnostics) -> Vectors:
    """A vector for each text."""
    return model.encoder(diagnostics, captions=texts).embed_texts(texts)


def encode_picture_query(
    model: LoadedModel, index: IndexTable, picture: PictureSource, diagnostics: Diagnostics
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


def matches_of(all_hits: Sequence[Sequence[Hit]], relative: bool, diagnostics: Diagnostics) -> list[list[Match]]:
    """Each query's hits as results, with a warning of those whose files are gone."""
    all_matches: list[list[Match]] = []
    files = {}
    for hits in all_hits:
        all_matches.append([{**describe_entry(hit.entry, relative), "score": hit.score} for hit in hits])
        files.update({hit.entry.path: hit.entry for hit in hits if not hit.entry.is_in_table})
    if gone := [shown_path(entry, relative) for path, entry in files.items() if not os.path.exists(path)]:
        diagnostics.warning(
            "indexed-files-gone",
            "These files are gone since they were indexed: {paths}. Run ernie-ft embed again.",
            paths=some(gone),
        )
    return all_matches
