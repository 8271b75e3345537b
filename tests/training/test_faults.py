import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from faults import command_on_full_disk
from runs import as_flags, changed, has_logged, losses, running, saved_steps, wait_for, weights
from support import COMMAND, linux_only, posix_only, refused, run, run_json, snapshot

LONG = {"model": "tiny", "max_steps": 60, "global_batch_size": 8, "per_device_train_batch_size": 4, "dropout": 0.1}


def assert_same_run(resumed, unbroken):
    for key in ("steps", "kept_step", "before", "after", "history"):
        assert resumed[key] == unbroken[key]
    assert changed(resumed["output_dir"], unbroken["output_dir"]) == set()
    assert losses(resumed["output_dir"]) == losses(unbroken["output_dir"])


@pytest.mark.parametrize("step", [4, 6], ids=["at the end of an epoch", "within one"])
@pytest.mark.parametrize(
    "settings",
    [
        {"tune": "text", "dropout": 0.1},
        {"tune": "full", "augment": "crop-flip", "balance_classes": True, "load_best_model_at_end": False},
        {"tune": "lora", "lora_dropout": 0.1, "recompute": True, "metric_for_best_model": "loss"},
    ],
)
def test_a_resumed_run_ends_as_the_unbroken_one(stranger, settings, step):
    small_batches = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    unbroken = train(model=stranger, output_dir="unbroken", max_steps=11, save_steps=step, **small_batches, **settings)
    shutil.copytree(f"unbroken/checkpoint-{step}", f"output/checkpoint-{step}")
    assert_same_run(train(resume=True, dataloader_num_workers=0), unbroken)
    pickles = [path for path in Path("output").rglob("*") if path.suffix in (".pdparams", ".pdopt", ".pth", ".bin")]
    assert pickles == [Path("output/model_state.pdparams")], "only the copy for Taskflow, and none in a checkpoint"


def test_resuming_names_each_change_that_would_alter_the_result(data, images):
    first = {"model": "tiny", "max_steps": 3, "global_batch_size": 128, "warmup_ratio": 0.4}
    train(**first)
    finished = snapshot("output")["model.safetensors"]
    harmless = {"logging_steps": 1, "dataloader_num_workers": 1, "save_total_limit": 3}
    assert train(**first, resume=True, **harmless)["steps"] == 3
    assert train(resume="output", output_dir="moved")["steps"] == 3
    assert snapshot("output")["model.safetensors"] == snapshot("moved")["model.safetensors"] == finished

    changes = {"learning_rate": 0.5, "seed": 1, "augment": "none", "max_steps": 9, "global_batch_size": 9}
    message = refused(train, resume=True, **changes)
    assert all(f"--{name} is {value}, but" in message for name, value in changes.items())
    assert "trained by 1 process" in refused(train, resume=True, nproc=2)
    convert(images, valid_fraction=0.25, image_size=20)
    assert f"{Path('data/arrow')} has changed" in refused(train, resume=True)


@pytest.mark.parametrize("name", ["optimizer.safetensors", "trainer_state.json", "model.safetensors", "progress.json"])
def test_resume_passes_over_a_damaged_checkpoint_and_says_so(data, name):
    unbroken = train(model="tiny", max_steps=5, save_steps=2, output_dir="unbroken")
    for step in (2, 4):
        shutil.copytree(f"unbroken/checkpoint-{step}", f"output/checkpoint-{step}")
    damaged = Path("output/checkpoint-4", name)
    damaged.write_bytes(damaged.read_bytes()[:-20])
    assert name in refused(train, resume_from_checkpoint=damaged.parent)
    resumed = train(resume=True)
    assert any(name in warning and "checkpoint-4" in warning for warning in resumed["warnings"])
    assert_same_run(resumed, unbroken)


@pytest.mark.any_stack
def test_changed_bytes_in_the_optimizers_file_are_an_error(data):
    train(model="tiny", max_steps=3, save_steps=2, output_dir="unbroken")
    checkpoint = shutil.copytree("unbroken/checkpoint-2", Path("output/checkpoint-2"))
    damaged = checkpoint / "optimizer.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-20] + b"x" * 20)
    assert "checksum" in refused(train, resume_from_checkpoint=checkpoint)


