import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from ernie_vil_ft import InputError, load
from support import INPUTS, SAMPLE_DATA, command

FISH = SAMPLE_DATA / "小鱼" / "01.png"
TURNED = INPUTS / "images" / "exif6.jpg"


@pytest.fixture(scope="module")
def model(trained):
    return load(trained[1])


def codes(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return [problem.code for problem in caught.value.problems]


@pytest.mark.parametrize("path", [FISH, TURNED, INPUTS / "images" / "alpha.png"])
def test_every_kind_of_picture_gives_the_vector_of_its_file(model, path):
    with path.open("rb") as file, Image.open(path) as image, Image.open(path) as for_array:
        file.read(3)
        array = np.asarray(ImageOps.exif_transpose(for_array))
        vectors = model.encode_images([path, str(path), path.read_bytes(), file, image, array])
    assert vectors.dtype == np.float32 and len(vectors) == 6
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(vectors, np.tile(vectors[0], (6, 1)), atol=1e-5)


def test_an_array_has_no_exif_so_a_sideways_one_differs(model):
    upright, sideways = model.encode_images([TURNED, np.asarray(Image.open(TURNED))])
    assert np.abs(upright - sideways).max() > 1e-3


@pytest.mark.parametrize(
    ("pictures", "count"),
    [
        (FISH, 1),
        (FISH.read_bytes(), 1),
        (io.BytesIO(FISH.read_bytes()), 1),
        (np.zeros((9, 9), np.uint8), 1),
        (np.zeros((9, 9, 1), np.uint8), 1),
        (np.zeros((9, 9, 3), np.uint8)[:, ::-1, ::-1], 1),
        (np.zeros((2, 9, 9, 3), np.uint8), 2),
        (np.array([str(FISH)] * 3), 3),
        (iter([FISH, FISH]), 2),
        ([], 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_one_picture_or_any_collection_gives_a_row_for_each(model, pictures, count):
    assert model.encode_images(pictures).shape == (count, model.encode_texts([]).shape[1])


def test_wrong_types_are_input_errors_all_at_once(model):
    closed = io.BytesIO()
    closed.close()
    wrong = [None, [FISH], np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), io.StringIO("x"), closed]
    expected = [
        "picture-of-wrong-type",
        "picture-of-wrong-type",
        "array-of-wrong-dtype",
        "array-of-wrong-shape",
        "file-object-in-text-mode",
        "file-object-unreadable",
    ]
    assert codes(model.encode_images, wrong) == codes(model.predict, wrong) == expected
    assert codes(model.predict, 7) == ["picture-of-wrong-type"]
    assert codes(model.predict, FISH, ["太阳", "小鱼", 3], "2") == ["text-of-wrong-type", "top-not-an-integer"]
    assert codes(model.encode_texts, ["小鱼", b"fish", None]) == ["text-of-wrong-type"] * 2


def test_encode_images_skips_nothing(model):
    assert codes(model.encode_images, [FISH, b"junk", "nowhere.jpg"]) == ["picture-unreadable", "input-unreadable"]
    assert codes(model.encode_images, SAMPLE_DATA) == ["picture-is-a-folder"]


def test_predict_from_memory_equals_the_command_but_for_the_path(model, trained):
    # Enough for the command to start Paddle too, so that even the rounding is the same.
    photos = sorted(FISH.parent.iterdir())[:9]
    printed = command("predict", *photos, "--model", trained[1])
    assert model.predict(photos) == printed
    from_memory = model.predict([Image.open(photo) for photo in photos])["predictions"]
    assert from_memory == [{**prediction, "path": None} for prediction in printed["predictions"]]


def test_the_command_answers_one_photo_as_the_model_does(model, trained):
    (printed,) = command("predict", FISH, "--model", trained[1])["predictions"]
    (answer,) = model.predict(FISH)["predictions"]
    assert printed["top"] == [{**entry, "score": pytest.approx(entry["score"], abs=1e-5)} for entry in answer["top"]]
    assert printed["familiarity"] == pytest.approx(answer["familiarity"], abs=1e-3)


def test_predict_names_a_skipped_picture_from_memory_by_its_index(model):
    Path("empty.jpg").touch()
    result = model.predict([FISH, b"", "empty.jpg"])
    assert result["skipped"] == [
        {"path": None, "reason": "empty file (0 bytes)", "index": 1},
        {"path": "empty.jpg", "reason": "empty file (0 bytes)"},
    ]


def test_text_and_image_vectors_give_predicts_answer(model):
    texts = model.encode_texts([f"一张{label}的照片" for label in model.classes])
    cosines = model.encode_images(FISH)[0] @ texts.T
    ranked = [model.classes[index] for index in np.argsort(-cosines)]
    assert ranked == [candidate["label"] for candidate in model.predict(FISH)["predictions"][0]["top"]]
