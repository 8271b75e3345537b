"""Approximate search and the thresholds of no_match, on vectors whose right answers are known."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.formats.index_file import Entry, Header
from ernie_vil_ft.formats.index_table import DraftTable
from ernie_vil_ft.index import calibration
from ernie_vil_ft.index.samples import UNRELATED, last_word
from ernie_vil_ft.index.searching import Search

WIDTH = 32
KINDS = ["coat", "boot", "scarf", "glove", "skirt", "hat"]
CENTRES = l2_normalize(np.random.default_rng(0).standard_normal((len(KINDS), WIDTH), np.float32))


class Words:
    """A model that puts a text near the kind that it ends in, if it `knows_words`, and any other anywhere."""

    observer = Silence()
    description = SimpleNamespace(encodes_text=True, classes=())

    def __init__(self, knows_words=True):
        self.knows_words = knows_words

    def fingerprint(self):
        return "words"

    def encoder(self, diagnostics):
        return self

    def embed_texts(self, texts):
        vectors = np.stack([np.random.default_rng(list(text.encode())).standard_normal(WIDTH) for text in texts])
        for vector, text in zip(vectors, texts):
            if self.knows_words and text.split()[-1] in KINDS:
                vector += 10 * CENTRES[KINDS.index(text.split()[-1])]
        return l2_normalize(vectors.astype(np.float32))


class TwoLanguages(Words):
    """As in a real multilingual model, a Chinese text lies near its translation, and near all other Chinese."""

    def embed_texts(self, texts):
        vectors = super().embed_texts([text.replace("的", " ") for text in texts])
        vectors[[not text.isascii() for text in texts], 0] += 1
        return l2_normalize(vectors)


def add_products(table, count, model, diagnostics=None):
    rows = range(table.header.rows, table.header.rows + count)
    titles = [f"{row} {KINDS[row % len(KINDS)]}" for row in rows]
    vectors = Words().embed_texts([f"photo of {title}" for title in titles])
    entries = [
        Entry(f"{row}.png", "image", "", digest=str(row), table="t", key=str(row), row=row)._replace(
            fields=json.dumps(
                {"sku": f"A{row}", "title": title, "price": row % 100, "brand": "Acme男装店", "kind": title.split()[1]}
            )
        )
        for row, title in zip(rows, titles)
    ]
    table.change([], entries, vectors)
    calibration.calibrate(table, model, None, diagnostics or Diagnostics())
    return vectors


def empty_table(folder=Path()):
    return DraftTable.empty(folder / "index.arrow", Header("words", "words", WIDTH, 0))


def find(table, text, where=(), model=None):
    model = model or Words()
    return Search(model, table, 10, None, where, None).find(model.embed_texts([text])[0], "text", text)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    table = empty_table(tmp_path_factory.mktemp("large"))
    return table, add_products(table, calibration.APPROXIMATE_FROM, Words())


@pytest.mark.parametrize(("max_price", "least"), [(100, 0.97), (30, 0.97), (1, 1)])
def test_approximate_search_finds_what_numpy_finds(large, max_price, least):
    table, vectors = large
    assert 0 < table.header.approximation.probes < table.header.approximation.partitions
    recalls = []
    for text in [f"new {number} {kind}" for number in range(3) for kind in KINDS]:
        scores = np.where(np.arange(len(vectors)) % 100 < max_price, vectors @ Words().embed_texts([text])[0], -1)
        hits, _ = find(table, text, [f"price<{max_price}"])
        assert [hit.score for hit in hits] == pytest.approx([scores[hit.entry.row] for hit in hits], abs=1e-5)
        recalls.append(np.isin(np.argsort(-scores)[:10], [hit.entry.row for hit in hits]).mean())
    assert np.mean(recalls) >= least


def test_a_filter_that_keeps_only_what_is_far_from_the_query_finds_the_best_of_it(large):
    table, vectors = large
    scores = np.where(np.arange(len(vectors)) % len(KINDS) == 0, vectors @ Words().embed_texts(["hat"])[0], -1)
    hits, _ = find(table, "hat", ["kind=coat"])
    assert [hit.entry.row for hit in hits] == np.argsort(-scores)[:10].tolist()


def test_more_rows_than_the_nearest_partitions_hold_are_all_found(large):
    table, vectors = large
    assert len(table.nearest(vectors[0], 9000, [])) == 9000


def test_an_sku_is_looked_up_in_a_large_index(large):
    assert find(large[0], "A4321")[0][0].entry.row == 4321


def test_a_growing_index_finds_its_new_rows_and_stays_exact_if_the_recall_is_too_low(monkeypatch):
    monkeypatch.setattr(calibration, "APPROXIMATE_FROM", 2100)
    monkeypatch.setattr(calibration, "_MAX_UNINDEXED", 10)
    monkeypatch.setattr(calibration, "_RECALL_QUERIES", 4)
    table = empty_table()
    add_products(table, 2099, Words())
    assert table.header.approximation is None
    add_products(table, 1, Words())
    (vector,) = add_products(table, 1, Words())
    assert table.header.approximation.probes and table.nearest(vector, 1, [])[0].entry.row == 2100
    monkeypatch.setattr(calibration, "MIN_RECALL", 2)
    diagnostics = Diagnostics()
    add_products(table, 20, Words(), diagnostics)
    assert [warning.code for warning in diagnostics.warnings] == ["search-stays-exact"]
    assert table.header.approximation.probes == 0


def test_no_match_is_true_for_unrelated_texts_and_false_for_real_ones():
    table = empty_table()
    add_products(table, 120, Words())
    real = [*KINDS, *(f"a {quality} {kind}" for quality in ("warm", "red", "long", "new") for kind in KINDS)]
    assert [find(table, text)[1] for text in real].count(False) >= 0.9 * len(real)
    assert [find(table, f"milk {number}")[1] for number in range(30)].count(True) >= 27


def test_a_query_is_not_unrelated_for_being_in_another_language_than_the_catalog():
    table = empty_table()
    model = TwoLanguages()
    add_products(table, 120, model)
    real = [f"{quality}的{kind}" for quality in "暖红长新" for kind in KINDS]
    assert [find(table, text, model=model)[1] for text in real].count(False) >= 0.9 * len(real)
    assert [find(table, f"牛奶 {number}", model=model)[1] for number in range(30)].count(True) >= 27


def test_what_a_shop_sells_is_not_taken_for_unrelated():
    table = empty_table()
    add_products(table, 120, Words())
    assert "scarf" in UNRELATED and find(table, "scarf")[1] is False


def test_a_word_that_a_near_row_has_is_a_match_though_the_model_does_not_know_it():
    table = empty_table()
    add_products(table, 120, Words())
    assert [find(table, text)[1] for text in ("Acme", "acme 男装", "acm", "acme milk")] == [False, False, True, True]


@pytest.mark.parametrize(
    ("title", "word"), [("蒙牛纯牛奶 250ml", "牛奶"), ("Kids Blue Shorts XL 2-3", "Shorts"), ("A-7", "")]
)
def test_a_short_query_is_made_of_a_title(title, word):
    assert last_word(title) == word


def test_no_match_is_null_where_the_model_cannot_tell():
    table = empty_table()
    model = Words(knows_words=False)
    add_products(table, 120, model)
    assert [find(table, text, model=model)[1] for text in ("boot", "milk")] == [None, None]
