import dataclasses
from dataclasses import replace
from pathlib import Path

import pytest

from ernie_vil_ft import convert, train
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.preflight.device_checks import resolve_ranks
from ernie_vil_ft.preflight.plan_lines import plan_lines
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.preflight.times import Rates, estimate_times
from ernie_vil_ft.settings.train import INAPPLICABLE, TrainSettings
from machines import H100, V100, pretend
from support import make_classes, open_split, put_picture, refused, upstream_rows, warned, write_upstream


def dry_run(**settings):
    return train(**{"model": "tiny", "dry_run": True, **settings})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data_root": "nowhere"}, "--data_root nowhere does not exist"),
        ({"data_root": "nowhere", "train_data": "data"}, "--data_root nowhere does not exist"),
        ({"train_data": "nowhere"}, "--train_data nowhere does not exist"),
        ({"val_data": "images/red"}, "--val_data images/red holds no dataset"),
        ({"data_root": "images"}, "ernie-ft convert ./images"),
        ({"label_names": ["lable"]}, '"lable" is not a field'),
        ({"per_device_train_batch_size": 1}, "no negative"),
        ({"per_device_train_batch_size": 0}, "a whole number from 1 up"),
        ({"num_train_epochs": 0.1}, "no step"),
        ({"max_steps": 0}, "no step"),
        ({"max_steps": 1, "warmup_steps": 5}, "nothing would change"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": "nan"}, "above 0"),
        ({"lr_scheduler_type": "constant", "warmup_steps": 2}, "constant_with_warmup"),
        ({"device": "gpu"}, "shows no GPU"),
        ({"encoding": "big5"}, "the only text file that train reads is a recipe"),
        ({"precision": "int8"}, "use --tune text"),
        ({"precision": "int8", "test_only": True}, "use ernie-ft eval"),
        ({"patch_dropout": 0.5}, "use --image_blocks"),
        ({"device": "tpu"}, "not a device"),
        ({"fp16": True}, "needs a GPU"),
        ({"max_seq_len": 9999}, "512 positions"),
        ({"sharding": "stage2"}, "cannot apply"),
        ({"lerning_rate": 1}, "did you mean --learning_rate"),
        ({"metric_for_best_model": "mean_recall"}, "accuracy, macro_f1, loss"),
        ({"greater_is_better": False}, "worst accuracy"),
        ({"report_to": "nobody"}, "unknown"),
        ({"model": "models/ernie"}, "does not exist"),
        ({"model": "images"}, "lacks config.json"),
        ({"output_dir": "images/red/0.jpg/out"}, "is a file"),
        ({"resume_from_checkpoint": "nowhere"}, "cannot be resumed"),
        ({"global_batch_size": 1}, "no negative"),
        ({"global_batch_size": 10, "per_device_train_batch_size": 4}, "a multiple of 4, such as --global_batch_size 8"),
        ({"global_batch_size": 12, "per_device_train_batch_size": 4, "nproc": 2}, "2 processes × --per_device"),
        ({"global_batch_size": 9, "nproc": 2}, "9 is not divisible by 2 processes"),
        ({"global_batch_size": 8, "per_device_train_batch_size": 4, "gradient_accumulation_steps": 3}, "= 12"),
        ({"train_data": ["data"], "data_weights": [1, 2]}, "--data_weights 1 2 has 2 weights"),
        ({"train_data": ["data", "data/arrow"]}, "names data/arrow twice"),
        ({"train_data": ["data"], "data_weights": [0]}, "above 0"),
        ({"lora_rank": 4}, "--lora_rank 4 cannot apply: --tune is full"),
        ({"tune": "lora", "lora_rank": 128}, "the model's width, 64"),
        ({"tune": "lora", "lora_dropout": 1}, "below 1"),
        ({"tune": "text", "freeze": "text"}, "nothing to train"),
        ({"tune": "lora", "freeze": "image", "text_blocks": 0}, "nothing to train"),
        ({"freeze": "image", "image_blocks": 1}, "with --freeze image, the image tower is frozen"),
        ({"freeze": "text", "align": True}, "--text_blocks 0"),
        ({"tune": "text", "augment": "crop-flip"}, "each image is encoded once"),
        ({"text_blocks": 3}, "--text_blocks 3 is more than the tower's 2 blocks"),
        ({"bf16": True}, "needs a GPU"),
        ({"bf16": True, "fp16": True}, "--fp16 and --bf16 exclude each other"),
        ({"warmup_steps": 2, "warmup_ratio": 0.1}, "--warmup_steps 2 and --warmup_ratio 0.1 exclude"),
        ({"learning_rate": 1e-5, "min_learning_rate": 1e-4}, "0.0001 is not below --learning_rate 1e-05"),
        ({"lr_end": 1e-6}, "use --min_learning_rate"),
        ({"lr_scheduler_type": "constant", "min_learning_rate": 1e-6}, "cannot apply"),
        ({"scale_loss": 8}, "only fp16"),
        ({"logging_dir": "logs"}, "--report_to is none"),
        ({"save_steps": 7, "eval_steps": 5}, "--save_steps 7 is not a multiple of --eval_steps 5"),
        ({"save_steps": 7, "minimum_eval_times": 41, "max_steps": 82, "eval_steps": 7}, "not a multiple"),
        ({"save_steps": 7, "save_strategy": "epoch"}, "--save_steps 7 cannot apply"),
        ({"early_stopping_patience": 2, "evaluation_strategy": "no"}, "cannot apply"),
        ({"adam_beta2": 1}, "below 1"),
        ({"max_steps": 2**30, "save_steps": 1}, "1,073,741,824 checkpoints (--save_total_limit unset)"),
    ],
)
def test_each_fault_is_one_problem(data, settings, words):
    message = refused(dry_run, **settings)
    assert message.startswith("1 problem\n") and words in message.replace("\\", "/")


