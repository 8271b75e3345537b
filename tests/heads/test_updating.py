import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from ernie_vil_ft import convert, load, open_index, train
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.server.run import ServeOptions, serving
from runs import changed_weights, encoder_of
from support import ROOT, codes_of, command, make_classes, put_picture, snapshot, warned, write_text

FIRST = {"red": 24, "green": 24, "blue": 24}


@pytest.fixture(scope="module")
def first_model(tmp_path_factory):
    """Its photos and its dataset are gone."""
    folder = tmp_path_factory.mktemp("shop")
    convert(make_classes(folder / "photos", FIRST), folder / "data")
    train(model="tiny", tune="text", data_root=folder / "data", output_dir=folder / "model")
    shutil.rmtree(folder / "photos")
    shutil.rmtree(folder / "data")
    return folder / "model"


@pytest.fixture(autouse=True)
def output(first_model, in_empty_folder):
    return shutil.copytree(first_model, "output")


def new(name, counts, start=100):
    return make_classes(Path(name), counts, start)


def answers(model, colour, **options):
    photos = [put_picture(f"fresh/{colour}/{number}.jpg", colour) for number in range(500, 510)]
    return load(model).predict(photos, **options)["predictions"]


def best_labels(model, colour):
    return {answer["top"][0]["label"] for answer in answers(model, colour)}


def test_a_model_is_updated_twice_exported_and_served_without_its_data():
    before = snapshot("output")
    result = command("update", new("week-1", {"yellow": 12}))
    assert (result["added"], result["removed"], result["photos"]) == (["yellow"], [], {"yellow": 12})
    result = command("update", new("week-2", {"cyan": 12, "red": 4}), "--model", "updated", "--remove", "green")
    assert result["classes"] == ["blue", "red", "yellow", "cyan"]
    assert snapshot("output") == before

    command("export", "--model", "updated", "--format", "onnx")
    with serving(ServeOptions(model="export", port=0), Observer()) as server:
        for colour in result["classes"]:
            photo = put_picture(f"fresh/{colour}.jpg", colour).read_bytes()
            response = httpx.post(f"{server.url}/predict", files={"files": ("a.jpg", photo)}, trust_env=False)
            (answer,) = response.json()["predictions"]
            assert (answer["top"][0]["label"], len(answer["top"]), answer["unknown"]) == (colour, 4, False)


@pytest.mark.any_stack
def test_only_the_text_pooler_and_the_temperature_change():
    load().update(new("week", {"yellow": 3}))
    assert {name.rpartition(".dense")[0] or name for name in changed_weights("output", "updated")} <= {
        "text_model.pooler",
        "temperature",
    }


@pytest.mark.any_stack
def test_updates_in_a_row_give_the_statistics_of_one_update():
    new("all", {"yellow": 6, "cyan": 6})
    load().update("all", "at-once")
    model = "output"
    for part in ("yellow/10[0-2]", "yellow/10[3-5]", "cyan/*"):
        shutil.rmtree("part", ignore_errors=True)
        for path in Path("all").glob(f"{part}.jpg"):
            Path("part", path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("part", path.parent.name))
        model = load(model).update("part")["output_dir"]
    in_a_row, at_once = (open_model_folder(Path(name)).head.statistics for name in ("updated", "at-once"))
    np.testing.assert_allclose(in_a_row.scatter, at_once.scatter, atol=1e-6)
    np.testing.assert_allclose(in_a_row.means[[0, 1, 2, 4, 3]], at_once.means, atol=1e-6)


@pytest.mark.any_stack
def test_nothing_is_promised_for_a_class_until_it_has_enough_photos():
    def accepted(colour):
        return sum(answer["accepted"] for answer in answers("updated", colour, min_precision=0.6))

    result = load().update(new("few", {"yellow": 3}))
    assert result["unchecked"] == ["yellow"] and warned(result, "too few photos")
    assert best_labels("updated", "yellow") == {"yellow"}
    assert accepted("yellow") == 0 < accepted("red")
    load("updated").export(format="onnx")
    words = [sys.executable, "export/predict.py", "fresh/yellow/500.jpg", "--min-precision", "0.6"]
    assert json.loads(subprocess.check_output(words))["accepted"] is False
    assert load("updated").update(new("more", {"yellow": 12}, start=200))["unchecked"] == []
    assert accepted("yellow") > 0


@pytest.mark.any_stack
def test_a_withdrawn_class_is_unknown_and_a_new_one_no_longer_is():
    def unknown(model, colour):
        return np.mean([answer["unknown"] for answer in answers(model, colour)])

    load().update(new("week", {"white": 24}), remove="blue")
    assert unknown("output", "white") > 0.7 > 0.3 > unknown("updated", "white")
    assert unknown("output", "blue") < 0.3 < 0.7 < unknown("updated", "blue")


@pytest.mark.any_stack
def test_the_new_photos_count_as_seen_and_never_twice():
    load().update(new("week", {"yellow": 4, "cyan": 4}))
    assert load("updated").evaluate("week")["seen_in_training"] == 8
    again = load("updated").update("week")
    assert again["photos"] == {} and warned(again, "already")


