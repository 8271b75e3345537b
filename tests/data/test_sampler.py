import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.sampler import BatchSampler, positive_mask
from ernie_vil_ft.data.split import Sample, Split


@given(st.integers(2, 300), st.integers(2, 64), st.booleans())
def test_an_epoch_is_whole_updates_with_each_row_once(samples, size, drop_last):
    assume(size <= samples)
    batches = BatchSampler(samples, size, drop_last).epoch(0)
    rows = np.concatenate(batches).tolist()
    assert all(1 <= len(batch) <= size for batch in batches)
    assert len(set(rows)) == len(rows) == (len(batches) * size if drop_last else samples)


def matches_of(rows, classes=()):
    samples = [Sample("", image, label, captions, None, None, 0) for image, label, captions in rows]
    split = Split("train", None, samples, classes, ())
    captions, matches = positive_mask(split, range(len(rows)), np.random.default_rng(0))
    return ["".join(np.array(captions)[row]) for row in matches]


def test_equal_captions_images_and_classes_are_matches():
    rows = [("h1", None, ("a",)), ("h2", None, ("a",)), ("h1", None, ("b",)), ("h3", "cat", ("c",))]
    cat = ClassPrompts("cat", "cat", ("c", "d"))
    assert matches_of([*rows, ("h4", "cat", ("d",))], (cat,)) == ["ab", "a", "ab", "cd", "cd"]


def test_products_of_one_category_share_its_prompt_and_not_their_titles():
    milk = ClassPrompts("milk", "milk", ("M",))
    assert matches_of([("h1", "milk", ("a", "M")), ("h2", "milk", ("b", "M"))], (milk,)) == ["aM", "Mb"]
