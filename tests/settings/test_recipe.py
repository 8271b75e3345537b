from pathlib import Path

import pytest

from ernie_vil_ft import InputError, train
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.settings import recipe
from ernie_vil_ft.settings.train import SHIPPED_RECIPES
from support import refused, run, write_text

TEXT = """\
# 我的配方
model: tiny
learning-rate: 2e-5   # low
gradient_checkpointing: True
save_strategy: no
seed: 010
warmup_ratio: 10%
train_data: [data]
output_dir: 输出
max_seq_len:
"""


def settings_from(text, encoding="utf-8", **flags):
    return Planner({"config": write_text("recipe.yaml", text, encoding), **flags}).plan().settings


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8"),
        (TEXT.replace("\n", "\r\n"), "utf-8-sig"),
        (TEXT, "utf-16"),
        (TEXT, "gbk"),
        ("---\n" + TEXT.replace(" [data]", "\n  - data").replace("2e-5", '"2E-5"'), "utf-8"),
    ],
)
def test_values_read_as_people_mean_them(data, text, encoding):
    found = settings_from(text, encoding)
    assert (found.learning_rate, found.recompute, found.save_strategy, found.seed) == (2e-5, True, "no", 10)
    assert (found.warmup_steps, found.train_data, found.output_dir, found.max_seq_len) == (8, ("data",), "输出", 512)


@pytest.mark.parametrize(
    ("lines", "flags", "expected"),
    [
        ("recompute: true\nseed: 1", {"recompute": "false"}, {"recompute": False, "seed": 1}),
        ("max_steps: 5", {"num_train_epochs": 2}, {"max_steps": -1, "num_train_epochs": 2}),
        ("warmup_ratio: 0.5", {"warmup_steps": 3}, {"warmup_steps": 3}),
        ("save_steps: 5", {"save_strategy": "no"}, {"save_strategy": "no"}),
        ("save_steps: 5", {"save_strategy": "steps"}, {"save_steps": 5}),
        ("train_data: [a, b]\ndata_weights: [1, 2]", {"data_root": "data"}, {"train_data": (), "data_weights": ()}),
        ("overwrite_output_dir: yes", {"resume": True}, {"overwrite_output_dir": False}),
        (
            "global_batch_size: 16\nper_device_train_batch_size: 8",
            {"gradient_accumulation_steps": 4},
            {"global_batch_size": 16, "per_device_train_batch_size": 4},
        ),
    ],
)
def test_flags_override_the_file(data, lines, flags, expected):
    found = settings_from(f"model_name_or_path: nowhere\n{lines}", model="tiny", **flags)
    assert {name: getattr(found, name) for name in expected} == expected