@posix_only
def test_kills_at_random_moments_and_during_a_save_change_nothing(data):
    settings, chance = {**LONG, "save_steps": 1, "save_total_limit": 2}, random.Random(0)
    unbroken = train(**settings, output_dir="unbroken")

    def is_caught_saving(process):
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.01)
        if Path("output/.ernie-ft-draft/model.safetensors").exists():
            return True
        process.send_signal(signal.SIGCONT)
        return time.sleep(0.005)

    for during_a_save in (False, True, False):
        reached = max(saved_steps(), default=0) + chance.randint(1, 8)
        with running("train", *as_flags(settings), "--resume") as process:
            wait_for(lambda reached=reached: max(saved_steps(), default=0) >= reached, process)
            if during_a_save:
                wait_for(lambda: is_caught_saving(process), process)
            else:
                time.sleep(chance.uniform(0, 0.2))
            process.kill()
        assert not Path("output/config.json").exists()
        for step in saved_steps():
            assert load(f"output/checkpoint-{step}").evaluate("data")["samples"] == 9
    resumed = train(resume=True)
    assert_same_run(resumed, unbroken)
    assert resumed["warnings"] == unbroken["warnings"]
    assert {path.name for path in Path("output").iterdir()} == {path.name for path in Path("unbroken").iterdir()}


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(data, number):
    settings = {**LONG, "save_strategy": "no", "logging_steps": 3, "ignore_save_lr_and_optim": True}
    with running("train", *as_flags(settings)) as process:
        wait_for(has_logged, process)
        process.send_signal(number)
        assert process.wait() == 1
    (step,), said = saved_steps(), Path("log.txt").read_text(encoding="utf-8")
    assert f"Stopped after step {step} of 60" in said and "--resume" in said and "Traceback" not in said
    assert not Path("output/config.json").exists()
    assert_same_run(train(resume=True), train(**settings, output_dir="unbroken"))


@pytest.mark.parametrize("rate", [1e12, 1e38], ids=["finite weights that overflow", "infinite weights"])
def test_a_run_that_diverges_keeps_the_last_good_checkpoint(data, rate):
    # The first update is made at a rate of 0.
    diverging = {"learning_rate": rate, "warmup_steps": 1, "weight_decay": 10, "evaluation_strategy": "no"}
    message = refused(train, model="tiny", max_steps=9, save_steps=1, save_total_limit=1, **diverging)
    assert f"The last good checkpoint is {Path('output/checkpoint-1')}" in message and saved_steps() == [1]
    assert all(np.isfinite(value).all() for value in weights("output/checkpoint-1").values())
    assert not Path("output/config.json").exists()


def test_old_checkpoints_go_but_the_best_and_other_files_stay(trained):
    train(model="tiny", data_root=trained[0], max_steps=9, save_steps=3)
    Path("output/notes.txt").write_text("mine")
    worsening = {"learning_rate": 0.2, "warmup_steps": 3, "eval_steps": 1, "metric_for_best_model": "loss"}
    settings = {"model": trained[1], "data_root": trained[0], "tune": "full", "max_steps": 7, "save_steps": 1}
    result = train(**settings, **worsening, save_total_limit=3, overwrite_output_dir=True)
    assert min(result["history"], key=lambda entry: entry["loss"])["step"] == 1
    assert saved_steps() == [1, 6, 7] and Path("output/notes.txt").exists()


def test_early_stopping_ends_the_run_and_a_resume_respects_it(data):
    result = train(model="tiny", num_train_epochs=40, early_stopping_patience=3, save_strategy="epoch")
    scores = [entry["accuracy"] for entry in result["history"]]
    assert scores.index(max(scores)) == len(scores) - 4 and result["steps"] < result["planned_steps"]
    assert train(resume=True)["history"] == result["history"]


@posix_only
def test_a_full_disk_is_named_and_leaves_no_part_of_a_checkpoint(data):
    done = run("train", *as_flags(LONG), command=command_on_full_disk(10**6), status=2)
    assert "There is no room in" in done.stderr and "--resume" in done.stderr
    assert not [path for path in Path("output").iterdir() if path.is_dir()]


@linux_only
def test_a_small_dev_shm_is_enough(data):
    private = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64k none /dev/shm && "$@"',
        "-",
    ]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    flags = as_flags({"model": "tiny", "max_steps": 4, "dataloader_num_workers": 8})
    assert run_json("train", *flags, command=[*private, *COMMAND])["steps"] == 4
