import dataclasses
from pathlib import Path

import pytest

from ernie_vil_ft import convert, train
from ernie_vil_ft.core.train_settings import INAPPLICABLE, TrainSettings
from ernie_vil_ft.preflight.checks import make_plan
from support import make_classes, put_picture, refused, upstream_rows, warned, write_upstream


def dry_run(**settings):
    return train(**{"model": "tiny", "dry_run": True, **settings})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data_root": "nowhere"}, "--data_root nowhere does not exist"),
        ({"data_root": "nowhere", "train_data": "data"}, "--data_root nowhere does not exist"),
        ({"train_data": "nowhere"}, "--train_data nowhere does not exist"),
        ({"val_data": "images/red"}, "--val_data images/red holds no data set"),
        ({"data_root": "images"}, "ernie-ft convert ./images"),
        ({"label_names": ["lable"]}, '"lable" is not a field'),
        ({"per_device_train_batch_size": 1}, "no negative"),
        ({"per_device_train_batch_size": 0}, "a whole number from 1 up"),
        ({"num_train_epochs": 0.1}, "no update"),
        ({"max_steps": 0}, "no update"),
        ({"max_steps": 1, "warmup_steps": 5}, "nothing would change"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": "nan"}, "above 0"),
        ({"lr_scheduler_type": "constant", "warmup_steps": 2}, "constant_with_warmup"),
        ({"device": "gpu"}, "shows no GPU"),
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
    assert result["planned_steps"] == 80 and len(result["warnings"]) == 1
    assert not Path("output").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"warmup_steps": 100, "max_steps": 145}, "100 of the 145"),
        ({"val_data": "data/arrow/train-00000-of-00001.arrow"}, "validation data is the training data"),
        ({"per_device_train_batch_size": 128, "dataloader_drop_last": True}, "shrinks to fit"),
        ({"gradient_accumulation_steps": 50, "per_device_train_batch_size": 4}, "shrinks to 6"),
        ({"checkpoint_path": "x"}, "no effect"),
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
    plan = make_plan({"model": "tiny"})
    assert [sample.label for sample in plan.valid.samples] == ["蓝色", "红色", "绿色"]
    assert any("1 of 3 validation images" in warning for warning in plan.warnings)


def test_an_earlier_run_is_not_overwritten_unasked(data, model_copy):
    assert "--overwrite_output_dir" in refused(dry_run, output_dir=model_copy)
    assert "no checkpoint" in refused(dry_run, output_dir=model_copy, resume=True)
    assert "holds the base model" in refused(
        dry_run, model=model_copy, output_dir=model_copy, overwrite_output_dir=True
    )
    assert dry_run(output_dir=model_copy, overwrite_output_dir=True)["planned_steps"]
    assert dry_run(output_dir=put_picture("notes/a.jpg").parent)["planned_steps"]


def test_auto_tunes_only_the_text_tower_of_a_real_model_on_a_cpu(data, model_copy):
    assert (dry_run()["tune"], dry_run(model=model_copy)["tune"]) == ("full", "text")


def test_every_flag_of_the_trainer_is_taken_or_refused_with_a_reason():
    from paddlenlp.trainer import TrainingArguments

    ours = {field.name for field in dataclasses.fields(TrainSettings)} | set(INAPPLICABLE)
    assert {field.name for field in dataclasses.fields(TrainingArguments)} <= ours
