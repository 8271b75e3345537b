import os
import sys
from pathlib import Path

import pytest

import released_layout
from support import (
    ROOT,
    SAMPLE_DATA,
    make_classes,
    open_split,
    posix_only,
    run,
    run_json,
    upstream_rows,
    warned,
    write_upstream,
)

UPSTREAM_COMMAND = """
--device gpu --output_dir ./output/output_0731 --model_name_or_path ../baseModel/ernie_vil-2.0-base-zh
--train_data=..//traindata/arrow --val_data=..//traindata/arrow --do_train --learning_rate 5e-5
--warmup_steps 100 --logging_steps 50 --per_device_train_batch_size 128 --dataloader_num_workers 8
--save_steps 50 --num_train_epochs 5 --weight_decay 0.001 --save_total_limit 50 --seed 1
--label_names index --data_root ..//traindata --lr_scheduler_type cosine --recompute
"""


def test_the_commands_chain_with_no_paths():
    converted = run_json("convert", SAMPLE_DATA, "--test_fraction", "0.1")
    assert converted == {**run_json("inspect"), "output_dir": converted["output_dir"]}
    trained = run("train", "--model", "tiny", "--num-train-epochs=15")
    assert "before" in trained.stdout and "小鱼" in trained.stdout and "not ERNIE-ViL" in trained.stderr
    assert "images/s" in trained.stderr and "waiting for data" in trained.stderr and "got better" in trained.stdout
    assert run_json("eval", "--split", "test")["accuracy"] > 0.9
    assert run_json("predict", SAMPLE_DATA / "松树" / "01.png")["predictions"][0]["top"][0]["label"] == "松树"


@posix_only
def test_the_upstream_command_runs_unchanged(monkeypatch):
    released_layout.build(Path("baseModel/ernie_vil-2.0-base-zh"), width=8, blocks=1)
    write_upstream(Path("traindata/arrow/train.arrow"), upstream_rows(30))
    write_upstream(Path("traindata/arrow/valid.arrow"), upstream_rows(9, start=30))
    Path("work").mkdir()
    monkeypatch.chdir("work")
    script = {
        "command": [ROOT / "scripts/run_finetune.sh"],
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    assert "1 problem\n\n1. --device gpu" in run(*UPSTREAM_COMMAND.split(), status=2, **script).stderr
    result = run_json(*UPSTREAM_COMMAND.split(), "--device", "cpu", **script)
    assert (result["tune"], result["steps"]) == ("full", 5)
    assert warned(result, "Warm-up takes 5 of the 5")
    assert Path("output/output_0731/vocab.txt").exists()


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--help", 0),
        ("convert images -o second", 0),
        ("inspect", 0),
        ("train --model tiny --dry-run", 0),
        ("train --model tiny --label_names index lable", 2),
        ("eval", 2),
        ("predict images", 2),
        ("embed images", 2),
        ("search 猫", 2),
        ("blend", 2),
        ("export", 2),
        ("report", 2),
    ],
)
def test_what_needs_no_model_does_not_load_paddle(data, words, status):
    imported = run(*words.split(), status=status, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "click" in modules and not modules & {"paddle", "paddlenlp", "datasets"}


def test_a_refusal_lists_its_problems_in_text_and_json():
    problems = run_json("train", "--model", "tiny", "--label_names", "a", "b", "--recompute", "maybe", status=2)[
        "problems"
    ]
    assert len(problems) == 4 and all(problem["what"] and problem["fix"] for problem in problems)
    assert run("eval", status=2).stderr.startswith("Cannot evaluate: 2 problems\n\n1. ")


def test_convert_shows_progress_and_a_table(images):
    done = run("convert", "images")
    assert "36/36" in done.stderr
    counts = [str(open_split(split).labels.count("red")) for split in ("train", "valid")]
    assert ["red", "一张red的照片", *counts] in [line.split() for line in done.stdout.splitlines()]


@posix_only
def test_names_cannot_steer_the_terminal_or_break_a_narrow_one(images):
    make_classes(images, {"\x1b[2J猫": 2})
    done = run("convert", "images", PYTHONIOENCODING="ascii")
    assert "\x1b" not in done.stdout + done.stderr and "\\x1b[2J\\u732b" in done.stdout
