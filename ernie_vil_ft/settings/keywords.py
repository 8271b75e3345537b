"""The keywords of `convert` and `train`, typed for editors and mypy. scripts/keywords.py writes this file.

`--help` describes them. None is the same as leaving one out, and a share may be text, such as "10%".
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

from ernie_vil_ft.core.paths import PathLike

# ruff: noqa: E501
# fmt: off


class ReadingKeywords(TypedDict, total=False):
    kind: Literal["auto", "classes", "subfolders", "names", "table", "upstream", "list", "captions", "sidecars", "webdataset"] | None
    task: Literal["classes", "tags", "captions"] | None
    image_dir: PathLike | None
    image_column: str | None
    video_column: str | None
    caption_column: str | Sequence[str] | None
    label_column: str | Sequence[str] | None
    split_column: str | None
    group_column: str | None
    encoding: str | None
    class_names: PathLike | None
    max_skipped: float | str | None


class ConvertKeywords(ReadingKeywords, total=False):
    frames: int | None
    video_timeout: float | None
    duplicates: Literal["near", "exact"] | None
    image_size: int | Literal["original"] | None
    fit: Literal["auto", "crop", "pad"] | None
    valid_fraction: float | str | None
    test_fraction: float | str | None
    template: str | Sequence[str] | None
    corrections: PathLike | None
    reset: bool | None
    skip_empty_classes: bool | None
    workers: int | None
    dry_run: bool | None


class TrainKeywords(TypedDict, total=False):
    config: PathLike | None
    encoding: str | None
    model_name_or_path: PathLike | None
    data_root: PathLike | None
    train_data: PathLike | Sequence[PathLike] | None
    data_weights: float | Sequence[float] | None
    val_data: PathLike | Sequence[PathLike] | None
    output_dir: PathLike | None
    overwrite_output_dir: bool | None
    resume: bool | PathLike | None
    resume_from_checkpoint: bool | PathLike | None
    dry_run: bool | None
    device: str | None
    no_cuda: bool | None
    nproc: int | None
    time_limit: str | None
    tune: Literal["auto", "full", "lora", "text"] | None
    freeze: Literal["none", "image", "text"] | None
    image_blocks: int | None
    text_blocks: int | None
    image_size: int | None
    lora_rank: int | None
    lora_alpha: float | None
    lora_dropout: float | str | None
    align: bool | None
    augment: Literal["none", "crop", "crop-flip"] | None
    dropout: float | str | None
    patch_dropout: float | str | None
    precision: Literal["float32", "int8"] | None
    drop_missing_classes: bool | None
    balance_classes: bool | None
    max_seq_len: int | None
    global_batch_size: int | None
    per_device_train_batch_size: int | None
    gradient_accumulation_steps: int | None
    per_device_eval_batch_size: int | None
    dataloader_drop_last: bool | None
    dataloader_num_workers: int | None
    recompute: bool | None
    learning_rate: float | None
    layer_decay: float | str | None
    min_learning_rate: float | None
    num_train_epochs: float | None
    max_steps: int | None
    stop_at_step: int | None
    lr_scheduler_type: Literal["cosine", "linear", "constant", "constant_with_warmup", "polynomial"] | None
    warmup_steps: int | None
    warmup_ratio: float | str | None
    num_cycles: float | None
    lr_end: float | None
    power: float | None
    optim: Literal["adamw"] | None
    weight_decay: float | None
    adam_beta1: float | str | None
    adam_beta2: float | str | None
    adam_epsilon: float | None
    max_grad_norm: float | None
    seed: int | None
    fp16: bool | None
    bf16: bool | None
    fp16_opt_level: Literal["O1"] | None
    scale_loss: float | None
    amp_custom_black_list: str | Sequence[str] | None
    amp_custom_white_list: str | Sequence[str] | None
    do_train: bool | None
    do_eval: bool | None
    test_only: bool | None
    evaluation_strategy: Literal["no", "steps", "epoch"] | None
    eval_steps: int | None
    minimum_eval_times: int | None
    load_best_model_at_end: bool | None
    metric_for_best_model: str | None
    greater_is_better: bool | None
    early_stopping_patience: int | None
    early_stopping_threshold: float | None
    save_strategy: Literal["no", "steps", "epoch"] | None
    save_steps: int | None
    save_total_limit: int | None
    ignore_save_lr_and_optim: bool | None
    logging_strategy: Literal["no", "steps", "epoch"] | None
    logging_steps: int | None
    logging_first_step: bool | None
    logging_dir: PathLike | None
    report_to: str | Sequence[str] | None
    run_name: str | None
    disable_tqdm: bool | None
    skip_memory_metrics: bool | None
    label_names: str | Sequence[str] | None
    checkpoint_path: PathLike | None
    model_type: str | None
    model: PathLike | None
    gradient_checkpointing: bool | None
