"""The layouts in which datasets are published. The small cases are under tests/inputs/sources."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sources import codes, follow, labels_by_id, problem_of, sample_source

from ernie_vil_ft import convert
from support import (
    INPUTS,
    ids_by_split,
    open_split,
    pairs_in,
    put_picture,
    reasons,
    warned,
    write_json_lines,
    write_text,
)

CAPTIONS = ["一只橘猫在睡觉", "沙发上的猫", "小狗在追球", "草地上的小狗"]
PETS = ["cat", "cat", "dog", "dog"]


def captions():
    return [texts for _, texts in sorted(pairs_in().items())]


def labels():
    return [label for _, label in sorted(labels_by_id().items())]


def write_json(path, content):
    return write_text(path, json.dumps(content, ensure_ascii=False))


@pytest.mark.parametrize(
    ("case", "source", "image_dir"),
    [
        ("kaggle-id-folders", ".", None),
        ("ids-without-suffix", "train.csv", "train"),
        ("ids-without-suffix", ".", None),
        ("label-studio", "min.json", "upload"),
        ("label-studio", "full.json", "upload"),
        ("label-studio", "full.json", None),
        ("one-hot", "train.csv", None),
        ("one-hot", ".", None),
    ],
)
def test_labels_are_read(case, source, image_dir):
    sample_source(case)
    convert(source, image_dir=image_dir)
    assert labels() == PETS


@pytest.mark.parametrize(
    ("case", "source", "image_dir"),
    [
        ("coco-captions", "annotations/captions_train2017.json", "train2017"),
        ("karpathy", "dataset_coco.json", "val2014"),
        ("karpathy", ".", None),
        ("llava", "chat.json", None),
        ("llava", ".", None),
        ("webdataset", ".", None),
        ("webdataset", "00000.tar", None),
    ],
)
def test_captions_are_read(case, source, image_dir):
    sample_source(case)
    assert convert(source, image_dir=image_dir)["skipped"] == []
    assert captions() == [[caption] for caption in CAPTIONS]


@pytest.mark.parametrize(
    ("case", "source", "expected"),
    [
        ("hf-imagefolder-data", ".", {"train": "0 1 2 3", "test": "4 5 6 7"}),
        ("hf-parquet", ".", {"train": "0 1 2 3 4 5 6 7", "test": "8 9 10 11"}),
        ("data-set-column", "a.csv", {"train": "a0 a2", "test": "a1 a3"}),
        ("karpathy", "dataset_coco.json", {"train": "k0 k1", "valid": "k2", "test": "k3"}),
        ("roboflow", ".", {"train": "train0 train1", "valid": "valid0 valid1"}),
        ("coco-captions", ".", {"train": "1 2 3 4", "valid": "5 6 7 8"}),
    ],
)
def test_published_splits_are_kept(case, source, expected):
    sample_source(case)
    convert(source, valid_fraction=0)
    stems = {split: {Path(name).stem.lstrip("0") or "0" for name in ids} for split, ids in ids_by_split().items()}
    assert stems == {split: set(names.split()) for split, names in expected.items()}


def test_kaggles_unlabelled_photos_are_accounted_for_and_its_sample_submission_is_not_read():
    sample_source("kaggle-id-folders")
    write_text("sample_submission.csv", "id,label\nt0.jpg,cat\nt1.jpg,cat\n")
    write_text("test.csv", "id\nt0.jpg\nt1.jpg\n")
    assert reasons(convert(".")) == dict.fromkeys(
        ["test_images/t0.jpg", "test_images/t1.jpg"], "no annotation lists it"
    )


def test_an_id_of_the_train_table_never_takes_a_test_photo():
    for name in ("train/1", "train/2", "train/3", "test/1", "test/4"):
        put_picture(f"set/{name}.jpg")
    write_text("set/train.csv", "id,breed\n1,cat\n2,dog\n3,dog\n4,cat\n")
    result = convert("set", max_skipped=0.3)
    assert labels_by_id() == {"train/1.jpg": "cat", "train/2.jpg": "dog", "train/3.jpg": "dog"}
    assert reasons(result)["4"].startswith("not found")


def test_one_missing_file_is_not_replaced_by_a_namesake():
    for name in ("1.jpg", "2.jpg", "3.jpg", "thumbnails/4.jpg"):
        put_picture(Path("set", name))
    table = write_text("set/a.csv", "image,label\n1.jpg,cat\n2.jpg,dog\n3.jpg,dog\n4.jpg,cat\n")
    assert reasons(convert(table, max_skipped=0.3))["4.jpg"].startswith("not found")


@pytest.mark.parametrize("prefix", ["/home/li/data/", "D:\\数据\\photos\\", "../../old/", "file:///mnt/a%20b/"])
def test_a_path_from_another_machine_is_found_by_its_longest_unique_ending(prefix):
    for name in ("cat/1.jpg", "dog/1.jpg", "dog/2.jpg"):
        put_picture(Path("set/pics", name))
    rows = [{"image": prefix + name, "label": name[:3]} for name in ("cat/1.jpg", "dog/1.jpg", "cat/2.jpg")]
    result = convert(write_json_lines("set/a.jsonl", rows), max_skipped=0.5)
    assert labels_by_id() == {"pics/cat/1.jpg": "cat", "pics/dog/1.jpg": "dog"}
    assert [entry["reason"][:9] for entry in result["skipped"]] == ["not found"]


def test_two_foreign_paths_may_not_share_a_file():
    put_picture("set/1.jpg")
    table = write_text("set/a.csv", "image,label\n/old/cat/1.jpg,cat\n/old/dog/1.jpg,dog\n")
    assert problem_of(table).code == "paths-share-a-file"


def test_a_name_that_fits_several_files_is_not_guessed():
    for name in ("small/1.jpg", "large/1.jpg"):
        put_picture(Path("set", name))
    problem = problem_of(write_text("set/a.csv", "image,label\n1.jpg,cat\n"))
    assert "fits several files: large/1.jpg, small/1.jpg" in problem.detail and "--image-dir" in problem.detail


@pytest.mark.parametrize(("source", "image_dir"), [("Flickr8k.token.txt", "Flicker8k_Dataset"), (".", None)])
def test_numbered_captions(source, image_dir):
    sample_source("flickr-token")
    convert(source, image_dir=image_dir)
    assert captions() == [[caption + "0", caption + "1"] for caption in CAPTIONS]


@pytest.mark.parametrize("line", ["1.jpg#0\t猫", "1.jpg#zhc#0 猫", "1#0\t猫", "1#zhb#0 猫", '"1.jpg#0"\t"猫"'])
def test_each_spelling_of_a_numbered_caption(line):
    put_picture("set/images/1.jpg")
    convert(write_text("set/captions.token", line))
    assert pairs_in() == {"images/1.jpg": ["猫"]}


def test_a_list_of_sentences_holds_captions():
    sample_source("tab-captions")
    convert(".")
    assert captions() == [[CAPTIONS[0], "闭着眼睛的猫"], *([caption] for caption in CAPTIONS[1:])]


def test_coco_classes_are_read_and_an_image_with_none_is_left_out():
    images = [{"id": number, "file_name": put_picture(f"set/{number}.jpg").name} for number in range(3)]
    document = {
        "images": images,
        "annotations": [{"image_id": 0, "category_id": 7}, {"image_id": 1, "category_id": 3}],
        "categories": [{"id": 3, "name": "狗"}, {"id": 7, "name": "猫"}],
    }
    result = convert(write_json("set/a.json", document))
    assert labels() == ["猫", "狗"]
    assert "no annotation" in reasons(result)["2.jpg"]


def test_coco_with_an_object_on_each_line():
    put_picture("set/1.jpg")
    images = ",\n".join(json.dumps({"id": 1, "file_name": "1.jpg"}) for _ in range(3))
    texts = ",\n".join(json.dumps({"image_id": 1, "caption": text}) for text in CAPTIONS)
    convert(write_text("set/a.json", f'{{"images": [\n{images}\n], "annotations": [\n{texts}\n]}}'))
    assert captions() == [CAPTIONS]


@pytest.mark.parametrize(
    "document",
    [
        {"images": [{"id": 1, "file_name": "1.jpg"}], "annotations": [{"image_id": 1, "bbox": [0, 0, 4, 4]}]},
        [{"data": {"image": "1.jpg"}, "annotations": [{"result": [{"value": {"x": 1, "rectanglelabels": ["猫"]}}]}]}],
        [{"image": "1.jpg", "label": [{"x": 1, "rectanglelabels": ["猫"]}], "annotator": 1, "annotation_id": 1}],
    ],
)
def test_boxes_are_refused(document):
    put_picture("set/1.jpg")
    assert problem_of(write_json("set/a.json", document)).code == "detection-annotations"


def test_dialogues_may_mix_images_videos_and_bare_text():
    put_picture("set/images/a.jpg")
    Path("set/clips").mkdir()
    shutil.copy(INPUTS / "videos/control.mp4", "set/clips/b.mp4")

    def turns(*answers):
        return [{"from": "gpt", "value": text} for text in answers]

    question = {"from": "human", "value": "<image>\n这是什么？"}
    rows = [
        {"image": "a.jpg", "conversations": [question, *turns("照片", "再说一次")]},
        {"video": "b.mp4", "conversations": [question, *turns("视频")]},
        {"conversations": [question, *turns("你好")]},
    ]
    result = convert(write_json("set/chat.json", rows), valid_fraction=0)
    assert pairs_in() == {"images/a.jpg": ["照片"], "clips/b.mp4": ["视频"]}
    assert [sample.frame_count for sample in open_split("train").samples] == [1, 8]
    assert list(reasons(result).values()) == ["the dialogue has no image or video"]


@pytest.mark.parametrize("media", [{"video_id": "v_1"}, {"video": "v_1.mp4"}])
def test_videochatgpt_rows(media):
    Path("set/videos").mkdir(parents=True)
    shutil.copy(INPUTS / "videos/control.mp4", "set/videos/v_1.mp4")
    convert(write_json("set/qa.json", [{"q": "发生了什么？", "a": answer, **media} for answer in ("数数", "变色")]))
    assert pairs_in() == {"videos/v_1.mp4": ["数数", "变色"]}
    assert open_split("train").samples[0].frame_count == 8


def test_messages_with_typed_content():
    put_picture("set/a.jpg")
    messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": [{"type": "text", "text": "猫"}]}]
    convert(write_json("set/chat.json", [{"images": ["a.jpg"], "messages": messages}]))
    assert pairs_in() == {"a.jpg": ["猫"]}


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-%E7%8C%AB.jpg",
        "http://localhost:8080/data/upload/3/0a1b2c3d-猫.jpg",
        "/data/local-files/?d=old/pics/%E7%8C%AB.jpg",
    ],
)
def test_label_studios_addresses_find_the_original_files(address):
    put_picture("set/pics/猫.jpg")
    convert(write_text("set/export.csv", f"annotation_id,annotator,choice,id,image\n1,1,cat,1,{address}\n"))
    assert labels_by_id() == {"pics/猫.jpg": "cat"}


def test_label_studio_tasks_that_were_skipped_or_not_done_are_left_out():
    def task(name, *annotations):
        return {"data": {"image": put_picture(Path("set", name)).name}, "annotations": list(annotations)}

    done = {"result": [{"value": {"text": ["一只猫"]}}]}
    tasks = [task("a.jpg", done), task("b.jpg"), task("c.jpg", {**done, "was_cancelled": True})]
    result = convert(write_json("set/export.json", tasks))
    assert pairs_in() == {"a.jpg": ["一只猫"]}
    assert list(reasons(result)) == ["b.jpg", "c.jpg"] and "rows-without-pair" in codes(result)


def test_a_one_hot_row_with_two_ones_is_no_class():
    sample_source("one-hot")
    table = write_text("train.csv", "image_id,cat,dog\na0,1,0\na1,0,1\na2,1.0,1.0\n")
    problem = problem_of(table, task="classes")
    assert problem.code == "multi-label" and "a2.jpg: several labels (cat, dog)" in problem.detail


def test_a_bad_cell_of_a_one_hot_table_costs_its_row():
    sample_source("one-hot")
    table = write_text("train.csv", "image_id,cat,dog\na0,1.00E+00,\na1,TRUE,0\na2,0,?\na3,0,1\n")
    assert reasons(convert(table, max_skipped=0.3)) == {"train.csv, line 4": '"dog" holds ?, not 0 or 1'}
    assert labels() == ["cat", "cat", "dog"]


def test_parquet_shards_need_no_split_and_may_repeat_a_name():
    Path("set").mkdir()
    for number, label in enumerate(["cat", "dog"]):
        image = {"bytes": put_picture(f"{label}.jpg").read_bytes(), "path": "0.jpg"}
        pq.write_table(pa.table({"image": [image], "label": [label]}), f"set/part-{number:05d}.parquet")
    convert("set")
    assert labels_by_id() == {"0.jpg": "cat", "0.jpg (2)": "dog"}


def test_a_parquet_shard_that_was_not_downloaded_is_refused():
    sample_source("hf-parquet")
    write_text("data/train-00001-of-00002.parquet", "version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in problem_of(".").fix


def test_the_configurations_of_a_repository_are_not_merged():
    for name in ("en", "zh"):
        shutil.copytree(INPUTS / "sources/hf-parquet/data", Path("set", name))
    assert follow(problem_of("set"), "To read zh")["splits"]["test"]["samples"] == 4


def test_merged_cells_label_every_row_that_they_span():
    sample_source("xlsx-merged")
    convert("a.xlsx")
    assert labels() == ["猫"] * 3 + ["狗"] * 3


def test_a_spreadsheet_error_is_no_caption():
    sample_source("xlsx-na")
    result = convert("a.xlsx")
    assert sorted(pairs_in()) == ["a0.jpg", "a1.jpg", "a2.jpg"]
    assert "#N/A" in reasons(result)["a3.jpg"] and warned(result, "a3.jpg", "#N/A")


def test_a_json_fault_shows_the_character_that_was_found():
    sample_source("full-width-colon")
    assert "line 2: not valid JSON (Expecting ':' delimiter: found \"：\", U+FF1A" in problem_of(".").detail
