"""Toy inputs for the scripts, and a way to run one in this process, which has Paddle loaded."""

import importlib
import sys

import pytest
from PIL import Image

import ernie_vil_ft as ft
from runs import encoder_of
from support import ROOT, SAMPLE_DATA


@pytest.fixture(autouse=True)
def scripts_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs a script's `main`, and returns what it printed."""

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        capsys.readouterr()
        importlib.import_module(name).main()
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def groceries(tmp_path_factory):
    """Laid out as the groceries are: 32 training, 12 validation and 12 test photos, in 4 classes."""
    root = tmp_path_factory.mktemp("groceries")
    for class_folder in SAMPLE_DATA.iterdir():
        drawings = sorted(class_folder.glob("*.png"))
        for split, drawing in zip(8 * ["train"] + 3 * ["val"] + 3 * ["test"], drawings):
            folder = root / split / class_folder.name
            folder.mkdir(parents=True, exist_ok=True)
            with Image.open(drawing) as picture:
                picture.save(folder / f"{drawing.stem}.jpg")
    return root


@pytest.fixture(scope="session")
def base(trained, tmp_path_factory):
    """The trained tiny model as a base model is: with no classes of its own."""
    from ernie_vil_ft.model.storage import save_encoder

    folder = tmp_path_factory.mktemp("base")
    save_encoder(encoder_of(trained[1]), None, folder, for_taskflow=False)
    return folder


@pytest.fixture(scope="session")
def export(trained, tmp_path_factory):
    """The trained tiny model in ONNX, so that a process starts without Paddle."""
    folder = tmp_path_factory.mktemp("export")
    ft.load(trained[1]).export(folder, "onnx")
    return folder