def test_faults_are_reported_together():
    write_upstream(Path("data/arrow/train.arrow"), [])
    message = refused(
        train, label_names="lable", device="gpu", model="nowhere", per_device_train_batch_size=1, seed="x"
    )
    assert message.startswith("6 problems")


@pytest.mark.parametrize(
    "settings",
    [
        {"data_root": "data/arrow"},
        {"train_data": "data", "val_data": "data/arrow/valid-00000-of-00001.arrow"},
        {"label_names": "index", "remove_unused_columns": False, "local_rank": -1, "resume_from_checkpoint": False},
    ],
)
def test_sound_settings_pass_and_a_dry_run_writes_nothing(data, settings):
    result = dry_run(**settings)
    assert result["planned_steps"] == 80
    assert [warning["code"] for warning in result["warning_details"]] == ["tiny-model", "validation-too-small"]
    assert not Path("output").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"warmup_steps": 100, "max_steps": 145}, "100 of the 145"),
        ({"val_data": "data/arrow/train-00000-of-00001.arrow"}, "validation data is the training data"),
        ({"per_device_train_batch_size": 128, "dataloader_drop_last": True}, "shrinks to fit"),
        ({"gradient_accumulation_steps": 50, "per_device_train_batch_size": 4}, "shrinks to fit: 24"),
        ({"checkpoint_path": "x"}, "no effect"),
        ({"max_steps": 3, "num_train_epochs": 2}, "--max_steps 3 replaces --num_train_epochs 2"),
        ({"save_steps": 900}, "no checkpoint is due"),
        ({"eval_steps": 900}, "only the last is evaluated"),
        ({"early_stopping_patience": 3, "num_train_epochs": 4}, "cannot shorten a run of 4 evaluations"),
    ],
)
def test_warnings(data, settings, words):
    result = dry_run(**settings)
    assert warned(result, words) and result["planned_steps"] > 0


def test_one_class_has_no_negative(tmp_path):
    convert(make_classes(tmp_path / "images", {"red": 8}), template=["{}", "一张{}"])
    assert "no negative" in refused(dry_run)


def test_a_run_too_short_to_meet_a_negative_is_refused(tmp_path):
    convert(make_classes(tmp_path / "images", {"red": 60, "blue": 1}))
    assert "would hold a negative" in refused(dry_run, max_steps=1, per_device_train_batch_size=2)


def test_without_validation_data(images):
    convert(images, valid_fraction=0)
    assert warned(dry_run(), "no validation split")
    assert "--do_eval needs a validation split" in refused(dry_run, do_eval=True)
    assert "has no valid split" in refused(dry_run, val_data="data")


def test_a_small_upstream_validation_file_takes_the_training_classes():
    write_upstream(Path("data/train.arrow"), upstream_rows(12))
    write_upstream(Path("data/valid.arrow"), upstream_rows(3, start=11))
    plan = Planner({"model": "tiny"}).plan()
    assert [sample.label for sample in plan.valid.samples] == ["蓝色", "红色", "绿色"]
    assert any("1 of 3 validation images" in warning.text for warning in plan.warnings)


def test_an_earlier_run_is_not_overwritten_unasked(data, model_copy):
    assert "--overwrite_output_dir" in refused(dry_run, output_dir=model_copy)
    assert "no checkpoint" in refused(dry_run, output_dir=model_copy, resume=True)
    assert "holds the base model" in refused(
        dry_run, model=model_copy, output_dir=model_copy, overwrite_output_dir=True
    )
    assert dry_run(output_dir=model_copy, overwrite_output_dir=True)["planned_steps"]
    assert dry_run(output_dir=put_picture("notes/a.jpg").parent)["planned_steps"]


def test_auto_tunes_only_the_text_tower_of_a_real_model_on_a_cpu(data, model_copy):
    assert (dry_run()["tune"], dry_run(model=model_copy, drop_missing_classes=True)["tune"]) == ("full", "text")


