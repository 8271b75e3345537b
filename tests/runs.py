"""Looks into training runs: finished ones, running ones, and single steps."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.formats.run_folder import checkpoints_in, step_of
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.preflight.planner import Planner
from support import COMMAND


def weights(folder):
    return load_file(str(Path(folder, "model.safetensors")))


def encoder_of(folder="output"):
    return open_on_paddle(open_model_folder(Path(folder)), "cpu")


def changed_weights(first, second):
    first, second = weights(first), weights(second)
    assert first.keys() == second.keys()
    return {name for name in first if not np.array_equal(first[name], second[name])}


def changed(first, second):
    return {name.split(".")[0] for name in changed_weights(first, second)}


def settings_of(folder):
    return json.loads(Path(folder, "ernie_ft.json").read_text(encoding="utf-8"))["settings"]


def logged(folder, key):
    entries = map(json.loads, Path(folder, "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    return [entry for entry in entries if key in entry]


def losses(folder):
    return [(entry["step"], entry["loss"]) for entry in logged(folder, "loss")]


def saved_steps(folder="output"):
    return list(map(step_of, checkpoints_in(Path(folder))))


def as_flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", str(value))]


def plan_for(**settings):
    return Planner({"model": "tiny", "learning_rate": 1e-3, "save_strategy": "no", **settings}).plan()


def trainer_for(with_activation_cache=False, **settings):
    """A trainer alone: no warm start, validation or checkpoints."""
    from ernie_vil_ft.training.activation_cache import cache_activations
    from ernie_vil_ft.training.dataloader import TrainingSet
    from ernie_vil_ft.training.distributed import ProcessGroup
    from ernie_vil_ft.training.loading import load_for_tuning
    from ernie_vil_ft.training.trainer import ErnieViLTrainer, training_arguments

    plan = plan_for(**settings)
    group = ProcessGroup.join("cpu")
    encoder = load_for_tuning(plan, Diagnostics())
    activations = cache_activations(plan, plan.train, encoder, Observer()) if with_activation_cache else None
    dataset = TrainingSet(
        plan.train, plan.sampler, encoder, augment=plan.settings.augment, ranks=group, activations=activations
    )
    arguments = training_arguments(plan, plan.settings.learning_rate)
    return ErnieViLTrainer(
        encoder.network, args=arguments, train_dataset=dataset, micro_batch=plan.micro_batch, group=group
    )


def gradients_of(network):
    return {name: weight.grad.numpy().copy() for name, weight in network.named_parameters() if weight.grad is not None}


def first_step(trainer):
    """The loss and the gradients of the first update."""
    loss = trainer.training_step(trainer.model, next(trainer.train_dataset.batches(0)))
    return {"loss": np.array(loss.item()), **gradients_of(trainer.model)}


def assert_close(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=tolerance, rtol=0, err_msg=name)


@contextmanager
def running(*words, command=COMMAND, log="log.txt", **environment):
    """Its output goes to `log`. Whatever it has started is killed at the end."""
    with Path(log).open("wb") as file:
        process = subprocess.Popen([*command, *words], stdout=file, stderr=file, env={**os.environ, **environment})
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
                process.kill()
                process.wait()


def wait_for(condition, process=None, log="log.txt", seconds=240):
    """The time limit only keeps a hang from lasting for ever."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None), Path(log).read_bytes()
        time.sleep(0.002)


def has_logged(folder="output"):
    return Path(folder, "metrics.jsonl").exists() and b'"loss"' in Path(folder, "metrics.jsonl").read_bytes()
