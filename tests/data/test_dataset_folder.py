import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ernie_vil_ft import convert
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.files.drafts import sole_writer
from ernie_vil_ft.files.publish import READY
from ernie_vil_ft.jobs.inspect import run_inspect
from faults import command_on_full_disk
from support import COMMAND, INPUTS, ROOT, ids_by_split, make_classes, posix_only, refused, run, snapshot

# Converts ./images, and dies without clean-up just before its Nth change to the output folder.
DYING_CONVERT = """
import os, sys, ernie_vil_ft
changes = 0
def die(event, details):
    global changes
    if event in ("os.rename", "os.remove", "os.rmdir") and "arrow" in str(details[0]):
        changes += 1
        if changes == int(sys.argv[1]):
            os._exit(9)
sys.addaudithook(die)
ernie_vil_ft.convert("images", valid_fraction=0, test_fraction=0.5)
"""


@pytest.mark.parametrize("change", range(1, 8))
def test_death_at_any_step_leaves_one_whole_dataset(data, images, change):
    before = run_inspect(data, Observer())["splits"]
    make_classes(images, {"gold": 4})
    shutil.copytree(data, "reference")  # Earlier photos keep their splits.
    after = convert(images, "reference", valid_fraction=0, test_fraction=0.5)["splits"]
    run("-c", DYING_CONVERT, change, command=[sys.executable], status=9)
    assert run_inspect(data, Observer())["splits"] == (before if change == 1 else after)
    convert(images, valid_fraction=0, test_fraction=0.5)
    assert list(snapshot(data)) and set(snapshot(data)) == set(snapshot("reference"))


def test_a_dataset_that_was_committed_with_no_journal_is_moved_up_and_replaced(data, images):
    shutil.copytree(ROOT / "tests/formats/data-set-v1", data / READY)
    assert run_inspect(data, Observer())["splits"]["train"]["samples"] == 5
    convert(images, valid_fraction=0)
    assert set(snapshot(data)) == {"manifest.json", "findings.csv", "train-00000-of-00001.arrow"}


def test_a_refused_run_changes_nothing(data, images):
    before = snapshot(data)
    (images / "red" / "0.jpg").write_bytes(b"junk")
    assert "--max-skipped" in refused(convert, images, max_skipped=0)
    assert snapshot(data) == before


@posix_only
def test_a_full_disk_changes_nothing(data):
    before = snapshot(data)
    assert "no room" in run("convert", "images", command=command_on_full_disk(9000), status=2).stderr
    assert snapshot(data) == before


def test_only_our_own_files_are_replaced(data, images):
    for name in ("train.arrow", "notes.txt"):
        (data / name).write_text("mine")
    convert(images, valid_fraction=0)
    assert set(snapshot(data)) == {
        "manifest.json",
        "findings.csv",
        "train-00000-of-00001.arrow",
        "train.arrow",
        "notes.txt",
    }
    assert len(ids_by_split()["train"]) == 36


@pytest.mark.parametrize("name", ["manifest.json", "findings.csv", "train-00000-of-00001.arrow"])
def test_other_peoples_files_under_our_names_are_not_overwritten(images, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    assert name in refused(convert, images, "out")
    assert Path("out", name).read_text() == "{}"


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_a_signal_during_decoding_leaves_the_previous_dataset(data, images, signal_number):
    before = run_inspect(data, Observer())
    for number in range(300):
        shutil.copy(INPUTS / "videos" / "control.mp4", images / "red" / f"{number}.mp4")
    with subprocess.Popen([*COMMAND, "convert", "images"], stderr=subprocess.PIPE) as process:
        assert b"Converting" in process.stderr.readline()
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert run_inspect(data, Observer()) == before


def test_converts_that_race_leave_a_whole_dataset(images):
    racers = [subprocess.Popen([*COMMAND, "convert", "images", "--image-size", str(side)]) for side in (8, 16, 32)]
    statuses = {racer.wait() for racer in racers}
    assert 0 in statuses and statuses <= {0, 2}
    assert sum(split["samples"] for split in run_inspect(Path("data"), Observer())["splits"].values()) == 36


def test_one_writer_at_a_time(data):
    with sole_writer(data, "-o"):
        assert "Another ernie-ft command" in run("convert", "images", status=2).stderr
