import io
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sources import labels_by_id, problem_of

import ernie_vil_ft as ft
from support import SAMPLE_DATA, codes_of, ids_by_split, open_split, picture, reasons, run

FORMS = {
    "path": lambda path: path,
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "opened": Image.open,
    "loaded": lambda path: Image.open(path).convert("RGB"),
    "array": lambda path: np.array(Image.open(path).convert("RGB")),
}


@pytest.fixture
def files():
    folders = sorted(path for path in SAMPLE_DATA.iterdir() if path.is_dir())[:2]
    return [path for folder in folders for path in sorted(folder.iterdir())[:4]]


def frame_of(files, form="path"):
    return pd.DataFrame([{"image": FORMS[form](path), "label": path.parent.name} for path in files])


def dataset_of(files):
    dataset = datasets.Dataset.from_dict(frame_of(files, "text").to_dict("list"))
    return dataset.cast_column("image", datasets.Image()).class_encode_column("label")


@pytest.mark.any_stack
@pytest.mark.parametrize("form", FORMS)
def test_a_frame_is_converted_whatever_form_its_pictures_have(files, form):
    assert ft.convert(frame_of(files, form))["skipped"] == []
    assert sorted(labels_by_id().values()) == [path.parent.name for path in files]


@pytest.mark.any_stack
def test_a_changed_pil_image_is_stored_as_it_is_now(files):
    image = Image.open(files[0])
    image.paste("red", (0, 0, *image.size))
    turned = picture(size=(48, 40))
    turned.getexif()[0x0112] = 6
    ft.convert(pd.DataFrame({"image": [image, turned], "text": ["a", "b"]}), valid_fraction=0)
    stored = {
        sample.captions[0]: Image.open(io.BytesIO(sample.stored_frames()[0])) for sample in open_split("train").samples
    }
    assert stored["a"].getpixel((5, 5)) == (255, 0, 0) and stored["b"].size == (40, 48)


@pytest.mark.any_stack
def test_missing_cells_and_a_named_index(files):
    frame = frame_of(files, "text").assign(label=pd.array([7, 7, 7, None, 8, 8, 8, 8], dtype="Int64"))
    result = ft.convert(frame.set_index("image"), max_skipped=0.2)
    assert set(labels_by_id().values()) == {"7", "8"} and "<DataFrame>, row 4" in reasons(result)[files[3].as_posix()]


@pytest.mark.any_stack
def test_a_dataset_keeps_its_selection_its_class_names_and_its_splits(files):
    dataset = dataset_of(files)
    ft.convert(datasets.DatasetDict(train=dataset.select([0, 1, 4, 5]), validation=dataset.select([3, 7])))
    assert labels_by_id() == {files[n].as_posix(): files[n].parent.name for n in (0, 1, 3, 4, 5, 7)}
    assert ids_by_split()["valid"] == {files[3].as_posix(), files[7].as_posix()}


@pytest.mark.any_stack
def test_a_fix_gives_keywords(files):
    assert "label_column='kind'" in problem_of(frame_of(files).rename(columns={"label": "kind"})).fix
    assert codes_of(ft.convert, [1]) == ["source-of-wrong-type"]


@pytest.mark.any_stack
def test_a_path_imports_neither_package(images):
    script = "import sys, ernie_vil_ft as ft; ft.convert('images', dry_run=True); assert 'datasets' not in sys.modules"
    assert run("-c", f"{script}; assert 'pandas' not in sys.modules", command=[sys.executable]).returncode == 0


def test_evaluate_scores_them_as_it_scores_a_file(trained, files):
    model = ft.load(trained[1])
    frame_of(files).to_csv("a.csv")
    expected = model.evaluate("a.csv")
    for source in (frame_of(files, "bytes"), dataset_of(files)):
        assert model.evaluate(source)["per_class"] == expected["per_class"]


@pytest.mark.parametrize("form", ["path", "bytes", "loaded"])
def test_embed_adds_each_frame_to_the_index_once(trained, files, form):
    model = ft.load(trained[1])
    model.embed(frame_of(files[:5], form))
    model.embed(frame_of(files[3:], form).assign(price=9))
    index = ft.open_index(model=model)
    assert len(index) == len(files)
    best = index.search(image=files[4], top=1)["results"][0]
    assert best["fields"] == {"label": files[4].parent.name, "price": 9} and best["score"] > 0.999


def test_embed_takes_a_dataset(trained, files):
    model = ft.load(trained[1])
    model.embed(dataset_of(files))
    assert ft.open_index(model=model).search(image=files[0])["results"][0]["fields"] == {"label": files[0].parent.name}
