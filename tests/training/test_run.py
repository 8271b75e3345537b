import random
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from runs import changed, encoder_of, logged, settings_of, weights
from support import (
    convert_photo_by_photo,
    encoded,
    picture,
    refused,
    upstream_rows,
    warned,
    write_json_lines,
    write_text,
    write_upstream,
)


def test_tiny_learns_the_sample_data_and_its_loss_nears_zero(trained):
    data, model, result = trained
    assert result["before"]["accuracy"] < 0.6 and result["after"]["accuracy"] > 0.9
    assert [entry["epoch"] for entry in result["history"]] == list(range(1, 16))
    assert min(entry["training_loss"] for entry in result["history"]) < 0.05
    assert warned(result, "not ERNIE-ViL 2.0")
    assert load(model).evaluate(data, "test")["accuracy"] > 0.9
    assert load(model).evaluate(data)["per_class"] == result["after"]["per_class"]


@pytest.mark.parametrize(("tune", "towers"), [("text", {"text_model"}), ("full", {"text_model", "vision_model"})])
def test_a_badly_aligned_model_is_aligned_and_tuned(stranger, tune, towers):
    result = train(model=stranger, tune=tune, num_train_epochs=20)
    assert result["before"]["accuracy"] < 0.6 and result["after"]["accuracy"] == 1
    assert settings_of("output")["align"] is True
    assert changed(stranger, "output") == {"temperature", *towers}


@pytest.mark.parametrize("tune", ["text", "full"])
def test_a_well_aligned_model_is_moved_gently(trained, images, tune):
    # Names that this model can read, and that tell it nothing about the pictures.
    names = write_text("names.csv", "red,张\ngreen,的\nblue,一\n")
    colours = convert_photo_by_photo(images, valid_fraction=0.25, class_names=names)["output_dir"]
    data, model, _ = trained
    result = train(model=model, data_root=data, tune=tune, max_steps=40, load_best_model_at_end=False)
    assert result["after"]["accuracy"] >= result["before"]["accuracy"]
    gentle = settings_of("output")["learning_rate"]
    texts = ["小鱼的房子", "太阳", "一张松树的照片"]
    assert ((encoder_of(model).embed_texts(texts) * encoder_of().embed_texts(texts)).sum(axis=1) > 0.9).all()
    train(
        model=model,
        data_root=colours,
        tune=tune,
        max_steps=1,
        output_dir="unaligned",
        align=False,
        drop_missing_classes=True,
    )
    assert 0 < gentle < settings_of("unaligned")["learning_rate"]


def test_the_best_epoch_is_kept_and_the_later_on_a_tie(data):
    result = train(model="tiny", num_train_epochs=8, learning_rate=0.05, save_strategy="epoch")
    best = max(result["history"], key=lambda entry: (entry["accuracy"], entry["step"]))
    assert (result["kept_step"], result["after"]["accuracy"]) == (best["step"], best["accuracy"])
    assert changed("output", f"output/checkpoint-{best['step']}") == set()


def test_a_run_that_only_does_harm_keeps_the_base_weights(trained):
    data, model, _ = trained
    harmful = {"model": model, "data_root": data, "tune": "full", "learning_rate": 1, "max_steps": 4}
    result = train(**harmful)
    assert result["after"] == result["before"] and warned(result, "worse than the base model")
    assert changed(model, "output") == set()
    result = train(**harmful, load_best_model_at_end=False, overwrite_output_dir=True)
    assert result["after"]["accuracy"] < result["before"]["accuracy"]
    assert changed("output", "output/checkpoint-4") == {"temperature"}


def test_without_validation_there_are_no_scores(stranger, images):
    convert(images, "all", valid_fraction=0)
    result = train(model=stranger, data_root="all", max_steps=3)
    assert (result["before"], result["after"], result["steps"]) == (None, None, 3)
    assert load().evaluate("data")["accuracy"] == 1
    train(config="output/recipe.resolved.yaml", output_dir="again")
    assert changed("output", "again") == set()


def test_test_only_scores_and_writes_nothing(trained):
    data, model, first = trained
    assert train(model=model, data_root=data, test_only=True)["before"] == first["after"]
    assert not Path("output").exists()


