"""Every command that writes, through every way of being cut short. Each writes under ./out, over its earlier work."""

import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import psutil
import pytest

import ernie_vil_ft as ft
from faults import Command
from support import COMMAND, make_classes, posix_only, snapshot, write_text

pytestmark = posix_only
BYSTANDER = "out/my notes.txt"


def names_in(folder):
    """Without the files of an index's table, which have random names."""
    return {name for name in snapshot(folder) if "rows.lance" not in name}


def predicts():
    ft.load("out").predict(next(Path("in/images/red").iterdir()))


def ends_with(name, ending):
    def check():
        assert Path("out", name).read_text(encoding="utf-8").rstrip().endswith(ending)

    return check


def holds_whole_photos():
    copies = {digest for name, digest in snapshot("out").items() if name.endswith(".jpg")}
    assert copies <= set(snapshot("in/images").values())


def finds_the_old_rows_or_the_new():
    index = ft.open_index("out")
    assert len(index.search("red", top=99)["results"]) == len(index) in (12, 24)


def has_every_row():
    assert len(Path("out/table.csv").read_text(encoding="utf-8").splitlines()) == 1 + 24


@dataclass(frozen=True)
class Writer:
    """`check` reads what `line` wrote. A command that is given a file's name may replace that file."""

    line: str
    check: Callable[[], object]
    owns_names: bool = True


