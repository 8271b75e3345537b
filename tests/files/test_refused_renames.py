"""Windows refuses a rename while another program, such as a virus scanner, has a file open."""

import errno
import math
from collections import Counter
from pathlib import Path

import pytest

from ernie_vil_ft.files import drafts
from ernie_vil_ft.files.outputs import writing_file, writing_folder
from ernie_vil_ft.files.publish import DRAFT, discard_subfolder, finish_publishing, publishing_subfolder
from support import codes_of

pytestmark = pytest.mark.any_stack
FOLDER = Path("output")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(drafts, "_RETRY_PAUSES", [0] * len(drafts._RETRY_PAUSES))


def refuse(patch, times, methods=("rename", "replace")):
    """Refuse each call of these methods on each path, that many times."""
    calls = Counter()

    def refusing(name):
        real = getattr(Path, name)

        def method(path, *arguments, **keywords):
            calls[name, path] += 1
            if calls[name, path] <= times:
                raise PermissionError(errno.EACCES, "Access is denied", str(path))
            return real(path, *arguments, **keywords)

        return method

    for name in methods:
        patch.setattr(Path, name, refusing(name))


def write_model(text):
    with writing_folder(FOLDER, "marker", ["marker", "weights"]) as draft:
        for name in ("marker", "weights"):
            (draft / name).write_text(text)


def write_checkpoint(text):
    FOLDER.mkdir(exist_ok=True)
    with publishing_subfolder(FOLDER / "checkpoint-1") as draft:
        (draft / "weights").write_text(text)


def write_table(text):
    with writing_file(FOLDER / "table.csv", "--csv") as draft:
        draft.write_text(text)


FOLDERS = [(write_model, "weights"), (write_checkpoint, "checkpoint-1/weights")]


@pytest.mark.parametrize(("write", "name"), [*FOLDERS, (write_table, "table.csv")])
def test_a_short_refusal_is_waited_out(write, name, monkeypatch):
    write("old")
    refuse(monkeypatch, 3)
    write("new")
    assert (FOLDER / name).read_text() == "new"


@pytest.mark.parametrize(("write", "name"), FOLDERS)
def test_a_finished_folder_outlives_a_long_refusal(write, name, monkeypatch):
    write("old")
    with monkeypatch.context() as patch:
        refuse(patch, math.inf)
        assert codes_of(write, "new") == ["file-in-use"]
        assert codes_of(write, "newer") == ["file-in-use"]
    assert (FOLDER / name).read_text() == "old"
    assert (FOLDER / DRAFT / "weights").read_text() == "new"
    finish_publishing(FOLDER)
    assert (FOLDER / name).read_text() == "new"
    assert {path.name for path in FOLDER.glob(".*")} <= {drafts.LOCK_NAME}


def test_a_finished_file_is_kept_beside_one_that_is_open(monkeypatch):
    write_table("old")
    refuse(monkeypatch, math.inf, ["replace"])
    assert codes_of(write_table, "new") == ["file-kept-beside"]
    assert [path.read_text() for path in FOLDER.glob("table-*.csv")] == ["new"]
    assert (FOLDER / "table.csv").read_text() == "old"


def test_a_checkpoint_that_is_open_elsewhere_stays_whole(monkeypatch):
    write_checkpoint("old")
    refuse(monkeypatch, math.inf)
    assert codes_of(discard_subfolder, FOLDER / "checkpoint-1") == ["folder-in-use"]
    assert (FOLDER / "checkpoint-1/weights").read_text() == "old"
