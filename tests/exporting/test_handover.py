"""An export's predict.py, run where only its requirements can be imported."""

import json
import os
import subprocess
import venv
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image, ImageDraw

from ernie_vil_ft import load
from ernie_vil_ft.exporting.handover import predict as script
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.decode import decode_for_model
from ernie_vil_ft.media.preprocess import center_crop, normalize
from support import INPUTS, SAMPLE_DATA, command, edit_json, encoded, picture, posix_only, warned, write_text

IMAGES = INPUTS / "images"
AWKWARD = ["exif6.jpg", "exif6.png", "wide_gamut.jpg", "cmyk.jpg", "alpha.png", "pal.png", "anim.gif", "g16.png"]
AWKWARD += ["float.tif", "junk_exif.jpg", "mpo.jpg", "webp_as.jpg"]
PHOTOS = [SAMPLE_DATA / "小鱼" / "01.png", SAMPLE_DATA / "太阳" / "01.png", *(IMAGES / name for name in AWKWARD)]


def export_onnx(model, *words):
    return command("export", "--model", model, "--format", "onnx", *words)


def fresh_python(export):
    """A new virtual environment, with links to the packages that the export's requirements.txt names."""
    venv.create("fresh", symlinks=True)
    site_packages = next(Path("fresh").glob("lib/*/site-packages"))
    for line in (export / "requirements.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            requirement = Requirement(line)
            installed = metadata.distribution(requirement.name)
            assert installed.version in requirement.specifier
            for name in {path.parts[0] for path in installed.files} - {".."}:
                (site_packages / name).symlink_to(installed.locate_file(name))
    python = os.path.abspath("fresh/bin/python")
    for module in ("paddle", "ernie_vil_ft"):
        assert subprocess.run([python, "-I", "-c", f"import {module}"], capture_output=True).returncode == 1
    return python


def run_script(*words, status=0):
    export = Path("export")
    done = subprocess.run([fresh_python(export), "-I", export / "predict.py", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def answers_of(model, **options):
    answers = []
    for prediction in load(model).predict(PHOTOS, **options)["predictions"]:
        best = prediction["top"][0]
        score = pytest.approx(best["score"], abs=1e-4)
        answers.append({**best, "path": prediction["path"], "score": score, "unknown": prediction["unknown"]})
    return answers


@posix_only
@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_the_script_gives_the_answers_of_predict(model_copy, fit):
    edit_json(model_copy / "preprocessor_config.json", lambda content: content.update(ernie_ft_fit=fit))
    export_onnx(model_copy, "--towers", "image")
    assert "tokenizers" not in Path("export/requirements.txt").read_text(encoding="utf-8")
    assert run_script(*PHOTOS) == answers_of(model_copy)


@posix_only
def test_the_script_takes_new_labels(trained):
    export_onnx(trained[1])
    labels = ["小鱼", "松树_房子", "太阳" * 50]
    assert run_script(*PHOTOS, *(f"--label={label}" for label in labels)) == answers_of(trained[1], labels=labels)


@posix_only
def test_an_unreadable_photo_does_not_stop_the_others(trained):
    export_onnx(trained[1], "--towers", "image")
    answers = run_script(IMAGES / "cut.jpg", IMAGES / "html.jpg", "missing.jpg", PHOTOS[0], status=1)
    assert ["error" in answer for answer in answers] == [True, True, True, False]


@posix_only
def test_a_new_label_without_a_text_tower_is_an_error(trained):
    export_onnx(trained[1], "--towers", "image")
    assert run_script(PHOTOS[0], "--label", "猫", "--label", "狗", status=2) == []


def made_images():
    files = {name: (IMAGES / name).read_bytes() for name in AWKWARD}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        for kind in ("JPEG", "TIFF"):
            files[f"{kind}-{orientation}"] = encoded(picture(), kind, exif=exif)
    files["large"] = encoded(picture(size=(2000, 1100)))
    logo = Image.new("RGBA", (60, 40))
    ImageDraw.Draw(logo).ellipse((10, 5, 50, 35), fill="white")
    files["pale-logo"] = encoded(logo, "PNG")
    return files


@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_the_script_makes_the_same_pixels_as_the_package(fit):
    settings = ImageSettings(shorter_side=36, crop=32, fit=fit)
    for name, data in made_images().items():
        Path("image").write_bytes(data)
        expected = normalize(center_crop(decode_for_model(data, 36), settings)[None], settings)[0]
        found = script.preprocess(script.read_photo("image", 36), vars(settings))
        np.testing.assert_array_equal(found, expected, err_msg=name)


def test_a_script_or_readme_of_the_user_is_kept(trained):
    write_text("export/README.md", "mine")
    assert warned(export_onnx(trained[1]), "README.md", "was kept")
    write_text("export/predict.py", "edited")
    Path("export/requirements.txt").unlink()
    assert load("export").predict(PHOTOS[0])["predictions"]
    result = export_onnx(trained[1])
    assert warned(result, "predict.py", "was kept")
    assert "requirements.txt" in result["files"]
    assert [Path("export", name).read_text() for name in ("README.md", "predict.py")] == ["mine", "edited"]
