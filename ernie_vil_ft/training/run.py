"""Carries out a plan: evaluate the base model, warm-start it, tune it, keep the best weights, and save."""

from __future__ import annotations

import time
from dataclasses import asdict, replace
from pathlib import Path

import paddle
from paddlenlp.trainer import TrainerCallback, TrainerState

from ernie_vil_ft.core.errors import Diagnostics, Interrupted
from ernie_vil_ft.core.messages import counted, message
from ernie_vil_ft.core.observer import Observer, Silence, WarningLog
from ernie_vil_ft.core.signals import stop_requests, stopping_at_once
from ernie_vil_ft.data.look_alike import with_groups
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.seen import seen_after_run, trained_on
from ernie_vil_ft.evaluation.splits import candidate_classes
from ernie_vil_ft.files.drafts import sole_writer
from ernie_vil_ft.files.json_files import write_json
from ernie_vil_ft.files.publish import finish_publishing
from ernie_vil_ft.formats.examples_file import write_examples
from ernie_vil_ft.formats.head_file import write_head
from ernie_vil_ft.formats.progress_file import LoopState, RunState
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.scores import Scores
from ernie_vil_ft.formats.results.training import Kept, Speed, TrainResult
from ernie_vil_ft.formats.run_folder import METRICS, RECIPE, RESULTS, TRAINER_STATE, resume_command
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, nothing_seen, read_trust, write_trust
from ernie_vil_ft.inference.int8 import CheckedInt8Encoder
from ernie_vil_ft.model.runtime import computing_on, self_test
from ernie_vil_ft.model.storage import save_encoder
from ernie_vil_ft.preflight.output_checks import require_unchanged_output, resumes_in_place
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.recipe import recipe_text
from ernie_vil_ft.tasks.calibration import automatic_shares
from ernie_vil_ft.training.activation_cache import cache_activations
from ernie_vil_ft.training.audit_advice import audit_advice
from ernie_vil_ft.training.baseline import (
    NO_CONCLUSION,
    BaselineComparison,
    Conclusion,
    check_unseen_by_base,
    conclusion_of,
    method_of,
)
from ernie_vil_ft.training.callbacks import MetricsFile, ProgressBar, Stopping
from ernie_vil_ft.training.checkpoints import Checkpoints, begin_run, naming_a_full_disk, writing_final_model
from ernie_vil_ft.training.dataloader import TrainingSet
from ernie_vil_ft.training.distributed import ProcessGroup, require_one_plan
from ernie_vil_ft.training.finishing import Finished, Finishing
from ernie_vil_ft.training.framing import choose_fit
from ernie_vil_ft.training.loading import load_for_tuning, seen_before_run
from ernie_vil_ft.training.loss import report_skipped_steps
from ernie_vil_ft.training.scorer import GroupEncoder, SplitScorer
from ernie_vil_ft.training.state import restore_run_state, write_run_state
from ernie_vil_ft.training.trainer import ErnieViLTrainer, Saving, training_arguments
from ernie_vil_ft.training.validation import Validator
from ernie_vil_ft.training.warm_start.stage import WarmStartStage


class BelowFloor(Exception):
    """Before its steps, a run scores lower on validation than it was to. Nothing has been written."""


def run_plan(plan: Plan, observer: Observer, started: float, floor: float | None = None) -> TrainResult:
    """Carry out a plan in this process. `started` is the command's start, by time.monotonic. May raise BelowFloor."""
    # The optimizer numbers its state from counters, which must not depend on what this process built before.
    with computing_on(plan.settings.device), paddle.utils.unique_name.guard(), stopping_at_once():
        self_test(plan.settings.device)
        group = ProcessGroup.join(plan.settings.device)
        run = Run(plan, group, observer, started)
        if plan.settings.test_only:
            return run.evaluate_only()
        if not group.is_main:
            return run.train()
        with sole_writer(plan.output, "--output_dir"), naming_a_full_disk(plan.output):
            finish_publishing(plan.output)
            require_unchanged_output(plan)
            return run.train(floor)


