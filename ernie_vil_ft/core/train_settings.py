"""The settings of `train`: ours, the upstream script's, and those of PaddleNLP's TrainingArguments.

None means "not given"; the plan fills those in. `trainer` marks what goes to TrainingArguments as it is, and
`harmless` what may change when a run is resumed.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.values import (
    Reader,
    below_one,
    boolean,
    not_negative,
    one_of,
    path,
    positive,
    read_settings,
    setting,
    share,
    text,
    texts,
    whole,
)

DEFAULT_MODEL = "PaddlePaddle/ernie_vil-2.0-base-zh"
DEFAULT_DATA_ROOT = "./data"
DEFAULT_OUTPUT = "./output"
DEFAULT_TEXT_LENGTH = 64
BATCH_FIELDS = ("pixel_values", "frames_of_row", "image_features", "input_ids", "matches")

_interval = one_of("no", "steps", "epoch")
_schedule = one_of("cosine", "linear", "constant", "constant_with_warmup", "polynomial")


def _trainer(read: Reader, about: str = "", default: Any = None, harmless: bool = False) -> Any:
    return setting(read, about, default, trainer=True, harmless=harmless)


def _harmless(read: Reader, about: str = "", default: Any = None) -> Any:
    return setting(read, about, default, harmless=True)


@dataclass(frozen=True)
class TrainSettings:
    model_name_or_path: str = setting(path, 'Model folder, PaddleNLP model name, or "tiny".', DEFAULT_MODEL)
    data_root: str | None = _harmless(path, f"Folder with the shards, or with arrow/: {DEFAULT_DATA_ROOT} if left out.")
    train_data: str | None = _harmless(path, "Take the training split from here instead.")
    val_data: str | None = _harmless(path, "Take the validation split from here instead.")
    output_dir: str = _trainer(path, "Where the model goes.", DEFAULT_OUTPUT, harmless=True)
    overwrite_output_dir: bool = _harmless(boolean, "Replace an earlier run.", False)
    resume: bool = _harmless(boolean, "Go on from the last checkpoint.", False)
    resume_from_checkpoint: str | None = _harmless(path)
    dry_run: bool = _harmless(boolean, "Check, show the plan, and stop.", False)
    tune: str = setting(one_of("auto", "full", "text"), "full, text (image tower frozen) or auto.", "auto")
    align: bool | None = setting(boolean, "false skips the quick fit of the text pooler that comes before tuning.")
    device: str | None = _harmless(text, "cpu, gpu or gpu:N: found if left out.")
    no_cuda: bool = _harmless(boolean, default=False)
    max_seq_len: int | None = setting(whole(3), f"Tokens a caption: {DEFAULT_TEXT_LENGTH} if left out.")

    learning_rate: float | None = _trainer(positive, "Peak rate: chosen from the base model if left out.")
    num_train_epochs: float | None = _trainer(positive, "Chosen from the size of the data if left out.")
    max_steps: int = _trainer(whole(-1), "Number of updates, in place of epochs.", -1)
    per_device_train_batch_size: int | None = _trainer(whole(1), "Chosen from the data if left out.")
    per_device_eval_batch_size: int | None = _trainer(whole(1), harmless=True)
    gradient_accumulation_steps: int = _trainer(whole(1), default=1)
    dataloader_drop_last: bool = _trainer(boolean, default=False)
    dataloader_num_workers: int | None = _trainer(whole(0, 256), "Decoding threads.", harmless=True)
    lr_scheduler_type: str = _trainer(_schedule, default="cosine")
    warmup_steps: int | None = _trainer(whole(0), "Updates of warm-up: a tenth of the run if left out.")
    warmup_ratio: float | None = setting(share)
    num_cycles: float = _trainer(positive, default=0.5)
    lr_end: float = _trainer(not_negative, default=1e-7)
    power: float = _trainer(positive, default=1.0)
    optim: str = _trainer(one_of("adamw"), default="adamw")
    weight_decay: float = _trainer(not_negative, default=0.01)
    adam_beta1: float = _trainer(below_one, default=0.9)
    adam_beta2: float = _trainer(below_one, default=0.999)
    adam_epsilon: float = _trainer(positive, default=1e-8)
    max_grad_norm: float = _trainer(not_negative, default=1.0)
    seed: int = _trainer(whole(0, 2**30), "Seeds the order, the crops and the tiny model.", 42)
    recompute: bool = _trainer(boolean, "Use less memory and more time.", False, harmless=True)

    fp16: bool = _trainer(boolean, default=False)
    bf16: bool = _trainer(boolean, default=False)
    fp16_opt_level: str = _trainer(one_of("O1"), default="O1")
    scale_loss: float = _trainer(positive, default=2.0**15)
    amp_custom_black_list: tuple[str, ...] | None = _trainer(texts)
    amp_custom_white_list: tuple[str, ...] | None = _trainer(texts)

    do_train: bool = _harmless(boolean, default=True)
    do_eval: bool = _harmless(boolean, default=False)
    test_only: bool = _harmless(boolean, default=False)
    evaluation_strategy: str | None = _trainer(_interval)
    eval_steps: int | None = _trainer(whole(1))
    minimum_eval_times: int | None = _harmless(whole(1))
    load_best_model_at_end: bool = setting(boolean, "false keeps the last epoch in place of the best.", True)
    metric_for_best_model: str | None = setting(text)
    greater_is_better: bool | None = setting(boolean)

    save_strategy: str | None = _trainer(_interval, harmless=True)
    save_steps: int | None = _trainer(whole(1), "Updates between checkpoints.", harmless=True)
    save_total_limit: int | None = _trainer(whole(0), "Checkpoints to keep.", harmless=True)
    ignore_save_lr_and_optim: bool = _trainer(boolean, default=False, harmless=True)

    logging_strategy: str = _trainer(_interval, default="steps", harmless=True)
    logging_steps: int | None = _trainer(whole(1), harmless=True)
    logging_first_step: bool = _trainer(boolean, default=False, harmless=True)
    logging_dir: str | None = _trainer(path, harmless=True)
    report_to: tuple[str, ...] = _trainer(texts, default=("none",), harmless=True)
    run_name: str | None = _trainer(text, harmless=True)
    disable_tqdm: bool = _harmless(boolean, default=False)
    skip_memory_metrics: bool = _trainer(boolean, default=True, harmless=True)

    label_names: tuple[str, ...] = _harmless(texts, default=())
    # The upstream script takes these two and never reads them.
    checkpoint_path: str | None = _harmless(text)
    model_type: str | None = _harmless(text)


def names_with(trait: str) -> list[str]:
    return [one.name for one in fields(TrainSettings) if one.metadata.get(trait)]


# Flags of TrainingArguments that cannot apply: the reason, then each flag with the one value that changes nothing.
_CANNOT_APPLY: dict[str, dict[str, object]] = {
    "training runs in one process, on one device": {
        "local_rank": -1, "log_on_each_node": True, "save_on_each_node": False, "distributed_dataloader": False,
        "sharding": "", "sharding_degree": -1, "sharding_parallel_degree": -1, "sharding_parallel_config": "",
        "tensor_parallel_degree": -1, "tensor_parallel_config": "", "pipeline_parallel_degree": -1,
        "pipeline_parallel_config": "", "sep_parallel_degree": -1, "data_parallel_config": "",
        "hybrid_parallel_topo_order": None, "force_reshard_pp": False, "enable_auto_parallel": False,
        "use_expert_parallel": False, "save_sharded_model": False, "load_sharded_model": False,
    },
    "scores are computed in float32, from the embeddings of the whole split": {
        "prediction_loss_only": False, "eval_accumulation_steps": None, "max_evaluate_steps": -1,
        "fp16_full_eval": False, "bf16_full_eval": False,
    },
    "a checkpoint is a stock model folder, and resuming restores all of it": {
        "unified_checkpoint": False, "unified_checkpoint_config": "", "ignore_data_skip": False,
        "ignore_load_lr_and_optim": False,
    },
    "train only trains; scoring the test split is the job of ernie-ft eval": {"do_predict": False, "do_export": False},
    "settings are saved with the model, so keys belong in WANDB_API_KEY": {"wandb_api_key": None},
    "this model and its batches have no use for it": {
        "past_index": -1, "to_static": False, "flatten_param_grads": False, "amp_master_grad": False,
        "remove_unused_columns": False, "lazy_data_processing": True, "skip_profile_timer": True,
    },
}  # fmt: skip
INAPPLICABLE = {name: (reason, idle) for reason, flags in _CANNOT_APPLY.items() for name, idle in flags.items()}


def read_train_settings(given: dict[str, Any], findings: Findings) -> TrainSettings:
    given = {name: value for name, value in given.items() if value is not None}
    if "model" in given:
        short = given.pop("model")
        if given.setdefault("model_name_or_path", short) != short:
            findings.refuse(f'model "{short}" and model_name_or_path name different models.', "give one of them.")
    for name in [name for name in given if name in INAPPLICABLE]:
        reason, idle = INAPPLICABLE[name]
        if str(given.pop(name)).lower() != str(idle).lower():
            findings.refuse(f"--{name} cannot apply: {reason}.", "leave it out.")
    # Python callers write these as TrainingArguments documents them.
    if isinstance(given.get("resume_from_checkpoint"), bool):
        given["resume"] = given.pop("resume_from_checkpoint") or given.get("resume", False)
    return read_settings(TrainSettings, given, findings)
