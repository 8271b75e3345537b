"""No caption is cut by default, and none that the model cannot read is trained on."""

from pathlib import Path

import numpy as np
import pytest

import released_layout
from ernie_vil_ft import convert, load, train
from ernie_vil_ft.encoders.text_batches import text_batches
from ernie_vil_ft.model.storage import grow_tiny
from runs import encoder_of, settings_of
from support import codes_of, command, edit_json, make_classes, put_picture, warned, write_text

pytestmark = pytest.mark.any_stack
QUICK = {"max_steps": 1, "align": False, "save_strategy": "no"}
LONG = ["的" * 100 + "鱼", "的" * 100 + "太"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return released_layout.build(tmp_path_factory.mktemp("base"), width=8, blocks=1)


def convert_captions(captions):
    rows = [f"{put_picture(f'{number}.jpg')},{caption}" for number, caption in enumerate(captions)]
    convert(write_text("table.csv", "\n".join(["image,caption", *rows])), valid_fraction=0)


def reads_to_the_end(model):
    first, second = load(model).encode_texts(LONG)
    return not np.array_equal(first, second)


def test_long_captions_are_read_whole_in_training_and_in_use(base):
    convert_captions([*LONG, "一条鱼", "太阳"])
    assert not warned(train(model=base, **QUICK), "cut")
    assert settings_of("output")["max_seq_len"] == 2048
    command("export", "--format", "onnx")
    assert all(map(reads_to_the_end, [base, "output", "export"]))


def test_a_length_that_the_user_chose_is_kept(base):
    convert_captions([*LONG, "一条鱼", "太阳"])
    assert warned(train(model=base, max_seq_len=64, **QUICK), "cut to 64 tokens", "longest has 103")
    assert not reads_to_the_end("output")


@pytest.mark.parametrize(("stored", "length"), [(64, 512), (32, 32)])
def test_the_default_of_an_old_record_cuts_nothing(model_copy, stored, length):
    def as_old(record):
        del record["cut_by_default"]
        record["settings"]["max_seq_len"] = stored

    edit_json(model_copy / "ernie_ft.json", as_old)
    assert encoder_of(model_copy).text_length == length


def test_long_texts_go_in_smaller_batches():
    lengths = [8] * 130 + [512] * 17 + [2048] * 2
    assert list(map(len, text_batches(range(len(lengths)), lengths, 128))) == [128, 16, 3, 1, 1]


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (["고양이", "狗"], "class-names-unreadable"),
        (["🍎", "🍌"], "class-names-unreadable"),
        (["红🍎", "红🍌"], "classes-read-alike"),
    ],
)
def test_unreadable_classes_are_refused_until_they_are_renamed(base, names, code):
    convert(make_classes(Path("images"), dict.fromkeys(names, 4)))
    assert codes_of(train, model=base, **QUICK) == [code]
    convert("images", class_names=write_text("names.csv", f"{names[0]},猫\n{names[1]},狗\n"))
    assert train(model=base, **QUICK)["steps"] == 1


def test_each_unreadable_caption_is_listed_and_a_few_unknown_tokens_do_no_harm(base):
    readable = ["好看😀😀😀", "一条鱼", "太阳", "一只白色的猫 고양이"]
    unreadable = ["แมวสีขาวนอนอยู่ 1.", "😀😀!"]
    convert_captions([*readable, *unreadable])
    (problem,) = command("train", "--model", base, status=2)["problems"]
    assert sorted(problem["params"]["unreadable"]) == unreadable
    convert_captions(readable)
    assert warned(train(model=base, **QUICK), "2 of 4 captions have unknown tokens")


def test_a_model_from_tiny_gets_the_words_that_it_lacks_and_keeps_its_own(trained, data):
    grown = grow_tiny(encoder_of(trained[1]), ["red"], seed=0)
    np.testing.assert_array_equal(grown.embed_texts(["小鱼"]), load(trained[1]).encode_texts("小鱼"))
    assert not warned(train(model=trained[1], drop_missing_classes=True, **QUICK), "tokens")
    tuned = encoder_of("output")
    assert tuned.unknown_token not in tuned.tokens("小鱼 red green blue")
