import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageChops

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.report.console.scores import evaluation_summary
from support import (
    FORMATS,
    SAMPLE_DATA,
    command,
    encoded,
    make_classes,
    open_split,
    reasons,
    refused,
    snapshot,
    warned,
    write_json_lines,
    write_text,
)

NAMES = ("太阳", "小鱼", "房子", "松树")


def moved(path):
    """A picture that no run has seen. A mirrored one would be a copy."""
    return encoded(ImageChops.offset(Image.open(path), 7, 5), "PNG")


def write_gallery(path, ids_of=lambda kind, number: 10 * kind + number, read=moved):
    """Six pictures of each class, as upstream's <split>_img.arrow."""
    rows = [
        {"image": read(SAMPLE_DATA / name / f"0{number}.png"), "image_id": str(ids_of(kind, number))}
        for kind, name in enumerate(NAMES)
        for number in range(1, 7)
    ]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(rows)
    with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def queries(kinds):
    return [
        {"text_id": kind, "text": f"一张{NAMES[kind]}的照片", "image_ids": [10 * kind + n for n in range(1, 7)]}
        for kind in kinds
    ]


def test_the_verdict_of_a_run_is_on_the_test_split(trained):
    data, model, result = trained
    verdict, scores = result["verdict"], load(model).evaluate(data, "test")
    assert (verdict["split"], verdict["samples"], verdict["outcome"]) == ("test", 16, "better")
    assert verdict["after"] == scores["accuracy"] and "checkpoint" not in verdict["text"]
    assert result["test"]["after"]["confusion"] == scores["confusion"]


def test_with_no_test_split_it_is_on_validation_and_equals_that_of_eval(stranger):
    verdict = train(model=stranger, max_steps=2)["verdict"]
    assert (verdict["split"], verdict["samples"]) == ("valid", 9) and "also chose the checkpoint" in verdict["text"]
    compared = load().evaluate(baseline=stranger)
    # Only the run knows how its split came about, and says so in a last line.
    assert verdict.pop("method") == "held-out-groups"
    assert compared["verdict"] == {**verdict, "text": verdict["text"].rpartition("\n")[0]}
    assert compared["baseline"]["accuracy"] == load(stranger).evaluate()["accuracy"] < compared["accuracy"]
    assert "The model got worse" in command("eval", "--model", stranger, "--baseline", "output")["verdict"]["text"]


def test_a_resumed_run_keeps_the_base_models_side_of_the_verdict(trained):
    data, model, unbroken = trained
    resumed = train(resume=model / "checkpoint-60", data_root=data)
    assert (resumed["verdict"], resumed["test"]) == (unbroken["verdict"], unbroken["test"])


def test_the_batch_size_changes_no_score(trained):
    words = ("eval", "--model", trained[1], "--data", trained[0], "--split", "train", "--score-json", "s.json")
    assert command(*words, "--batch-size", 1) == command(*words, "--batch-size", 7) == command(*words)


def test_upstreams_gallery_is_scored_and_its_score_files_are_written(trained):
    write_gallery("up/arrow/valid_img.arrow")
    wrong = {"text_id": 8, "text": "小鱼", "image_ids": [31, 999]}
    write_json_lines("up/valid_texts.jsonl", [*queries([0, 1, 2]), wrong, {"text": "房子", "image_ids": []}])
    words = ("eval", "--model", trained[1], "--score-json", "t2i.json", "--score-json-tr", "i2t.json", "--data")
    scores = command(*words, "up")
    assert scores["samples"] == 24 and scores["text_to_image"]["r1"] == 3 / 4
    assert scores["image_to_text"]["r5"] == 1, "the five pictures that no line lists are no queries"
    assert warned(scores, "1 id", "999") and warned(scores, "1 line", "no image_ids")
    assert scores == command(*words, "up/valid_texts.jsonl") == command(*words, "up/arrow/valid_img.arrow")
    for file, direction in (("t2i.json", "text_to_image"), ("i2t.json", "image_to_text")):
        percent = {name: 100 * value for name, value in scores[direction].items()}
        mean = sum(percent.values()) / 3
        expected = {"success": True, "score": mean, "scoreJson": {"score": mean, "mean_recall": mean, **percent}}
        assert json.loads(Path(file).read_text()) == expected


