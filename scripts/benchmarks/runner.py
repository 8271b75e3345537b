"""Runs a benchmark's contenders in turns, each in a process of its own, and formats what they measured."""

from __future__ import annotations

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Callable

from ernie_vil_ft.system.hardware import available_cores, total_memory

Row = tuple[str, str, str]
Contender = Callable[[], float]
_SCRIPTS = Path(__file__).resolve().parents[1]
_HAS_PYTORCH = "from importlib.util import find_spec; assert find_spec('torch') and find_spec('transformers')"
_TUNING_VARIABLES = ("OMP_", "MKL_", "MALLOC_", "ERNIE_FT_")
# The allocator setting that ernie-ft makes for itself.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


@dataclass(frozen=True)
class Runner:
    """Starts processes in `scratch`, with no cache and none of the caller's tuning. They run `checkout`'s ernie-ft."""

    scratch: Path
    rounds: int
    uses_cpu_time: bool
    torch_python: str = sys.executable
    checkout: Path = _SCRIPTS.parent

    def has_pytorch(self) -> bool:
        """Whether `torch_python` has what that contender imports."""
        return subprocess.call([self.torch_python, "-c", _HAS_PYTORCH], stderr=subprocess.DEVNULL) == 0

    def run(self, *command: object, **environment: str) -> dict[str, Any]:
        """The JSON that the command prints last, if any, with its `seconds` and its `peak` memory."""
        words = [str(word) for word in command]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            variables = {**self._environment(), **environment}
            process = subprocess.Popen(words, cwd=self.scratch, env=variables, stdout=output, stderr=errors)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                sys.exit(f"{' '.join(words)} failed:\n{errors.read().decode(errors='replace')[-3000:]}")
            last_line = output.read().strip().rpartition(b"\n")[2]
        if self.uses_cpu_time:
            seconds = usage.ru_utime + usage.ru_stime
        figures = json.loads(last_line) if last_line.startswith(b"{") else {}
        peak_unit = 1 if sys.platform == "darwin" else 1024
        return {**figures, "seconds": seconds, "peak": usage.ru_maxrss * peak_unit}

    def job(self, contender: str, name: str, **arguments: object) -> dict[str, Any]:
        """Run a function of one of the modules in contenders/."""
        words = ["-m", f"contenders.{contender}", name, json.dumps(arguments, default=str)]
        if contender == "pytorch":
            return self.run(self.torch_python, *words, **_KEEP_MEMORY)
        return self.run(sys.executable, *words)

    def rate(self, contender: str, name: str, **arguments: object) -> float:
        """The rate that such a function measured."""
        return self.job(contender, name, **arguments)["rate"]

    def ernie_ft(self, *words: object, **environment: str) -> dict[str, Any]:
        """Run a command."""
        return self.run(sys.executable, "-m", "ernie_vil_ft", *words, **environment)

    def in_turns(self, contenders: dict[str, Contender]) -> dict[str, list[float]]:
        """Each contender's figure in each round. They take turns, so a slow spell of the machine hits them all."""
        figures: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, measure in contenders.items():
                figures[name].append(measure())
        return figures

    def compare(self, work: str, contenders: dict[str, Contender], unit: str = " images/s") -> Row:
        """A row with the first contender's rate, and its ratio to each of the others."""
        (_, ours), *peers = self.in_turns(contenders).items()
        others = [f"{name} {statistics.median(theirs):.3g}: {ratios(ours, theirs)}" for name, theirs in peers]
        return work, median_and_range(ours, unit), "; ".join(others)

    def _environment(self) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_TUNING_VARIABLES)}
        variables["PYTHONPATH"] = os.pathsep.join([str(_SCRIPTS), str(self.checkout)])
        variables["ERNIE_FT_CACHE"] = "0"
        if self.uses_cpu_time:
            variables["CONTENDER_CLOCK"] = "cpu"
        return variables


def median_and_range(values: Sequence[float], unit: str = "") -> str:
    """Such as "5.1× (4.8 to 5.6)"."""
    median = f"{statistics.median(values):.3g}{unit}"
    if len(values) == 1:
        return median
    return f"{median} ({min(values):.3g} to {max(values):.3g})"


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """The median and range of the ratio, taken round by round."""
    return median_and_range([top / bottom for top, bottom in zip(numerators, denominators)], "×")


def mean_and_each(values: Sequence[float]) -> str:
    """Such as "0.940 (0.930, 0.950)"."""
    if len(values) == 1:
        return f"{values[0]:.3f}"
    return f"{statistics.mean(values):.3f} ({', '.join(f'{value:.3f}' for value in values)})"


def use_one_core() -> None:
    """Confine this process and its children. Threads that wait for each other would add to the CPU time."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def print_table(headings: Row, rows: Iterable[Row]) -> None:
    """Print the machine, and then each row as it is measured, in Markdown."""
    print(f"{_machine()}\n\n| {' | '.join(headings)} |\n|---|---|---|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _machine() -> str:
    processor = platform.processor()
    if sys.platform == "linux":
        described = Path("/proc/cpuinfo").read_text()
        name = re.search(r"model name\s*: (.*)", described)
        extensions = [flag for flag in ("avx2", "avx512f", "avx512_vnni") if flag in described]
        processor = f"{name[1] if name else processor} ({', '.join(extensions)})"
    paddles = [f"{found.name} {found.version}" for found in metadata.distributions() if "paddlepaddle" in found.name]
    memory = f"{total_memory() / 2**30:.0f} GiB"
    return (
        f"{available_cores()} cores of {processor}, {memory}; Python {platform.python_version()}, {', '.join(paddles)}"
    )
