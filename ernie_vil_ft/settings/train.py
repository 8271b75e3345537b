"""The settings of `train`: ours, the upstream script's, and those of PaddleNLP's TrainingArguments.

None means "not given"; the plan fills those in. A field may have these traits:

- `trainer`: it goes to TrainingArguments as it is.
- `may_change_on_resume`: a resumed run may have another value than its checkpoint.
- `action`: it belongs to one command, and not to the run.

After changing a field, run scripts/keywords.py.
"""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import Augment, Precision, TowerName, Tune
from ernie_vil_ft.settings.convert import encoding as text_encoding
from ernie_vil_ft.settings.defaults import DEFAULT_DATA_ROOT, DEFAULT_MODEL, DEFAULT_OUTPUT
from ernie_vil_ft.settings.readers import (
    OneOf,
    Reader,
    Several,
    below_one,
    boolean,
    duration,
    integer,
    is_boolean,
    not_negative,
    path,
    positive,
    read_settings,
    setting,
    share,
    text,
    texts,
)

DEFAULT_LORA_RANK = 8
LORA_TARGETS = ("q_proj", "k_proj", "v_proj", "out_proj")
SHIPPED_RECIPES = ("cpu", "cpu-deep", "gpu", "multi-gpu", "lora", "video")
BATCH_FIELDS = ("pixel_values", "image_features", "input_ids", "matches")
ALIASES = {"model": "model_name_or_path", "gradient_checkpointing": "recompute"}

Interval = Literal["no", "steps", "epoch"]
Schedule = Literal["cosine", "linear", "constant", "constant_with_warmup", "polynomial"]
TuneOrAuto = Literal["auto", Tune]
Freeze = Literal["none", TowerName]


def _trainer(read: Reader, about: str = "", default: Any = None, changeable: bool = False) -> Any:
    return setting(read, about, default, trainer=True, may_change_on_resume=changeable)


def _changeable(read: Reader, about: str = "", default: Any = None) -> Any:
    return setting(read, about, default, may_change_on_resume=True)


def _action(read: Reader, about: str = "", default: Any = None) -> Any:
    return setting(read, about, default, may_change_on_resume=True, action=True)


