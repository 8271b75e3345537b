import shutil
from pathlib import Path

import pytest

from ernie_vil_ft import load
from support import FORMATS, INPUTS, edit_json, refused

SAMPLE = FORMATS / "export-v2-int8"


def test_export_version_2():
    best = load(SAMPLE).predict(INPUTS / "images" / "exif6.png")["predictions"][0]["top"][0]
    assert (best["label"], best["score"]) == ("红", pytest.approx(0.5092, abs=1e-3))


@pytest.mark.parametrize(
    "damage",
    [
        {"runtime": "tflite"},
        {"precision": "int4"},
        {"towers": {}},
        {"towers": {"image": "unlisted.onnx"}},
        {"handover": {"../notes.txt": ""}},
        {"files": {"../image_tower.onnx": {"bytes": 1, "sha256": ""}}, "towers": {"image": "../image_tower.onnx"}},
    ],
)
def test_a_damaged_export_json_is_an_error(damage):
    shutil.copytree(SAMPLE, "export")
    edit_json(Path("export/export.json"), lambda content: content.update(damage))
    assert "export.json is damaged" in refused(load, "export")
