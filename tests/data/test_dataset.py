import shlex
from pathlib import Path

import pyarrow as pa
import pytest

from ernie_vil_ft import train
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data import dataset
from ernie_vil_ft.jobs.inspect import run_inspect
from support import edit_json, make_classes, open_split, posix_only, refused, run, upstream_rows, write_upstream

SHARD = "train-00000-of-00001.arrow"


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def in_manifest(change):
    return lambda shard: edit_json(shard.parent / "manifest.json", change)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "is missing"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-100]), "but the manifest says"),
        (flip_a_bit, "does not match its checksum"),
        (in_manifest(lambda m: m["splits"]["train"]["shards"][0].update(rows=5)), "27 rows, but the manifest says 5"),
        (in_manifest(lambda m: m["splits"]["train"].update(shards=[])), "has 0 rows"),
        (in_manifest(lambda m: m["splits"]["train"]["shards"][0].update(file="../x")), "not the name of a shard"),
        (in_manifest(lambda m: m.pop("classes")), "is damaged"),
        (in_manifest(lambda m: m.update(format_version=99)), "upgrade ernie-ft"),
        (lambda shard: (shard.parent / "manifest.json").write_text("{"), "cannot be read as JSON"),
        (lambda shard: (shard.parent / "manifest.json").unlink(), "but no manifest.json"),
    ],
)
def test_damage_is_found_by_inspect_and_before_training(data, damage, words):
    damage(data / SHARD)
    assert words in refused(run_inspect, data, Observer())
    assert words in refused(train, model="tiny", dry_run=True)


def test_large_shards_are_checksummed_after_the_quick_checks(data, monkeypatch):
    monkeypatch.setattr(dataset, "QUICK_CHECK_BYTES", 0)
    flip_a_bit(data / SHARD)
    assert train(model="tiny", dry_run=True)["planned_steps"]
    assert "checksum" in refused(train, model="tiny")


def test_pictures_are_mapped_not_loaded(data):
    before = pa.total_allocated_bytes()
    split = open_split("train")
    assert pa.total_allocated_bytes() - before < sum(len(sample.image_bytes()) for sample in split.samples) / 10


def test_upstream_rows_of_one_image_are_one_sample():
    (first, *_), (second, *_) = upstream_rows(2)
    write_upstream(
        Path("data/train.arrow"), [(first, "甲", "1"), (first, "乙", "1"), (second, "丙", "1"), (first, "丁", "2")]
    )
    split = open_split("train", "data")
    assert [sample.captions for sample in split.samples] == [("甲", "乙"), ("丙",), ("丁",)]
    assert split.true_captions == [set("甲乙丁"), set("丙"), set("甲乙丁")]
    assert split.classes == ()


def test_repeated_upstream_captions_are_classes():
    write_upstream(Path("data/arrow/val.arrow"), upstream_rows(9))
    assert run_inspect(Path("data"), Observer())["splits"] == {
        "valid": {"samples": 9, "classes": {"红色": 3, "绿色": 3, "蓝色": 3}}
    }


@pytest.mark.parametrize(
    ("last_row", "words"),
    [((b"\xff\xd8\xff", "红色", "cut.jpg"), '"cut.jpg" is unusable'), ((b"x", " ", "mute.jpg"), "mute.jpg")],
)
def test_bad_upstream_rows_are_named_before_training(last_row, words):
    write_upstream(Path("data/train.arrow"), [*upstream_rows(9), last_row])
    assert words in refused(train, model="tiny")
    assert not Path("output").exists()


@posix_only
@pytest.mark.parametrize("photos", ["images", "train data/images", "train data"])
def test_the_command_given_for_an_empty_upstream_file_mends_it(photos):
    make_classes(Path(photos), {"red": 5, "blue": 5})
    for name in ("train.arrow", "valid.arrow"):
        write_upstream(Path("train data/arrow", name), [])
    settings = {"model": "tiny", "dry_run": True, "data_root": "train data", "train_data": "train data/arrow"}
    message = refused(train, **settings)
    assert "train.arrow has 0 rows" in message and "valid.arrow has 0 rows" in message
    run(*shlex.split(message.split("Fix: ernie-ft ")[1].splitlines()[0]))
    assert train(**settings)["planned_steps"] > 0
    assert Path("train data/arrow/train.arrow").exists()
