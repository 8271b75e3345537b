"""Every way to write tags gives the same records."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sources import codes, follow, problem_of, records_of
from tagged import draw_tagged, make_tagged, tags_of

from ernie_vil_ft import convert
from ernie_vil_ft.conversion.stratify import hold_out
from ernie_vil_ft.core.prompts import tags_as_cell, tags_in_cell
from ernie_vil_ft.data.dataset import find_dataset
from support import command, write_json_lines, write_text

pytestmark = pytest.mark.any_stack

NAMES = ["cat", "dog", "red hat"]
TAGS = [("cat",), ("cat", "dog"), ("dog", "red hat"), (), ("cat", "red hat"), ("dog",)]


@pytest.fixture(autouse=True)
def pictures(in_empty_folder):
    for number in range(len(TAGS)):
        draw_tagged(Path(f"set/{number}.png"), [], number)


def bits(tags):
    return [int(name in tags) for name in NAMES]


def table(header, cells_of, tags=TAGS):
    rows = [f"{number}.png,{cells_of(own)}" for number, own in enumerate(tags)]
    return write_text("set/a.csv", "\n".join([f"image,{header}", *rows]))


def tags_in(source, **settings):
    return [record.tags for record in sorted(records_of(source, **settings))]


def stored_tags(folder="data/arrow"):
    dataset = find_dataset(Path(folder), "--data")
    return {sample.image_id: sample.tags for name in dataset.split_names for sample in dataset.open(name).samples}


@pytest.mark.parametrize("separator", [";", " ; ", "|", "、", "；", ",", ", ", "，"])
def test_joined_cells(separator):
    assert tags_in(table("labels", lambda tags: f'"{separator.join(tags)}"')) == TAGS


def test_lists():
    rows = [{"image": f"{number}.png", "tags": tags} for number, tags in enumerate(TAGS)]
    assert tags_in(write_json_lines("set/a.jsonl", rows)) == TAGS
    assert tags_in(table("labels", lambda tags: f'"{list(tags)}"')) == TAGS


def test_a_list_keeps_its_names_whole():
    rows = [{"image": f"{number}.png", "labels": ["a, b", "a", "b;c"][: number + 1]} for number in range(3)]
    assert tags_in(write_json_lines("set/a.jsonl", rows))[2] == ("a", "a, b", "b;c")


def test_an_n_hot_table():
    assert tags_in(table(",".join(NAMES), lambda tags: ",".join(map(str, bits(tags))))) == TAGS


@pytest.mark.parametrize(
    "written", [list, str, lambda row: str(np.array(row, float)), lambda row: list(map(bool, row))]
)
def test_n_hot_cells(written):
    rows = [{"image": f"{number}.png", "labels": written(bits(tags))} for number, tags in enumerate(TAGS)]
    positions = [tuple(str(NAMES.index(tag)) for tag in tags) for tags in TAGS]
    assert tags_in(write_json_lines("set/a.jsonl", rows)) == positions


def test_an_n_hot_list_takes_its_names_from_the_file_beside_it():
    lines = [f"{number}.png\t{','.join(map(str, bits(tags)))}" for number, tags in enumerate(TAGS)]
    write_text("set/train_list.txt", "\n".join(lines))
    write_text("set/label_list.txt", "\n".join(NAMES))
    names = {entry["label"]: entry["name"] for entry in convert("set")["classes"]}
    assert [tuple(map(names.get, tags)) for _, tags in sorted(stored_tags().items())] == TAGS


def test_a_row_for_each_label():
    rows = [f"{number}.png,{tag}" for number, tags in enumerate(TAGS) for tag in tags or [""]]
    assert tags_in(write_text("set/a.csv", "\n".join(["image,label", *rows]))) == TAGS


def test_several_label_columns():
    def two_cells(tags):
        return ",".join([*tags, "", ""][:2])

    assert tags_in(table("标签1,标签2", two_cells)) == TAGS
    result = command("convert", table("pet,more", two_cells), "--label-column", "pet", "--label-column", "more")
    assert result["task"] == "tags" and [tags for _, tags in sorted(stored_tags().items())] == TAGS


def test_columns_of_marks_and_numbers_keep_their_names():
    source = write_text("set/a.csv", "image,torn,size\n0.png,是,2\n1.png,否,3\n2.png,,")
    assert tags_in(source, label_column=("torn", "size")) == [("size 2", "torn"), ("size 3",), ()]


def label_studio_task(number, *opinions):
    results = [[{"value": {"choices": list(tags)}}] if tags else [] for tags in opinions]
    return {"data": {"image": f"{number}.png"}, "annotations": [{"result": result} for result in results]}


def test_label_studio_choices_tell_no_tag_from_no_annotation():
    draw_tagged(Path("set/9.png"), [], 9)
    tasks = [*(label_studio_task(number, tags) for number, tags in enumerate(TAGS)), label_studio_task(9)]
    assert tags_in(write_text("set/a.json", json.dumps(tasks))) == TAGS


def test_annotators_who_disagree_give_no_tags():
    tasks = [label_studio_task(number, ["cat"], ["dog"]) for number in range(3)]
    tasks += [label_studio_task(number, [name]) for number, name in enumerate(["cat", "dog", "cat"], 3)]
    assert "annotators chose different" in problem_of(write_text("set/a.json", json.dumps(tasks))).detail


def test_labelme_flags():
    for number, tags in enumerate(TAGS):
        write_text(f"set/{number}.json", json.dumps({"flags": {name: name in tags for name in NAMES}}))
    assert tags_in("set") == TAGS


def test_spellings_of_a_tag_are_one_tag():
    source = table("labels", str, ["cat;dog", "CAT;bird", "cat;Cat"])
    assert tags_in(source) == [("cat", "dog"), ("bird", "cat"), ("cat",)]


@pytest.mark.parametrize(
    "labels",
    [
        ["酸奶,包装,Arla", "酸奶,包装,Valio", "牛奶,包装,Arla"],
        ["水果/红色", "水果", "红色"],
        ["crane", "crane, bird", "hat"],
    ],
)
def test_what_may_be_one_name_is_refused_with_both_commands(labels):
    problem = problem_of(table("labels", '"{}"'.format, labels * 2))
    as_classes = follow(problem, "name of one class")
    assert as_classes["task"] == "classes" and {entry["label"] for entry in as_classes["classes"]} == set(labels)
    assert (
        follow(problem, "several tags")["task"] == "tags" and len(stored_tags()["0.png"] + stored_tags()["1.png"]) > 2
    )


def test_words_are_tags_only_on_request_and_where_they_move():
    words = ["clear primary", "road clear primary", "haze"]
    assert tags_in(table("labels", str, words), task="tags")[1] == ("clear", "primary", "road")
    names = ["Sports Shoes", "Casual Shoes", "Shoes"]
    assert tags_in(table("labels", str, names), task="tags") == [(name,) for name in names]


def test_labels_can_be_captions():
    records = records_of(table("labels", '"{}"'.format, ["红色,苹果", "绿色,苹果"]), task="captions")
    assert [(record.labels, record.captions) for record in records] == [((), ("红色,苹果",)), ((), ("绿色,苹果",))]


def test_tags_need_labels():
    assert problem_of(table("caption", str, ["一只猫", "一只狗"]), task="tags").code == "task-without-labels"


def test_a_test_split_with_no_tag_at_all_is_unannotated():
    rows = ["a;b,train", "b;c,train", ",train", ",test", ",test"]
    assert tags_in(table("labels,split", str, rows)) == [("a", "b"), ("b", "c"), ()]


def test_copies_in_several_folders_are_one_picture_with_those_tags():
    for number, tags in enumerate(TAGS):
        for tag in tags:
            Path("folders", tag).mkdir(parents=True, exist_ok=True)
            shutil.copy(f"set/{number}.png", Path("folders", tag))
    assert "copies-may-be-tags" in codes(convert("folders", "as-classes"))
    convert("folders", task="tags")
    assert sorted(stored_tags().values()) == sorted(filter(None, TAGS))


def test_corrections_replace_a_pictures_tags_and_are_kept():
    source = make_tagged(Path("colours"), 16)
    corrections = write_text(
        "fix.csv", "image_id,action,label\n1.png,relabel,绿; 蓝\n2.png,relabel,\n3.png,relabel,绿;红"
    )
    assert convert(source, corrections=corrections)["corrected"] == {"relabelled": 2, "dropped": 0}
    convert(source)
    stored = stored_tags()
    assert (set(stored["1.png"]), stored["2.png"], set(stored["7.png"])) == ({"绿", "蓝"}, (), set(tags_of(7)))
    wrong = write_text("fix.csv", "image_id,action,label\n1.png,relabel,绿;紫")
    assert '"紫"' in problem_of(source, corrections=wrong).what


@pytest.mark.parametrize("tags", [(), ("a",), ("a", "b c"), ("a;b", "c"), ('["a"]',)])
def test_a_cell_gives_its_tags_back(tags):
    assert tags_in_cell(tags_as_cell(tags)) == tags


@pytest.mark.parametrize("seed", range(10))
def test_a_tag_of_three_groups_reaches_every_split(seed):
    random = np.random.default_rng(seed)
    items = [(f"common {tag}", f"{group:03}") for group in range(120) for tag in random.choice(5, 3, replace=False)]
    items += [
        (f"rare {index % 10}", f"{group:03}") for index, group in enumerate(random.choice(120, 30, replace=False))
    ]
    splits = hold_out(items, {"valid": 0.25, "test": 0.25}, {})
    assert set(Counter(tag for tag, _ in {(tag, splits[group]) for tag, group in items}).values()) == {3}