def test_every_flag_of_the_trainer_is_taken_or_refused_with_a_reason():
    from paddlenlp.trainer import TrainingArguments

    ours = {field.name for field in dataclasses.fields(TrainSettings)} | set(INAPPLICABLE)
    assert {field.name for field in dataclasses.fields(TrainingArguments)} <= ours


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({"global_batch_size": 24, "per_device_train_batch_size": 4, "nproc": 2}, (24, 4, 3)),
        ({"global_batch_size": 24, "gradient_accumulation_steps": 4}, (24, 6, 4)),
        ({"per_device_train_batch_size": 1, "gradient_accumulation_steps": 5, "nproc": 2}, (10, 1, 5)),
        ({"global_batch_size": 20, "nproc": 2}, (20, 10, 1)),
        ({"global_batch_size": 512, "nproc": 2}, (26, 13, 1)),
    ],
)
def test_the_batch_size_that_is_left_out_is_derived(data, settings, sizes):
    plan = dry_run(**settings)["plan"]
    assert (
        plan["global_batch_size"],
        plan["per_device_train_batch_size"],
        plan["gradient_accumulation_steps"],
    ) == sizes


def test_the_micro_batch_is_what_fits_and_leaves_the_global_batch_alone(data, model_copy, monkeypatch):
    def planned(memory, **settings):
        monkeypatch.setattr("ernie_vil_ft.preflight.costs.total_memory", lambda: memory)
        return dry_run(
            drop_missing_classes=True, **{"model": model_copy, "tune": "full", "global_batch_size": 24, **settings}
        )

    needed = planned(2**40, per_device_train_batch_size=7, global_batch_size=None)
    sizes = planned(needed["plan"]["memory_bytes"] / 0.8 + 1)["plan"]
    assert (sizes["global_batch_size"], sizes["per_device_train_batch_size"]) == (24, 6)
    assert warned(planned(2**20, per_device_train_batch_size=24), "may need", "has 1.0 MiB")


def test_the_plan_counts_only_true_negatives(data):
    plan = dry_run(global_batch_size=27, per_device_train_batch_size=3)["plan"]
    assert plan["negatives"] == {"per_image": 2, "per_caption": 18}


def test_int8_keeps_the_test_split(images):
    convert(images, test_fraction=0.25)
    plan = Planner({"model": "tiny", "tune": "text", "precision": "int8"}).plan()
    assert len(plan.test) == len(open_split("test"))


@pytest.mark.parametrize(("rate", "suggests"), [(1e11, False), (1e9, True)])
def test_int8_is_suggested_where_encoding_takes_minutes(data, rate, suggests):
    plan = Planner({}).plan()
    plan = replace(plan, times=estimate_times(plan, Rates(rate, rate, rate)))
    assert ("--precision int8" in plan_lines(plan).get("Encoding", "")) == suggests


def test_too_many_processes_are_refused(data):
    assert "--nproc 10000 is far more than" in refused(dry_run, nproc=10_000)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"nproc": 3}, "--nproc 3 is more than the 2 visible GPUs"),
        ({"nproc": 2, "device": "gpu:1"}, "names one GPU"),
        ({"bf16": True}, "a GPU here has 7"),
        ({"precision": "int8", "tune": "text"}, "use --device cpu"),
        ({"patch_dropout": 0.5, "image_blocks": 1}, "use --device cpu"),
    ],
)
def test_what_the_gpus_lack_is_refused(data, monkeypatch, settings, words):
    pretend(monkeypatch, [V100, V100], "2.6.2")
    assert dry_run(nproc=2, fp16=True)["device"] == "gpu"
    assert words in refused(dry_run, **settings)


def test_a_gpu_that_the_wheel_cannot_run_is_not_chosen(data, monkeypatch):
    pretend(monkeypatch, [H100], "2.6.2")
    result = dry_run()
    assert result["device"] == "cpu" and warned(result, "compute capability 9.0", "cu126")
    assert "cu126" in refused(dry_run, device="gpu")


def test_only_the_gpus_in_use_must_fit_the_wheel(data, monkeypatch):
    pretend(monkeypatch, [V100, H100], "2.6.2")
    assert dry_run()["device"] == "gpu"
    assert "H100" in refused(dry_run, device="gpu:1")
    assert "H100" in refused(dry_run, device="gpu", nproc=2)


def test_a_chosen_cpu_brings_no_warning_about_the_gpu(data, monkeypatch):
    pretend(monkeypatch, [H100], "2.6.2")
    assert not warned(dry_run(device="cpu"), "GPU")


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_several_processes_need_linux(monkeypatch, system):
    diagnostics = Diagnostics()
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", system)
        resolve_ranks(TrainSettings(nproc=1), "cpu", diagnostics)
        resolve_ranks(TrainSettings(nproc=2), "cpu", diagnostics)
    assert [problem.code for problem in diagnostics.problems] == ["several-processes-need-linux"]
