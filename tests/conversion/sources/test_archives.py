import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from sources import follow, labels_by_id, problem_of, sample_source

from ernie_vil_ft import convert
from faults import full_disk
from support import (
    INPUTS,
    encoded,
    ids_by_split,
    make_classes,
    pairs_in,
    picture,
    put_picture,
    reasons,
    refused,
    warned,
)

PHOTOS = [encoded(picture(seed=seed)) for seed in range(4)]


def write_zip(entries, name="set.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)
    return name


def write_tar(path, members, mode="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return Path(path)


@pytest.mark.parametrize("case", ["roboflow", "hf-parquet", "webdataset", "coco-captions", "split-like-folders"])
def test_a_zip_gives_what_its_folder_gives(case):
    shutil.make_archive("set", "zip", INPUTS / "sources", case)
    from_folder = convert(INPUTS / "sources" / case, "from-folder")
    assert convert("set.zip")["splits"] == from_folder["splits"]
    assert pairs_in() == pairs_in("from-folder")
    assert {path.suffix for path in Path("data/arrow").iterdir()} == {".arrow", ".json", ".csv", ".lock"}


def test_names_from_chinese_windows():
    sample_source("zip-gbk")
    result = convert("pets.zip")
    assert labels_by_id() == {"小猫/0.jpg": "小猫", "小猫/1.jpg": "小猫", "小狗/2.jpg": "小狗", "小狗/3.jpg": "小狗"}
    assert warned(result, "not UTF-8", "小猫", "--encoding")


def test_names_that_were_unpacked_wrongly_are_refused():
    sample_source("zip-gbk")
    assert "convert the .zip file itself" in refused(convert, "by-python/pets")


def test_errors_name_the_zip_and_their_commands_lead_into_it():
    tables = {f"v{number}.csv": f"image,caption\n0.jpg,第{number}版\n" for number in (1, 2)}
    problem = problem_of(write_zip({"pics/0.jpg": PHOTOS[0], **tables}, "my set.zip"))
    assert problem.what.startswith("my set.zip holds several")
    assert not Path("data").exists()
    follow(problem, "v2.csv")
    assert pairs_in() == {"pics/0.jpg": ["第2版"]}


def test_skipped_rows_name_the_zip():
    archive = write_zip({"pics/0.jpg": PHOTOS[0], "pics/1.jpg": b"", "a.csv": "image,text\n0.jpg,甲\n1.jpg,乙"})
    result = convert(archive, image_dir="pics", max_skipped=0.5)
    assert reasons(result)["1.jpg"] == f"empty file (0 bytes) ({Path('set.zip/a.csv')}, line 3)"


@pytest.mark.parametrize("name", ["../out.jpg", "a/../../out.jpg", "..\\out.jpg", "C:\\out.jpg", "{here}/out.jpg"])
def test_no_entry_leaves_its_folder(name, tmp_path):
    archive = write_zip({"cat/0.jpg": PHOTOS[0], name.format(here=tmp_path): PHOTOS[1]})
    assert problem_of(archive).code == "zip-entry-leaves-folder"
    assert [path.name for path in tmp_path.rglob("*")] == ["set.zip"]


def test_a_link_in_a_zip_is_not_followed(tmp_path):
    link = zipfile.ZipInfo("cat")
    link.external_attr = 0o120777 << 16
    archive = write_zip({link: str(tmp_path), "cat/out.jpg": PHOTOS[0]})
    assert problem_of(archive).code == "unreadable-zip"
    assert not Path("out.jpg").exists()


def test_a_zip_that_swells_is_refused_before_it_is_unpacked():
    assert problem_of(write_zip({"cat/0.jpg": bytes(70 << 20)})).code == "zip-too-large"


def test_a_zip_that_was_cut_short_is_refused():
    path = Path(write_zip({"cat/0.jpg": PHOTOS[0]}))
    path.write_bytes(path.read_bytes()[:-30])
    assert problem_of(path).code == "unreadable-zip"


@pytest.mark.parametrize(("suffix", "mode"), [("tar", "w"), ("tar.gz", "w:gz")])
def test_shards_give_their_splits_labels_and_class_names(suffix, mode):
    members = {"0.jpg": PHOTOS[0], "0.cls": b"1", "1.jpg": PHOTOS[1], "1.cls": b"0\n"}
    write_tar(f"set/train/0.{suffix}", members, mode)
    write_tar(f"set/test/0.{suffix}", {"2.jpg": PHOTOS[2], "2.cls": b"0"}, mode)
    Path("set/classnames.txt").write_text("猫\n狗", encoding="utf-8")
    convert("set")
    assert ids_by_split() == {"train": {"0.jpg", "1.jpg"}, "test": {"2.jpg"}}
    assert pairs_in() == {"0.jpg": ["一张狗的照片"], "1.jpg": ["一张猫的照片"], "2.jpg": ["一张猫的照片"]}


def test_a_samples_caption_may_be_in_its_json_and_a_sample_that_lacks_a_part_is_named():
    members = {"0.jpg": PHOTOS[0], "0.json": json.dumps({"caption": "猫"}).encode(), "1.jpg": PHOTOS[1], "2.txt": b"x"}
    result = convert(write_tar("set.tar", members), max_skipped=0.7)
    assert pairs_in() == {"0.jpg": ["猫"]}
    assert reasons(result) == {
        "1.jpg": "the sample has no caption or label (set.tar)",
        "2": "the sample has 0 pictures, not 1 (set.tar)",
    }


@pytest.mark.parametrize("length", [100, 700, 1100, 2048, 2100])
def test_a_shard_that_was_cut_short_is_refused(length):
    path = Path("00000.tar")
    path.write_bytes((INPUTS / "sources/webdataset/00000.tar").read_bytes()[:length])
    assert problem_of(".").code == "damaged-tar"


def test_shards_are_read_beside_the_picture_of_a_readme():
    sample_source("webdataset")
    put_picture("assets/logo.png")
    assert convert(".")["kind"] == "webdataset"


def test_a_tar_of_class_folders_is_not_taken_for_a_shard():
    archive = write_tar("set/backup.tar", {"cat/0.jpg": PHOTOS[0]})
    assert "unpack it" in problem_of(archive).fix
    assert convert(make_classes(Path("set"), {"cat": 2, "dog": 2}))["kind"] == "classes"


@pytest.mark.parametrize("source", ["a.tar.gz", "a.zip"])
def test_a_compressed_tar_is_refused_before_it_is_written_out(source):
    member = tarfile.TarInfo("0.jpg")
    member.size = 80 << 20
    with tarfile.open("a.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("a.tar.gz")
    with full_disk(1 << 20):
        assert problem_of(source).code == "tar-too-large"
