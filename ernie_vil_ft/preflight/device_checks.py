"""Checks of settings against the devices of this machine."""

from __future__ import annotations

import sys

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message
from ernie_vil_ft.settings.train import TrainSettings
from ernie_vil_ft.system.devices import choose_device, device_warnings
from ernie_vil_ft.system.hardware import available_cores, gpus_of, visible_gpus
from ernie_vil_ft.system.ranks import Ranks

_FIRST_GENERATION_WITH_BF16 = 8


def resolve_device(settings: TrainSettings, diagnostics: Diagnostics) -> str:
    """The device to train on: `cpu`, `gpu` or `gpu:N`. It is the CPU after a problem."""
    if settings.no_cuda:
        if str(settings.device).startswith("gpu"):
            diagnostics.error(
                "settings-exclude-each-other",
                "{first} and {second} exclude each other.",
                fix="give one of them.",
                settings=["no_cuda", "device"],
                first=settings.as_flag("no_cuda"),
                second=settings.as_flag("device"),
            )
        return "cpu"
    processes = settings.nproc or Ranks.from_launcher().local_world_size
    with diagnostics.collecting():
        device = choose_device(settings.device, processes)
        diagnostics.add_warnings(device_warnings(settings.device, device, processes))
        return device
    return "cpu"


def check_precision(settings: TrainSettings, device: str, ranks: Ranks, diagnostics: Diagnostics) -> None:
    """Check that the device can do the mixed precision that was asked for."""
    if settings.fp16 == settings.bf16:
        return  # Neither is asked for, or both, which is a problem of its own.
    if device == "cpu":
        name = "fp16" if settings.fp16 else "bf16"
        diagnostics.error(
            "mixed-precision-needs-gpu",
            "--{name} needs a GPU, and the device is the CPU.",
            fix="leave it out, or pass --{name} false.",
            settings=[name],
            name=name,
        )
    elif settings.bf16:
        oldest = min(gpu.generation for gpu in gpus_of(device, ranks.local_world_size))
        if oldest < _FIRST_GENERATION_WITH_BF16:
            diagnostics.error(
                "gpu-lacks-bf16",
                "--bf16 needs compute capability {needed}, and a GPU here has {found}.",
                fix="use --fp16.",
                settings=["bf16"],
                needed=_FIRST_GENERATION_WITH_BF16,
                found=oldest,
            )


def resolve_ranks(settings: TrainSettings, device: str, diagnostics: Diagnostics) -> Ranks:
    """The processes that a launcher has started, or else those that --nproc asks for."""
    ranks = Ranks.from_launcher()
    if ranks.world_size == 1:
        processes = settings.nproc or 1
        ranks = Ranks(rank=0, world_size=processes, local_world_size=processes)
    elif settings.nproc not in (None, ranks.local_world_size):
        diagnostics.error(
            "nproc-differs-from-launcher",
            "--nproc is {nproc}, but the launcher started {started} on this machine.",
            fix="leave it out, or make them agree.",
            settings=["nproc"],
            nproc=settings.nproc,
            started=ranks.local_world_size,
        )
    if ranks.world_size == 1:
        return ranks

    if settings.nproc:
        asked = message("nproc-flag", "--nproc {count}", count=ranks.local_world_size)
    else:
        asked = message("launcher-nproc-flag", "The launcher's --nproc_per_node {count}", count=ranks.local_world_size)
    if sys.platform != "linux":
        diagnostics.error(
            "several-processes-need-linux",
            "{asked} needs Linux: Paddle's wheels for Windows and macOS cannot join processes.",
            fix="use --nproc 1, or Linux under WSL 2. One process can have the same --global_batch_size.",
            settings=["nproc"],
            asked=asked,
        )
    elif device == "cpu":
        _check_cores(asked, ranks, diagnostics)
    else:
        _check_gpus(asked, device, ranks, diagnostics)
    return ranks


def _check_cores(asked: Message, ranks: Ranks, diagnostics: Diagnostics) -> None:
    cores = available_cores()
    if ranks.local_world_size > 2 * cores:
        diagnostics.error(
            "far-more-processes-than-cores",
            "{asked} is far more than the {cores}.",
            fix="use {most} or fewer.",
            settings=["nproc"],
            asked=asked,
            cores=counted(cores, "CPU core"),
            most=cores,
        )
    elif ranks.local_world_size > cores:
        diagnostics.warning(
            "more-processes-than-cores",
            "{asked} is more than the {cores}, which only slows training down.",
            asked=asked,
            cores=counted(cores, "CPU core"),
        )


def _check_gpus(asked: Message, device: str, ranks: Ranks, diagnostics: Diagnostics) -> None:
    gpu_count = visible_gpus()
    if device != "gpu":
        diagnostics.error(
            "one-gpu-for-several-processes",
            "--device {device} names one GPU, but {processes} need one each.",
            fix="use --device gpu, and choose GPUs with CUDA_VISIBLE_DEVICES.",
            settings=["device", "nproc"],
            device=device,
            processes=counted(ranks.world_size, "process"),
        )
    elif ranks.local_world_size > gpu_count:
        diagnostics.error(
            "more-processes-than-gpus",
            "{asked} is more than the {gpus}.",
            fix="use {most}.",
            settings=["nproc"],
            asked=asked,
            gpus=counted(gpu_count, "visible GPU"),
            most=gpu_count,
        )