def test_a_run_follows_the_datasets_fit(images):
    convert(images, fit="pad")
    train(model="tiny", max_steps=1, output_dir="padded")
    assert encoder_of("padded").images.fit == "pad"
    convert(images, "auto")
    assert train(model="padded", data_root="auto", max_steps=1, output_dir="as-its-base")["fit"] == "pad"
    convert(images, "cropped", fit="crop")
    assert warned(train(model="padded", data_root="cropped", max_steps=1), "--fit pad")
    assert encoder_of().images.fit == "crop"


def test_the_hosts_random_generators_are_left_alone(data):
    def draws():
        return random.random(), np.random.random()

    found = []
    for seed in (1, 2):
        random.seed(0)
        np.random.seed(0)
        train(model="tiny", max_steps=1, seed=seed, output_dir=f"seed-{seed}")
        found.append(draws())
    assert found[0] == found[1]


def test_upstream_files_train_and_predict():
    write_upstream(Path("data/arrow/train.arrow"), upstream_rows(30))
    write_upstream(Path("data/arrow/val.arrow"), upstream_rows(9, start=30))
    after = train(model="tiny", num_train_epochs=15)["after"]
    assert after["accuracy"] == after["image_to_text"]["r1"] == 1
    picture("blue", 99).save("new.png")
    assert load().predict("new.png")["predictions"][0]["top"][0]["label"] == "蓝色"


def test_free_captions_are_scored_by_retrieval():
    rows = [(encoded(picture(seed=number)), f"图 {number}", str(number)) for number in range(16)]
    for name in ("train", "valid"):
        write_upstream(Path(f"data/{name}.arrow"), rows)
    result = train(model="tiny", tune="text")
    assert "accuracy" not in result["after"]
    assert result["after"]["text_to_image"]["r1"] > 0.8 > result["before"]["text_to_image"]["r1"]
    assert "--labels" in refused(load().predict, "data")


@pytest.mark.parametrize("tune", ["text", "full"])
def test_every_listed_pair_of_a_caption_table_is_a_match(images, tune):
    rows = [
        {"image": f"{colour}/{number}.jpg", "captions": [f"{word}色", f"{word}的东西"]}
        for colour, word in (("red", "红"), ("green", "绿"), ("blue", "蓝"))
        for number in range(12)
    ]
    convert(write_json_lines(images / "table.jsonl", rows), valid_fraction=0.25)
    result = train(model="tiny", tune=tune, num_train_epochs=20)
    assert result["after"]["image_to_text"]["r1"] == result["after"]["text_to_image"]["r1"] == 1
    assert result["history"][-1]["training_loss"] < 0.3


def test_rows_with_a_caption_and_a_class_learn_both_and_rows_may_lack_either(images):
    rows = [
        {"image": f"{colour}/{number}.jpg", "text": f"{word} {number}", "label": colour if number else None}
        for colour, word in (("red", "红"), ("green", "绿"), ("blue", "蓝"))
        for number in range(12)
    ]
    convert(write_json_lines(images / "table.jsonl", rows), valid_fraction=0.25)
    after = train(model="tiny", num_train_epochs=25)["after"]
    assert after["accuracy"] == 1 and "text_to_image" in after
    assert sum(scores["samples"] for scores in after["per_class"].values()) == after["samples"] - 1


def test_threads_and_recomputing_do_not_change_the_result(data):
    train(model="tiny", max_steps=4, output_dir="plain", dataloader_num_workers=0)
    train(model="tiny", max_steps=4, dataloader_num_workers=3, recompute=True)
    for name, value in weights("plain").items():
        np.testing.assert_allclose(weights("output")[name], value, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("settings", "scored"),
    [
        ({"eval_steps": 2, "report_to": "visualdl", "metric_for_best_model": "eval_loss"}, [2, 4, 5]),
        ({"evaluation_strategy": "no", "logging_strategy": "epoch", "logging_first_step": True}, [5]),
        (
            {"do_eval": True, "logging_strategy": "no", "lr_scheduler_type": "polynomial", "max_grad_norm": 0},
            [1, 2, 3, 4, 5],
        ),
    ],
)
def test_trainer_flags_take_effect(data, settings, scored):
    result = train(model="tiny", max_steps=5, per_device_train_batch_size=27, **settings)
    assert [entry["step"] for entry in result["history"]] == scored


def test_the_rate_warms_up_and_decays_to_its_minimum(data):
    train(model="tiny", max_steps=6, warmup_steps=2, learning_rate="1e-3", min_learning_rate="2e-4", logging_steps=1)
    decay = [2e-4 + 8e-4 * (1 + np.cos(np.pi * step / 4)) / 2 for step in range(5)]
    assert [entry["learning_rate"] for entry in logged("output", "loss")] == pytest.approx([5e-4, *decay], rel=1e-3)
    assert "is not below --learning_rate 0.001" in refused(train, model="tiny", min_learning_rate=1, output_dir="other")


