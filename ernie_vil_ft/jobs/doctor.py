"""The job of `doctor`."""

from __future__ import annotations

import platform
from typing import Callable

from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.training import Card, DoctorResult
from ernie_vil_ft.system.devices import choose_device, gpu_problem, gpu_warnings
from ernie_vil_ft.system.hardware import available_cores, dotted, gpus_of, visible_gpus
from ernie_vil_ft.system.installation import DISTRIBUTION, loading_problems, package_problems, untested_paddle_warnings
from ernie_vil_ft.system.machine import CPU_PADDLE, installed_paddles, installed_version, this_machine
from ernie_vil_ft.system.self_test import require_self_test

_PACKAGES_SHOWN = ("paddlenlp", "numpy", "pyarrow", "datasets", "pillow")


def run_doctor(observer: Observer, show: Callable[[DoctorResult], object]) -> DoctorResult:
    """Describe the install, and raise an InputError unless it can train.

    `show` gets the description before the checks run, since it is needed most when they fail.
    """
    machine = this_machine(gpus_of("gpu"))
    problems = loading_problems() + package_problems()
    warnings = untested_paddle_warnings(installed_paddles())
    # A CPU wheel beside a GPU may be a choice. A GPU wheel that cannot use the GPU is a mistake.
    fault = gpu_problem(machine) if machine.gpus and machine.has_gpu_paddle else None
    if fault:
        problems.append(fault)
    elif installed_paddles():
        warnings += gpu_warnings(machine)

    cards = []
    for gpu in gpus_of("gpu", processes=visible_gpus()):
        cards.append(Card(name=gpu.name, compute_capability=dotted(gpu.capability), memory_bytes=gpu.memory))
    result: DoctorResult = {
        "versions": _versions(),
        "cores": available_cores(),
        "gpus": len(cards),
        "cards": cards,
        "driver_cuda": dotted(machine.driver_cuda) if machine.driver_cuda else None,
        "paddle_cuda": dotted(machine.build.cuda) if machine.build else None,
        "device": choose_device(None),
        **warned(warnings),
    }
    show(result)
    for warning in warnings:
        observer.warn(warning)
    if problems:
        raise InputError(problems)
    require_self_test(result["device"])
    return result


def _versions() -> dict[str, str]:
    paddles = list(installed_paddles()) or [CPU_PADDLE]
    versions = {"python": platform.python_version()}
    for name in (DISTRIBUTION, *paddles, *_PACKAGES_SHOWN):
        versions[name] = installed_version(name) or phrase("not installed")
    return versions
