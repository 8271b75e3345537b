import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from ernie_vil_ft import load
from ernie_vil_ft.core.errors import JobFailed
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.inference import opening
from ernie_vil_ft.inference.model import load_model
from ernie_vil_ft.jobs.export import run_export
from faults import full_disk
from support import (
    COMMAND,
    INPUTS,
    SAMPLE_DATA,
    command,
    command_refused,
    edit_json,
    linux_only,
    refused,
    run,
    snapshot,
    warned,
    write_text,
)

FILES = [SAMPLE_DATA / "小鱼" / "01.png", INPUTS / "videos" / "control.mp4", INPUTS / "images" / "exif6.jpg"]


def scores(model, **options):
    if isinstance(model, (str, Path)):
        model = load(model)
    found = {}
    for prediction in model.predict(FILES, **options)["predictions"]:
        for best in prediction["top"]:
            found[prediction["path"], best["label"]] = best["score"]
    return found


def host_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), list(logging.root.handlers), logging.root.level, handlers


def export_onnx(model, *words):
    return command("export", "--model", model, "--format", "onnx", *words)


@pytest.fixture(scope="module", params=["onnx", "paddle"])
def exporting(request, trained, tmp_path_factory):
    """An export made from Python: its folder, the model that made it, and the host's state before and after."""
    folder = tmp_path_factory.mktemp("导出")
    model = load(trained[1])
    scores(model)
    before = host_state()
    result = model.export(folder, format=request.param)
    assert max(result["max_difference"].values()) < 1e-4
    return folder, model, before, host_state()


@pytest.fixture
def exported(exporting):
    return exporting[0]


def test_an_export_predicts_and_evaluates_as_its_source(exported, trained):
    data, model, _ = trained
    for options in ({}, {"labels": ["松树的房子", "鱼", "Sun 太阳!"]}):
        assert scores(exported, **options) == pytest.approx(scores(model, **options), abs=1e-4)
    assert load(exported).evaluate(data)["confusion"] == load(model).evaluate(data)["confusion"]


def test_exporting_leaves_the_loaded_model_usable(exporting, trained):
    assert scores(exporting[1], labels=["鱼", "树"]) == scores(trained[1], labels=["鱼", "树"])


def test_exporting_leaves_the_host_as_it_was(exporting):
    _, _, before, after = exporting
    assert after == before


def test_an_export_and_its_source_share_an_index(exported, trained):
    command("embed", SAMPLE_DATA / "太阳", "--model", exported)
    command("embed", SAMPLE_DATA / "小鱼", "--model", trained[1])
    ours = [hit["score"] for hit in command("search", "小鱼", "--model", exported)["results"]]
    theirs = [hit["score"] for hit in command("search", "小鱼", "--model", trained[1])["results"]]
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_an_onnx_export_runs_without_loading_paddle_or_onnx(trained):
    export_onnx(trained[1])
    imported = run("predict", FILES[0], "--model", "export", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert modules & {"paddle", "onnx", "onnxruntime"} == {"onnxruntime"}


def test_a_damaged_export_is_an_error(exported):
    copy = shutil.copytree(exported, Path("copy"))
    assert "cannot be trained" in command_refused("train", "--model", copy)
    assert "is an export" in command_refused("export", "--model", copy)
    np.save(copy / "class_vectors.npy", -np.load(copy / "class_vectors.npy"))
    assert "checksum" in refused(scores, copy)
    max(copy.glob("image_tower.*"), key=lambda path: path.stat().st_size).write_bytes(b"short")
    assert "has 5 bytes" in refused(load, copy)
    edit_json(copy / "export.json", lambda content: content.update(format_version=99))
    assert "upgrade ernie-ft" in refused(load, copy)


def test_an_export_that_differs_fails_and_leaves_the_earlier_one(exported, trained, monkeypatch):
    from ernie_vil_ft.model import export_source

    def other_weights(network, read=export_source.text_weights):
        weights = read(network)
        weights.arrays["pooler.dense.bias"] += 0.01
        return weights

    earlier = snapshot(shutil.copytree(exported, "export"))
    monkeypatch.setattr(export_source, "text_weights", other_weights)
    with pytest.raises(JobFailed, match="text tower differs"):
        load(trained[1]).export(format="onnx")
    assert snapshot("export") == earlier


def test_an_export_replaces_only_its_own_files(exported, trained):
    shutil.copytree(exported, "export")
    write_text("export/notes.txt", "mine")
    written = export_onnx(trained[1], "--towers", "image")["files"]
    assert set(snapshot("export")) == {*written, "notes.txt"}


def test_files_that_no_export_lists_are_not_overwritten(model_copy):
    assert "holds a model" in command_refused("export", "--model", model_copy, "-o", model_copy)
    write_text("export/vocab.txt", "mine")
    assert "would be overwritten" in command_refused("export", "--model", model_copy, "--format", "onnx")
    write_text("export/export.json", "{}")
    assert "which files may be replaced" in command_refused("export", "--model", model_copy, "--format", "onnx")
    assert set(snapshot("export")) == {"vocab.txt", "export.json"}


def test_an_export_killed_while_its_files_moved_up_does_not_block_the_next(trained, monkeypatch):
    export_onnx(trained[1])

    def dying_at_the_tokenizer(path, target, replace=Path.replace):
        if path.name == "tokenizer.json":
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dying_at_the_tokenizer)
        load(trained[1]).export(format="onnx")
    assert not Path("export/export.json").exists()
    result = export_onnx(trained[1])
    assert set(snapshot("export")) == set(result["files"])
    assert not warned(result, "was kept")


