"""Tags through the whole loop, from a CSV file to the served page."""

import csv
import json
import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from browsing import chromium
from tagged import draw_tagged, make_tagged, tags_of

import ernie_vil_ft as ft
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.server.run import ServeOptions, serving
from support import command, command_refused, make_classes, open_split, write_text


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    table = make_tagged(folder / "photos", 120)
    converted = command("convert", table, "-o", folder / "data")
    result = command(
        "train", "--model", "tiny", "--tune", "text", "--data_root", folder / "data", "--output_dir", folder / "model"
    )
    fresh = make_tagged(folder / "fresh", 24, start=200)
    return SimpleNamespace(
        table=table, data=folder / "data", model=folder / "model", converted=converted, result=result, fresh=fresh
    )


def fresh_photos(run):
    return [run.fresh.parent / f"{number}.png" for number in range(200, 208)]


def tag_sets(predictions):
    return [{tag["label"] for tag in prediction["tags"]} for prediction in predictions]


@pytest.fixture
def browser_page():
    with chromium() as browser:
        yield browser.new_page(), pytest.importorskip("playwright.sync_api").expect


@pytest.mark.any_stack
def test_from_a_csv_to_the_served_page(run, browser_page):
    page, expect = browser_page
    with serving(ServeOptions(model=str(run.model), port=0), Observer()) as server:
        page.goto(server.url)
        expect(page.locator("#classes-note")).to_contain_text("any of 3 tags", timeout=30_000)
        page.locator("#photo-files").set_input_files([fresh_photos(run)[number] for number in (5, 0, 2)])
        headings = [re.compile("^(红, 蓝|蓝, 红)$"), "No tag", "绿"]
        expect(page.locator(".card h2")).to_have_text(headings, timeout=30_000)
        expect(page.locator(".card").first.locator(".answer > .bars li")).to_have_count(2)
        expect(page.locator("#precision-control")).to_be_hidden()


@pytest.mark.any_stack
def test_the_audit_page_saves_a_correction_that_convert_applies(run, browser_page):
    page, expect = browser_page
    source = shutil.copytree(run.table.parent, "photos") + "/tags.csv"
    write_text(source, run.table.read_text("utf-8").replace("\n8.png,\n", "\n8.png,红\n"))
    command("convert", source)
    first = command("audit", "--model", run.model)["issues"][0]
    assert (first["image_id"], first["label"], first["suggested"]) == ("8.png", "红", "")
    page.goto(Path("audit/audit.html").absolute().as_uri())
    expect(page.locator("#labelled .name")).to_have_text("红")
    page.wait_for_selector('#keep[aria-disabled="false"]')
    page.keyboard.press("c")
    page.get_by_label("绿").check()
    page.get_by_label("蓝").check()
    page.locator("#apply").click()
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as("corrections.csv")
    assert command("convert", source, "--corrections", "corrections.csv")["corrected"]["relabelled"] == 1
    samples = [sample for name in ("train", "valid") for sample in open_split(name).samples]
    assert [set(sample.tags) for sample in samples if sample.image_id == "8.png"] == [{"绿", "蓝"}]


def test_a_frozen_tower_is_cross_validated_with_no_step(run):
    verdict = run.result["verdict"]
    assert run.converted["task"] == command("inspect", run.data)["task"] == "tags"
    assert (run.result["steps"], verdict["method"], verdict["samples"]) == (0, "cross-validation", 120)
    assert verdict["metric"] == "mean_average_precision" and verdict["outcome"] == "better" and verdict["after"] > 0.95
    report = (run.model / "report.html").read_text("utf-8")
    assert "Tags, worst first" in report and "Confusion matrix" not in report


def test_eval_scores_new_photos_and_a_tag_that_the_model_lacks(run):
    scores = command("eval", "--model", run.model, "--data", run.fresh, "--report", "a.html")
    assert scores["samples"] == 24 and scores["micro_f1"] > 0.95 and scores["per_class"]["红"]["samples"] == 12
    other = write_text("b.csv", run.fresh.read_text("utf-8").replace("\n200.png,", "\n200.png,灰"))
    more = command("eval", "--model", run.model, "--data", other, "--image-dir", run.fresh.parent)
    assert more["per_class"]["红"] == scores["per_class"]["红"] and more["per_class"]["灰"]["samples"] == 1


def test_predict_gives_the_tags_that_apply(run):
    predictions = command("predict", *fresh_photos(run), "--model", run.model, "--csv", "a.csv")["predictions"]
    assert tag_sets(predictions) == [set(tags_of(number)) for number in range(8)]
    assert not any(prediction["unknown"] for prediction in predictions)
    with open("a.csv", encoding="utf-8-sig") as file:
        assert [row["tags"] for row in csv.DictReader(file)][:3] == ["", "红", "绿"]


def test_labels_choose_some_tags_or_else_one_of_other_labels(run):
    photo = fresh_photos(run)[3]
    assert tag_sets(command("predict", photo, "--model", run.model, "--labels", "绿")["predictions"]) == [{"绿"}]
    assert "tags" not in command("predict", photo, "--model", run.model, "--labels", "猫,狗")["predictions"][0]


@pytest.mark.parametrize(
    "flags", [["onnx", "--towers", "image"], ["onnx", "--precision", "int8"], ["paddle"], ["model"]], ids=" ".join
)
def test_every_export_gives_the_same_tags(run, flags):
    command("export", "--model", run.model, "-o", "out", "--format", *flags, *["--data", run.data] * ("int8" in flags))
    photos = fresh_photos(run)
    expected = tag_sets(ft.load(run.model).predict(photos)["predictions"])
    assert tag_sets(command("predict", *photos, "--model", "out")["predictions"]) == expected
    if flags[0] == "onnx":
        standalone = runpy.run_path("out/predict.py")["Model"]("out")
        assert tag_sets(json.loads(json.dumps(standalone.predict(photo))) for photo in photos) == expected


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["update", "--remove", "红"], "ernie-ft train"),
        (["blend"], "--tune text"),
        (["predict", "a.png", "--min-precision", "0.9"], "calibrated probability"),
        (["predict", "a.png", "--sort-into", "sorted"], "--csv"),
    ],
)
def test_what_needs_one_class_a_photo_says_what_to_do(run, words, reason):
    draw_tagged(Path("a.png"), [], 0)
    assert reason in command_refused(*words, "--model", run.model)


def test_tags_and_classes_do_not_mix(run):
    ft.convert(make_classes(Path("colours"), {"red": 4, "blue": 4}))
    assert "--task tags" in command_refused("eval", "--model", run.model)
    assert "--task tags" in command_refused("train", "--model", "tiny", "--train_data", run.data, "--val_data", "data")


@pytest.mark.parametrize("tune", ["text", "lora", "full"])
def test_every_kind_of_tuning_ends_in_a_head_of_tags(run, tune):
    flags = {"tune": tune, "max_steps": 4, "save_steps": 4, "global_batch_size": 32}
    result = ft.train(model=run.model, data_root=run.data, output_dir="tuned", **flags)
    assert result["steps"] == 4 and "mean_average_precision" in result["history"][-1]
    assert ft.load("tuned").evaluate(run.fresh)["micro_f1"] > 0.9
    assert "tags" in ft.load("tuned/checkpoint-4").predict(fresh_photos(run)[:1])["predictions"][0]
