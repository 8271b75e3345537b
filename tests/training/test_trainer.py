import numpy as np
import paddle
import pytest
from paddlenlp.trainer import Trainer, TrainingArguments

from ernie_vil_ft.data.batching import Batching
from ernie_vil_ft.model.tiny import build_tiny
from ernie_vil_ft.training.batches import TrainingSet
from ernie_vil_ft.training.trainer import ErnieViLTrainer
from support import open_split, refused


@pytest.fixture
def training_set(data):
    split = open_split("train")
    return TrainingSet(split, Batching(len(split), 9), build_tiny(split.captions, 16, seed=0))


def trainer_for(training_set, **arguments):
    arguments = TrainingArguments(output_dir="out", report_to="none", disable_tqdm=True, **arguments)
    return ErnieViLTrainer(training_set.encoder.network, args=arguments, train_dataset=training_set)


@pytest.mark.parametrize("empty", [[], None])
def test_an_empty_data_set_is_refused(empty):
    assert issubclass(ErnieViLTrainer, Trainer)
    assert "0 samples" in refused(ErnieViLTrainer, paddle.nn.Linear(1, 1), train_dataset=empty)


def test_each_distinct_caption_is_encoded_once(training_set):
    batch = training_set.batch(list(range(27)), np.random.default_rng(0))
    assert (len(batch["pixel_values"]), len(batch["input_ids"]), batch["matches"].shape) == (27, 3, (27, 3))


def test_the_temperature_is_clamped_after_each_update(training_set):
    network = training_set.encoder.network
    network.temperature.set_value(np.array([9], "float32"))
    trainer_for(training_set, max_steps=1).train()
    assert float(network.temperature.exp()) == pytest.approx(100)


def test_weight_decay_spares_vectors_and_the_temperature(training_set):
    network = training_set.encoder.network
    before = {name: value.numpy().copy() for name, value in network.named_parameters()}
    trainer_for(training_set, max_steps=1, learning_rate=1e-6, weight_decay=1e5).train()
    for name, value in network.named_parameters():
        np.testing.assert_allclose(
            value.numpy(), before[name] * (0.9 if value.ndim > 1 else 1), atol=1e-5, err_msg=name
        )


def test_a_bad_picture_ends_the_run_by_name(training_set):
    samples = training_set.split.samples
    samples[5] = samples[5]._replace(batch=samples[5].batch.from_pydict({"image": [b"junk"]}), row=0)
    assert samples[5].image_id in refused(trainer_for(training_set, dataloader_num_workers=2).train)


def test_a_loss_that_is_not_finite_ends_the_run(training_set):
    training_set.encoder.network.temperature.set_value(np.array([np.nan], "float32"))
    assert "at update 1" in refused(trainer_for(training_set).train)
