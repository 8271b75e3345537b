import numpy as np
import pytest
from sklearn import metrics

from ernie_vil_ft.scoring import retrieval
from ernie_vil_ft.scoring.classification import classification_scores


def test_class_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, predicted = random.integers(0, 4, 200), random.integers(1, 5, 200)
    scores = classification_scores(truth, predicted, list("abcdef"))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    expected = metrics.precision_recall_fscore_support(truth, predicted, labels=range(4), zero_division=0)
    for name, values in zip(["precision", "accuracy", "f1", "samples"], expected):
        assert [one[name] for one in scores["per_class"].values()] == pytest.approx(list(values))


@pytest.mark.parametrize("chunk", [1, 1 << 24])
def test_recall_agrees_with_sorting(chunk, monkeypatch):
    monkeypatch.setattr(retrieval, "_SCORES_AT_ONCE", chunk)
    random = np.random.default_rng(0)
    images, texts = random.normal(size=(40, 4)), random.normal(size=(30, 4))
    answers = [list({number % 30, int(random.integers(30))}) for number in range(40)]
    is_true = np.array([[text in own for text in range(30)] for own in answers])
    scores = retrieval.retrieval_scores(images, texts, answers)
    for name, table, truth in (
        ("image_to_text", images @ texts.T, is_true),
        ("text_to_image", texts @ images.T, is_true.T),
    ):
        ranked = np.take_along_axis(truth, np.argsort(-table), axis=1)
        assert scores[name] == {f"r{k}": ranked[:, :k].any(axis=1).mean() for k in (1, 5, 10)}


def test_a_constant_model_recalls_nothing():
    same = np.ones((20, 2))
    assert retrieval.retrieval_scores(same, same, [[number] for number in range(20)])["mean_recall"] == 0
