import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.data.concat import joined, pools_of
from ernie_vil_ft.data.sampler import BatchSampler
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.formats.run_record import RunRecord
from support import INPUTS, make_classes, refused, run, write_text


def split_of(labels):
    photos = pa.record_batch({"image": [b""]})
    return Split("train", None, [Sample("", "", label, ("",), None, photos, 0) for label in labels], (), ())


def drawn(split, weights, balance, epochs=1):
    sampler = BatchSampler(len(split), 2, pools=pools_of(split, weights, balance))
    return np.concatenate([rows for epoch in range(epochs) for rows in sampler.epoch(epoch)])


@given(st.lists(st.tuples(st.integers(1, 200), st.floats(0.01, 100)), min_size=2, max_size=4))
def test_weights_are_shares_of_an_epoch_and_rows_take_turns(parts):
    sizes, weights = map(np.array, zip(*parts))
    split = joined([split_of([None] * size) for size in sizes])
    counts = np.bincount(drawn(split, list(weights), False, epochs=3), minlength=len(split))
    assert counts.sum() == 3 * len(split)
    for own, weight in zip(np.split(counts, np.cumsum(sizes)[:-1]), weights):
        assert own.max() - own.min() <= 1 and own.sum() >= 3
        assert own.sum() / 3 == pytest.approx(len(split) * weight / weights.sum(), abs=len(parts))


def test_balanced_classes_are_drawn_equally_often_within_each_dataset():
    split = joined([split_of(["a"] * 50 + ["b"] * 10 + [None] * 20), split_of(["c"] * 39 + ["d"])])
    labels = Counter(split.samples[row].label for row in drawn(split, [2, 1], True))
    assert labels == {"a": 30, "b": 30, None: 20, "c": 20, "d": 20}


def test_photos_and_clips_from_two_datasets_train_together(data):
    Path("clips/bars").mkdir(parents=True)
    for name in ("control.mp4", "editlist_trim.mp4", "av1.mp4"):
        shutil.copy(INPUTS / "videos" / name, "clips/bars")
    convert(make_classes(Path("clips"), {"red": 3}, start=50), "second", frames=2, template="{}", duplicates="exact")
    flags = "--model tiny --train_data data second --data_weights 3 1 --num_train_epochs 15"
    said = run("train", *flags.split()).stdout
    assert "(75% of an epoch)" in said and "(25% of an epoch)" in said
    model, record = load(), RunRecord.read(Path("output"))
    assert model.classes == ["blue", "green", "red", "bars"] and record.frames == 2
    assert record.classes[2].prompts == ("一张red的照片", "red")
    assert model.evaluate("data")["accuracy"] == model.evaluate("second", "train")["accuracy"] == 1


def test_one_label_with_two_meanings_is_refused(data, images):
    convert(images, "renamed", class_names=write_text("names.csv", "red,红\ngreen,green\nblue,blue"))
    assert 'The class red is "red"' in refused(train, model="tiny", train_data=["data", "renamed"])


def test_padded_and_cropped_datasets_do_not_join():
    cropped = replace(split_of(["a"]), fit="crop")
    assert "the same --fit" in refused(joined, [cropped, replace(cropped, fit="pad")])