def test_data_with_no_answers_is_refused(trained):
    model = load(trained[1])
    write_gallery("up/test_img.arrow")
    assert "no answers" in refused(model.evaluate, "up", "test")
    write_json_lines("up/test_texts.jsonl", [{**one, "image_ids": []} for one in queries([0, 1])])
    assert "no answers" in refused(model.evaluate, "up", "test")
    write_json_lines("up/test_texts.jsonl", [{**one, "image_ids": ["cat"]} for one in queries([0, 1])])
    assert "none of its ids" in refused(model.evaluate, "up", "test")
    write_json_lines("up/test_texts.jsonl", queries([0, 1]))
    assert "holds the test split" in refused(model.evaluate, "up/test_img.arrow", "valid")
    write_gallery("up/test_img.arrow", lambda kind, number: number)
    assert "fits 4 different images" in refused(model.evaluate, "up", "test")
    convert(make_classes(Path("one"), {"red": 12}))
    assert "any model would score 1" in refused(model.evaluate)


def codes(result):
    return [warning["code"] for warning in result["warning_details"]]


def test_training_photos_are_counted_scored_apart_and_kept_out_of_the_verdict(images, stranger):
    train(model=stranger, max_steps=2)
    trained_on = {sample.image_hash for sample in open_split("train").samples}
    make_classes(images, {"red": 3, "green": 3, "blue": 3}, start=12)
    convert(images, "again", valid_fraction=0)
    samples = open_split("train", "again").samples
    new = [sample for sample in samples if sample.image_hash not in trained_on]

    result = load().evaluate("again", "train", baseline=stranger)
    assert (result["samples"], result["seen_in_training"], result["unseen"]["samples"]) == (18, 27, 18)
    predictions = load().predict([sample.image_bytes() for sample in new])["predictions"]
    accuracy = np.mean([each["top"][0]["label"] == sample.label for each, sample in zip(predictions, new)])
    assert result["unseen"]["accuracy"] == result["verdict"]["after"] == accuracy
    assert result["verdict"]["samples"] == 18
    assert {"images-seen-in-training", "images-seen-in-validation"} <= set(codes(result))


def test_a_table_never_sets_scores_of_different_images_side_by_side(images, stranger):
    convert(make_classes(Path("few"), {"red": 2, "green": 2}), "few-data", valid_fraction=0)
    train(model="tiny", data_root="few-data", max_steps=1)
    saw_more = load(stranger).evaluate(images, baseline="output")
    saw_less = load().evaluate(images, baseline=stranger)
    assert saw_more["verdict"]["samples"] == saw_less["verdict"]["samples"] <= 9
    assert saw_less["baselines"][0]["unseen"]["accuracy"] == saw_less["verdict"]["before"]
    assert evaluation_summary(saw_less).splitlines()[0].split() == ["test", "images", "score"]
    assert warned(saw_more, "output was not trained on blue")


def test_there_is_no_verdict_on_training_photos_alone(trained, stranger):
    result = load(trained[1]).evaluate(trained[0], "train", baseline=stranger)
    assert result["seen_in_training"] == result["samples"]
    assert result["unseen"] is None and result["verdict"] is None
    assert "no verdict" in evaluation_summary(result)


def test_a_model_remembers_what_its_ancestors_were_trained_on(stranger):
    convert(make_classes(Path("later"), {"red": 4, "green": 4, "blue": 4}, start=50), "later-data", valid_fraction=0)
    train(model=stranger, data_root="later-data", max_steps=1, save_steps=1)
    for model in ("output", "output/checkpoint-1"):
        assert load(model).evaluate(split="train")["seen_in_training"] == 27
        assert load(model).evaluate(split="valid")["seen_in_training"] == 0


def test_photos_are_recognised_in_upstreams_files_too(trained):
    write_gallery("up/valid_img.arrow", read=Path.read_bytes)
    write_json_lines("up/valid_texts.jsonl", queries([0, 1, 2, 3]))
    first_six = [sample for sample in open_split("train", trained[0]).samples if int(sample.image_id[-6:-4]) <= 6]
    result = load(trained[1]).evaluate("up")
    assert result["seen_in_training"] == len(first_six) > 0
    assert result["unseen"]["samples"] == 24 - len(first_six)


def test_a_released_model_says_that_it_cannot_tell_what_it_has_seen(trained):
    result = load(FORMATS / "model-v1").evaluate(trained[0])
    assert result["seen_in_training"] is None and "training-images-unrecorded" in codes(result)


def test_a_new_class_in_the_data_leaves_the_trained_ones_their_prompts(trained):
    for name in ("小鱼", "太阳"):
        shutil.copytree(SAMPLE_DATA / name, Path("photos", name))
    make_classes(Path("photos"), {"red": 4})
    convert("photos", valid_fraction=0, template="{}")
    model = load(trained[1])
    result = model.evaluate(split="train")
    assert result["per_class"]["小鱼"]["accuracy"] == result["per_class"]["太阳"]["accuracy"] == 1
    assert {"classes-not-trained", "prompts-differ"} <= set(codes(result))