@pytest.mark.any_stack
def test_an_index_keeps_its_pictures_and_encodes_its_texts_again():
    photos = new("week", {"yellow": 3})
    load().embed([photos, write_text("texts.txt", "red")])
    load().update(photos)
    index = open_index(model="updated")
    assert index.search(image=photos / "yellow" / "101.jpg")["results"][0]["id"] == "101"
    assert codes_of(index.search, "red", among="texts") == ["index-texts-outdated"]
    result = load("updated").embed(photos)
    assert (result["encoded"], result["reused"]) == (1, 3)
    assert open_index().search("red", among="texts")["results"][0]["score"] == pytest.approx(1, abs=1e-5)


@pytest.mark.any_stack
def test_an_earlier_update_is_not_lost_by_forgetting_to_name_it():
    load().update(new("week-1", {"yellow": 3}))
    assert codes_of(load().update, new("week-2", {"cyan": 3})) == ["update-would-be-undone"]
    assert codes_of(load().update, "week-2", "output") == ["update-over-model"]
    load().update(remove="red", output="fewer")
    assert codes_of(load().update, remove="blue", output="fewer") == ["update-would-be-undone"]


@pytest.mark.any_stack
def test_wrong_input_is_refused():
    assert codes_of(load().update) == ["nothing-to-update"]
    assert codes_of(load().update, remove=["pink"]) == ["class-to-remove-unknown"]
    assert codes_of(load().update, remove=["red", "blue"]) == ["too-few-classes-left"]
    assert codes_of(load(ROOT / "tests/formats/run-v1").update, remove="红") == ["model-without-statistics"]


@pytest.mark.any_stack
def test_a_table_in_memory_is_a_source():
    paths = sorted(map(str, new("week", {"yellow": 3}).glob("*/*")))
    assert load().update(pd.DataFrame({"image": paths, "label": "yellow"}))["photos"] == {"yellow": 3}


@pytest.mark.any_stack
def test_training_does_not_drop_classes_unasked_and_its_fix_works():
    convert(new("week", {"yellow": 6, "cyan": 6}))
    (problem,) = command("train", "--model", "output", "--output_dir", "again", status=2)["problems"]
    assert problem["code"] == "classes-would-be-lost"
    assert len(command(*problem["params"]["command"].split()[1:])["classes"]) == 5
    command("train", "--model", "output", "--output_dir", "again", "--drop_missing_classes")
    assert load("again").classes == ["cyan", "yellow"]


@pytest.mark.any_stack
def test_a_model_whose_image_tower_was_tuned_is_updated_too(trained):
    load(trained[1]).update(new("week", {"yellow": 6}))
    assert best_labels("updated", "yellow") == {"yellow"}
    before, after = (load(model).evaluate(trained[0], "test")["accuracy"] for model in (trained[1], "updated"))
    assert after >= before - 0.05


def test_stock_paddlenlp_gives_the_heads_scores():
    encoder = encoder_of()
    classes = open_model_folder(Path("output")).record.classes
    np.testing.assert_allclose(encoder.embed_prompts(classes), encoder.embed_classes(classes), atol=1e-4)
    np.testing.assert_allclose(encoder.embed_texts(["red"])[0], encoder.embed_texts(["一张red的照片"])[0], atol=1e-4)


@pytest.mark.any_stack
def test_more_classes_than_the_pooler_holds_do_as_well_as_their_means():
    colours = [f"#{colour:06x}" for colour in np.random.default_rng(0).integers(0, 1 << 24, 150)]
    for number, colour in enumerate(colours):
        for split, photo in [("train", 0), ("train", 1), ("train", 2), ("test", 3)]:
            put_picture(f"many/{split}/商品{number}/{photo}.png", colour, (16, 16))
    convert("many")
    result = train(model="tiny", tune="text", output_dir="many-classes")
    assert result["stock_agreement"] < 0.9 and warned(result, "does not hold all")
    model = load("many-classes")
    means = np.stack(
        [model.encode_images(sorted(Path("many/train", label).iterdir())).mean(axis=0) for label in model.classes]
    )
    photos = [Path("many/test", label, "3.png") for label in model.classes]
    nearest = np.square(model.encode_images(photos)[:, None] - means).sum(axis=2).argmin(axis=1)
    found = [answer["top"][0]["label"] for answer in model.predict(photos)["predictions"]]
    assert np.mean(np.array(found) == model.classes) >= np.mean(nearest == np.arange(150)) > 0.05


@pytest.mark.any_stack
def test_a_bare_name_has_the_vector_of_its_prompt():
    load().update(new("week", {"yellow": 3}))
    name, prompt, other = load("updated").encode_texts(["red", "一张red的照片", "一张blue的照片"])
    assert name == pytest.approx(prompt, abs=1e-3) and name != pytest.approx(other, abs=1e-2)
