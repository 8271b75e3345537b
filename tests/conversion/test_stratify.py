from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from ernie_vil_ft.conversion.stratify import hold_out

hashes = st.binary(min_size=4, max_size=4).map(bytes.hex)
pictures = st.lists(st.tuples(st.sampled_from("abc"), hashes), unique_by=lambda item: item[1], max_size=80)
fractions = st.fixed_dictionaries({"valid": st.floats(0.01, 0.4), "test": st.sampled_from([0, 0.1, 0.3])})


@given(pictures, fractions)
def test_each_class_gives_its_share_and_keeps_some_to_train_on(items, shares):
    splits = hold_out(items, shares, {})
    assert splits == hold_out(reversed(items), shares, {})
    for label, total in Counter(label for label, _ in items).items():
        counts = Counter(splits[group] for own, group in items if own == label)
        assert counts["train"] >= 1
        assert counts["valid"] >= (total > 1)
        assert abs(counts["valid"] - total * shares["valid"]) < 1


@given(pictures, fractions, st.integers(0, 80))
def test_earlier_pictures_stay_where_they_were(items, shares, cut):
    earlier = hold_out(items[:cut], shares, {})
    later = hold_out(items, shares, earlier)
    sizes = Counter(label for label, _ in items[:cut])
    assert all(later[group] == earlier[group] for label, group in items[:cut] if sizes[label] >= 4)


@given(pictures.filter(bool), fractions)
def test_with_no_earlier_dataset_a_new_picture_moves_at_most_one_a_split(items, shares):
    before, after = hold_out(items[:-1], shares, {}), hold_out(items, shares, {})
    assert sum(before[group] != after[group] for group in before) <= 2


def test_a_picture_with_many_copies_does_not_swallow_the_valid_split():
    splits = hold_out([("a", "0")] * 15 + [("a", str(number)) for number in range(1, 6)], {"valid": 0.1}, {})
    assert splits["0"] == "train"
    assert Counter(splits.values())["valid"] == 2


def test_a_class_of_few_groups_gives_the_one_nearest_its_share():
    items = [("a", "0")] * 5 + [("a", "1")] * 4 + [("a", "2")] * 3
    assert hold_out(items, {"valid": 0.25}, {}) == {"0": "train", "1": "train", "2": "valid"}