def test_several_baselines_change_no_score(trained, stranger):
    data, model, _ = trained
    words = ("eval", "--model", model, "--data", data, "--split", "test")
    alone = command(*words)
    checkpoint = model / "checkpoint-60"
    together = command(*words, "--baseline", stranger, "--baseline", checkpoint)
    assert {key: together[key] for key in alone if "warning" not in key}.items() <= alone.items()
    assert [baseline["model"] for baseline in together["baselines"]] == [stranger, str(checkpoint)]
    assert together["baselines"][1] == command(*words, "--baseline", checkpoint)["baselines"][0]
    assert together["baseline"] == together["baselines"][0]["scores"]
    assert evaluation_summary(together).splitlines()[0].split() == [
        "test",
        "images",
        "model",
        stranger,
        str(checkpoint),
    ]


def test_uncaptioned_photos_in_the_gallery_make_the_search_harder(trained):
    rows = [{"image": str(SAMPLE_DATA / name / "01.png"), "caption": f"一张{name}的照片"} for name in NAMES]
    convert(write_json_lines("captions.jsonl", rows), valid_fraction=0)
    model = load(trained[1])
    alone = model.evaluate(split="train")
    among_all = model.evaluate(split="train", gallery=SAMPLE_DATA)
    assert among_all["gallery"] == 160 - 4
    assert among_all["text_to_image"]["r1"] < alone["text_to_image"]["r1"] == 1
    assert among_all["image_to_text"] == alone["image_to_text"]
    assert "cannot apply" in refused(model.evaluate, trained[0], gallery=SAMPLE_DATA)


def test_the_temperature_is_fitted_on_validation(trained):
    data, model, result = trained
    scores = load(model).evaluate(data)
    assert scores["calibration_error"] == pytest.approx(result["after"]["calibration_error"], abs=1e-6)
    # All 16 are right, which by Platt's rule is worth a confidence of about 17 in 18.
    assert scores["accuracy"] == 1 and scores["calibration_error"] == pytest.approx(1 / 18, abs=0.02)


def copy_new_photos(folder, folder_names):
    for name, folder_name in folder_names.items():
        Path(folder, folder_name).mkdir(parents=True)
        for path in sorted((SAMPLE_DATA / name).iterdir())[:5]:
            Path(folder, folder_name, path.name).write_bytes(moved(path))


def test_a_fresh_folder_is_scored_whole_and_no_dataset_is_touched(trained, data):
    copy_new_photos("new", {name: name for name in NAMES})
    shutil.copy(SAMPLE_DATA / open_split("train", trained[0]).samples[0].image_id, "new/太阳/old.png")
    Path("new/小鱼/broken.png").touch()
    before = snapshot(".")
    result = command("eval", "--model", trained[1], "--data", "new")
    assert snapshot(".") == before
    assert (result["samples"], result["seen_in_training"], result["unseen"]["samples"]) == (20, 1, 20)
    assert reasons(result) == {"小鱼/broken.png": "empty file (0 bytes)"}
    Path("new/太阳/old.png").unlink()
    predictions = load(trained[1]).predict("new")["predictions"]
    right = [each["top"][0]["label"] == Path(each["path"]).parent.name for each in predictions]
    assert result["accuracy"] == np.mean(right)


def test_a_fresh_table_takes_the_flags_of_convert(trained):
    copy_new_photos("new", {name: name for name in NAMES})
    rows = [{"照片文件": path.as_posix(), "是什么": path.parent.name} for path in sorted(Path("new").glob("*/*.png"))]
    write_json_lines("table.jsonl", rows)
    model = load(trained[1])
    from_table = model.evaluate("table.jsonl", image_column="照片文件", label_column="是什么")
    assert from_table["confusion"] == model.evaluate("new")["confusion"]
    assert "cannot apply" in refused(model.evaluate, trained[0], label_column="是什么")
    assert "all of it is evaluated" in refused(model.evaluate, "new", "test")
    assert "no keyword lable_column" in refused(model.evaluate, "new", lable_column="是什么")


def test_a_fresh_folder_may_call_a_class_by_its_label_or_its_name(images):
    write_text("names.csv", "red,红色\ngreen,绿色\nblue,蓝色\n")
    convert(images, class_names="names.csv", valid_fraction=0)
    train(model="tiny", max_steps=5)
    make_classes(Path("new"), {"red": 3, "green": 3}, start=20)
    by_label = load().evaluate("new")
    Path("new/red").rename("new/红色")
    assert load().evaluate("new")["per_class"] == by_label["per_class"]
    assert codes(by_label) == ["tiny-model"]


def test_the_report_of_a_fresh_folder_shows_its_mistakes(trained):
    copy_new_photos("new", {"小鱼": "小鱼", "房子": "太阳"})
    load(trained[1]).evaluate("new", report="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 5 and "太阳/01.png" in page