def score_before_steps(plan: Plan) -> float | None:
    """The plan's best validation score with the towers as they are, as a `floor` for another plan."""
    with computing_on(plan.settings.device), paddle.utils.unique_name.guard(), stopping_at_once():
        run = Run(plan, ProcessGroup(), Silence(), time.monotonic())
        run.prepare()
        return run.best_metric


class Run:
    """Builds the stages of a run, and takes the model through them in order."""

    def __init__(self, plan: Plan, group: ProcessGroup, observer: Observer, started: float) -> None:
        self._method = method_of(plan.test or plan.valid or plan.train)
        plan = plan.with_splits(with_groups)
        self._plan = plan
        self._group = group
        self._observer = WarningLog(observer, plan.warnings)
        self._started = started
        self._speed: Speed | None = None

        folder = plan.model.folder
        fingerprint = folder.fingerprint() if folder else None
        require_one_plan(plan, fingerprint, group)
        if plan.checkpoint and folder and folder.record:
            fingerprint = folder.record.base_fingerprint
        self._record = replace(plan.record(), base_fingerprint=fingerprint)
        self._seen_before = seen_before_run(plan)
        self._seen = self._seen_before
        if not plan.settings.test_only:
            self._seen = seen_after_run(self._seen_before, plan.train, plan.valid)

        diagnostics = Diagnostics()
        self._encoder = load_for_tuning(plan, diagnostics)
        self._images = GroupEncoder(self._encoder, group, self._observer)
        is_free_to_choose = plan.train.fit == "auto" and self._encoder.images.fit == "crop" and not plan.checkpoint
        if is_free_to_choose and not plan.settings.test_only:
            self._encoder.images = replace(self._encoder.images, fit=choose_fit(plan.train, self._images))
        self._trainer_state = TrainerState()
        self._state = RunState()
        if plan.checkpoint:
            self._trainer_state = TrainerState.load_from_json(str(plan.checkpoint / TRAINER_STATE))
            self._state = restore_run_state(self._encoder.network, self._step, plan.checkpoint)

        self._validator: Validator | None = None
        self._comparison: BaselineComparison | None = None
        self._checkpoints = Checkpoints(plan.output, plan.settings.save_total_limit)
        if plan.valid:
            scorer = self._scorer(plan.valid, diagnostics)
            self._validator = Validator(scorer, plan.settings, self._state.validation)
            self._comparison = BaselineComparison(
                scorer, is_test=False, method=self._method, state=self._state.baseline
            )
            self._checkpoints.metric_by_step = self._validator.metric_by_step
        if plan.test:
            scorer = self._scorer(plan.test, diagnostics)
            self._comparison = BaselineComparison(scorer, is_test=True, method=self._method, state=self._state.baseline)
        diagnostics.report_warnings(self._observer.warn)

    def evaluate_only(self) -> TrainResult:
        """Evaluate the model on the validation split, and write nothing."""
        assert self._validator
        evaluation = self._validator.evaluate_base(may_be_kept=False)
        return self._result(evaluation.scores, 0, "base", NO_CONCLUSION)

    @property
    def best_metric(self) -> float | None:
        """The best validation score so far, the higher the better."""
        return self._state.validation.best_metric

    def prepare(self) -> tuple[GroupEncoder, TrainingSet]:
        """Go through the stages before the steps, or through those that the checkpoint has not had."""
        if not self._plan.checkpoint:
            self._evaluate_base()
        images = self._training_encoder()
        dataset = self._training_set(images)
        if not self._plan.checkpoint:
            self._warm_start(images, dataset)
        return images, dataset

    def train(self, floor: float | None = None) -> TrainResult:
        """Go through every stage."""
        plan = self._plan
        images, dataset = self.prepare()
        if floor is not None and self.best_metric is not None and self.best_metric < floor:
            raise BelowFloor
        if self._group.is_main:
            # As late as can be: up to here, a failure leaves an earlier run intact.
            begin_run(plan.output)
            if not resumes_in_place(plan.checkpoint, plan.output):
                self._checkpoints.discard_from(0)
        with stop_requests() as is_stop_asked:
            stopping = Stopping(
                is_stop_asked=lambda: self._group.any(is_stop_asked()),
                has_stalled=self._has_stalled,
                is_out_of_time=self._is_out_of_time,
                saves_last_step=plan.settings.save_strategy == "epoch",
            )
            self._tune(dataset, stopping)
            if stopping.was_interrupted:
                raise self._interrupted()
            if stopping.ran_out_of_time:
                self._record = replace(self._record, settings=replace(self._record.settings, stop_at_step=self._step))
            return self._finish(images, dataset)

    @property
    def _step(self) -> int:
        return self._trainer_state.global_step

    def _has_stalled(self) -> bool:
        return self._validator is not None and self._validator.has_stalled()

    def _is_out_of_time(self, step: int) -> bool:
        settings = self._plan.settings
        if settings.stop_at_step and step >= settings.stop_at_step:
            return True
        if not settings.time_limit or not self._plan.times:
            return False
        expected_end = time.monotonic() - self._started + self._plan.times.after
        return self._group.any(expected_end > settings.time_limit)

    def _scorer(self, split: Split, diagnostics: Diagnostics) -> SplitScorer:
        seen = self._seen
        if not self._plan.checkpoint:
            check_unseen_by_base(split, self._seen_before, diagnostics)
        elif not self._state.baseline.leaves_out_copies:
            # The images must be those that the checkpoint has the base model's scores for.
            seen = SeenImages(seen.training, seen.validation, seen.is_complete)
            if not self._state.baseline.leaves_out_seen:
                seen = nothing_seen(seen.is_complete)
        classes = candidate_classes(split, self._plan.train.classes, diagnostics)
        return SplitScorer(
            images=self._images,
            split=split,
            classes=classes,
            tunes_images=self._plan.settings.tunes("image"),
            is_seen=trained_on(seen, split),
            activations=cache_activations(self._plan, split, self._encoder, self._observer),
        )

    def _evaluate_base(self) -> None:
        on_validation = None
        if self._validator:
            # Steps are scored with no fitted head of tags, so a base model's own would beat them unfairly.
            may_be_kept = bool(self._plan.steps) and not self._plan.model.is_tiny and not self._encoder.tagger
            on_validation = self._validator.evaluate_base(may_be_kept)
        if self._comparison:
            self._comparison.evaluate_base(on_validation)

    def _training_encoder(self) -> GroupEncoder:
        """What encodes the training images. Held-out images always go through the model as it is saved."""
        if self._plan.settings.precision != "int8":
            return self._images
        return replace(self._images, quantized=CheckedInt8Encoder(self._encoder, self._observer))

    def _training_set(self, images: GroupEncoder) -> TrainingSet:
        plan = self._plan
        image_vectors = None
        if not plan.settings.tunes("image"):
            image_vectors = images.embed(plan.train.samples)
        split = plan.train
        # Steps on a catalog's categories would blur the titles within each, so the warm start learns those.
        # A random text tower changes too much to keep them.
        if split.is_catalog and not plan.model.is_tiny:
            split = split.without_class_prompts()
        return TrainingSet(
            split=split,
            sampler=plan.sampler,
            encoder=self._encoder,
            image_vectors=image_vectors,
            augment=plan.settings.augment,
            ranks=self._group,
            activations=cache_activations(plan, plan.train, self._encoder, self._observer),
        )

    def _warm_start(self, images: GroupEncoder, dataset: TrainingSet) -> None:
        stage = WarmStartStage(self._plan, images, dataset, self._validator)
        if self._plan.steps:
            self._encoder.class_vectors = {}  # From here on, the text tower answers.
            self._encoder.tagger = None
            policy = stage.run()
            settings = replace(self._record.settings, learning_rate=policy.learning_rate, align=policy.fits)
            self._record = replace(self._record, settings=settings)
        # The advice is not worth encoding the images for.
        if self._record.settings.align or dataset.image_vectors is not None:
            advice = audit_advice(self._plan, *stage.base_sample)
            if advice:
                self._observer.warn(advice)

    def _tune(self, dataset: TrainingSet, stopping: Stopping) -> None:
        plan = self._plan
        callbacks: list[TrainerCallback] = [stopping]
        if self._group.is_main:
            metrics_file = MetricsFile(plan.output / METRICS)
            metrics_file.start(self._state.validation.base_metrics, self._trainer_state.log_history)
            callbacks.append(metrics_file)
        if not plan.steps:
            return
        title = message("training-progress", "Training")
        with self._observer.progress(title.text, plan.steps, "step", is_main=True) as advance:
            advance(self._step)
            # Resumed at its last step, the Trainer would make one step too many.
            if self._step < min(plan.steps, plan.settings.stop_at_step or plan.steps) and not self._has_stalled():
                trainer = self._trainer(dataset, callbacks)
                trainer.add_callback(ProgressBar(self._observer, advance, trainer.throughput))
                trainer.train(str(plan.checkpoint) if plan.checkpoint else None)
                self._trainer_state = trainer.state
                self._state = replace(self._state, loop=trainer.loop_state)
                self._speed = trainer.throughput.speed()
        if self._group.is_main:
            self._checkpoints.remove_old()

    def _trainer(self, dataset: TrainingSet, callbacks: list[TrainerCallback]) -> ErnieViLTrainer:
        learning_rate = self._record.settings.learning_rate
        assert learning_rate
        return ErnieViLTrainer(
            self._encoder.network,
            args=training_arguments(self._plan, learning_rate),
            train_dataset=dataset,
            micro_batch=self._plan.micro_batch,
            min_learning_rate=self._plan.settings.min_learning_rate,
            group=self._group,
            loop_state=self._state.loop,
            validator=self._validator,
            saving=Saving(self._checkpoints, self._write_checkpoint),
            observer=self._observer,
            callbacks=callbacks,
        )

    def _interrupted(self) -> Interrupted:
        self._group.barrier()
        reason = message(
            "training-stopped",
            "Stopped after step {step} of {steps}, and saved {checkpoint}. To go on: {command}",
            step=self._step,
            steps=self._plan.steps,
            checkpoint=self._plan.output / f"checkpoint-{self._step}",
            command=resume_command(self._plan.output),
        )
        return Interrupted(reason)

    def _finish(self, images: GroupEncoder, dataset: TrainingSet) -> TrainResult:
        plan = self._plan
        settings = plan.settings
        report_skipped_steps(self._state.loop.skipped_steps, self._step, settings.warmup_steps, self._observer)
        self._note_early_end()
        scorer = self._validator.scorer if self._validator else None
        may_fit = not plan.steps or bool(self._record.settings.align)
        kept_step, finished = self._finish_best(Finishing(plan, images, dataset, scorer, may_fit))
        kept = self._kept(kept_step, finished)

        after = scorer.evaluate_again().scores if scorer else None
        conclusion = NO_CONCLUSION
        if finished.cross_validated and not scorer:
            self._state.validation.before, after = (evaluation.scores for evaluation in finished.cross_validated)
            conclusion = conclusion_of(*finished.cross_validated)
        if self._comparison:
            chooses = settings.load_best_model_at_end and bool(plan.steps)
            conclusion = self._comparison.conclude(settings.metric_for_best_model, chooses)
        result = self._result(after, kept_step, kept, conclusion)
        if finished.stock_agreement is not None:
            result["stock_agreement"] = finished.stock_agreement
        if finished.trust.answers:
            result["automatic"] = automatic_shares(finished.trust.answers)
        if not self._group.is_main:
            return result

        with writing_final_model(plan.output) as draft:
            self._write_model(draft, finished.trust, for_taskflow=True)
            if finished.head:
                write_head(draft, finished.head)
            self._trainer_state.save_to_json(str(draft / TRAINER_STATE))
            result["seconds"] = time.monotonic() - self._started
            write_json(draft / RESULTS, result)
            write_examples(draft, conclusion.examples, result["warnings"])
        return result

    def _seen_before_training(self) -> SeenImages:
        """What the base model had met. A checkpoint's own list has this run's photos too."""
        if not self._plan.checkpoint:
            return self._seen_before
        trust = read_trust(Path(self._plan.settings.model_name_or_path))
        return trust.seen if trust else nothing_seen(is_complete=True)

    def _finish_best(self, finishing: Finishing) -> tuple[int, Finished]:
        """Finish the weights to keep. Returns their step too."""
        validator = self._validator
        seen = (self._seen_before_training(), self._seen)
        if not validator or not self._plan.steps:
            return self._step, finishing.run(*seen)
        if self._plan.train.has_tags and self._plan.settings.tunes("image") and validator.state.best_step == 0:
            # The steps were scored with no head of their own, so the last one gets a second chance with it.
            finished = finishing.run(*seen)
            if validator.beats_best(validator.scorer.evaluate_again()):
                return self._step, finished
            self._encoder.tagger = None
        return validator.load_best(), finishing.run(*seen)

    def _note_early_end(self) -> None:
        steps = self._plan.steps
        if self._step == steps:
            return
        if self._has_stalled():
            note = message(
                "stopped-early",
                "Stopped early, at step {step} of {steps}: {evaluations} brought no gain.",
                step=self._step,
                steps=steps,
                evaluations=counted(self._plan.settings.early_stopping_patience or 0, "evaluation"),
            )
        else:
            note = message(
                "stopped-in-time", "Stopped at step {step} of {steps}, to end in time.", step=self._step, steps=steps
            )
        self._observer.note(note.text)

    def _kept(self, kept_step: int, finished: Finished) -> Kept:
        if kept_step:
            return "tuned"
        if self._state.validation.fit_beat_base or finished.was_fitted:
            return "fit"
        if self._plan.steps:
            warning = message(
                "base-weights-kept",
                "Every epoch scored worse than the base model, so {output} holds the base weights. "
                "Try a lower --learning_rate; --load_best_model_at_end false keeps the last epoch all the same.",
                output=self._plan.output,
            )
            self._observer.warn(warning)
        return "base"

    def _write_checkpoint(self, folder: Path, step: int, loop_state: LoopState) -> None:
        self._write_model(folder, Trust(self._seen))
        write_run_state(replace(self._state, loop=loop_state), self._encoder.network, step, folder)

    def _write_model(self, folder: Path, trust: Trust, for_taskflow: bool = False) -> None:
        save_encoder(self._encoder, self._record, folder, for_taskflow)
        write_trust(folder, trust)
        (folder / RECIPE).write_text(recipe_text(asdict(self._record.settings)), encoding="utf-8")

    def _result(self, after: Scores | None, kept_step: int, kept: Kept, conclusion: Conclusion) -> TrainResult:
        result: TrainResult = {
            **self._plan.outline(),
            **warned(self._observer.warnings),
            "steps": self._step,
            "kept_step": kept_step,
            "kept": kept,
            "fit": self._encoder.images.fit,
            "seconds": time.monotonic() - self._started,
            "before": self._state.validation.before,
            "after": after,
            "test": conclusion.test,
            "verdict": conclusion.verdict,
            "history": self._state.validation.history,
            "speed": self._speed,
        }
        if self._plan.settings.fp16:
            result["skipped_steps"] = self._state.loop.skipped_steps
        return result
