import os
import subprocess
import sys
from pathlib import Path

from ernie_vil_ft.files.drafts import DRAFT_PREFIX, replacing_file

DIES_WHILE_WRITING = """
import os, pathlib
from ernie_vil_ft.files.drafts import replacing_file
with replacing_file(pathlib.Path("table.csv")) as draft:
    draft.write_text("half")
    os._exit(1)
"""


def drafts():
    return sorted(path.name for path in Path().glob(f"{DRAFT_PREFIX}*"))


def write(name):
    with replacing_file(Path(name)) as draft:
        draft.write_text("whole")


def test_the_draft_of_a_dead_process_goes_at_the_next_write():
    write("table.csv")
    subprocess.run([sys.executable, "-c", DIES_WHILE_WRITING])
    assert len(drafts()) == 1 and Path("table.csv").read_text() == "whole"
    write("other.csv")
    assert drafts() == []


def test_the_draft_of_a_living_process_stays():
    with replacing_file(Path("table.csv")) as draft:
        draft.write_text("mine")
        write("other.csv")
    assert Path("table.csv").read_text() == "mine"


def test_another_machines_draft_stays_for_a_day():
    fresh = Path(f"{DRAFT_PREFIX}00000000-999999999-a")
    old = Path(f"{DRAFT_PREFIX}00000000-999999999-b")
    fresh.touch()
    old.touch()
    os.utime(old, (0, 0))
    write("table.csv")
    assert drafts() == [fresh.name]