@dataclass(frozen=True)
class TrainSettings:
    """The settings of `train` as they were asked for. Each field is a flag, a keyword and a key of a recipe."""

    config: str | None = _action(path, f"A YAML recipe, or one of {', '.join(SHIPPED_RECIPES)}. Flags override it.")
    encoding: str | None = _action(text_encoding, "The recipe's text encoding: UTF-8, UTF-16 or GBK if left out.")
    model_name_or_path: str = setting(path, 'Model folder, PaddleNLP model name, or "tiny".', DEFAULT_MODEL)
    data_root: str | None = _changeable(path, f"Folder with the shards, or arrow/: {DEFAULT_DATA_ROOT} if left out.")
    train_data: tuple[str, ...] = _changeable(Several(path), "Train on these datasets instead.", ())
    data_weights: tuple[float, ...] = setting(Several(positive), "Each --train_data's share of an epoch.", ())
    val_data: tuple[str, ...] = _changeable(Several(path), "Take the validation split from these instead.", ())
    output_dir: str = _trainer(path, "Where the model goes.", DEFAULT_OUTPUT, changeable=True)
    overwrite_output_dir: bool = _action(boolean, "Replace an earlier run.", False)
    resume: bool = _action(
        boolean, "Go on from the last intact checkpoint, or from the run or checkpoint named.", False
    )
    resume_from_checkpoint: str | None = _action(path)
    dry_run: bool = _action(boolean, "Check, show the plan, and stop.", False)
    device: str | None = _changeable(text, "cpu, gpu or gpu:N: found if left out.")
    no_cuda: bool = _changeable(boolean, default=False)
    nproc: int | None = _changeable(integer(1), "Processes to start on this machine: one for each GPU.")

    time_limit: float | None = _action(duration, "Choose the best way to train that fits this time: 90s, 10m or 8h.")
    tune: TuneOrAuto = setting(OneOf(TuneOrAuto), "full, lora, text (image tower frozen) or auto.", "auto")
    freeze: Freeze = setting(OneOf(Freeze), "Leave the image or the text tower as it is.", "none")
    image_blocks: int | None = setting(integer(0), "Tune only this many last blocks of the image tower.")
    text_blocks: int | None = setting(integer(0), "Tune only this many last blocks of the text tower.")
    image_size: int | None = setting(integer(1, 2048), "The model's input side in pixels: its own if left out.")
    lora_rank: int | None = setting(integer(1, 1024), f"{DEFAULT_LORA_RANK} if left out.")
    lora_alpha: float | None = setting(positive, "Twice the rank if left out.")
    lora_dropout: float | None = setting(below_one, "0 if left out.")
    align: bool | None = setting(boolean, "false skips the quick fit of the text pooler that comes before tuning.")
    augment: Augment | None = setting(OneOf(Augment), "none, crop (if left out) or crop-flip.")
    dropout: float = setting(below_one, "Dropout in the towers that are tuned: none if left out.", 0.0)
    patch_dropout: float = setting(
        below_one, "Share of the patches that a step leaves out, after the frozen blocks.", 0.0
    )
    precision: Precision = setting(
        OneOf(Precision), "int8 encodes the training images faster, on a CPU with a frozen image tower.", "float32"
    )
    drop_missing_classes: bool = _changeable(boolean, "Forget the classes of --model that the data lacks.", False)
    balance_classes: bool = setting(boolean, "Draw each class equally often.", False)
    max_seq_len: int | None = setting(integer(3), "Tokens in a caption: all that the model holds if left out.")

    global_batch_size: int | None = setting(integer(1), "Images in each step, all compared with each other.")
    per_device_train_batch_size: int | None = setting(integer(1), "Images in memory at once: what fits if left out.")
    gradient_accumulation_steps: int | None = setting(integer(1))
    per_device_eval_batch_size: int | None = _trainer(integer(1))
    dataloader_drop_last: bool = _trainer(boolean, default=False)
    dataloader_num_workers: int | None = _trainer(integer(0, 256), "Decoding threads.", changeable=True)
    recompute: bool = _trainer(boolean, "Gradient checkpointing: less memory, more time.", False)

    learning_rate: float | None = _trainer(positive, "Peak learning rate: chosen from the base model if left out.")
    layer_decay: float | None = setting(share, "Each block gets this share of the next block's learning rate.")
    min_learning_rate: float = setting(not_negative, "Where a cosine or linear decay ends: 0 if left out.", 0.0)
    num_train_epochs: float | None = _trainer(positive, "Chosen from the size of the data if left out.")
    max_steps: int = _trainer(integer(-1), "Number of steps, in place of epochs. 0 only fits the head.", -1)
    # Where --time_limit cut a run short, its recipe has this.
    stop_at_step: int | None = _changeable(integer(1))
    lr_scheduler_type: Schedule = _trainer(OneOf(Schedule), default="cosine")
    warmup_steps: int | None = _trainer(integer(0), "Steps of warm-up: a tenth of the run if left out.")
    warmup_ratio: float | None = setting(share)
    num_cycles: float = _trainer(positive, default=0.5)
    lr_end: float = _trainer(not_negative, default=1e-7)
    power: float = _trainer(positive, default=1.0)
    optim: str = _trainer(OneOf(Literal["adamw"]), default="adamw")
    weight_decay: float = _trainer(not_negative, default=0.01)
    adam_beta1: float = _trainer(below_one, default=0.9)
    adam_beta2: float = _trainer(below_one, default=0.999)
    adam_epsilon: float = _trainer(positive, default=1e-8)
    max_grad_norm: float = _trainer(not_negative, default=1.0)
    seed: int = _trainer(integer(0, 2**30), "Seeds the order, the crops and the tiny model.", 42)

    fp16: bool = _trainer(boolean, "Mixed precision in float16, on a GPU.", False)
    bf16: bool = _trainer(boolean, "Mixed precision, on an A100 or later.", False)
    fp16_opt_level: str = _trainer(OneOf(Literal["O1"]), default="O1")
    scale_loss: float = _trainer(positive, default=2.0**15)
    amp_custom_black_list: tuple[str, ...] | None = _trainer(texts)
    amp_custom_white_list: tuple[str, ...] | None = _trainer(texts)

    do_train: bool = _changeable(boolean, default=True)
    do_eval: bool = _changeable(boolean, default=False)
    test_only: bool = _changeable(boolean, default=False)
    evaluation_strategy: Interval | None = _trainer(OneOf(Interval))
    eval_steps: int | None = _trainer(integer(1), "Steps between evaluations: an epoch if left out.")
    minimum_eval_times: int | None = _changeable(integer(1))
    load_best_model_at_end: bool = setting(boolean, "false keeps the last epoch in place of the best.", True)
    metric_for_best_model: str | None = setting(text)
    greater_is_better: bool | None = setting(boolean)
    early_stopping_patience: int | None = setting(integer(1), "Stop after this many evaluations with no gain.")
    early_stopping_threshold: float = setting(not_negative, default=0.0)

    save_strategy: Interval | None = _trainer(OneOf(Interval), changeable=True)
    save_steps: int | None = _trainer(integer(1), "Steps between checkpoints.", changeable=True)
    save_total_limit: int | None = _trainer(
        integer(0), "Checkpoints to keep. The best is always kept.", changeable=True
    )
    ignore_save_lr_and_optim: bool = _trainer(boolean, default=False, changeable=True)

    logging_strategy: Interval = _trainer(OneOf(Interval), default="steps", changeable=True)
    logging_steps: int | None = _trainer(integer(1), changeable=True)
    logging_first_step: bool = _trainer(boolean, default=False, changeable=True)
    logging_dir: str | None = _trainer(path, changeable=True)
    report_to: tuple[str, ...] = _trainer(texts, "Also log to visualdl or tensorboard.", ("none",), changeable=True)
    run_name: str | None = _trainer(text, changeable=True)
    disable_tqdm: bool = _changeable(boolean, default=False)
    skip_memory_metrics: bool = _trainer(boolean, default=True, changeable=True)

    label_names: tuple[str, ...] = _changeable(texts, default=())
    # The upstream script takes these two and never reads them.
    checkpoint_path: str | None = _changeable(path)
    model_type: str | None = _changeable(text)

    def tunes(self, tower: str) -> bool:
        """Whether any weight of the "image" or the "text" tower is trained."""
        if self.freeze == tower:
            return False
        return tower == "text" or self.tune != "text"

    def last_blocks(self, tower: str) -> int | None:
        """How many last blocks of the "image" or the "text" tower to tune. None means the whole tower."""
        if tower == "image":
            return self.image_blocks
        return self.text_blocks

    def is_set(self, name: str) -> bool:
        """Whether a setting differs from its default."""
        return bool(getattr(self, name) != getattr(TrainSettings, name))

    def as_flag(self, name: str) -> str:
        """A setting as one would type it, such as `--data_weights 3 1`."""
        value = getattr(self, name)
        if value is True:
            return f"--{name}"
        if not isinstance(value, tuple):
            value = (value,)
        return " ".join([f"--{name}", *map(_as_word, value)])


