"""Runs commands in processes of their own, and brings on real faults at chosen moments.

The processes are forked from a server that has loaded Paddle, so each starts at once.
"""

import io
import json
import multiprocessing
import os
import sys
import traceback
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
_context = None


@dataclass
class Ending:
    """`changes` counts the command's changes to ./out. A killed command has no `result`."""

    status: int
    result: dict = None
    changes: int = 0


class Command:
    """A command under way. It sends itself `signal` just before its change number `moment` to ./out.

    With `max_file_size`, the system refuses to write more from its first file in ./out on, as on a full disk.
    """

    def __init__(self, words, signal=None, moment=0, max_file_size=None):
        context = _fork_server()
        self._reports, sender = context.Pipe(duplex=False)
        arguments = (os.getcwd(), dict(os.environ), words, signal, moment, max_file_size, sender)
        self.process = context.Process(target=_run, args=arguments)
        self.process.start()
        sender.close()

    def wait(self):
        try:
            report = self._reports.recv()
        except EOFError:
            report = None
        self.process.join()
        assert not isinstance(report, str), report
        return report or Ending(self.process.exitcode)


@contextmanager
def full_disk(max_file_size):
    """The system refuses to write a longer file, for this process and those that it starts."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        _write_no_bytecode(patch)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def command_on_full_disk(max_file_size):
    """What starts ernie-ft so that it can write no longer file."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_size}, {max_file_size}))"
    return ["env", "PYTHONDONTWRITEBYTECODE=1", sys.executable, "-c", f"{limit}; import ernie_vil_ft.__main__"]


def _write_no_bytecode(patch):
    """Python would cache a .pyc that the limit cut short, and every later import of that module would fail."""
    patch.setattr(sys, "dont_write_bytecode", True)
    patch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def _fork_server():
    global _context
    if _context is None:
        _context = multiprocessing.get_context("forkserver")
        # lance_namespace is the slow part of LanceDB, whose own threads would not survive a fork.
        _context.set_forkserver_preload(["ernie_vil_ft.cli.main", "ernie_vil_ft.training.run", "lance_namespace"])
    return _context


def _run(folder, environment, words, signal, moment, max_file_size, sender):
    import resource

    from ernie_vil_ft.cli.main import commands

    os.chdir(folder)
    os.environ.update(environment)
    if max_file_size:
        _write_no_bytecode(pytest.MonkeyPatch())
    output = Path("out").absolute()
    changes = 0

    def watch(event, arguments):
        nonlocal changes
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (is_write or event in _CHANGES) or isinstance(arguments[0], int):
            return
        if output in Path(os.fsdecode(arguments[0])).absolute().parents:
            changes += 1
            if changes == moment and signal:
                os.kill(os.getpid(), signal)
            elif max_file_size and is_write and not os.fsdecode(arguments[0]).endswith(".lock"):
                resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    sys.addaudithook(watch)
    sys.stderr = io.StringIO()
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            commands([*map(str, words), "--json"])
    except SystemExit as ended:
        sender.send(Ending(ended.code, json.loads(printed.getvalue()), changes))
    except BaseException:  # noqa: BLE001  The test fails with it.
        sender.send(traceback.format_exc())
