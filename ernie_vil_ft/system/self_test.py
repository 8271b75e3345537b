"""Has Paddle compute once, in a process of its own: a broken install may crash, and not raise."""

from __future__ import annotations

import subprocess
from functools import cache

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.system.child import run_child
from ernie_vil_ft.system.devices import gpu_fix, libraries_fix
from ernie_vil_ft.system.hardware import gpus_of
from ernie_vil_ft.system.machine import Machine, this_machine
from ernie_vil_ft.system.paddle_wheels import fitting_wheel

_LIMIT_SECONDS = 600


@cache
def require_self_test(device: str, processes: int = 1) -> None:
    """Raise an InputError, with the fix for this machine, unless Paddle loads and computes on `device`.

    A test that has passed is not repeated.
    """
    try:
        status, output = run_child("ernie_vil_ft.jobs.self_test", device, seconds=_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise input_error(
            "self-test-hangs",
            "Paddle did not finish a small computation on the {device} in {seconds} seconds.",
            fix=self_test_fix(device, _machine(device, processes)),
            device=device,
            seconds=_LIMIT_SECONDS,
        ) from None
    if status:
        raise input_error(
            "self-test-failed",
            "Paddle is installed, but fails on the {device} (exit status {status}).",
            detail="{output}",
            fix=self_test_fix(device, _machine(device, processes)),
            device=device,
            status=status,
            output=output,
        )


def _machine(device: str, processes: int) -> Machine:
    if device == "cpu":
        return this_machine(gpus_of("gpu"))
    return this_machine(gpus_of(device, processes))


def self_test_fix(device: str, machine: Machine) -> Message:
    """What to do when the self-test fails on that machine."""
    if device == "cpu":
        return message("reinstall-paddle", "{commands}", commands=fitting_wheel(machine).reinstall_commands())
    if machine.build and machine.missing_libraries:
        return libraries_fix(machine, machine.build)
    # Libraries that are found may still be of the wrong version, so the same wheel again would not help.
    return message(
        "free-gpu-or-reinstall",
        "if nvidia-smi shows that other programs fill the GPU, wait for them or use another. Otherwise {fix}",
        fix=gpu_fix(machine, must_bring_libraries=True),
    )
