import importlib.metadata
import os
import sys
from pathlib import Path

import pytest

from machines import H100, P100, pretend
from support import command, run, run_json


def pretend_installed(name, version):
    """Metadata ahead of the real packages on the path, as a second install would leave it."""
    folder = Path("site", f"{name.replace('-', '_')}-{version}.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return site_first()


def site_first():
    """The environment that puts ./site ahead of the path that the tests have."""
    return {"PYTHONPATH": os.pathsep.join([os.path.abspath("site"), *sys.path])}


def test_a_sound_install():
    found = run_json("doctor")
    assert (found["device"], found["versions"]["paddlenlp"]) == ("cpu", "2.8.1")


@pytest.mark.parametrize(
    ("name", "version", "words", "fix"),
    [
        ("paddlepaddle-gpu", "2.6.2", "Both paddlepaddle", "uninstall -y paddlepaddle paddlepaddle-gpu"),
        ("paddlepaddle", "2.5.2", "too old", "paddlepaddle==3.3.*"),
        ("paddlenlp", "3.0.0b4", "paddlenlp 3.0.0b4 is installed", "paddlenlp==2.8.1"),
        ("aistudio-sdk", "0.3.9", "aistudio-sdk 0.3.9 is installed", "<0.3"),
    ],
)
def test_doubled_and_mismatched_packages(name, version, words, fix):
    (problem,) = run_json("doctor", status=2, **pretend_installed(name, version))["problems"]
    assert words in problem["what"] and fix in problem["fix"]


def test_a_gpu_wheel_without_kernels_for_the_card(monkeypatch):
    pretend(monkeypatch, [H100], "2.6.2")
    (problem,) = command("doctor", status=2)["problems"]
    assert problem["code"] == "paddle-lacks-kernels" and "cu126" in problem["fix"]


def test_the_cards_are_shown_before_the_problem(monkeypatch, capsys):
    pretend(monkeypatch, [P100], "2.6.2")
    command("doctor", status=2)
    shown = capsys.readouterr().err
    assert shown.index("Tesla P100, compute capability 6.0, 16.0 GiB") < shown.index("no wheel")


@pytest.mark.parametrize("words", [["doctor"], ["train", "--model", "tiny"]])
def test_a_home_that_cannot_be_written_names_the_variable(data, monkeypatch, words):
    # Not a read-only folder, which would not stop root.
    Path("home").touch()
    monkeypatch.setenv("PPNLP_HOME", "home/.paddlenlp")
    (problem,) = command(*words, status=2)["problems"]
    assert problem["code"] == "paddlenlp-home-unwritable" and "PPNLP_HOME" in problem["fix"]


def test_a_paddle_that_does_not_load():
    Path("site/paddle").mkdir(parents=True)
    Path("site/paddle/__init__.py").write_text("raise ImportError('libcudnn.so.8 is missing')")
    assert "libcudnn.so.8" in run("doctor", status=2, **site_first()).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_without_paddle_convert_works_and_train_says_what_to_install(images):
    packages = Path(importlib.metadata.distribution("paddlenlp").locate_file(""))
    Path("site").mkdir()
    for entry in packages.iterdir():
        if entry.name != "paddle" and not entry.name.startswith("paddlepaddle"):
            Path("site", entry.name).symlink_to(entry)
    command = [sys.executable, "-S", "-c", "import site; site.addsitedir('site'); import ernie_vil_ft.__main__"]
    run("convert", "images", command=command)
    for words in (["doctor"], ["train", "--model", "tiny"]):
        assert "Paddle is not installed" in run(*words, command=command, status=2).stderr
