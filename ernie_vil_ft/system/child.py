"""Runs a module of ours in a process of its own, for work that may crash or hang."""

from __future__ import annotations

import os
import subprocess
import sys

_LINES_QUOTED = 12


def child_command(module: str, *arguments: str) -> list[str]:
    """The command that calls a module's `main`. It finds the modules that this process does, and no others.

    With `python -m` it would look first in the working folder, which may hold anything.
    """
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    start = f"import sys; sys.path[:] = sys.argv.pop(1).split({os.pathsep!r}); from {module} import main; main()"
    return [sys.executable, "-c", start, search_path, *arguments]


def run_child(module: str, *arguments: str, seconds: float | None = None) -> tuple[int, str]:
    """Run a module's `main`. Returns its exit status and its last lines. Raises TimeoutExpired after `seconds`."""
    done = subprocess.run(
        child_command(module, *arguments),
        env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=seconds,
    )
    return done.returncode, last_lines(done.stdout)


def last_lines(output: bytes, count: int = _LINES_QUOTED) -> str:
    """The end of what a process printed, to quote in an error."""
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip()]
    return "\n".join(lines[-count:])
