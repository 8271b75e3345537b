import numpy as np
import paddle
import pytest
from paddlenlp.trainer import Trainer

from ernie_vil_ft.training.trainer import ClipInPlace, ErnieViLTrainer
from runs import trainer_for
from support import refused


@pytest.mark.parametrize("empty", [[], None])
def test_an_empty_dataset_is_refused(empty):
    assert issubclass(ErnieViLTrainer, Trainer)
    assert "0 samples" in refused(ErnieViLTrainer, paddle.nn.Linear(1, 1), train_dataset=empty)


def test_each_distinct_caption_is_encoded_once(data):
    batch = next(trainer_for(global_batch_size=27).train_dataset.batches(0))
    assert (len(batch["pixel_values"]), len(batch["input_ids"]), batch["matches"].shape) == (27, 3, (27, 3))


def test_the_temperature_is_clamped_after_each_step(data):
    trainer = trainer_for(max_steps=1)
    trainer.model.temperature.set_value(np.array([9], "float32"))
    trainer.train()
    assert float(trainer.model.temperature.exp()) == pytest.approx(100)


def test_weight_decay_spares_vectors_and_the_temperature(data):
    trainer = trainer_for(max_steps=1, learning_rate=1e-6, weight_decay=1e5)
    before = {name: value.numpy().copy() for name, value in trainer.model.named_parameters()}
    trainer.train()
    for name, value in trainer.model.named_parameters():
        np.testing.assert_allclose(
            value.numpy(), before[name] * (0.9 if value.ndim > 1 else 1), atol=1e-5, err_msg=name
        )


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_picture_ends_the_run_by_name(data, workers):
    trainer = trainer_for(dataloader_num_workers=workers)
    samples = trainer.train_dataset.split.samples
    samples[5] = samples[5]._replace(batch=samples[5].batch.from_pydict({"image": [b"junk"]}), row=0)
    assert samples[5].image_id in refused(trainer.train)


def test_a_loss_that_is_not_finite_ends_the_run(data):
    trainer = trainer_for()
    trainer.model.temperature.set_value(np.array([np.nan], "float32"))
    assert "The loss became nan at step 1" in refused(trainer.train)


@pytest.mark.parametrize("most", [0.5, 1000.0])
def test_clipping_in_place_equals_the_stock_clip(most):
    paddle.seed(0)
    pairs = [(parameter, paddle.randn(parameter.shape)) for parameter in paddle.nn.Linear(6, 4).parameters()]
    expected = [gradient.numpy().copy() for _, gradient in paddle.nn.ClipGradByGlobalNorm(most)(pairs)]
    for (_, gradient), stock in zip(ClipInPlace(most)(pairs), expected):
        np.testing.assert_allclose(gradient.numpy(), stock, atol=1e-6)
