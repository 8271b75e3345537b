"""A reading that makes no sense is refused, and each command in the fix gives the meaning that it stands beside."""

import shutil
from pathlib import Path

import pytest
from sources import follow, labels_by_id, problem_of, sample_source

from ernie_vil_ft import convert
from support import make_classes, pairs_in, put_picture, reasons, snapshot, warned, write_text


def classes(result):
    return [entry["label"] for entry in result["classes"]]


def counts(result):
    return {name: split["classes"] for name, split in result["splits"].items()}


def folders(*names, count=2):
    return make_classes(Path("set"), dict.fromkeys(names, count))


def table(labels, name="a.csv"):
    rows = [f'{put_picture(f"set/{number}.jpg").name},"{label}"' for number, label in enumerate(labels)]
    return write_text(Path("set", name), "\n".join(["image,label", *rows]))


def test_classes_in_file_names_are_offered():
    sample_source("class-in-name")
    result = follow(problem_of("."), "file names give the classes (cat, dog)")
    assert counts(result) == {"train": {"cat": 1, "dog": 1}, "valid": {"cat": 1, "dog": 1}}
    assert list(reasons(result)) == ["test1/0.jpg", "test1/1.jpg"]


def test_each_way_to_number_a_name():
    for name in ("red_fox_1", "red_fox_22", "3_猫", "猫 (4)"):
        put_picture(f"set/images/{name}.jpg")
    assert classes(follow(problem_of("set"), "file names")) == ["red_fox", "猫"]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_set/{}", "test_set/{}"),
        ("Training Data/{}", "Testing Data/{}"),
        ("训练图片/{}", "测试图片/{}"),
        ("cars_train/{}", "cars_test/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("data/train/{}", "data/test/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_split_folders_in_every_arrangement(train, test):
    sizes = {train.format("猫"): 3, train.format("狗"): 3, test.format("猫"): 1, test.format("狗"): 2}
    result = convert(make_classes(Path("set"), sizes), valid_fraction=0)
    assert counts(result) == {"train": {"狗": 3, "猫": 3}, "test": {"狗": 2, "猫": 1}}


@pytest.mark.parametrize(
    "names",
    [("train station", "bus"), ("train", "bus", "car"), ("mask", "no_mask"), ("orange", "juice", "orange juice")],
)
def test_classes_that_only_resemble_something_else_are_kept(names):
    assert classes(convert(folders(*names))) == sorted(names)


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (("train", "test", "extra"), "classes-are-not-classes"),
        (("cars_train", "cars_test"), "classes-are-not-classes"),
        (("images", "masks"), "classes-are-not-classes"),
        (("train_images", "test_images"), "no-class-folders"),
        (("a.jpg", "b.jpg"), "labels-are-files"),
        (("一只猫在睡觉。", "小狗在追球。"), "classes-are-sentences"),
        (("cat", "dog", "cat,dog"), "multi-label"),
    ],
)
def test_folders_that_are_no_classes_are_refused_until_kind_says_so(names, code):
    assert problem_of(folders(*names)).code == code
    assert classes(convert("set", kind="classes")) == sorted(names)


def test_the_same_subfolders_under_every_class_could_mean_two_things():
    problem = problem_of(folders("shop1/猫", "shop1/狗", "shop2/猫", "shop2/狗"), "out", valid_fraction=0)
    assert counts(follow(problem, "innermost")) == {"train": {"狗": 4, "猫": 4}}
    assert counts(follow(problem, "outer")) == {"train": {"shop1": 4, "shop2": 4}}
    assert not Path("data").exists()


def test_a_dataset_beside_the_pictures_of_its_readme_is_not_one_class():
    problem = problem_of(folders("data/train/猫", "data/train/狗", "data/test/猫", "assets"))
    one_each = {"狗": 1, "猫": 1}
    assert counts(follow(problem, "the dataset")) == {"train": one_each, "valid": one_each, "test": {"猫": 2}}


def test_a_wrapper_inside_the_splits_is_passed():
    problem = problem_of(folders("train/images/猫", "train/images/狗", "val/images/猫"))
    assert counts(follow(problem)) == {"train": {"狗": 2, "猫": 2}, "valid": {"猫": 2}}


def test_photos_that_predict_could_not_sort_are_no_class():
    result = convert(folders("猫", "狗", "_unsure", "_unknown"))
    assert classes(result) == ["狗", "猫"] and warned(result, "Left out 4 images", "_unknown/0.jpg")


def test_a_class_for_each_picture_could_be_captions():
    problem = problem_of(table(["红鞋", "蓝鞋", "白帽", "黑帽"]))
    assert problem.code == "a-class-for-each-picture"
    assert len(classes(follow(problem, "really are the classes"))) == 4
    assert classes(follow(problem, "holds captions")) == [] and pairs_in()["0.jpg"] == ["红鞋"]


def test_a_list_with_a_class_for_each_picture_could_be_captions():
    lines = [f"{put_picture(f'set/{number}.jpg').name} {text}" for number, text in enumerate("甲乙丙丁")]
    follow(problem_of(write_text("set/a.txt", "\n".join(lines))), "captions")
    assert pairs_in()["3.jpg"] == ["丁"]


