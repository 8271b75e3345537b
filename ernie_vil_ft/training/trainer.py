"""PaddleNLP's Trainer, with our arguments, loss, batches, gradient clipping and checkpoints."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable

import numpy as np
import paddle
from paddlenlp.trainer import PrinterCallback, Trainer, TrainingArguments

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE
from ernie_vil_ft.formats.progress_file import LoopState, Metrics
from ernie_vil_ft.formats.run_folder import OPTIMIZER, TRAINER_STATE
from ernie_vil_ft.model.dual_encoder import DualEncoder, Tower
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.merge import INTERVALS
from ernie_vil_ft.settings.train import names_with
from ernie_vil_ft.training.callbacks import Throughput, with_eval_prefix
from ernie_vil_ft.training.checkpoints import Checkpoints
from ernie_vil_ft.training.dataloader import Batch, BatchLoader, TrainingSet
from ernie_vil_ft.training.distributed import ProcessGroup
from ernie_vil_ft.training.grad_cache import GradCacheTower, OutOfMemory, grad_cache_step
from ernie_vil_ft.training.loss import MAX_TRAINING_SCALE, contrastive_loss, lost_every_step
from ernie_vil_ft.training.state import restore_optimizer, write_optimizer
from ernie_vil_ft.training.validation import Validator


def training_arguments(plan: Plan, learning_rate: float) -> TrainingArguments:
    """The stock arguments for a plan. To the Trainer, a batch is this process's whole share of a step."""
    arguments: dict[str, Any] = {}
    for name in names_with("trainer"):
        value = getattr(plan.settings, name)
        if isinstance(value, tuple):
            arguments[name] = list(value)
        elif value is not None:
            arguments[name] = value
    for steps, strategy in INTERVALS.items():
        # The Trainer's epoch events come after the checkpoint of the epoch's last step, so a resume would miss them,
        # and they also fire when a run is stopped in mid-epoch.
        if arguments[strategy] == "epoch":
            arguments.update({strategy: "steps", steps: plan.sampler.steps_per_epoch})
    arguments.update(
        learning_rate=learning_rate,
        per_device_train_batch_size=plan.micro_batch * plan.accumulation,
        device=plan.settings.device.partition(":")[0],
    )
    return TrainingArguments(**arguments, label_names=[], remove_unused_columns=False, disable_tqdm=True)


@dataclass(frozen=True)
class Saving:
    """How a trainer saves. `write_model` puts all but the trainer's own files into a step's new checkpoint."""

    checkpoints: Checkpoints
    write_model: Callable[[Path, int, LoopState], None]