def test_metrics_reach_the_file_visualdl_and_tensorboard(data):
    from tensorboardX.proto.event_pb2 import Event
    from visualdl import LogReader

    result = train(model="tiny", max_steps=4, report_to=["visualdl", "tensorboard"], logging_dir="logs")
    scored = [(entry["step"], entry["eval_accuracy"]) for entry in logged("output", "eval_accuracy")]
    assert scored == [
        (0, result["before"]["accuracy"]),
        *((entry["step"], entry["accuracy"]) for entry in result["history"]),
    ]
    losses = pytest.approx([entry["loss"] for entry in logged("output", "loss")])
    reader = LogReader(file_path=str(next(Path("logs").glob("vdlrecords*"))))
    assert [record.value for record in reader.get_data("scalar", "train/loss")] == losses
    records, values = next(Path("logs").glob("events.out*")).read_bytes(), []
    while records:  # A length, a checksum, an event, a checksum.
        end = 12 + int.from_bytes(records[:8], "little")
        values, records = [*values, *Event.FromString(records[12:end]).summary.value], records[end + 4 :]
    assert [value.simple_value for value in values if value.tag == "train/loss"] == losses


def test_the_resolved_recipe_repeats_the_run_from_any_folder(stranger, monkeypatch):
    flags = {"tune": "lora", "dropout": 0.1, "augment": "crop-flip", "warmup_ratio": 0.3, "balance_classes": True}
    first = train(
        model=stranger, num_train_epochs=2, gradient_accumulation_steps=2, per_device_train_batch_size=4, **flags
    )
    monkeypatch.chdir("images")
    again = train(config="../output/recipe.resolved.yaml", output_dir="again")
    assert again["history"] == first["history"] and again["warnings"] == first["warnings"]
    assert changed("../output", "again") == set()


@pytest.mark.parametrize(
    "setting",
    [
        {"augment": "none"},
        {"augment": "crop-flip"},
        {"dropout": 0.2},
        {"lora_dropout": 0.5},
        {"lora_alpha": 64},
        {"balance_classes": True},
        {"adam_beta2": 0.5},
        {"max_grad_norm": 1e-4},
    ],
)
def test_settings_change_the_result(trained, setting):
    usual = {"model": trained[1], "data_root": trained[0], "tune": "lora", "max_steps": 2, "align": False}
    usual.update(load_best_model_at_end=False, save_strategy="no")
    train(**usual, output_dir="usual")
    train(**usual, **setting)
    assert "vision_model" in changed("usual", "output")


def test_layer_decay_lowers_the_rate_block_by_block(stranger):
    settings = {"model": stranger, "tune": "full", "max_steps": 1, "align": False, "load_best_model_at_end": False}
    train(**settings, learning_rate=1e-2, layer_decay=0.5, weight_decay=0)
    base, tuned = weights(stranger), weights("output")
    names = ("ln_post.bias", "transformer.layers.1.linear1.bias", "transformer.layers.0.linear1.bias", "conv1.weight")
    # Adam's first step is the rate itself.
    steps = [np.abs(tuned[f"vision_model.{name}"] - base[f"vision_model.{name}"]).max() for name in names]
    assert steps == pytest.approx([1e-2, 1e-2, 5e-3, 2.5e-3], rel=0.01)
    train(**settings, output_dir="usual")
    train(**settings, output_dir="own-rate", learning_rate=1e-4)
    assert settings_of("usual")["layer_decay"] < settings_of("own-rate")["layer_decay"] == 1


def test_the_discriminant_is_softened_only_where_the_image_tower_is_tuned(stranger):
    for name in ("ernie_ft.json", "trust.npz", "head.npz"):
        Path(stranger, name).unlink()
    scales = {}
    for tune in ("text", "full", "lora"):
        settings = {"max_steps": 1, "learning_rate": 1e-9, "save_steps": 1, "load_best_model_at_end": False}
        train(model=stranger, tune=tune, output_dir=tune, **settings)
        scales[tune] = encoder_of(f"{tune}/checkpoint-1").logit_scale
    assert [scales["full"], scales["lora"]] == pytest.approx([scales["text"] / 4] * 2, rel=1e-3)
