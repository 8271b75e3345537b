"""Follows each how-to on sample_data, with tiny in place of the released model."""

import csv
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from manual import DOCS, blocks_of

from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.server.run import ServeOptions, serving
from support import SAMPLE_DATA, command, write_text

pytestmark = pytest.mark.any_stack
BLOCKS = [content for language, content in blocks_of(DOCS / "how-to.md") if language == "bash"]
OLD_CLASSES = ["太阳", "房子", "松树"]
NEW_CLASS = "小鱼"
QUICKLY = ["--max_steps", 3]


def follow(words, base="tiny"):
    """Run the one block that holds these words, and return its last result."""
    (block,) = [block for block in BLOCKS if words in block]
    for line in block.replace("PaddlePaddle/ernie_vil-2.0-base-zh", shlex.quote(str(base))).splitlines():
        _, name, *flags = shlex.split(line)
        if name == "train":
            flags += ["--model", "tiny"] if "--tune" in flags else ["--model", "tiny", *QUICKLY]
        result = command(name, *flags)
    return result


def copy_photos(folder, classes, pattern):
    for name in classes:
        Path(folder, name).mkdir(parents=True)
        for photo in (SAMPLE_DATA / name).glob(pattern):
            shutil.copy(photo, Path(folder, name))


def labels_in(result):
    return sorted(best["label"] for best in result["predictions"][0]["top"])


def test_a_class_is_added_without_the_earlier_photos_or_as_a_label():
    copy_photos("photos", OLD_CLASSES, "1*.png")
    command("convert", "photos")
    command("train", "--model", "tiny", "--tune", "text")
    shutil.rmtree("photos")
    shutil.rmtree("data")
    copy_photos("new_photos", [NEW_CLASS], "1*.png")
    shutil.copy(SAMPLE_DATA / NEW_CLASS / "01.png", "photo.jpg")

    assert follow("update ./new_photos")["added"] == [NEW_CLASS]
    assert labels_in(command("predict", "photo.jpg", "--model", "updated")) == sorted([*OLD_CLASSES, NEW_CLASS])
    assert labels_in(follow("--labels")) == sorted([*OLD_CLASSES, NEW_CLASS])


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_catalog_is_searched_and_filtered_over_http():
    copy_photos("images", [*OLD_CLASSES, NEW_CLASS], "1*.png")
    photos = sorted(Path("images").glob("*/*.png"))
    rows = [f"{photo.as_posix()},A-{row},{photo.parent.name}{photo.stem},{row + 8}" for row, photo in enumerate(photos)]
    write_text("catalog.csv", "\n".join(["image,sku,caption,price", *rows]))
    write_text("queries.txt", "太阳\n小鱼\n")
    follow("convert catalog.csv")
    follow("--gallery")
    follow("embed catalog.csv")
    with open("results.csv", encoding="utf-8-sig", newline="") as file:
        matches = list(csv.DictReader(file))
    assert {match["query"] for match in matches} == {"太阳", "小鱼"}
    assert all(match["sku"].startswith("A-") for match in matches)

    (request,) = [block for block in BLOCKS if "curl" in block]
    with serving(ServeOptions(index=Path("index"), port=0), Observer()) as server:
        words = shlex.split(request.replace("http://127.0.0.1:8000", server.url))
        answer = json.loads(subprocess.check_output([*words, "--noproxy", "*", "--fail"]))
    assert sorted(match["fields"]["sku"] for match in answer["results"]) == ["A-0", "A-1", "A-2"]


def test_few_photos_train_a_model_that_sorts_more(trained):
    copy_photos("photos", OLD_CLASSES, "0[1-5].png")
    copy_photos("unlabelled", OLD_CLASSES, "2[1-4].png")
    # This base model has met most of these photos, which count in no score.
    tried = follow("--data ./photos", base=trained[1])
    assert tried["samples"] + tried["seen_in_training"] == 15
    verdict = follow("--tune text")["verdict"]
    assert (verdict["method"], verdict["samples"]) == ("cross-validation", 15)
    follow("--sort-into")
    assert len(list(Path("sorted").glob("*/*.png"))) == 12
    for aside in ("_unsure", "_unknown"):
        shutil.rmtree(Path("sorted", aside), ignore_errors=True)
    assert follow("--data ./sorted")["samples"] == len(list(Path("sorted").glob("*/*.png")))