class ErnieViLTrainer(Trainer):
    """Trains a dual encoder. To resume, pass the `network` and the `loop_state` as loaded from the checkpoint.

    To the Trainer, a batch is this process's share of a step, with no accumulation: `training_step` cuts it into
    micro-batches. With no `validator` it evaluates nothing, and with no `saving` it writes no checkpoint.
    """

    def __init__(
        self,
        network: DualEncoder,
        *,
        train_dataset: TrainingSet | None = None,
        micro_batch: int | None = None,
        min_learning_rate: float = 0.0,
        group: ProcessGroup | None = None,
        loop_state: LoopState | None = None,
        validator: Validator | None = None,
        saving: Saving | None = None,
        observer: Observer | None = None,
        **arguments: Any,
    ) -> None:
        _require_samples(train_dataset)
        with _global_generators_kept():
            super().__init__(network.stock, train_dataset=train_dataset, **arguments)
        self.remove_callback(PrinterCallback)
        self._network = network
        self._loss_scaler = getattr(self, "scaler", None)
        self.loop_state = loop_state or LoopState()
        self.throughput = Throughput()
        self._micro_batch = self.loop_state.micro_batch or micro_batch or self.args.per_device_train_batch_size
        self._min_learning_rate = min_learning_rate
        self._group = group or ProcessGroup()
        self._validator = validator
        self._saving = saving
        self._observer = observer or Observer()
        self._tuned = [parameter for parameter in self.model.parameters() if not parameter.stop_gradient]
        # With frozen image vectors, the scale that a discriminant needs is safe.
        self._max_scale = MAX_TRAINING_SCALE if self.train_dataset.image_vectors is None else MAX_LOGIT_SCALE
        self._network.clamp_logit_scale(self._max_scale)
        self.add_callback(self.throughput)

    def get_train_dataloader(self) -> BatchLoader:
        """Our own loader, which goes on from the finished steps."""
        _require_samples(self.train_dataset)
        return BatchLoader(
            dataset=self.train_dataset,
            workers=self.args.dataloader_num_workers,
            finished_steps=lambda: self.state.global_step,
            throughput=self.throughput,
        )

    def create_scheduler(self, num_training_steps: int) -> Any:
        """The stock schedule, with its decay ending at the minimum learning rate."""
        is_new = self.lr_scheduler is None
        schedule = super().create_scheduler(num_training_steps)
        if is_new and self._min_learning_rate:
            floor = self._min_learning_rate / self.args.learning_rate
            schedule.lr_lambda = partial(_above_floor, schedule.lr_lambda, floor, self.args.warmup_steps)
        return schedule

    def create_optimizer(self, lr_scheduler: Any = None) -> Any:
        """AdamW over the tuned weights, with weight decay on matrices only."""
        if self.optimizer is None:
            # The stock rule goes by name, and decays the temperature, the class embedding and two norms.
            decayed = {parameter.name for parameter in self._tuned if len(parameter.shape) > 1}
            optimizer_class, options = self.get_optimizer_cls_and_kwargs(self.args)
            self.optimizer: Any = optimizer_class(
                learning_rate=lr_scheduler or self.lr_scheduler,
                parameters=self._tuned,
                weight_decay=self.args.weight_decay,
                apply_decay_param_fun=decayed.__contains__,
                grad_clip=self._gradient_clip(),
                **options,
            )
        return self.optimizer

    def training_step(self, model: Any, inputs: Batch) -> paddle.Tensor:
        """Compute the global batch's gradients, with smaller micro-batches if memory runs out. Returns the loss."""
        model.train()
        while True:
            try:
                loss = grad_cache_step(*self.towers_for(inputs), partial(self._loss_step, inputs))
                break
            except OutOfMemory:
                self._halve_micro_batch()
        self._group.average_gradients(self._tuned)
        value = loss.item()
        if not math.isfinite(value):
            step = self.state.global_step + 1
            raise self._diverged(
                message("loss-not-finite", "The loss became {loss} at step {step}.", loss=value, step=step)
            )
        if self._saving:
            self._saving.checkpoints.confirm_newest()
        self.loop_state.unlogged_losses.append(value)
        return loss

    def towers_for(self, batch: Batch) -> tuple[GradCacheTower, GradCacheTower]:
        """The image tower's and the text tower's work on a batch."""
        return (
            self._tower(self._network.image, partial(self._encode_images, batch), batch, axis=0),
            self._tower(self._network.text, partial(self._encode_texts, batch), batch, axis=1),
        )

    def log(self, logs: dict[str, float], **options: Any) -> None:
        """Log as usual, but for the mean loss: the stock one forgets the steps between the last log and a resume."""
        losses = self.loop_state.unlogged_losses
        if "loss" in logs:
            logs["loss"] = round(sum(losses) / len(losses), 8)
            losses.clear()
        super().log(logs, **options)

    def evaluate(self, *arguments: Any, **options: Any) -> Metrics:
        """Evaluate on the validation split as a whole. The stock loop would score each batch against itself."""
        metrics = {}
        if self._validator:
            metrics = with_eval_prefix(self._validate(self._validator))
            self.log(dict(metrics))
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _validate(self, validator: Validator) -> Metrics:
        step = self.state.global_step
        logged_losses = (entry["loss"] for entry in reversed(self.state.log_history) if "loss" in entry)
        epoch = step / self.train_dataset.sampler.steps_per_epoch
        # Weights that no step has changed must not be kept as tuned ones.
        is_untuned = lost_every_step(self.loop_state.skipped_steps, step, self.args.warmup_steps)
        metrics = validator.evaluate_step(step, epoch, next(logged_losses, None), may_be_kept=not is_untuned)
        if not math.isfinite(metrics["loss"]):
            cause = message(
                "validation-loss-not-finite",
                "The validation loss became {loss} at step {step}.",
                loss=metrics["loss"],
                step=step,
            )
            raise self._diverged(cause)
        return metrics

    def _gradient_clip(self) -> Any:
        if not self.args.max_grad_norm:
            return None
        if self.args.device == "cpu":
            return ClipInPlace(self.args.max_grad_norm)
        return paddle.nn.ClipGradByGlobalNorm(self.args.max_grad_norm)

    def _tower(self, tower: Tower, encode: Callable[[slice], paddle.Tensor], batch: Batch, axis: int) -> GradCacheTower:
        return GradCacheTower(
            encode=encode,
            global_rows=batch["matches"].shape[axis],
            is_tuned=tower.is_tuned,
            group=self._group,
            micro_batch=self._micro_batch,
            seed=(self.args.seed, self.state.global_step, axis),
        )

    def _encode_images(self, batch: Batch, chunk: slice) -> paddle.Tensor:
        if "image_features" in batch:
            return paddle.to_tensor(batch["image_features"][chunk])
        activations = self.train_dataset.activations
        blocks_done = activations.frozen_blocks if activations else 0
        with self.autocast_smart_context_manager():
            return self.train_dataset.encoder.clip_features(batch["pixel_values"][chunk], blocks_done)

    def _encode_texts(self, batch: Batch, chunk: slice) -> paddle.Tensor:
        encoder = self.train_dataset.encoder
        input_ids = batch["input_ids"][chunk]
        # One long caption must not make every micro-batch long.
        length = 1 + np.flatnonzero((input_ids != encoder.padding_token).any(axis=0)).max(initial=0)
        # Over frozen image vectors the logit scale may pass CLIP's bound, and a 16-bit cosine would change answers.
        needs_float32 = "image_features" in batch
        with nullcontext() if needs_float32 else self.autocast_smart_context_manager():
            return encoder.text_features(input_ids[:, :length])

    def _loss_step(self, batch: Batch, images: paddle.Tensor, texts: paddle.Tensor) -> paddle.Tensor:
        matches = paddle.to_tensor(batch["matches"].astype(np.float32))
        loss = contrastive_loss(images, texts, self._network.log_logit_scale.exp(), matches)
        if self.do_grad_scaling:
            self.scaler.scale(loss).backward()
        else:
            loss.backward()
        return loss.detach()

    def _halve_micro_batch(self) -> None:
        if self._micro_batch == 1:
            raise input_error(
                "training-out-of-memory",
                "Memory ran out with a micro-batch of 1. Checkpoints so far are kept.",
                fix="add --recompute, or tune less with --tune lora or --image_blocks.",
            ) from None
        self.model.clear_gradients()
        self._micro_batch //= 2
        self.loop_state.micro_batch = self._micro_batch
        warning = message(
            "micro-batch-halved",
            "Memory ran out at step {step}, so the micro-batch is halved to {size}. The global batch stays as it is.",
            step=self.state.global_step + 1,
            size=self._micro_batch,
        )
        self._observer.warn(warning)

    def _diverged(self, cause: Message) -> InputError:
        checkpoint = self._saving.checkpoints.roll_back() if self._saving else None
        if checkpoint:
            kept = message("last-good-checkpoint", "The last good checkpoint is {checkpoint}.", checkpoint=checkpoint)
        else:
            kept = message("no-good-checkpoint", "There is no checkpoint from before that.")
        if self.args.fp16:
            fix = message("restart-without-fp16", "start again with --fp16 false, or with a lower --learning_rate.")
        else:
            fix = message(
                "restart-with-lower-rate",
                "start again with a lower --learning_rate than {learning_rate:g}.",
                learning_rate=self.args.learning_rate,
            )
        return input_error(
            "training-diverged",
            "{cause} {kept}",
            fix=fix,
            cause=cause,
            kept=kept,
            learning_rate=self.args.learning_rate,
        )

    # The rest overrides private methods of the stock Trainer.

    def _wrap_model(self, model: Any, training: bool = True) -> Any:
        """No DataParallel: it would exchange gradients after each micro-batch, and we do so once a step."""
        self._group.broadcast(model.parameters())
        return model

    def _maybe_log_save_evaluate(self, *arguments: Any, **options: Any) -> None:
        # The first hook after each step, so no score or checkpoint sees an unclamped logit scale.
        self._network.clamp_logit_scale(self._max_scale)
        step = self.state.global_step
        # The schedule advances only on a step that the loss scaler let through.
        self.loop_state.skipped_steps = step - self.lr_scheduler.last_epoch
        uses_weights = self.control.should_save or self.control.should_evaluate or step >= self.state.max_steps
        if uses_weights and not all(np.isfinite(np.array(parameter)).all() for parameter in self._tuned):
            raise self._diverged(
                message("weights-stopped-being-finite", "The weights stopped being finite at step {step}.", step=step)
            )
        super()._maybe_log_save_evaluate(*arguments, **options)

    def _save_checkpoint(self, model: Any, metrics: Metrics | None = None) -> None:
        step = self.state.global_step
        if self._saving and self._group.is_main:
            with self._saving.checkpoints.writing(step) as draft:
                self._saving.write_model(draft, step, self.loop_state)
                self.state.save_to_json(str(draft / TRAINER_STATE))
                is_cut_short = self.control.should_training_stop and step < self.state.max_steps
                if is_cut_short or not self.args.ignore_save_lr_and_optim:
                    write_optimizer(draft / OPTIMIZER, self._network, self.optimizer, self._loss_scaler)
        # The launcher kills the rest as soon as one process has stopped.
        self._group.barrier()

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if checkpoint:
            restore_optimizer(Path(checkpoint, OPTIMIZER), self._network, self.optimizer, self._loss_scaler)

    def _load_from_checkpoint(self, resume_from_checkpoint: str | None = None) -> None:
        """The weights are loaded and checked already, and the stock method cannot read safetensors."""

    def _load_rng_state(self, checkpoint: str | None) -> None:
        """There is none: each micro-batch is seeded from its position in the run."""


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """The stock Trainer seeds the host program's generators, and training draws from neither."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _above_floor(stock_factor: Callable[[int], float], floor: float, warmup_steps: int, step: int) -> float:
    if step < warmup_steps:
        return stock_factor(step)
    return floor + (1 - floor) * stock_factor(step)


def _require_samples(dataset: TrainingSet | None) -> None:
    if dataset is None or len(dataset) == 0:
        raise input_error(
            "empty-training-set",
            "The training dataset is empty: it has 0 samples.",
            fix="make one with ernie-ft convert ./images",
        )


class ClipInPlace(paddle.nn.ClipGradByGlobalNorm):
    """Clips by the global norm, on a CPU. The stock one copies every gradient, which is slower than AdamW's step."""

    def _dygraph_clip(self, params_grads: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        gradients = [gradient for _, gradient in params_grads]
        with paddle.no_grad():
            squares = [paddle._C_ops.squared_l2_norm(gradient) for gradient in gradients]
            norm = paddle.add_n(squares).item() ** 0.5
            if norm > self.clip_norm:
                for gradient in gradients:
                    gradient.scale_(self.clip_norm / norm)
        return params_grads
