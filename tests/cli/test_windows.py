"""What Windows shells need, tried on any system."""

import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from ernie_vil_ft.cli import main, options
from ernie_vil_ft.core.text import windows_command
from support import write_text

pytestmark = pytest.mark.any_stack
PYTHON = r"C:\Program Files\python.exe"


@pytest.mark.parametrize(
    ("words", "is_powershell", "expected"),
    [
        ([PYTHON, "numpy<2"], True, f'& "{PYTHON}" "numpy<2"'),
        ([PYTHON, "numpy<2"], False, f'"{PYTHON}" "numpy<2"'),
        (["ernie-ft", "my photos"], True, 'ernie-ft "my photos"'),
        (["ernie-ft", "$5 kid's"], True, "ernie-ft '$5 kid''s'"),
    ],
)
def test_a_command_can_be_pasted(words, is_powershell, expected):
    assert windows_command(words, is_powershell) == expected


def test_wildcards_are_expanded_in_paths_alone(monkeypatch):
    for name in ("[1]/a.jpg", "[1]/b.jpg", "1/c.jpg"):
        write_text(name, "")
    seen = {}

    @click.command()
    @options.paths_argument
    @click.option("--key")
    def probe(**given):
        seen.update(given)

    monkeypatch.setitem(main.commands.commands, "probe", probe)
    monkeypatch.setattr(main, "prepare_streams", lambda: None)
    monkeypatch.setattr(sys, "argv", ["ernie-ft", "probe", "[1]/*.jpg", "none*", "--key", "~"])
    monkeypatch.setattr(options, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**{**vars(click.core.os), "name": "nt"}))
    with pytest.raises(SystemExit):
        main.main()
    assert seen == {"paths": (Path("[1]/a.jpg"), Path("[1]/b.jpg"), Path("none*")), "key": "~"}