def test_every_fault_is_reported_with_its_line(data):
    lines = [
        "model: tiny",
        "lerning_rate: 1",
        "seed: many",
        "lora:",
        "  rank: 8",
        "lora_rank: 4",
        "seed: 2",
        "dropout: 7",
    ]
    message = refused(settings_from, "\n".join(lines), dropout=2)
    assert message.startswith("6 problems")
    for words in (
        'recipe.yaml, line 2: "lerning_rate" is not a setting.\n   Fix: did you mean learning_rate?',
        '"many" is not allowed.\n   recipe.yaml sets seed on line 3.',
        'line 4: "lora" holds a group of keys',
        "recipe.yaml sets lora_rank on line 6.",
        "line 7: seed is set on line 3 too",
        '--dropout "2" is not allowed.\n   Fix',
    ):
        assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('seed: 1\noutput_dir: "C:\\Users"', "line 2"),
        ("seed: 1\nmodel tiny\ntune: full", "line 2: this is not YAML"),
        ("seed: 1\nmodel: 'tiny\ntune: full", "line 2: this is not YAML"),
        ("seed: 1\nmodel: tiny\n- data", "line 3: this is not YAML"),
        ("seed: 1\nmodel:\ttiny", "line 2: this is not YAML"),
        ("seed: 1\nmodel：tiny", "line 2: this is not YAML"),
        ("seed：1", "with an English colon"),
        ("seed=1", "line 1: this is not a key with a value"),
        ("model: tiny\nconfig: other.yaml", "cannot name another"),
        ("model: tiny\nseed: !!python/object/apply:os.mkdir [made]", '"made" is not allowed'),
        ("model: tiny\nsharding: stage2", "recipe.yaml sets sharding on line 2"),
    ],
)
def test_files_that_are_no_recipe_are_refused(data, text, words):
    assert words in refused(settings_from, text)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("seed: " + "[" * 100_000, "recipe-too-deep"),
        ("seed:\n" + "- " * 100_000, "recipe-too-deep"),
        ("".join(" " * depth + "a:\n" for depth in range(600)), "recipe-too-deep"),
        ("".join(f"key{number}: 1\n" for number in range(501)), "recipe-too-large"),
        ("# " + "a" * recipe.MAX_RECIPE_BYTES, "recipe-too-large"),
        ("seed: 1\nmodel: \x07", "recipe-not-yaml"),
    ],
    ids=["brackets", "dashes", "indents", "keys", "bytes", "control character"],
)
def test_a_recipe_past_a_limit_is_one_problem(text, code):
    with pytest.raises(InputError) as caught:
        settings_from(text)
    assert [problem.code for problem in caught.value.problems] == [code]


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("model: nowhere", "model_name_or_path"),
        ("data_root: nowhere", "data_root"),
        ("val_data: [nowhere]", "val_data"),
        ("device: tpu", "device"),
        ("fp16: true", "fp16"),
        ("num_train_epochs: 0.1", "num_train_epochs"),
    ],
)
def test_a_problem_points_at_the_line_of_its_setting(data, line, key):
    assert f"recipe.yaml sets {key} on line 2." in refused(settings_from, f"seed: 1\n{line}")


def test_a_value_that_looks_like_a_flag_points_at_no_line(data):
    assert "sets seed" not in refused(settings_from, "seed: 1\nmodel: tiny\ntune: --seed")


def test_a_guessed_encoding_is_shown_and_can_be_overridden(data):
    path = write_text("recipe.yaml", "model: tiny\noutput_dir: 輸出", "big5")
    assert "guessed-encoding" in [warning.code for warning in Planner({"config": path}).plan().warnings]
    assert Planner({"config": path, "encoding": "big5"}).plan().settings.output_dir == "輸出"


def test_an_empty_recipe_is_warned_of(data):
    plan = Planner({"config": write_text("recipe.yaml", "# seed: 1"), "model": "tiny"}).plan()
    assert "recipe-is-empty" in [warning.code for warning in plan.warnings]


def test_a_missing_recipe_and_a_misspelt_flag_say_what_there_is():
    assert "cpu, cpu-deep, gpu, multi-gpu, lora, video" in refused(train, config="lora.yml")
    assert "--learning-rate" in run("train", "--lerning_rate", "1", status=2).stderr


@pytest.mark.parametrize("name", SHIPPED_RECIPES)
def test_each_shipped_recipe_trains(data, name):
    assert sorted(path.stem for path in recipe._SHIPPED.iterdir()) == sorted(SHIPPED_RECIPES)
    assert ("fp16" in recipe.read_recipe(name, Diagnostics()).values) == ("gpu" in name)
    flags = {"model": "tiny", "device": "cpu", "fp16": False, "nproc": 1, "max_steps": 2}
    if name == "cpu-deep":
        flags["image_blocks"] = 1  # tiny has two.
    assert train(config=name, **flags)["steps"] == 2


def test_a_choice_may_be_in_any_letter_case(data):
    settings = settings_from("model: tiny\ntune: FULL\nfp16_opt_level: o1")
    assert (settings.tune, settings.fp16_opt_level) == ("full", "O1")
