"""The branches that only a GPU takes, forced on a CPU: Paddle's own loss scaler and clip, and the stock towers."""

import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import paddle
import pytest

from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.training.run import run_plan
from ernie_vil_ft.training.trainer import ErnieViLTrainer
from runs import assert_close, changed, weights
from support import edit_json, refused, warned

pytestmark = pytest.mark.filterwarnings("ignore:.*(amp_guard|AMP).*")
# float32 overflows at 3.4e38. Halving brings the first of these low enough, and never the second.
TOO_HIGH = 3e38
HOPELESS = float("inf")


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    gpu = SimpleNamespace(_expected_place=SimpleNamespace(is_gpu_place=lambda: True))
    monkeypatch.setattr("paddle.amp.grad_scaler._dygraph_tracer", lambda: gpu)
    monkeypatch.setattr("ernie_vil_ft.model.encoder._on_cpu", lambda: False)
    monkeypatch.setattr("ernie_vil_ft.training.trainer.ClipInPlace", paddle.nn.ClipGradByGlobalNorm)


def run(fp16=True, scale_loss=2.0**15, **settings):
    """The checks refuse fp16 on a CPU, so it is turned on after them."""
    plan = Planner(settings).plan()
    return run_plan(replace(plan, settings=replace(plan.settings, fp16=fp16, scale_loss=scale_loss)), Observer(), 0)


def test_a_scaled_loss_trains_as_the_plain_one(data):
    settings = {"model": "tiny", "max_steps": 3, "global_batch_size": 8, "per_device_train_batch_size": 4}
    result = run(**settings)
    run(fp16=False, **settings, output_dir="plain")
    assert result["skipped_steps"] == 0 and not warned(result, "fp16")
    assert_close(weights("output"), weights("plain"))


@pytest.mark.parametrize(("tune", "is_mixed"), [("text", False), ("full", True)])
def test_text_is_tuned_in_float32_where_the_logit_scale_may_be_high(data, monkeypatch, tune, is_mixed):
    casts = []
    monkeypatch.setattr(ErnieViLTrainer, "autocast_smart_context_manager", lambda _: casts.append(1) or nullcontext())
    run(model="tiny", tune=tune, max_steps=2, save_strategy="no")
    assert bool(casts) == is_mixed


def test_skipped_steps_are_counted_and_warned_of_across_a_resume(data):
    unbroken = run(scale_loss=TOO_HIGH, model="tiny", max_steps=6, save_steps=2, eval_steps=2, output_dir="unbroken")
    assert 0 < unbroken["skipped_steps"] < 5 and warned(unbroken, f"in {unbroken['skipped_steps']} of 6 steps")
    shutil.copytree("unbroken/checkpoint-2", "output/checkpoint-2")
    record = Path("output/checkpoint-2/ernie_ft.json")
    edit_json(record, lambda content: content["settings"].update(fp16=False, scale_loss=2.0**15))
    assert run(scale_loss=TOO_HIGH, resume=True)["skipped_steps"] == unbroken["skipped_steps"]
    assert changed("output", "unbroken") == set()


def test_a_run_with_no_step_applied_fails_and_saves_no_model(data):
    assert "in 2 of 2 steps" in refused(run, scale_loss=HOPELESS, model="tiny", max_steps=2)
    assert not Path("output/config.json").exists()