@linux_only
@pytest.mark.parametrize("options", [{"format": "onnx"}, {"format": "paddle"}, {"precision": "int8"}])
def test_a_full_disk_is_an_error_and_leaves_nothing(trained, options):
    if "precision" in options:
        options = {**options, "data": trained[0]}
    model = load(trained[1])
    scores(model)
    with full_disk(100_000):
        error = refused(model.export, **options)
    assert "There is no room in" in error
    assert snapshot("export") == {}


@linux_only
def test_ctrl_c_while_paddle_traces_stops_in_order(trained):
    words = [*COMMAND, "export", "--model", str(trained[1]), "--json"]
    process = psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)
    tracers = []
    while not tracers and process.poll() is None:
        time.sleep(0.1)
        if Path("export").exists():
            tracers = process.children()
    os.killpg(process.pid, signal.SIGINT)
    stdout, stderr = process.communicate()
    assert process.returncode == 1
    assert "stopped" in stdout
    assert "Traceback" not in stderr
    assert snapshot("export") == {}
    assert psutil.wait_procs(tracers, timeout=10)[1] == []


def test_on_windows_paddle_says_what_to_do_about_a_chinese_path(exported, trained, monkeypatch):
    monkeypatch.setattr(opening, "sys", type(sys)("sys"))
    opening.sys.platform = "win32"
    assert "--format onnx" in refused(load(trained[1]).export, "导出")
    if (exported / "image_tower.onnx").exists():
        assert scores(exported)
    else:
        assert "copy the export to a folder" in refused(scores, exported)


def test_the_image_tower_alone_predicts_the_stored_classes(trained):
    result = export_onnx(trained[1], "--towers", "image")
    assert result["towers"] == list(result["max_difference"]) == ["image"]
    assert not list(Path("export").glob("text_tower*"))
    for options in ({}, {"labels": ["小鱼", "太阳"]}):
        assert scores("export", **options) == pytest.approx(scores(trained[1], **options), abs=1e-4)


def test_the_image_tower_alone_says_why_it_reads_no_text(trained):
    export_onnx(trained[1], "--towers", "image")
    assert "--towers image" in refused(scores, "export", labels=["鱼", "树"])


def test_wrong_options_are_reported_together(trained):
    model = load_model(str(trained[1]), Observer())
    error = refused(run_export, model, Path("export"), "tflite", towers="text", data=trained[0])
    assert '--format "tflite"' in error
    assert '--towers "text"' in error
    assert "--data is only for" in error


def test_an_export_knows_what_its_source_knows_and_has_seen(exported, trained):
    ours = load(exported).predict(FILES, min_precision=0.6)["predictions"]
    theirs = load(trained[1]).predict(FILES, min_precision=0.6)["predictions"]
    assert {prediction["unknown"] for prediction in ours} == {True, False}
    for key in ("unknown", "accepted"):
        assert [prediction[key] for prediction in ours] == [prediction[key] for prediction in theirs]
    on_training_images = load(exported).evaluate(trained[0], "train")
    assert on_training_images["seen_in_training"] == on_training_images["samples"]
