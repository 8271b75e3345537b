import numpy as np
import pytest

from ernie_vil_ft.auditing import kernel_ridge, outliers
from ernie_vil_ft.auditing.sampling import typical_rows
from ernie_vil_ft.auditing.suspects import PASSES, find_suspects, find_wrong_labels
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.training.audit_advice import audit_hint


def clusters(sizes, noise=0.5):
    """Unit vectors and their labels. Each class is a cluster, and `noise` is one number or one for each class."""
    random = np.random.default_rng(0)
    numbers = np.repeat(np.arange(len(sizes)), sizes)
    spread = np.broadcast_to(noise, len(sizes))[numbers, None]
    vectors = random.normal(size=(len(sizes), 48))[numbers] + spread * random.normal(size=(len(numbers), 48))
    return l2_normalize(vectors.astype(np.float32)), [f"c{number}" for number in numbers]


def mislabelled(labels, every):
    """The labels with some changed to the next class, and the true label of each changed row."""
    classes = list(dict.fromkeys(labels))
    truth = {row: labels[row] for row in range(0, len(labels), every)}
    changed = list(labels)
    for row, label in truth.items():
        changed[row] = classes[(classes.index(label) + 1) % len(classes)]
    return changed, truth


@pytest.mark.parametrize("sizes", [[60, 60], [200, 30, 15], [12] * 30])
@pytest.mark.parametrize("every", [20, 6])
def test_wrong_labels_are_found_with_their_true_class(sizes, every):
    vectors, labels = clusters(sizes)
    labels, truth = mislabelled(labels, every)
    found = {suspect.row: suspect.suggested for suspect in find_suspects(vectors, labels) if suspect.suggested}
    assert found == truth


def test_a_doubt_counts_for_more_in_a_split_with_many_errors():
    vectors, labels = clusters([200, 200], noise=2.5)
    splits = ["careless", "careful"] * 200
    labels, _ = mislabelled(labels, 8)
    labels[1] = "c1"
    pooled = {suspect.row: suspect.score for suspect in find_suspects(vectors, labels)}
    apart = {suspect.row: suspect.score for suspect in find_suspects(vectors, labels, splits)}
    assert apart.get(1, 0) < pooled[1]
    careless = range(0, 400, 2)
    assert sum(apart.get(row, 0) for row in careless) > sum(pooled.get(row, 0) for row in careless)


def test_few_landmarks_find_what_all_do(monkeypatch):
    vectors, labels = clusters([100] * 6)
    labels, truth = mislabelled(labels, 20)
    monkeypatch.setattr(kernel_ridge, "MAX_EXACT_SAMPLES", 100)
    monkeypatch.setattr(kernel_ridge, "_MAX_LANDMARKS", 60)
    monkeypatch.setattr(outliers, "_MAX_REFERENCES", 120)
    assert {suspect.row for suspect in find_suspects(vectors, labels)[: len(truth)]} == set(truth)


@pytest.mark.parametrize("noise", [0.5, 1000])
def test_sound_labels_raise_no_doubt_however_little_the_vectors_tell(noise):
    assert find_suspects(*clusters([50] * 4, noise)) == []


@pytest.mark.any_stack
@pytest.mark.parametrize(("classes", "noise"), [(1000, 2.6), (300, 1.5)], ids=["1% accurate", "27% accurate"])
def test_a_weak_model_does_not_call_the_right_labels_of_many_small_classes_wrong(classes, noise):
    doubts = [suspect.score for suspect in find_wrong_labels(*clusters([3] * classes, noise))]
    assert len(doubts) <= 3 and max(doubts, default=0) < 0.9


def test_equal_vectors_raise_no_doubt():
    assert find_suspects(l2_normalize(np.ones((40, 8), np.float32)), ["a", "b"] * 20) == []


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_few_pictures_of_something_else_are_outliers(has_labels):
    vectors, labels = clusters([60, 60, 3])
    labels[120:] = ["c0"] * 3
    suspects = find_suspects(vectors, labels if has_labels else [None] * len(labels))
    assert {suspect.row: suspect.kind for suspect in suspects} == dict.fromkeys([120, 121, 122], "outlier")


def test_a_small_class_and_a_varied_one_are_not_outliers():
    assert find_suspects(*clusters([100, 100, 4, 30], noise=[0.4, 0.4, 0.4, 1.0])) == []


def test_classes_too_small_to_judge_are_left_alone():
    vectors, labels = clusters([30, 30])
    labels[0] = "lonely"
    labels[1] = None
    labels[2] = "c1"
    assert [(suspect.row, suspect.suggested) for suspect in find_suspects(vectors, labels)] == [(2, "c0")]


@pytest.mark.parametrize("sizes", [[5], [30, 30, 1]])
def test_progress_adds_up(sizes):
    amounts = []
    find_suspects(*clusters(sizes), advance=amounts.append)
    assert sum(amounts) == PASSES * sum(sizes)


def test_typical_rows_show_each_kind_within_a_class():
    vectors, kinds = clusters([50, 20, 10])
    assert [kinds[row] for row in typical_rows(vectors, range(80), 3)] == ["c0", "c1", "c2"]


def test_the_hint_comes_only_with_wrong_labels():
    vectors, labels = clusters([100] * 3)
    assert audit_hint(vectors, labels, "ernie-ft audit") is None
    hint = audit_hint(vectors, mislabelled(labels, 20)[0], "ernie-ft audit")
    assert hint.params == {"share": 0.05, "command": "ernie-ft audit"}
