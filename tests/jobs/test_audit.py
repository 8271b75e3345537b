import csv
import shutil
from pathlib import Path

import pytest
from browsing import chromium, look, opened

from ernie_vil_ft import convert, train
from ernie_vil_ft.auditing import review
from support import (
    command,
    command_refused,
    encoded,
    ids_by_split,
    make_classes,
    picture,
    put_picture,
    snapshot,
    upstream_rows,
    warned,
    write_json_lines,
    write_text,
    write_upstream,
)

PLANTED = {"red/misfiled.jpg": "green", "green/放错 (1).jpg": "blue", "blue/stray.jpg": "red"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A model whose image tower is as random as it began."""
    folder = tmp_path_factory.mktemp("base")
    convert(make_classes(folder / "images", {"red": 4, "green": 4, "blue": 4}), folder / "data", valid_fraction=0)
    train(model="tiny", data_root=folder / "data", output_dir=folder / "model", tune="text", max_steps=1)
    return folder / "model"


@pytest.fixture
def messy(tmp_path):
    images = make_classes(tmp_path / "images", {"red": 20, "green": 20, "blue": 20})
    for image_id, color in PLANTED.items():
        put_picture(images / image_id, color)
    return images


def wrong_labels(result):
    return {issue["image_id"]: issue["suggested"] for issue in result["issues"] if issue["suggested"]}


def split_of(image_id):
    return next(split for split, ids in ids_by_split().items() if image_id in ids)


def test_the_loop_from_wrong_labels_to_a_model_that_is_right(messy, base):
    source = snapshot(messy)
    convert(messy, valid_fraction=0.25)
    result = command("audit", "--model", base)
    assert wrong_labels(result) == PLANTED

    with chromium() as browser, opened(browser, result["page"], scripts=3) as page:
        look(page)
        page.keyboard.press("r")
        look(page)
        page.click("#relabel")
        look(page)
        page.keyboard.press("d")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as("audit/corrections.csv")

    converted = command("convert", messy, "--valid-fraction", 0.25, "--corrections", "audit/corrections.csv")
    assert converted["corrected"] == {"relabelled": 2, "dropped": 1}
    assert [split_of(issue["image_id"]) for issue in result["issues"][:2]] == [
        issue["split"] for issue in result["issues"][:2]
    ]
    assert snapshot(messy) == source
    assert wrong_labels(command("audit", "--model", base)) == {}
    assert Path("audit/corrections.csv").exists()

    train(model="tiny", num_train_epochs=15, save_strategy="no")
    fresh = make_classes(Path("fresh"), {"red": 6, "green": 6, "blue": 6}, start=100)
    for number, color in enumerate(PLANTED.values()):
        put_picture(fresh / color / f"new{number}.jpg", color)
    scores = command("eval", "--data", fresh)
    assert (scores["samples"], scores["seen_in_training"], scores["accuracy"]) == (21, 0, 1)


def test_the_table_and_the_result_list_the_same_suspects_of_every_split(base):
    for start, split in ((0, "train"), (50, "valid"), (100, "test")):
        make_classes(Path("images", split), {"red": 10, "green": 10}, start)
        put_picture(Path("images", split, "red", "wrong.jpg"), "green")
    convert("images")
    data = snapshot("data")
    issues = command("audit", "--model", base)["issues"]
    assert {issue["split"] for issue in issues if issue["image_id"].endswith("wrong.jpg")} == {"train", "valid", "test"}
    assert [issue["score"] for issue in issues] == sorted((issue["score"] for issue in issues), reverse=True)
    with open("audit/audit.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["image_id"] for row in csv.DictReader(file)] == [issue["image_id"] for issue in issues]
    assert snapshot("data") == data


def test_copies_of_a_misfiled_picture_do_not_vouch_for_each_other(messy, base):
    copies = [shutil.copy(messy / "red/misfiled.jpg", messy / f"red/copy{number}.jpg") for number in range(6)]
    convert(messy)
    found = wrong_labels(command("audit", "--model", base))
    assert found == {**PLANTED, **{f"red/{Path(copy).name}": "green" for copy in copies}}


def test_a_picture_that_was_kept_is_not_listed_again(messy, base):
    convert(messy, corrections=write_text("corrections.csv", "image_id,action,label\nred/misfiled.jpg,keep,\n"))
    result = command("audit", "--model", base)
    assert set(wrong_labels(result)) == set(PLANTED) - {"red/misfiled.jpg"}
    assert warned(result, "Not listed again", "red/misfiled.jpg")


def test_captioned_pictures_are_audited_for_outliers(base):
    rows = [{"image": f"{number}.jpg", "text": f"红 {number}"} for number in range(30)]
    for row in rows:
        put_picture(Path("photos", row["image"]), "red")
    put_picture("photos/7.jpg", "cyan")
    convert(write_json_lines("photos/table.jsonl", rows))
    result = command("audit", "--model", base)
    first = result["issues"][0]
    assert (first["image_id"], first["kind"], first["label"], first["suggested"]) == ("7.jpg", "outlier", None, None)
    assert warned(result, "Only outliers")


def test_upstreams_files_are_audited_too(base):
    write_upstream(Path("data/arrow/train.arrow"), upstream_rows(45))
    write_upstream(Path("data/arrow/valid.arrow"), [(encoded(picture("red", 99)), "蓝色", "wrong.jpg")])
    assert wrong_labels(command("audit", "--model", base)) == {"wrong.jpg": "红色"}


def test_a_class_too_small_to_judge_is_named(messy, base):
    convert(make_classes(messy, {"gold": 2}))
    assert warned(command("audit", "--model", base), "not judged", "gold")


def test_a_tuned_image_tower_is_warned_of(data, trained, base):
    assert warned(command("audit", "--model", trained[1]), "was tuned")
    assert not warned(command("audit", "--model", base), "was tuned")


def test_a_frozen_image_tower_is_not_called_tuned(data):
    command("train", "--model", "tiny", "--tune", "full", "--freeze", "image", "--max_steps", 1)
    assert not warned(command("audit", "--model", "output"), "was tuned")


def test_suspects_past_the_pages_limit_stay_in_the_result(messy, base, monkeypatch):
    monkeypatch.setattr(review, "MAX_PAGE_ISSUES", 2)
    convert(messy)
    assert wrong_labels(command("audit", "--model", base)) == PLANTED
    assert "The page has the first 2." in Path("audit/audit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("was_audited", [False, True])
def test_a_table_that_someone_wrote_or_edited_is_never_overwritten(data, base, was_audited):
    if was_audited:
        command("audit", "--model", base)
    write_text("audit/audit.csv", "my notes")
    assert "audit.csv" in command_refused("audit", "--model", base)
    assert Path("audit/audit.csv").read_text() == "my notes"


def test_all_faults_are_reported_at_once():
    write_text("file", "")
    assert "3 problems" in command_refused("audit", "--data", "nowhere", "--model", "./missing", "-o", "file")
