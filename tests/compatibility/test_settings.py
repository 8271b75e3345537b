"""Every setting of `convert` and `train` in release 2892bc8, with a value, as a keyword and as a flag."""

import json
from pathlib import Path

import pytest

import ernie_vil_ft
from interface import run_command

RELEASED = json.loads(Path(__file__).with_name("2892bc8.json").read_bytes())["parameters"]

CONVERT = {
    "kind": "table", "image_dir": "images", "image_column": "a", "video_column": "b", "caption_column": ["c"],
    "label_column": "d", "split_column": "e", "frames": 2, "video_timeout": 9, "duplicates": "exact",
    "image_size": "original", "valid_fraction": 0.25, "test_fraction": "25%", "template": ["{}", "一张{}"],
    "class_names": "names.csv", "skip_empty_classes": True, "max_skipped": 0, "workers": 0,
    "fit": "pad", "encoding": "utf-8", "corrections": "corrections.csv",
}  # fmt: skip
TRAIN = [
    {
        "config": "cpu", "model_name_or_path": "tiny", "data_root": "data", "output_dir": "elsewhere",
        "overwrite_output_dir": True, "device": "cpu", "no_cuda": True, "nproc": 1, "tune": "lora", "freeze": "none",
        "image_blocks": 1, "text_blocks": 1, "lora_rank": 2, "lora_alpha": 4, "lora_dropout": 0.1, "align": False,
        "augment": "crop-flip", "dropout": 0.1, "balance_classes": True, "max_seq_len": 16, "global_batch_size": 8,
        "per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "per_device_eval_batch_size": 4,
        "dataloader_drop_last": True, "dataloader_num_workers": 1, "recompute": True, "learning_rate": 1e-3,
        "layer_decay": 0.5, "min_learning_rate": 1e-5, "num_train_epochs": 9, "lr_scheduler_type": "cosine",
        "warmup_steps": 1, "num_cycles": 1, "optim": "adamw", "weight_decay": 0, "adam_beta1": 0.8, "adam_beta2": 0.9,
        "adam_epsilon": 1e-6, "max_grad_norm": 2, "seed": 1, "fp16": False, "bf16": False, "fp16_opt_level": "O1",
        "scale_loss": 32768, "do_train": True, "do_eval": True, "test_only": False, "evaluation_strategy": "steps",
        "eval_steps": 2, "minimum_eval_times": 2, "load_best_model_at_end": True, "metric_for_best_model": "eval_loss",
        "greater_is_better": False, "early_stopping_patience": 2, "early_stopping_threshold": 0.1,
        "save_strategy": "steps", "save_steps": 2, "save_total_limit": 2, "ignore_save_lr_and_optim": True,
        "logging_strategy": "steps", "logging_steps": 1, "logging_first_step": True, "logging_dir": "logs",
        "report_to": ["visualdl"], "run_name": "run", "disable_tqdm": True, "skip_memory_metrics": False,
        "label_names": ["index"], "checkpoint_path": "unused", "model_type": "unused",
    },
    {
        "model": "tiny", "train_data": ["data"], "data_weights": [2], "val_data": ["data"], "resume": True,
        "resume_from_checkpoint": False, "gradient_checkpointing": True, "max_steps": 9, "warmup_ratio": 0.2,
        "lr_scheduler_type": "polynomial", "lr_end": 1e-8, "power": 2, "precision": "float32", "patch_dropout": 0,
        "config": "cpu", "encoding": "utf-8",
    },
    # Those of TrainingArguments that are taken at the one value that changes nothing.
    {
        "model": "tiny", "local_rank": -1, "log_on_each_node": False, "save_on_each_node": False,
        "distributed_dataloader": False, "sharding": "", "sharding_degree": -1, "sharding_parallel_degree": -1,
        "sharding_parallel_config": "", "tensor_parallel_degree": -1, "tensor_parallel_config": "",
        "pipeline_parallel_degree": -1, "pipeline_parallel_config": "", "sep_parallel_degree": -1,
        "data_parallel_config": "", "hybrid_parallel_topo_order": None, "force_reshard_pp": False,
        "enable_auto_parallel": False, "use_expert_parallel": False, "save_sharded_model": False,
        "load_sharded_model": False, "prediction_loss_only": False, "eval_accumulation_steps": None,
        "max_evaluate_steps": -1, "fp16_full_eval": False, "bf16_full_eval": False, "unified_checkpoint": False,
        "unified_checkpoint_config": "", "ignore_data_skip": False, "ignore_load_lr_and_optim": False,
        "do_predict": False, "do_export": False, "wandb_api_key": None, "past_index": -1, "to_static": False,
        "flatten_param_grads": False, "amp_master_grad": False, "remove_unused_columns": False,
        "lazy_data_processing": True, "skip_profile_timer": True,
    },
]  # fmt: skip
NEEDING_A_GPU = {"amp_custom_black_list": ["softmax"], "amp_custom_white_list": ["matmul"], "fp16": True}


def as_words(settings):
    words = []
    for name, value in settings.items():
        if name == "skip_empty_classes":
            words.append(f"--{name}")
        elif name == "resume_from_checkpoint":
            continue  # As a flag it takes a path: see test_formats.py.
        elif isinstance(value, list):
            words += [f"--{name}={item}" for item in value]
        else:
            words.append(f"--{name}={value}")
    return words


def released_keywords(command):
    flags = [flag for flag in RELEASED[command] if flag.startswith("--")]
    return {flag[2:].replace("-", "_") for flag in flags} - {"json", "lang"}


def test_the_cases_cover_every_released_flag():
    assert released_keywords("convert") == {*CONVERT, "output", "output_dir", "dry_run"}
    assert released_keywords("train") == {"dry_run", *NEEDING_A_GPU}.union(*TRAIN)


def test_convert_takes_them_as_keywords_and_as_flags(images):
    rows = [f"{path.relative_to(images).as_posix()},,{path.stem},{path.parent.name}," for path in images.glob("*/*")]
    Path("table.csv").write_text("\n".join(["a,b,c,d,e", *rows]), encoding="utf-8")
    Path("names.csv").write_text("red,红\ngreen,绿\nblue,蓝", encoding="utf-8")
    Path("corrections.csv").write_text("image_id,action,label\nred/0.jpg,keep,", encoding="utf-8")
    result = ernie_vil_ft.convert(source="table.csv", output="shards", **CONVERT)
    # Whole groups are held out, and each class has three.
    assert [split["samples"] for split in result["splits"].values()] == pytest.approx([18, 9, 9], abs=3)
    assert result["classes"][0] == {"label": "blue", "name": "蓝", "prompts": ["蓝", "一张蓝"]}
    assert run_command(["convert", "table.csv", "-o", "shards", *as_words(CONVERT)]) == (0, result)


@pytest.mark.parametrize(("settings", "steps"), list(zip(TRAIN, [27, 9, 80])))
def test_train_takes_them_as_keywords_and_as_flags(data, settings, steps):
    result = ernie_vil_ft.train(dry_run=True, **settings)
    status, printed = run_command(["train", "--dry_run", *as_words(settings)])
    assert (status, result["planned_steps"]) == (0, steps)
    assert {**printed, "seconds": 0} == {**result, "seconds": 0}


def test_the_settings_of_mixed_precision_lack_only_a_gpu(data):
    with pytest.raises(ernie_vil_ft.InputError) as caught:
        ernie_vil_ft.train(model="tiny", dry_run=True, **NEEDING_A_GPU)
    (problem,) = caught.value.problems
    assert "--fp16" in problem.what
