import shutil
from pathlib import Path

from sources import problem_of

from ernie_vil_ft import convert
from support import INPUTS, convert_photo_by_photo, put_picture, run, snapshot, write_text


def test_it_gives_the_reading_and_the_counts_and_writes_nothing(images):
    planned = convert(images, dry_run=True, test_fraction=0.25)
    assert not Path("data").exists()
    assert (planned["dry_run"], planned["reading"]) == (True, "class folders")
    assert planned["examples"][0] == {"image_id": "blue/0.jpg", "label": "blue", "captions": ["一张blue的照片"]}
    # It opens no photo, so it cannot know which look alike.
    assert planned["splits"] == convert_photo_by_photo(images, test_fraction=0.25)["splits"]


def test_it_leaves_an_earlier_dataset_alone(images, data):
    before = snapshot(data)
    convert(images, dry_run=True, valid_fraction=0.5)
    assert snapshot(data) == before


def test_it_does_not_judge_the_content_of_files(images):
    (images / "red/0.jpg").write_bytes(b"junk")
    assert convert(images, dry_run=True)["skipped"] == []


def test_it_finds_missing_files():
    put_picture("set/a.jpg")
    table = write_text("set/a.csv", "image,text\na.jpg,甲\nb.jpg,乙")
    assert "b.jpg: not found" in problem_of(table, dry_run=True).detail


def test_it_reads_a_zip():
    shutil.copy(INPUTS / "sources/zip-gbk/pets.zip", ".")
    assert [entry["label"] for entry in convert("pets.zip", dry_run=True)["classes"]] == ["小狗", "小猫"]
    assert [path.name for path in Path().iterdir()] == ["pets.zip"]


def test_the_command_shows_pairs_and_sums_up_many_classes():
    photo = put_picture("photo.jpg")
    for number in range(2000):
        Path(f"set/species {number}").mkdir(parents=True)
        for name in ("a.jpg", "b.jpg"):
            shutil.copy(photo, Path(f"set/species {number}", name))
    printed = run("convert", "--dry-run", "set")
    assert len(printed.stdout + printed.stderr) < 4000
    for words in ("species 0/a.jpg", '"一张species 0的照片"', "1,990 more classes", "Nothing was written"):
        assert words in printed.stdout
