"""What this machine has, found without loading Paddle."""

from __future__ import annotations

import ctypes
import math
import os
from pathlib import Path


def available_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may use, which in a container is often far fewer than the host has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if all(os.access(cgroup / name, os.R_OK) for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(cores, 1)


def visible_gpus() -> int:
    """How many NVIDIA GPUs the driver offers this process. It honours CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return 0
    return count.value