def test_detection_lists_are_refused():
    sample_source("detection-list")
    assert "these are detection or segmentation annotations" in problem_of(".").what


@pytest.mark.parametrize(
    "name", ["comma.csv", "dunhao.csv", "list.jsonl", "pandas-list.csv", "pipe.csv", "semicolon.csv", "space.csv"]
)
def test_several_labels_are_tags_or_left_out_and_never_become_a_class(name):
    sample_source("multi-label")
    as_tags = follow(problem_of(name), "several tags") if name == "space.csv" else convert(name)
    assert (as_tags["task"], classes(as_tags)) == ("tags", ["cat", "dog"])
    result = convert(name, max_skipped=0.5)
    assert classes(result) == ["cat", "dog"] and warned(result, "several labels", "a2.jpg")


@pytest.mark.parametrize(
    "labels",
    [
        ["cat"] * 30 + ["dog"] * 30 + ["cat, dog"],
        ["apple, red", "apple, green", "pear, red", "pear, green"] * 2,
        ["cat", "dog", "cat/dog"] * 2,
    ],
)
def test_labels_that_may_or_may_not_be_joined_are_refused(labels):
    assert problem_of(table(labels)).code == "multi-label"


@pytest.mark.parametrize(
    ("labels", "tags"),
    [
        (["cat", "cat", "cat;bird", "cat;bird"], ["bird", "cat"]),
        (["cat|dog", "dog|bird", "cat|bird"] * 2, ["bird", "cat", "dog"]),
        (["16 0", "16 0", "7 1 2", "7 1 2"], ["0", "1", "16", "2", "7"]),
    ],
)
def test_other_ways_to_join_labels(labels, tags):
    assert classes(convert(table(labels))) == tags


def test_one_picture_with_a_second_row_is_refused():
    source = table(["cat", "dog", "cat"])
    write_text(source, source.read_text() + "\n2.jpg,dog")
    assert "2.jpg: several labels (cat, dog)" in problem_of(source).detail


@pytest.mark.parametrize(
    "names",
    [["sunglasses, shades", "hat"], ["hot dog", "dog"]],
)
def test_a_name_may_hold_a_separator(names):
    assert classes(convert(table(names * 2))) == sorted(names)


def test_a_name_made_of_other_classes_can_be_confirmed():
    names = ["juice", "orange", "orange juice"]
    assert classes(follow(problem_of(table(names * 2)), "name of one class")) == names


@pytest.fixture
def pets():
    for name in ("a/x1", "a/x2", "b/x3", "b/x4"):
        put_picture(f"set/{name}.jpg")
    return Path("set")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "货号,品种\nx1.jpg,猫\nx2.jpg,狗\nx3.jpg,猫\nx4.jpg,狗", '"品种" holds classes'),
        ("a.csv", "id,kind\nx1,猫\nx2,狗\nx3,猫\nx4,狗", '"kind" holds classes'),
        ("docs/a.csv", "image,label\nx1,猫\nx2,狗\nx3,猫\nx4,狗", "To read docs/a.csv"),
        ("notes.txt", "a/x1.jpg 猫\na/x2.jpg 狗\nb/x3.jpg 猫\nb/x4.jpg 狗", "To read notes.txt"),
    ],
)
def test_annotations_that_would_go_unused_are_refused_with_a_command_for_each_meaning(pets, name, text, words):
    write_text(pets / name, text)
    problem = problem_of(pets)
    assert problem.code == "annotations-not-understood"
    assert classes(follow(problem, "folders are the classes")) == ["a", "b"]
    follow(problem, words)
    assert labels_by_id() == {"a/x1.jpg": "猫", "a/x2.jpg": "狗", "b/x3.jpg": "猫", "b/x4.jpg": "狗"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"x1.jpg": "猫", "x2.jpg": "狗"}'),
        ("a.json", '[{"image": "x1.jpg", "label": "猫"}, {"image": "x2.jpg", "label": "狗"},]'),
        ("a.xml", '<image name="a/x1.jpg"><tag label="猫"/></image>\n<image name="a/x2.jpg"><tag label="狗"/></image>'),
        ("a.csv", "x1.jpg,猫\nx2.jpg,狗"),
    ],
)
def test_annotations_in_no_known_form_are_not_passed_over(pets, name, text):
    write_text(pets / name, text)
    assert f"could not be read as classes or captions: {name}" in problem_of(pets).what


def test_a_table_of_bare_numbers_is_not_passed_over():
    for number in range(4):
        put_picture(f"set/train/{number}.jpg")
    write_text("set/train.csv", "id,animal\n0,猫\n1,狗\n2,猫\n3,狗")
    assert classes(follow(problem_of("set"), '"animal" holds classes')) == ["狗", "猫"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("files.txt", "a/x1.jpg\na/x2.jpg\nb/x3.jpg\nb/x4.jpg"),
        ("index.csv", "pic,folder\na/x1.jpg,a\na/x2.jpg,a\nb/x3.jpg,b\nb/x4.jpg,b"),
        ("md5sums.txt", "0f a/x1.jpg\n1e a/x2.jpg"),
        ("names.csv", "id,label\na,猫\nb,狗"),
    ],
)
def test_files_that_add_nothing_to_the_folders_are_ignored(pets, name, text):
    write_text(pets / name, text)
    assert classes(convert(pets)) == ["a", "b"]


