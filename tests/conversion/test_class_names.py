from pathlib import Path

import pytest

from ernie_vil_ft import convert
from support import make_classes, refused, warned


@pytest.fixture
def numbered(tmp_path):
    return make_classes(tmp_path / "images", {"001": 6, "002": 6})


def convert_with(source, text, encoding="utf-8"):
    Path("names.txt").write_bytes(text.encode(encoding))
    return convert(source, class_names="names.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    "text",
    [
        "001,苹果\n002,香蕉",
        "folder,name\r\n001, 苹果\r\n\r\n002,香蕉\r\n,\r\n",
        "类别表\n\n文件夹;名称\n001;苹果\n002;香蕉\n",
        "# from the shop\n001\t苹果\n002\t香蕉\n",
        "name,count,folder\n苹果,6,001\n香蕉,6,002\n\0",
        "1.0,苹果\n２,香蕉",
        "001 苹果\n002 香蕉\n",
        "001，苹果\n002，香蕉\n",
        '"1","苹果",\n"2","香蕉",\n',
        "sep=;\n001;苹果\n002;香蕉\n",
        "水果\n\n001,苹果\n002,香蕉\n",
        '{"001": "苹果", "002": "香蕉"}',
    ],
)
def test_every_usual_form_gives_the_same_names(numbered, text, encoding):
    result = convert_with(numbered, text, encoding)
    assert [(one["label"], one["prompts"]) for one in result["classes"]] == [
        ("001", ["一张苹果的照片"]),
        ("002", ["一张香蕉的照片"]),
    ]
    assert warned(result, "is not UTF-8", "苹果") == (encoding == "gbk")
    assert len(result["warnings"]) == (encoding == "gbk")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("001,苹果\n002\n", "line 2"),
        ("001,苹果\0\n002,香蕉\n", "line 1: the bytes"),
        ("001,苹果\n001,梨\n", 'both "苹果" and "梨"'),
        ("001,苹果\n002,苹果\n", "could not tell them apart"),
        ("cat,猫\n", "names none of the class folders"),
        ("", "names none of the class folders"),
        ('{"001": ', "not valid JSON"),
    ],
)
def test_faults_are_refused(numbered, text, words):
    assert words in refused(convert_with, numbered, text)


def test_gaps_on_either_side_are_warned_of(numbered):
    result = convert_with(numbered, "001,苹果\n003,梨\n")
    assert warned(result, "do not exist: 003") and warned(result, "no name for 002")


def test_only_codes_are_called_meaningless(tmp_path):
    source = make_classes(
        tmp_path / "images", dict.fromkeys(["001", "class_3", "n01440764", "7up", "猫", "red_fox"], 2)
    )
    result = convert(source)
    assert warned(result, "mean nothing to the model: 001, class 3, n01440764.")
    assert "red fox" in [one["name"] for one in result["classes"]]
