"""Carries out a plan: score the base model, adapt, train, keep the best, save."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddlenlp.trainer import TrainingArguments

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.files import sole_writer, write_json
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.run_folder import RESULTS, TRAINER_STATE, checkpoints_in
from ernie_vil_ft.core.run_record import RunRecord
from ernie_vil_ft.core.train_settings import names_with
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.inference.evaluate import candidate_classes, embed_samples, score_split
from ernie_vil_ft.model.caption_checks import check_captions
from ernie_vil_ft.model.download import fetch
from ernie_vil_ft.model.encoder import Encoder, Vectors
from ernie_vil_ft.model.runtime import use_device
from ernie_vil_ft.model.storage import load_encoder, save_encoder
from ernie_vil_ft.model.tiny import build_tiny
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.training.adapting import choose_approach, skill
from ernie_vil_ft.training.alignment import fit_pooler
from ernie_vil_ft.training.batches import TrainingSet
from ernie_vil_ft.training.callbacks import StepHooks
from ernie_vil_ft.training.checkpoints import discard, read_progress, write_progress, writing_final_model
from ernie_vil_ft.training.loss import clamp_temperature
from ernie_vil_ft.training.trainer import ErnieViLTrainer
from ernie_vil_ft.training.validation import Progress, Validator

_PROBE_SAMPLES, _ALIGNMENT_SAMPLES = 256, 10_000


def run_plan(plan: Plan, observer: Observer, started: float) -> dict[str, Any]:
    use_device(str(plan.settings.device))
    # Optimizer state is keyed by generated names, which must not depend on what this process built before.
    with paddle.utils.unique_name.guard():
        run = _Run(plan, observer, started)
        if plan.settings.test_only:
            return run.score_only()
        with sole_writer(plan.output, "--output_dir"):
            return run.train()


class _Run:
    def __init__(self, plan: Plan, observer: Observer, started: float) -> None:
        self.plan, self.settings, self.observer, self.started = plan, plan.settings, observer, started
        self.warnings = list(plan.warnings)
        findings = Findings()
        captions = list(dict.fromkeys([*plan.train.captions, *(plan.valid.captions if plan.valid else [])]))
        self.encoder = _load_model(plan, captions, findings)
        check_captions(self.encoder, captions, plan.train.classes, findings)
        self.validator = None
        if plan.valid:
            classes = candidate_classes(plan.valid, plan.train.classes, findings)
            self.validator = Validator(self.encoder, plan.valid, classes, self.settings, observer)
        self.train_images: Vectors | None = None
        for warning in findings.warnings:
            self._warn(warning)

    def score_only(self) -> dict[str, Any]:
        assert self.validator
        self.validator.score_base(may_be_kept=False)
        return self._result(0, self.validator.progress.before, 0)

    def train(self) -> dict[str, Any]:
        plan, validator = self.plan, self.validator
        if validator and plan.checkpoint:
            validator.progress = read_progress(plan.checkpoint)
        elif validator:
            validator.score_base(may_be_kept=not plan.model.is_tiny)
        if self.settings.tune == "text":
            self.train_images = embed_samples(self.encoder, plan.train.samples, "Encoding", self.observer)
        record = plan.record() if plan.checkpoint else self._adapt()
        if not plan.checkpoint or plan.checkpoint.resolve().parent != plan.output.resolve():
            # As late as can be: up to here, a failure leaves the earlier run whole.
            for earlier in checkpoints_in(plan.output):
                discard(earlier)
        trainer = self._tune(record)

        after, kept_step = validator.keep_best() if validator else (None, plan.steps)
        if kept_step == 0:
            self._warn(
                f"Every epoch scored worse than the base model, so {plan.output} holds the base weights. "
                "Try a lower --learning_rate; --load_best_model_at_end false keeps the last epoch all the same."
            )
        with writing_final_model(plan.output) as draft:
            save_encoder(self.encoder, record, draft)
            trainer.state.save_to_json(str(draft / TRAINER_STATE))
            result = self._result(trainer.state.global_step, after, kept_step)
            write_json(draft / RESULTS, result)
        return result

    def _adapt(self) -> RunRecord:
        plan = self.plan
        if self.validator and self.validator.progress.before:
            base_skill = skill(self.validator.progress.before, self.validator.split)
        else:
            probe, images = self._training_sample(_PROBE_SAMPLES)
            base_skill = skill(score_split(self.encoder, probe, images, probe.classes), probe)
        width = self.encoder.network.config.text_config.hidden_size
        approach = choose_approach(plan, base_skill, width)
        self.observer.note(approach.reason)
        if approach.fit_strength:
            sample, images = self._training_sample(_ALIGNMENT_SAMPLES)
            fit_pooler(self.encoder, sample, images, approach.fit_strength, self.settings.seed, self.observer)
        return plan.record(learning_rate=approach.learning_rate, align=approach.fit_strength > 0)

    def _training_sample(self, limit: int) -> tuple[Split, Vectors]:
        train = self.plan.train
        rows = np.sort(np.random.default_rng(self.settings.seed).permutation(len(train))[:limit])
        part = replace(train, samples=[train.samples[row] for row in rows])
        if self.train_images is not None:
            return part, self.train_images[rows]
        return part, embed_samples(self.encoder, part.samples, "Encoding", self.observer)

    def _tune(self, record: RunRecord) -> ErnieViLTrainer:
        plan, validator = self.plan, self.validator

        def save_into(folder: Path) -> None:
            save_encoder(self.encoder, record, folder)
            write_progress(validator.progress if validator else Progress(), folder)

        def validate(step: int) -> dict[str, float]:
            assert validator
            losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
            return validator.score_step(step, step / plan.batching.updates_per_epoch, losses[-1] if losses else None)

        with self.observer.progress("Training", plan.steps, "update") as advance:
            trainer = ErnieViLTrainer(
                self.encoder.network,
                args=_training_arguments(record.settings, scores=validator is not None),
                train_dataset=TrainingSet(plan.train, plan.batching, self.encoder, self.train_images),
                validate=validate if validator else None,
                save_into=save_into,
                callbacks=[StepHooks(advance)],
            )
            if plan.checkpoint:
                trainer.state = trainer.state.load_from_json(str(plan.checkpoint / TRAINER_STATE))
                advance(trainer.state.global_step)
            # Resumed at its last step, the Trainer would make one update too many.
            if trainer.state.global_step < plan.steps:
                trainer.train(str(plan.checkpoint) if plan.checkpoint else None)
        return trainer

    def _warn(self, text: str) -> None:
        self.warnings.append(text)
        self.observer.warn(text)

    def _result(self, steps: int, after: dict[str, Any] | None, kept_step: int) -> dict[str, Any]:
        progress = self.validator.progress if self.validator else Progress()
        return {
            **self.plan.outline(),
            "steps": steps,
            "kept_step": kept_step,
            "seconds": time.monotonic() - self.started,
            "warnings": self.warnings,
            "before": progress.before,
            "after": after,
            "history": progress.history,
        }


def _load_model(plan: Plan, captions: list[str], findings: Findings) -> Encoder:
    settings = plan.settings
    assert settings.max_seq_len
    if plan.model.is_tiny:
        encoder = build_tiny(captions, settings.max_seq_len, settings.seed)
    else:
        encoder = load_encoder(fetch(plan.model), findings, settings.max_seq_len)
    encoder.image_batch = settings.per_device_eval_batch_size
    network = encoder.network
    clamp_temperature(network)
    for parameter in network.vision_model.parameters():
        parameter.stop_gradient = settings.tune == "text"
    # A caption is encoded once for all its images, so dropout would push them all the same wrong way.
    for layer in network.text_model.sublayers():
        if isinstance(layer, paddle.nn.Dropout):
            layer.p = 0.0
        elif isinstance(layer, paddle.nn.MultiHeadAttention):
            layer.dropout = 0.0
    return encoder


def _training_arguments(settings: dict[str, Any], scores: bool) -> TrainingArguments:
    given = {name: settings[name] for name in names_with("trainer") if settings[name] is not None}
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    if not scores:
        given["evaluation_strategy"] = "no"
    device = settings["device"].partition(":")[0]
    return TrainingArguments(**given, device=device, label_names=[], remove_unused_columns=False, disable_tqdm=True)
