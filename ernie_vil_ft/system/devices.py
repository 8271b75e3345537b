"""Chooses the device, and says why a GPU cannot be used and what would let it."""

from __future__ import annotations

import re

from ernie_vil_ft.core.errors import InputError, Problem, input_error, problem
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.system.hardware import dotted, gpus_of, visible_gpus
from ernie_vil_ft.system.machine import GPU_PADDLE, GpuBuild, Machine, installed_paddles, this_machine
from ernie_vil_ft.system.paddle_wheels import cpu_wheel, driver_needed, gpu_wheel


def choose_device(asked: str | None, processes: int = 1) -> str:
    """`cpu`, `gpu` or `gpu:N`: what was asked for, which must be usable, or else the best that is."""
    if asked == "cpu":
        return "cpu"
    if asked is None or asked == "auto":
        if GPU_PADDLE not in installed_paddles() or not visible_gpus():
            return "cpu"
        if gpu_problem(this_machine(gpus_of("gpu", processes))):
            return "cpu"
        return "gpu"

    _require_visible(asked)
    fault = gpu_problem(this_machine(gpus_of(asked, processes)))
    if fault:
        raise InputError([fault])
    return asked


def _require_visible(device: str) -> None:
    parsed = re.fullmatch(r"gpu(?::([0-9]{1,9}))?", str(device))
    if not parsed:
        raise input_error(
            "unknown-device",
            '--device "{device}" is not a device.',
            fix="use cpu, gpu or gpu:N, or leave it out.",
            settings=["device"],
            device=device,
        )
    count = visible_gpus()
    if count == 0:
        raise input_error(
            "no-gpu",
            "--device {device} was asked for, but the NVIDIA driver shows no GPU.",
            fix="use --device cpu, or leave --device out.",
            detail="If the machine has one, check nvidia-smi and CUDA_VISIBLE_DEVICES.",
            settings=["device"],
            device=device,
        )
    if int(parsed.group(1) or 0) >= count:
        raise input_error(
            "no-such-gpu",
            "--device {device} was asked for, but the NVIDIA driver shows only {gpus}.",
            fix="use a number from 0 to {last}, or check CUDA_VISIBLE_DEVICES.",
            settings=["device"],
            device=device,
            gpus=counted(count, "GPU"),
            last=count - 1,
        )


def gpu_problem(machine: Machine) -> Problem | None:
    """What makes it certain that the installed Paddle cannot compute on the machine's GPUs."""
    if not machine.has_gpu_paddle:
        return problem(
            "paddle-lacks-gpu-support",
            "The {card} needs a Paddle that is built for GPUs, and none is installed.",
            fix=gpu_fix(machine),
            settings=["device"],
            card=machine.gpus[0].name,
        )
    build = machine.build
    if build is None:
        return None
    for gpu in machine.gpus:
        if not build.has_kernels_for(gpu):
            return problem(
                "paddle-lacks-kernels",
                "The {card} has compute capability {capability}, and the installed Paddle has kernels for {kernels}.",
                fix=gpu_fix(machine),
                settings=["device"],
                card=gpu.name,
                capability=dotted(gpu.capability),
                kernels=some(map(dotted, build.kernels), limit=len(build.kernels)),
            )
    if machine.driver_cuda and not build.runs_on_driver(machine.driver_cuda):
        return problem(
            "driver-too-old",
            "The installed Paddle is built for CUDA {cuda}, and the NVIDIA driver supports only CUDA {driver}.",
            fix=gpu_fix(machine),
            settings=["device"],
            cuda=dotted(build.cuda),
            driver=dotted(machine.driver_cuda),
        )
    return None


def gpu_fix(machine: Machine, must_bring_libraries: bool = False) -> Message:
    """How to get a Paddle that computes on the machine's GPUs, or that there is none."""
    wheel = gpu_wheel(machine, must_bring_libraries)
    if wheel and wheel.build.brings_libraries:
        return message(
            "install-gpu-wheel",
            "install Paddle 3.3 for CUDA {cuda}, which brings its own CUDA libraries:\n{commands}",
            cuda=dotted(wheel.build.cuda),
            commands=wheel.reinstall_commands(),
        )
    if wheel:
        return message(
            "install-pypi-gpu-wheel",
            "install Paddle 2.6, which uses the CUDA 11.8 and cuDNN 8 libraries of this machine:\n{commands}",
            commands=wheel.reinstall_commands(),
        )
    cuda = driver_needed(machine)
    if cuda:
        return message(
            "update-driver",
            "update the NVIDIA driver to one for CUDA {cuda} or later, and then run ernie-ft doctor.",
            cuda=dotted(cuda),
        )
    if machine.has_gpu_paddle:
        return message(
            "install-cpu-wheel",
            "no wheel of Paddle 2.6 or 3.3 is known to run on this GPU. Install the one for the CPU:\n{commands}",
            commands=cpu_wheel(machine).reinstall_commands(),
        )
    return message("no-gpu-wheel", "no wheel of Paddle 2.6 or 3.3 is known to run on this GPU. Use the CPU.")


def device_warnings(asked: str | None, device: str, processes: int = 1) -> list[Message]:
    """What to say of `device`, which `choose_device` gave for `asked`."""
    if asked == "cpu":
        return []
    return gpu_warnings(this_machine(gpus_of(device, processes)))


def gpu_warnings(machine: Machine) -> list[Message]:
    """Why the machine's GPUs are left idle, or will probably fail."""
    if not machine.gpus:
        return []
    fault = gpu_problem(machine)
    if fault:
        return [message("gpu-unused", "The GPU is not used. {reason}\nFix: {fix}", reason=fault.what, fix=fault.fix)]
    # Only a warning, since Paddle may find them in a place that we do not know. The self-test decides.
    if machine.build and machine.missing_libraries:
        return [
            message(
                "cuda-libraries-not-found",
                "The installed Paddle brings no CUDA libraries, and {libraries} cannot be found.\nFix: {fix}",
                libraries=some(machine.missing_libraries),
                fix=libraries_fix(machine, machine.build),
            )
        ]
    return []


def libraries_fix(machine: Machine, build: GpuBuild) -> Message:
    """How to get the CUDA libraries that the installed Paddle does not bring."""
    variable = "PATH" if machine.system == "win32" else "LD_LIBRARY_PATH"
    return message(
        "install-cuda-libraries",
        "install CUDA {cuda} and cuDNN 8 (and NCCL 2 for several GPUs) with their development files, and put their "
        "folders on {variable}. Or {other_fix}",
        cuda=dotted(build.cuda),
        variable=variable,
        other_fix=gpu_fix(machine, must_bring_libraries=True),
    )
