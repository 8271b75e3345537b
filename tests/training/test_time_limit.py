"""--time_limit, the time of a plan, and --image_size. The rates are given, so no test depends on the clock's pace."""

import json
import time
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddlenlp.transformers import ErnieViLModel, ErnieViLProcessor
from PIL import Image

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.preflight.ladder import by_default, longer_run, within
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.preflight.times import Rates, estimate_times
from ernie_vil_ft.training.run import BelowFloor, run_plan, score_before_steps
from runs import changed, encoder_of, settings_of, weights
from support import codes_of, command, convert_photo_by_photo, put_picture, refused, warned, write_json_lines

# So slow that the arithmetic of a tiny model takes minutes.
SLOW = Rates(encoding=1e6, training=1e6, updating=1e9)
COLOURS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The settings for a base model that knows nothing, and for photos with more pixels than it takes."""
    folder = tmp_path_factory.mktemp("shop")
    for colour in COLOURS:
        for number in range(28):
            put_picture(folder / "photos" / colour / f"{number}.jpg", colour, (64, 64))
    convert_photo_by_photo(folder / "photos", folder / "data", valid_fraction=0.25)
    train(model="tiny", data_root=folder / "data", output_dir=folder / "base", max_steps=1, learning_rate=1e-9)
    # As a stock model, which has seen none of the photos.
    for name in ("ernie_ft.json", "trust.npz", "head.npz"):
        (folder / "base" / name).unlink()
    return {"model": folder / "base", "data_root": folder / "data"}


@pytest.fixture(autouse=True)
def with_cache(monkeypatch):
    monkeypatch.setenv("ERNIE_FT_CACHE", "cache")


def chosen(seconds, **settings):
    planner = Planner({**settings, "time_limit": f"{seconds}s"})
    return within(planner, planner.plan(), SLOW, spent=5, may_enlarge=True)[0]


def seconds_of(**settings):
    plan = Planner(settings).plan()
    return estimate_times(plan, SLOW).total(plan.steps)


@pytest.mark.any_stack
def test_more_time_climbs_the_ladder_and_every_choice_fits(shop):
    limits = seconds_of(**shop) * np.geomspace(1, 60, 16)
    plans = [chosen(limit, **shop) for limit in limits]
    work = [(plan.settings.image_size or 0, plan.steps) for plan in plans]
    assert work == sorted(work) and work[0] == (0, 0) and work[-1] == (48, 40)
    assert {plan.settings.image_blocks for plan in plans if plan.steps} == {1}
    assert any(size == 0 and steps for size, steps in work)
    assert all(plan.seconds <= 1.001 * limit for plan, limit in zip(plans, limits))


@pytest.mark.any_stack
@pytest.mark.parametrize(
    "named", [{"tune": "lora"}, {"tune": "text"}, {"image_blocks": 2}, {"max_steps": 7}, {"image_size": 40}]
)
def test_what_the_user_names_stays(shop, named):
    plan = chosen(1e7, **shop, **named)
    assert {name: getattr(plan.settings, name) for name in named} == named
    assert not set(named) & set(plan.choice)


@pytest.mark.any_stack
def test_a_limit_that_is_too_short_is_refused_with_one_that_will_do(shop):
    text = refused(chosen, 10, **shop)
    enough = text.partition("use --time_limit ")[2].partition(",")[0]
    planner = Planner({**shop, "time_limit": enough})
    assert within(planner, planner.plan(), SLOW, spent=5, may_enlarge=True)[0].steps == 0
    assert codes_of(train, **shop, time_limit="0.5s") == ["time-limit-too-short"]
    assert "90s, 10m or 8h" in refused(train, **shop, time_limit=10)
    assert not Path("output").exists()


@pytest.mark.any_stack
def test_the_longer_run_that_is_named_chooses_what_was_said(shop):
    planner = Planner(shop)
    longer = longer_run(planner, planner.plan(), SLOW)
    planner = Planner({**shop, "time_limit": longer["time_limit"]})
    assert within(planner, planner.plan(), SLOW, spent=5, may_enlarge=True)[0].choice == longer["choice"]


@pytest.mark.any_stack
def test_photos_that_are_too_small_are_not_enlarged_unasked(shop, data):
    small = {**shop, "data_root": data}
    assert chosen(1e7, **small).settings.image_size is None
    assert warned(train(**small, image_size=48, dry_run=True), "40 pixels", "--image-size 48")
    assert "use --image_size 48" in refused(train, **small, image_size=50)


@pytest.mark.any_stack
def test_captions_tune_the_last_blocks_unless_something_else_is_asked_for(shop):
    rows = [{"image": str(put_picture(f"{number}.jpg")), "caption": f"red {number}"} for number in range(40)]
    convert(write_json_lines("table.jsonl", rows), valid_fraction=0.25)

    def by(**named):
        planner = Planner({"model": shop["model"], **named})
        settings = by_default(planner, planner.plan()).settings
        return settings.tune, settings.image_blocks

    assert by() == ("full", 1)
    assert by(learning_rate=1e-5) == by(tune="text") == ("text", None)


def test_a_limited_run_is_no_worse_than_the_frozen_fit_and_its_recipe_repeats_it(shop):
    frozen = train(**shop, output_dir="frozen")
    result = command("train", "--model", shop["model"], "--data_root", shop["data_root"], "--time_limit", "8h")
    assert result["plan"]["choice"]["tune"] == "full" and result["plan"]["seconds"] > 0
    assert result["after"]["accuracy"] >= frozen["after"]["accuracy"] > 0.9
    train(config="output/recipe.resolved.yaml", output_dir="again")
    assert changed("output", "again") == set()


def test_only_a_long_plan_is_timed_on_real_batches(shop, monkeypatch):
    monkeypatch.setattr("ernie_vil_ft.training.timing.measure_rates", lambda plan: SLOW)
    long_run = {**shop, "tune": "full", "max_steps": 10**6}
    plan = Planner(long_run).plan()
    assert train(**long_run, dry_run=True)["plan"]["seconds"] == estimate_times(plan, SLOW).total(plan.steps)
    assert train(**shop, dry_run=True)["plan"]["seconds"] < estimate_times(Planner(shop).plan(), SLOW).total(0)


def test_steps_that_only_harm_leave_the_frozen_fit(shop):
    result = train(**shop, tune="full", max_steps=4, learning_rate=3)
    assert result["kept"] == "fit" and result["after"]["accuracy"] > 0.9
    assert "vision_model" not in changed(shop["model"], "output")


def test_a_run_that_falls_behind_stops_in_time_and_its_recipe_stops_there_too(shop):
    named = {**shop, "tune": "full", "max_steps": 20, "warmup_steps": 0, "load_best_model_at_end": False}
    plan = Planner({**named, "time_limit": "1h"}).plan()
    result = run_plan(plan, Silence(), started=time.monotonic() - 3600)
    assert (result["steps"], result["planned_steps"], settings_of("output")["stop_at_step"]) == (1, 20, 1)
    assert train(config="output/recipe.resolved.yaml", output_dir="again")["steps"] == 1
    assert changed("output", "again") == set() and "vision_model" in changed(shop["model"], "output")


@pytest.mark.any_stack
def test_a_run_below_its_floor_writes_nothing(shop):
    plan = Planner({**shop, "tune": "full", "max_steps": 2}).plan()
    floor = score_before_steps(plan)
    with pytest.raises(BelowFloor):
        run_plan(plan, Silence(), time.monotonic(), floor + 0.01)
    assert not list(Path("output").glob("[!.]*"))


def test_another_size_gives_a_stock_model_of_that_size(shop):
    train(**shop, image_size=48)
    assert json.loads(Path("output/config.json").read_bytes())["vision_config"]["image_size"] == 48
    photo = Image.open(put_picture("new.png", "red", (64, 64)))
    pixels = ErnieViLProcessor.from_pretrained("output")(images=photo, return_tensors="pd")["pixel_values"]
    stock = ErnieViLModel.from_pretrained("output")
    stock.eval()
    expected = paddle.nn.functional.normalize(stock.get_image_features(pixels)).numpy()
    assert pixels.shape[-1] == 48 and load().encode_images([photo]) == pytest.approx(expected, abs=1e-4)

    name = "vision_model.positional_embedding.weight"
    old, new = weights(shop["model"])[name], weights("output")[name]
    grid = paddle.to_tensor(old[1:].T.reshape(1, -1, 4, 4))
    bicubic = paddle.nn.functional.interpolate(grid, (6, 6), mode="bicubic").numpy().reshape(-1, 36).T
    assert np.array_equal(new[0], old[0]) and np.corrcoef(new[1:].ravel(), bicubic.ravel())[0, 1] > 0.99


def test_kept_text_states_give_the_vectors_of_the_whole_tower(shop):
    encoder = encoder_of(shop["model"])
    texts = ["一张red的照片", "blue", "一张green的照片 red"]
    expected = encoder.embed_texts(texts)
    encoder.keep_text_states(texts[:2])
    assert encoder.embed_texts(texts) == pytest.approx(expected, abs=1e-5)
    encoder.network.text.blocks[0].linear1.bias.set_value(np.ones(128, np.float32))
    assert encoder.embed_texts(texts[:2]) == pytest.approx(expected[:2], abs=1e-5)