@dataclass(frozen=True)
class LoraSettings:
    """The size, scale and dropout of the low-rank adapters."""

    rank: int
    alpha: float
    dropout: float


class ResolvedSettings(TrainSettings):
    """TrainSettings in which the fields below always have a value.

    In the others None now means "off" or "all", as in `eval_steps` and `image_blocks`. The exceptions are
    `learning_rate` and `align`, which wait for the base model's score unless the user gave them.
    """

    device: str
    tune: Tune
    augment: Augment
    max_seq_len: int
    global_batch_size: int
    per_device_train_batch_size: int
    dataloader_num_workers: int
    layer_decay: float
    warmup_steps: int
    evaluation_strategy: Interval
    save_strategy: Interval

    @classmethod
    def of(cls, settings: TrainSettings) -> ResolvedSettings:
        """Narrow the type of `settings`. A value that is still open is a bug in the planner."""
        still_open = [name for name in cls.__annotations__ if getattr(settings, name) in (None, "auto")]
        if still_open:
            raise TypeError(f"The planner left {', '.join(still_open)} unresolved.")
        return cls(**asdict(settings))

    @property
    def lora(self) -> LoraSettings | None:
        """The adapters' settings, or None unless `tune` is lora."""
        if self.lora_rank is None or self.lora_alpha is None or self.lora_dropout is None:
            return None
        return LoraSettings(rank=self.lora_rank, alpha=self.lora_alpha, dropout=self.lora_dropout)