WRITERS = {
    "convert": Writer("convert in/images -o out", lambda: ft.inspect("out")),
    "audit": Writer("audit --data in/data --model in/base -o out", ends_with("audit.html", "</html>")),
    "train": Writer(
        "train --model in/base --data_root in/data --max_steps 2 --output_dir out --overwrite_output_dir", predicts
    ),
    "blend": Writer("blend --model in/tuned --data in/data --ratio 0.5 -o out", predicts),
    "update": Writer("update in/new --model in/tuned -o out", predicts),
    "export-model": Writer("export --model in/tuned --format model -o out", predicts),
    "export-paddle": Writer("export --model in/tuned --towers image -o out", predicts),
    "export-onnx": Writer("export --model in/tuned --format onnx --towers image -o out", predicts),
    "embed": Writer("embed in/images --model in/tuned -o out --overwrite", finds_the_old_rows_or_the_new),
    "embed-more": Writer("embed in/images --model in/tuned -o out", finds_the_old_rows_or_the_new),
    "report": Writer("report out", ends_with("report.html", "</html>"), owns_names=False),
    "predict-csv": Writer("predict in/images --model in/tuned --csv out/table.csv", has_every_row, owns_names=False),
    "predict-sort": Writer("predict in/images --model in/tuned --sort-into out", holds_whole_photos, owns_names=False),
    "eval": Writer(
        "eval --model in/tuned --data in/data --score-json out/scores.json",
        lambda: json.loads(Path("out/scores.json").read_bytes()),
        owns_names=False,
    ),
    "search": Writer(
        "search red --index in/index --html out/page.html", ends_with("page.html", "</html>"), owns_names=False
    ),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in")
    ft.convert(make_classes(folder / "images", {"red": 12, "blue": 12}), folder / "data", valid_fraction=0.25)
    ft.train(model="tiny", data_root=folder / "data", output_dir=folder / "base", max_steps=1)
    ft.train(model=folder / "base", data_root=folder / "data", output_dir=folder / "tuned", max_steps=1)
    ft.load(folder / "tuned").embed(folder / "images", folder / "index")
    make_classes(folder / "new", {"green": 3})
    untouched = snapshot(folder)
    yield folder
    assert snapshot(folder) == untouched


@dataclass(frozen=True)
class Case:
    """A writer, with what an unbroken run of it leaves in ./out, and the number of changes that it makes there."""

    writer: Writer
    earlier: Path
    names: set
    changes: int

    def start(self, **fault):
        return Command(self.writer.line.split(), **fault)

    def assert_nothing_is_lost(self):
        assert Path(BYSTANDER).read_text() == "mine"
        self.writer.check()

    def assert_a_rerun_leaves_no_trace(self):
        ending = self.start().wait()
        assert ending.status == 0, ending.result
        self.assert_nothing_is_lost()
        assert names_in("out") == self.names


# Each stack has another LanceDB.
ON_THEIR_STACKS = [pytest.param(name, marks=[] if "embed" in name else pytest.mark.any_stack) for name in WRITERS]


@pytest.fixture(scope="module", params=ON_THEIR_STACKS)
def unbroken(request, inputs, tmp_path_factory):
    writer = WRITERS[request.param]
    if request.param == "export-onnx":
        pytest.importorskip("onnxruntime")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        Path("in").symlink_to(inputs)
        if request.param == "report":
            shutil.copytree("in/tuned", "out")
        write_text(BYSTANDER, "mine")
        earlier_line = writer.line
        if request.param in ("predict-sort", "embed-more"):  # They add only what is new.
            earlier_line = writer.line.replace("in/images", "in/images/red")
        assert Command(earlier_line.split()).wait().status == 0
        earlier = Path(shutil.copytree("out", "earlier")).absolute()
        ending = Command(writer.line.split()).wait()
        assert ending.status == 0, ending.result
        return Case(writer, earlier, names_in("out"), ending.changes)


@pytest.fixture
def case(unbroken, inputs):
    Path("in").symlink_to(inputs)
    shutil.copytree(unbroken.earlier, "out")
    return unbroken


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_kill_9(case, share):
    assert case.start(signal=signal.SIGKILL, moment=round(share * case.changes)).wait().status == -signal.SIGKILL
    try:
        case.assert_nothing_is_lost()
    except ft.InputError:
        # Between the old files and the new, a reader gets neither. The new ones are whole, and wait for the rerun.
        assert Path("out/.ernie-ft-ready").is_dir()
    case.assert_a_rerun_leaves_no_trace()


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_sigterm(case, share):
    ending = case.start(signal=signal.SIGTERM, moment=round(share * case.changes) or 1).wait()
    case.assert_nothing_is_lost()
    assert not list(Path("out").glob(".ernie-ft-[dc]*"))
    if "steps" in ending.result:  # A run that is writing its final model finishes.
        assert ending.status == 0
    else:
        assert (ending.status, "stopped" in ending.result) == (1, True)


def test_a_full_disk(case):
    ending = case.start(max_file_size=100).wait()
    assert ending.status == 2
    assert "space" in ending.result["problems"][0]["fix"]
    case.assert_nothing_is_lost()
    assert not list(Path("out").glob(".ernie-ft-[dc]*"))


def test_a_second_run_at_once(case):
    first = case.start(signal=signal.SIGSTOP, moment=max(1, case.changes // 2))
    try:
        while psutil.Process(first.process.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.02)
        second = case.start().wait()
    finally:
        os.kill(first.process.pid, signal.SIGCONT)
    assert first.wait().status == 0
    if case.writer.owns_names or second.status:
        assert [problem["code"] for problem in second.result["problems"]] == ["folder-locked"]
    case.assert_nothing_is_lost()
    assert names_in("out") == case.names


def test_a_folder_of_foreign_files(case):
    """Someone's own files, under the very names that the command writes. A file that a flag names is not among them."""
    shutil.rmtree("out")
    for name in case.names:
        if f"out/{name}" not in case.writer.line:
            write_text(Path("out", name), "mine")
    foreign = snapshot("out")
    ending = case.start().wait()
    assert foreign.items() <= snapshot("out").items()
    if case.writer.owns_names:
        assert ending.status == 2 and snapshot("out") == foreign


@pytest.mark.any_stack
def test_a_closed_stdout_does_not_lose_a_run(inputs):
    words = ["train", "--model", "tiny", "--data_root", inputs / "data", "--max_steps", "2"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert process.returncode == 0 and Path("output/report.html").exists()
