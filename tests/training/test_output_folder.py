"""A run replaces what a run wrote, and nothing else."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

from ernie_vil_ft import InputError, train
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.formats.run_folder import LEDGER, unfinished_run_warning
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.jobs.train import run_train
from ernie_vil_ft.training.callbacks import MetricsFile
from runs import saved_steps
from support import FORMATS, edit_json, posix_only, refused, snapshot, write_text

SHORT = {"model": "tiny", "max_steps": 2, "save_steps": 1}


def codes(**settings):
    with pytest.raises(InputError) as caught:
        train(**settings)
    return [problem.code for problem in caught.value.problems]


@pytest.mark.parametrize("flags", [{}, {"overwrite_output_dir": True}])
@pytest.mark.parametrize("name", ["config.json", "report.html", "metrics.jsonl", "checkpoint-500/weights.bin"])
def test_a_foreign_file_is_never_replaced(data, name, flags):
    write_text(Path("output", name), "mine")
    before = snapshot("output")
    said = refused(train, **SHORT, **flags)
    assert Path(name).parts[0] in said and "--overwrite_output_dir" not in said
    assert snapshot("output") == before


def test_a_users_report_beside_a_copied_model_is_foreign(data, model_copy):
    for name in (LEDGER, "results.json", "metrics.jsonl", "trainer_state.json", "model_card.md"):
        (model_copy / name).unlink()
    assert codes(**SHORT, output_dir=model_copy, overwrite_output_dir=True) == ["output-holds-foreign-files"]


def test_a_checkpoint_with_a_users_file_is_resumed_and_never_removed(data):
    train(model="tiny", max_steps=3, save_steps=1, output_dir="unbroken")
    shutil.copytree("unbroken/checkpoint-1", "output/checkpoint-1")
    notes = write_text("output/checkpoint-1/notes.txt", "mine")
    train(resume=True, save_total_limit=1)
    assert codes(**SHORT, overwrite_output_dir=True) == ["output-holds-foreign-files"]
    assert notes.exists()


def test_a_run_of_the_first_release_is_recognised(data):
    shutil.copytree(FORMATS / "model-v1", "output")
    assert codes(**SHORT) == ["output-holds-run"]
    train(**SHORT, overwrite_output_dir=True)
    assert saved_steps() == [1, 2]


def test_a_ledger_cannot_claim_a_file_outside_its_folder(data, model_copy):
    edit_json(model_copy / LEDGER, lambda content: content["files"].append("../mine.txt"))
    assert codes(**SHORT, output_dir=model_copy, overwrite_output_dir=True) == ["run-ledger-damaged"]


@pytest.mark.parametrize(("flags", "code"), [({}, "output-holds-run"), ({"resume": True}, "output-changed")])
def test_a_run_that_finished_since_the_checks_is_not_replaced(data, flags, code):
    finished = {}

    class Overtaken(Observer):
        def plan(self, lines):
            train(**SHORT)
            finished.update(snapshot("output"))

    with pytest.raises(InputError) as caught:
        run_train({**SHORT, "seed": 1, **flags}, Overtaken())
    assert caught.value.problems[0].code == code and snapshot("output") == finished


def test_an_interrupted_overwrite_keeps_the_old_model_and_says_which_it_is(data):
    class StopsAtSecondStep(Observer):
        def throughput(self, text):
            if saved_steps():
                raise KeyboardInterrupt

    train(**SHORT)
    old = snapshot("output")["model.safetensors"]
    again = {**SHORT, "seed": 1, "overwrite_output_dir": True}
    with pytest.raises(KeyboardInterrupt):
        run_train(again, StopsAtSecondStep())
    assert snapshot("output")["model.safetensors"] == old
    assert unfinished_run_warning(Path("output")).code == "model-of-earlier-run"
    train(resume=True)
    assert snapshot("output")["model.safetensors"] != old and unfinished_run_warning(Path("output")) is None


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_while_logging_is_named_and_does_not_block_the_next_run(data, monkeypatch):
    start = MetricsFile.start

    def start_then_fill(self, *arguments):
        start(self, *arguments)
        self.path = Path("/dev/full")

    with monkeypatch.context() as patch:
        patch.setattr(MetricsFile, "start", start_then_fill)
        assert os.strerror(errno.ENOSPC) in refused(train, **SHORT, logging_steps=1)
    assert train(**SHORT)["steps"] == 2


@posix_only
def test_every_file_follows_the_umask(stranger):
    earlier = os.umask(0o022)
    try:
        train(**{**SHORT, "model": stranger}, tune="lora")
    finally:
        os.umask(earlier)
    files = [path for path in Path("output").rglob("[!.]*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o644}


def test_the_record_names_the_base_weights_through_a_resume(stranger):
    train(**{**SHORT, "model": stranger})
    train(resume="output/checkpoint-1", output_dir="resumed")
    recorded = [RunRecord.read(Path(folder)).base_fingerprint for folder in ("output", "resumed", stranger)]
    base = open_model_folder(Path(stranger)).fingerprint()
    assert recorded == [base, base, None]
