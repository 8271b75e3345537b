"""Makes the virtual environments that the other scripts run in. Needs only the standard library."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_IS_SUPPORTED = "import sys; sys.exit(not (3, 9) <= sys.version_info[:2] <= (3, 12))"


def run(*command: object, folder: Path = ROOT) -> None:
    """Ends this script if the command fails: it has said why."""
    if status := subprocess.call([str(word) for word in command], cwd=folder):
        sys.exit(status)


def supported_python() -> str:
    for name in (sys.executable, "python3.12", "python3.11", "python3.10", "python3.9"):
        found = shutil.which(name)
        if found and subprocess.call([found, "-c", _IS_SUPPORTED], stderr=subprocess.DEVNULL) == 0:
            return found
    sys.exit("ernie-ft needs Python 3.9 to 3.12, and none is on the PATH. Fix: install one, and run this with it.")


def install(extras: str) -> Path:
    """Install this checkout into .venv. Returns the folder of its programs."""
    programs = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    if not shutil.which("pip", path=programs):
        run(supported_python(), "-m", "venv", "--clear", programs.parent)
    print(f"Installing ernie-vil-ft[{extras}] into {programs.parent}. The first time takes minutes.", flush=True)
    run(programs / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]")
    return programs