def _as_word(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def names_with(trait: str) -> list[str]:
    """The settings that have one of the traits listed at the top of this module."""
    return [setting.name for setting in fields(TrainSettings) if setting.metadata.get(trait)]


class Inapplicable(NamedTuple):
    """Why a flag of TrainingArguments cannot apply here, and the one value of it that changes nothing."""

    reason: Message
    idle_value: object


def _inapplicable(reason: Message, **idle_values: object) -> dict[str, Inapplicable]:
    return {name: Inapplicable(reason, value) for name, value in idle_values.items()}


INAPPLICABLE = {
    **_inapplicable(
        message(
            "launcher-sets-ranks",
            "the launcher gives each process its rank, each reads its own share, and only the first writes",
        ),
        local_rank=-1, log_on_each_node=False, save_on_each_node=False, distributed_dataloader=False,
    ),
    **_inapplicable(
        message("no-model-parallelism", "each device holds the whole model; use --nproc for several"),
        sharding="", sharding_degree=-1, sharding_parallel_degree=-1, sharding_parallel_config="",
        tensor_parallel_degree=-1, tensor_parallel_config="", pipeline_parallel_degree=-1, pipeline_parallel_config="",
        sep_parallel_degree=-1, data_parallel_config="", hybrid_parallel_topo_order=None, force_reshard_pp=False,
        enable_auto_parallel=False, use_expert_parallel=False, save_sharded_model=False, load_sharded_model=False,
    ),
    **_inapplicable(
        message("evaluation-is-fixed", "scores are computed in float32, from the embeddings of the whole split"),
        prediction_loss_only=False, eval_accumulation_steps=None, max_evaluate_steps=-1, fp16_full_eval=False,
        bf16_full_eval=False,
    ),
    **_inapplicable(
        message("checkpoint-format-is-fixed", "a checkpoint is a stock model folder, and resuming restores all of it"),
        unified_checkpoint=False, unified_checkpoint_config="", ignore_data_skip=False, ignore_load_lr_and_optim=False,
    ),
    **_inapplicable(
        message("train-only-trains", "train only trains; ernie-ft eval scores the test split"),
        do_predict=False, do_export=False,
    ),
    **_inapplicable(
        message("settings-are-saved", "settings are saved with the model, so keys belong in WANDB_API_KEY"),
        wandb_api_key=None,
    ),
    **_inapplicable(
        message("unused-by-this-model", "this model and its batches have no use for it"),
        past_index=-1, to_static=False, flatten_param_grads=False, amp_master_grad=False, remove_unused_columns=False,
        lazy_data_processing=True, skip_profile_timer=True,
    ),
}  # fmt: skip


def read_train_settings(given: dict[str, Any], diagnostics: Diagnostics) -> TrainSettings:
    """Build the settings from flags, keywords or a recipe's values, and record what is wrong with them."""
    applicable = {}
    for name, value in with_usual_names(given, diagnostics).items():
        if name not in INAPPLICABLE:
            applicable[name] = value
        elif str(value).lower() != str(INAPPLICABLE[name].idle_value).lower():
            diagnostics.error(
                "unsupported-trainer-flag",
                "--{name} cannot apply: {reason}.",
                fix="leave it out.",
                settings=[name],
                name=name,
                reason=INAPPLICABLE[name].reason,
            )
    return read_settings(TrainSettings, applicable, diagnostics)


def with_usual_names(given: dict[str, Any], diagnostics: Diagnostics) -> dict[str, Any]:
    """`given` with each value under the name of its field, and without those that are None."""
    given = {name: value for name, value in given.items() if value is not None}
    for alias, name in ALIASES.items():
        if alias not in given:
            continue
        alias_value = given.pop(alias)
        given.setdefault(name, alias_value)
        if given[name] != alias_value:
            diagnostics.error(
                "alias-conflict",
                '--{alias} "{alias_value}" and --{name} "{value}" are one setting.',
                fix="give one of them.",
                settings=[name],
                alias=alias,
                alias_value=alias_value,
                name=name,
                value=given[name],
            )
    resume = given.get("resume")
    if isinstance(resume, (str, os.PathLike)) and not is_boolean(resume):
        given["resume_from_checkpoint"] = given.pop("resume")
    # Python callers write this as TrainingArguments documents it.
    if isinstance(given.get("resume_from_checkpoint"), bool):
        given["resume"] = given.pop("resume_from_checkpoint") or given.get("resume", False)
    return given
