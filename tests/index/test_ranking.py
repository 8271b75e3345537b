import numpy as np
import pytest

from ernie_vil_ft.formats.index_file import Chunk
from ernie_vil_ft.index import searching


@pytest.mark.parametrize("top", [1, 7, 500])
@pytest.mark.parametrize("among_texts", [False, True])
def test_ranking_in_chunks_equals_one_stable_sort(top, among_texts, monkeypatch):
    monkeypatch.setattr(searching, "_QUERIES_AT_ONCE", 2)
    random = np.random.default_rng(0)
    # Small integers give exact scores, and many ties.
    vectors = random.integers(-2, 3, (200, 4)).astype(np.float32)
    queries = random.integers(-2, 3, (5, 4)).astype(np.float32)
    is_text = np.concatenate([np.zeros(64, bool), random.random(136) < 0.5])
    chunks = [
        Chunk(start, None, vectors[start : start + 32], is_text[start : start + 32]) for start in range(0, 200, 32)
    ]

    rows = np.flatnonzero(is_text == among_texts)
    for query, hits in zip(queries, searching.best_hits(queries, chunks, top, among_texts)):
        expected = rows[np.argsort(-(vectors[rows] @ query), kind="stable")[:top]]
        assert [(hit.row, hit.score) for hit in hits] == [(row, vectors[row] @ query) for row in expected]
