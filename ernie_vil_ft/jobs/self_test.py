"""The process that system/self_test.py starts."""

from __future__ import annotations

import sys


def main() -> None:
    """Compute on the device that the command line names."""
    try:
        from ernie_vil_ft.model.runtime import self_test

        self_test(sys.argv[1])
    except Exception as error:  # noqa: BLE001  The parent reports it, without the traceback.
        cause = error.__cause__ or error
        sys.exit(f"{type(cause).__name__}: {cause}")
