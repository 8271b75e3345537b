import tracemalloc

import numpy as np
import pytest
from sklearn import metrics

from ernie_vil_ft.tasks.captions import retrieval_scores
from ernie_vil_ft.tasks.classes import CLASSES
from ernie_vil_ft.tasks.classifier import Classifier


@pytest.fixture(params=[1, 100, 1 << 24])
def any_chunk(request, monkeypatch):
    monkeypatch.setattr("ernie_vil_ft.core.vectors._SCORES_AT_ONCE", request.param)


def test_class_scores_agree_with_scikit_learn(any_chunk):
    random, labels = np.random.default_rng(0), list("abcdefghij")
    images, classes, truth = random.normal(size=(200, 6)), random.normal(size=(10, 6)), random.integers(0, 8, 200)
    classes[[0, 9]] = 0  # So one class is never predicted, one is never true, and one is neither.
    classes[9] += 1e-9
    logits = images @ classes.T
    predicted = logits.argmax(axis=1)
    scores = CLASSES.score(Classifier(labels, labels, classes, 1.0), images, truth[:, None].tolist()).scores
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores["top5"] == pytest.approx(metrics.top_k_accuracy_score(truth, logits, k=5, labels=range(10)))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    expected = metrics.precision_recall_fscore_support(truth, predicted, labels=range(8), zero_division=0)
    for name, values in zip(["precision", "accuracy", "f1", "samples"], expected):
        assert [one[name] for one in scores["per_class"].values()] == pytest.approx(list(values))
    table = [[scores["confusion"].get(own, {}).get(taken, 0) for taken in labels] for own in labels]
    assert table == metrics.confusion_matrix(truth, predicted, labels=range(10)).tolist()


def test_recall_agrees_with_sorting(any_chunk):
    random = np.random.default_rng(0)
    images, texts = random.normal(size=(45, 4)), random.normal(size=(30, 4))
    answers = [[]] * 5 + [list({number % 30, int(random.integers(30))}) for number in range(40)]
    is_true = np.array([[text in own for text in range(30)] for own in answers])
    scores, credit = retrieval_scores(images, texts, answers)
    for name, table, truth in (
        ("image_to_text", images[5:] @ texts.T, is_true[5:]),
        ("text_to_image", texts @ images.T, is_true.T),
    ):
        ranked = np.take_along_axis(truth, np.argsort(-table), axis=1)
        assert scores[name] == {f"r{k}": ranked[:, :k].any(axis=1).mean() for k in (1, 5, 10)}
    assert (len(credit), credit.mean()) == (40, pytest.approx(scores["mean_recall"]))


@pytest.mark.parametrize("value", [1, np.nan])
def test_a_constant_model_recalls_nothing(value):
    same = np.full((20, 2), value)
    assert retrieval_scores(same, same, [[number] for number in range(20)])[0]["mean_recall"] == 0


def test_recall_never_holds_the_whole_table():
    vectors = np.random.default_rng(0).normal(size=(14_000, 8)).astype(np.float32)
    tracemalloc.start()
    retrieval_scores(vectors, vectors, [[number] for number in range(len(vectors))])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(vectors) ** 2 / 4