def test_a_json_caption_beside_each_picture_is_not_passed_over(pets):
    for path in list(pets.glob("*/*.jpg")):
        write_text(path.with_suffix(".json"), '{"caption": "一只猫"}')
    assert problem_of(pets).code == "annotations-not-understood"


def test_boxes_beside_each_picture_leave_the_folders_as_the_classes(pets):
    for path in list(pets.glob("*/*.jpg")):
        write_text(path.with_suffix(".json"), '{"shapes": [{"label": "猫", "points": [[0, 0], [4, 4]]}]}')
    assert classes(convert(pets)) == ["a", "b"]


def test_captions_that_are_numbers_are_refused(pets):
    for path in list(pets.glob("*/*.jpg")):
        write_text(path.with_suffix(".caption"), "3")
    problem = problem_of(pets)
    assert problem.code == "captions-are-numbers"
    assert follow(problem)["classes"] == []


def test_split_folders_beside_a_folder_to_predict_are_not_classes():
    assert problem_of(folders("seg_train/猫", "seg_test/猫", "seg_pred")).code == "splits-beside-other-folders"


def test_a_folder_of_images_beside_a_folder_of_texts_is_not_a_class():
    write_text(folders("images") / "captions/0.txt", "一只猫")
    assert problem_of("set").code == "classes-are-not-classes"


def test_ids_that_fit_both_train_and_test_need_the_tables_name_or_the_flag():
    write_text(folders("train", "test") / "labels.csv", "id,label\n0,猫\n1,狗")
    assert "--image-dir" in problem_of("set").detail
    Path("set/labels.csv").rename("set/trainLabels.csv")
    convert("set")
    assert labels_by_id() == {"train/0.jpg": "猫", "train/1.jpg": "狗"}


def test_a_column_that_is_mostly_splits_is_not_passed_over(pets):
    rows = ["image,label,phase", "x1,猫,train", "x2,狗,train", "x3,猫,test", "x4,狗,holdout"]
    assert 'the split "holdout"' in problem_of(write_text(pets / "a.csv", "\n".join(rows))).detail


def test_an_export_that_left_an_empty_file_is_warned_of(pets):
    write_text(pets / "labels.csv", "")
    assert warned(convert(pets), "empty", "labels.csv")


def test_annotations_beside_those_that_were_read_are_named(pets):
    write_text(pets / "train_list.txt", "a/x1.jpg 猫\na/x2.jpg 狗")
    write_text(pets / "train_extra_list.txt", "b/x3.jpg 猫\nb/x4.jpg 狗")
    assert warned(convert(pets), "were not read: train_extra_list.txt")


def test_versions_of_a_table_are_not_merged(pets):
    for version in (1, 2):
        write_text(pets / f"v{version}.json", f'[{{"image": "a/x1.jpg", "text": "第{version}版"}}]')
    follow(problem_of(pets), "v2.json")
    assert pairs_in() == {"a/x1.jpg": ["第2版"]}


def names_by_label(result):
    return {entry["label"]: entry["name"] for entry in result["classes"]}


def test_labels_that_count_from_1_get_their_own_names():
    sample_source("list-from-1")
    assert names_by_label(convert(".")) == {"1": "猫", "2": "狗"}


def test_a_background_class_has_the_number_0():
    sample_source("list-from-1")
    write_text("labels.txt", "__background__\n猫\n狗")
    assert names_by_label(convert(".")) == {"1": "猫", "2": "狗"}


@pytest.mark.parametrize("names", ["猫\n狗\n鸟", "猫", "0 猫\n1 狗"])
def test_labels_that_do_not_line_up_with_their_names_are_refused(names):
    sample_source("list-from-1")
    write_text("labels.txt", names)
    problem = problem_of(".")
    assert problem.code == "labels-do-not-fit-names"
    assert classes(follow(problem)) == ["1", "2"]


def test_class_names_that_are_off_by_one_are_refused():
    names = write_text("names.csv", "0,猫\n1,狗\n2,鸟")
    assert problem_of(folders("1", "2", "3"), class_names=names).code == "class-names-off-by-one"


def test_an_output_folder_that_is_a_class_is_refused(images):
    before = snapshot(images)
    assert problem_of(images, images / "red").code == "output-is-part-of-source"
    assert snapshot(images) == before and len(list((images / "red").iterdir())) == 12


def test_a_class_of_two_pictures_with_many_copies_holds_one_out_whole():
    source = folders("red", "blue", count=10)
    for original in ("red/0", "red/1"):
        for number in range(10):
            shutil.copy(source / f"{original}.jpg", source / f"{original}-{number}.jpg")
    for number in range(2, 10):
        (source / f"red/{number}.jpg").unlink()
    assert counts(convert(source))["valid"]["red"] == 11
