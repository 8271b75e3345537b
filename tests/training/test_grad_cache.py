import json
import sys

import numpy as np
import paddle
import pytest
from paddlenlp.transformers import ErnieViLConfig, ErnieViLImageProcessor, ErnieViLModel

from ernie_vil_ft import train
from ernie_vil_ft.formats.model_shape import tiny_config
from ernie_vil_ft.media.preprocess import normalize
from ernie_vil_ft.training.loss import contrastive_loss
from runs import assert_close, changed, first_step, gradients_of, losses, saved_steps, trainer_for
from support import linux_only, run, warned

UNDER_A_MEMORY_CAP = """
import json, resource, sys
import psutil, ernie_vil_ft
settings = json.loads(sys.argv[1])
ernie_vil_ft.train(**{**settings, "per_device_train_batch_size": 1, "output_dir": "by_ones"})
cap = psutil.Process().memory_info().vms + (300 << 20)
_, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (cap, hard_limit))
capped = ernie_vil_ft.train(**settings)

from ernie_vil_ft.training.trainer import ErnieViLTrainer
training_step = ErnieViLTrainer.training_step

def step_and_lift_the_cap(*arguments):
    loss = training_step(*arguments)
    resource.setrlimit(resource.RLIMIT_AS, (hard_limit, hard_limit))
    return loss

ErnieViLTrainer.training_step = step_and_lift_the_cap
print(json.dumps([capped, ernie_vil_ft.train(**settings, output_dir="capped_once")]))
"""


def plain_step(trainer, encode):
    network, batch = trainer.model, next(trainer.train_dataset.batches(0))
    network.clear_gradients()
    matches = paddle.to_tensor(batch["matches"].astype("float32"))
    loss = contrastive_loss(*encode(batch), network.temperature.exp(), matches)
    loss.backward()
    return {"loss": np.array(loss.item()), **gradients_of(network)}


@pytest.mark.parametrize(
    "settings",
    [
        {"per_device_train_batch_size": 24},
        {"per_device_train_batch_size": 1},
        {"per_device_train_batch_size": 4, "recompute": True},
        {"per_device_train_batch_size": 2, "tune": "lora"},
        {"per_device_train_batch_size": 6, "image_blocks": 1, "freeze": "text"},
    ],
)
def test_micro_batches_give_the_stock_models_gradients_for_one_big_batch(data, settings):
    trainer = trainer_for(global_batch_size=24, **settings)
    network, images = trainer.model, trainer.train_dataset.encoder.images

    def at_once(batch):
        pixels = paddle.to_tensor(normalize(np.concatenate(batch["pixel_values"]), images))
        return network.get_image_features(pixels), network.get_text_features(paddle.to_tensor(batch["input_ids"]))

    found = first_step(trainer)
    assert abs(found["temperature"]) > 1e-3 and len(found) > 15
    assert_close(found, plain_step(trainer, at_once))


@pytest.mark.parametrize(
    "settings",
    [{}, {"recompute": True}, {"tune": "lora", "lora_dropout": 0.5}, {"image_blocks": 1, "patch_dropout": 0.5}],
)
def test_dropout_is_replayed(data, settings):
    trainer = trainer_for(global_batch_size=24, per_device_train_batch_size=2, dropout=0.3, **settings)

    def keeping_every_activation(batch):
        return [paddle.concat(list(map(tower.encode_chunk, tower.chunks()))) for tower in trainer.towers_for(batch)]

    found = first_step(trainer)
    trainer.model.vision_model.transformer.enable_recompute = trainer.model.text_model.encoder.enable_recompute = False
    assert_close(found, plain_step(trainer, keeping_every_activation))
    undropped = first_step(trainer_for(global_batch_size=24, per_device_train_batch_size=2))
    assert abs(found["loss"] - undropped["loss"]) > 1e-3


@pytest.mark.parametrize("tune", ["full", "lora"])
def test_the_towers_that_a_gpu_runs_give_the_same_gradients(data, monkeypatch, tune):
    settings = {"tune": tune, "global_batch_size": 8, "per_device_train_batch_size": 2, "recompute": True}
    expected = first_step(trainer_for(**settings))
    monkeypatch.setattr("ernie_vil_ft.model.encoder._on_cpu", lambda: False)
    assert_close(first_step(trainer_for(**settings)), expected)


@linux_only
def test_running_out_of_memory_halves_the_micro_batch_and_keeps_the_global_one(stranger):
    # With 1,025 patches, the attention tables of 24 images take about 800 MiB.
    config = tiny_config(100)
    config["vision_config"].update(image_size=128, patch_size=4, num_attention_heads=4)
    ErnieViLModel(ErnieViLConfig(**config)).save_pretrained(stranger, safe_serialization=True)
    ErnieViLImageProcessor(size={"shortest_edge": 128}, crop_size=128).save_pretrained(stranger)
    settings = {"model": stranger, "tune": "full", "global_batch_size": 24, "per_device_train_batch_size": 24}
    settings.update(max_steps=2, save_steps=1, logging_steps=1, align=False, dataloader_drop_last=True)
    settings.update(per_device_eval_batch_size=1, load_best_model_at_end=False, evaluation_strategy="no")

    done = run("-c", UNDER_A_MEMORY_CAP, json.dumps(settings), command=[sys.executable])
    result, capped_once = json.loads(done.stdout)
    assert warned(result, "Memory ran out at step 1", "halved to 12") and result["plan"]["global_batch_size"] == 24
    np.testing.assert_allclose(losses("output"), losses("by_ones"), atol=1e-5)
    assert saved_steps() == [1, 2]
    # With memory to spare, a resumed run still cuts its batches as the broken one did.
    # A run that stays capped may halve them again at step 2, which its first checkpoint cannot know.
    assert warned(capped_once, "Memory ran out at step 1", "halved to 12")
    train(resume_from_checkpoint="capped_once/checkpoint-1", output_dir="resumed")
    assert changed("capped_once", "resumed") == set()
