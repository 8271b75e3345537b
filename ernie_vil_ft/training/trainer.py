"""PaddleNLP's Trainer, with our loss, batches and checkpoints."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Callable

import paddle
from paddlenlp.trainer import PrinterCallback, Trainer

from ernie_vil_ft.core.errors import refusal
from ernie_vil_ft.core.run_folder import OPTIMIZER, SCALER, SCHEDULER, TRAINER_STATE
from ernie_vil_ft.training.batches import BatchLoader, TrainingSet
from ernie_vil_ft.training.checkpoints import writing_checkpoint
from ernie_vil_ft.training.loss import clamp_temperature, contrastive_loss


class ErnieViLTrainer(Trainer):
    """Trains a stock ErnieViLModel. To resume, pass the model as loaded from the checkpoint.

    `validate` returns the metrics of the model as it is, and `save_into` writes the model's own files to a folder.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        train_dataset: TrainingSet | None = None,
        validate: Callable[[int], dict[str, float]] | None = None,
        save_into: Callable[[Path], None] | None = None,
        **arguments: Any,
    ) -> None:
        _require_samples(train_dataset)
        super().__init__(model, train_dataset=train_dataset, **arguments)
        self.remove_callback(PrinterCallback)
        self._validate, self._save_into = validate, save_into

    def get_train_dataloader(self) -> BatchLoader:
        _require_samples(self.train_dataset)
        return BatchLoader(self.train_dataset, self.args.dataloader_num_workers, lambda: self.state.global_step)

    def create_optimizer(self, lr_scheduler: Any = None) -> Any:
        if self.optimizer is None:
            trained = [one for one in self.model.parameters() if not one.stop_gradient]
            # The stock rule goes by name, and decays the temperature, the class embedding and two norms.
            decayed = {one.name for one in trained if len(one.shape) > 1}
            kind, options = self.get_optimizer_cls_and_kwargs(self.args)
            self.optimizer: Any = kind(
                learning_rate=lr_scheduler or self.lr_scheduler,
                parameters=trained,
                weight_decay=self.args.weight_decay,
                apply_decay_param_fun=decayed.__contains__,
                grad_clip=paddle.nn.ClipGradByGlobalNorm(self.args.max_grad_norm) if self.args.max_grad_norm else None,
                **options,
            )
        return self.optimizer

    def compute_loss(self, model: Any, inputs: dict[str, paddle.Tensor], return_outputs: bool = False) -> Any:
        images = (
            inputs["image_features"] if "image_features" in inputs else model.get_image_features(inputs["pixel_values"])
        )
        texts = model.get_text_features(inputs["input_ids"])
        with paddle.amp.auto_cast(enable=False):
            images, texts = images.astype("float32"), texts.astype("float32")
            if "frames_of_row" in inputs:
                # A clip is the mean of its frames' unit vectors. The loss normalises, so their sum will do.
                images = inputs["frames_of_row"] @ paddle.nn.functional.normalize(images)
            loss = contrastive_loss(images, texts, model.temperature.exp(), inputs["matches"])
        return (loss, (images, texts)) if return_outputs else loss

    def training_step(self, model: Any, inputs: dict[str, paddle.Tensor]) -> paddle.Tensor:
        loss = super().training_step(model, inputs)
        if not math.isfinite(loss.item()):
            raise refusal(
                f"The loss became {loss.item()} at update {self.state.global_step + 1}. Checkpoints so far are kept.",
                f"lower --learning_rate, which is {self.args.learning_rate:g}.",
            )
        return loss

    def _maybe_log_save_evaluate(self, *arguments: Any, **options: Any) -> None:
        # The first hook after each update, so no score or checkpoint sees an unclamped temperature.
        clamp_temperature(self.model)
        if self.state.global_step == self._globalstep_last_logged:
            self.control.should_log = False  # The stock method would divide by zero steps.
        super()._maybe_log_save_evaluate(*arguments, **options)

    def evaluate(self, *arguments: Any, **options: Any) -> dict[str, float]:
        """Scores the split as a whole. The stock loop would score each batch against itself."""
        found = self._validate(self.state.global_step) if self._validate else {}
        metrics = {f"eval_{name}": value for name, value in found.items()}
        self.log(dict(metrics))
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _save_checkpoint(self, model: Any, metrics: dict[str, float] | None = None) -> None:
        with writing_checkpoint(
            Path(self.args.output_dir), self.state.global_step, self.args.save_total_limit
        ) as draft:
            (self._save_into or self.model.save_pretrained)(draft)
            self.state.save_to_json(str(draft / TRAINER_STATE))
            if not self.args.ignore_save_lr_and_optim:
                paddle.save(self.optimizer.state_dict(), str(draft / OPTIMIZER))
                paddle.save(self.lr_scheduler.state_dict(), str(draft / SCHEDULER))
                if self.do_grad_scaling:
                    paddle.save(self.scaler.state_dict(), str(draft / SCALER))

    def _load_from_checkpoint(self, resume_from_checkpoint: str | None = None) -> None:
        """The weights are loaded and checked already, and the stock method cannot read safetensors."""


def _require_samples(data: TrainingSet | None) -> None:
    if data is None or len(data) == 0:
        raise refusal("The training data set is empty: it has 0 samples.", "make one with ernie-ft convert ./images")
