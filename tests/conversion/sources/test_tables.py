import csv
import io
import json
import shutil
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ernie_vil_ft import convert
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.tables.table_files import open_tables
from support import (
    INPUTS,
    ids_by_split,
    open_split,
    pairs_in,
    put_picture,
    reasons,
    refused,
    warned,
    write_json_lines,
    write_text,
)

ROWS = [
    ("pics/a.jpg", "一只猫, 在睡觉"),
    ("pics/b b.jpg", '他说"你好"; 然后走了'),
    ("pics/a.jpg", "007"),
    ("pics/图.jpg", "两行\n文字"),
]
PAIRS = {
    "pics/a.jpg": ["一只猫, 在睡觉", "007"],
    "pics/b b.jpg": ['他说"你好"; 然后走了'],
    "pics/图.jpg": ["两行\n文字"],
}


@pytest.fixture(autouse=True)
def pictures(in_empty_folder):
    for name in PAIRS:
        put_picture(Path("set", name))


def delimited(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def convert_text(text, name="table.csv", encoding="utf-8", **flags):
    return convert(write_text(Path("set", name), text, encoding), **{"valid_fraction": 0, **flags})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", [[], [["图片清单, 2026"], [], ["", ""]]])
def test_encodings_delimiters_and_titles_give_the_same_pairs(encoding, delimiter, above):
    result = convert_text(
        delimited([*above, ("图片", "描述"), ROWS[0], ("", ""), *ROWS[1:], ()], delimiter), encoding=encoding
    )
    assert (pairs_in(), result["skipped"], result["kind"]) == (PAIRS, [], "table")
    assert open_split("train").samples[0].label is None


OBJECTS = [{"file_name": name, "text": text} for name, text in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        "\r\n\r\n".join(map(json.dumps, OBJECTS)),
        "\n".join(json.dumps(one, indent=2) for one in OBJECTS),
        json.dumps(OBJECTS),
        json.dumps(OBJECTS, indent=1),
        "[\n" + ",\n".join(map(json.dumps, OBJECTS)) + "\n]",
        json.dumps({"version": 1, "data": OBJECTS}, indent=1),
        json.dumps([{"Image Path": name.replace("/", "\\"), "Captions": texts} for name, texts in PAIRS.items()]),
    ],
)
def test_json_in_each_shape(text):
    convert_text(text, "table.json")
    assert pairs_in() == PAIRS


def test_a_workbook_with_a_title_numbers_and_a_sheet_of_notes():
    book = openpyxl.Workbook()
    book.active.append(["Made by the shop"])
    sheet = book.create_sheet("list")
    for row in [
        ["清单"],
        [],
        [None, "path", "label"],
        [None, "pics/a.jpg", 1],
        [None, "pics/图.jpg", 2.0],
        [None, None, 3],
    ]:
        sheet.append(row)
    book.save("set/table.xlsx")
    result = convert("set/table.xlsx", max_skipped=0.5)
    assert result["splits"]["train"]["classes"] == {"1": 1, "2": 1}
    assert reasons(result) == {'set/table.xlsx, sheet "list", row 6': "the row has neither an image nor a video"}
    assert warned(result, 'sheet "Sheet"', "not read")


def test_parquet_with_paths_or_with_bytes():
    texts = [text for _, text in ROWS]
    embedded = [{"bytes": Path("set", name).read_bytes(), "path": name} for name, _ in ROWS]
    for column in ([name for name, _ in ROWS], embedded):
        pq.write_table(pa.table({"image": column, "caption": texts}), "set/table.parquet")
        convert("set/table.parquet")
        assert pairs_in() == PAIRS


def test_a_saved_dataset_keeps_its_splits_and_class_names():
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["猫", "狗"]))
    files = [{"bytes": Path("set", name).read_bytes(), "path": None} for name in PAIRS]
    parts = {"train": {"image": files[:2], "label": [1, 0]}, "validation": {"image": files[2:], "label": [1]}}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_dict(part, features) for name, part in parts.items()})
    saved.save_to_disk("saved")
    assert convert("saved")["splits"]["valid"]["classes"] == {"狗": 1}
    assert [(one.label, one.image_bytes()) for one in open_split("train").samples] == [
        ("狗", files[0]["bytes"]),
        ("猫", files[1]["bytes"]),
    ]
    assert convert("saved/train")["splits"]["train"]["samples"] == 2


def test_paths_in_every_spelling_are_one_image():
    spellings = ["pics/a.jpg", "./pics/a.jpg", "pics\\a.jpg", "PICS/A.JPG", str(Path("set/pics/a.jpg").absolute())]
    convert_text(delimited([("image", "caption"), *((path, str(number)) for number, path in enumerate(spellings))]))
    assert pairs_in() == {"pics/a.jpg": list("01234")}


def test_missing_images_are_refused_with_the_folder_that_has_them():
    table = write_text("tables/table.csv", "image,caption\npics/a.jpg,猫\npics/图.jpg,狗\n")
    message = refused(convert, table)
    assert "pics/a.jpg: not found (" in message and "line 2" in message
    assert f"under {Path('set').absolute()}: pass it" in message
    convert(table, image_dir="set")
    assert pairs_in() == {"pics/a.jpg": ["猫"], "pics/图.jpg": ["狗"]}


def test_columns_may_be_named_by_flags():
    text = "货号,细类,大类,text\npics/a.jpg,红富士,苹果,x\n"
    assert "Its columns are: 货号, 细类, 大类, text" in refused(convert_text, text)
    assert '"nope" is not a column' in refused(convert_text, text, image_column="货号", label_column="nope")
    convert_text(text, image_column="货号", caption_column="细类", label_column="大类")
    assert open_split("train").samples[0][2:4] == ("苹果", ("红富士",))


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ("image,caption 1,caption_2\npics/a.jpg,甲,乙", ["甲", "乙"]),
        ("image,caption,caption\npics/a.jpg,甲,乙", ["甲", "乙"]),
        ("image,captions\npics/a.jpg,\"['甲', '乙']\"", ["甲", "乙"]),
        ('image\tcaption\npics/a.jpg\t"甲"说\npics/a.jpg\t乙', ['"甲"说', "乙"]),
        ('image\tcaption\npics/a.jpg\t"甲\npics/a.jpg\t乙"', ['"甲', '乙"']),
        ('image,caption\npics/a.jpg,12" 唱片', ['12" 唱片']),
        ("sep=;\nimage;caption\npics/a.jpg;甲\nimage;caption\npics/a.jpg;NA", ["甲", "NA"]),
    ],
)
def test_captions_survive_odd_tables(text, captions):
    assert convert_text(text)["skipped"] == []
    assert pairs_in() == {"pics/a.jpg": captions}


@pytest.mark.parametrize(
    "rows",
    [
        'pics/a.jpg,"甲\npics/图.jpg,乙\n',
        'pics/a.jpg,"甲\npics/图.jpg,"乙"\n',
        'pics/a.jpg,"甲\npics/图.jpg,乙"\n',
        '1,"甲\n2,乙"\n',
        'pics/a.jpg,"甲"说\n',
    ],
)
def test_a_stray_quote_is_an_error_at_its_line(rows):
    assert "line 3: not valid CSV" in refused(convert_text, f"image,caption\npics/a.jpg,好\n{rows}")


def test_json_lines_that_end_with_commas_are_an_error_at_the_first():
    assert "line 1: not valid JSON" in refused(convert_text, ",\n".join(map(json.dumps, OBJECTS)), "table.jsonl")


def test_each_bad_row_is_reported_with_its_line():
    shutil.copy(INPUTS / "videos/control.mp4", "set/clip.mp4")
    lines = [
        "image,video,caption,split",
        "pics/a.jpg,,好,train",
        ",clip.mp4,好,train",
        ",,无,train",
        "pics/图.jpg,,,train",
        "pics/b b.jpg,,一, 二,train",
        "both.jpg,clip.mp4,两个,train",
        "x.jpg,,好,later",
        "https://example.invalid/a.jpg,,好,train",
        ",gone.mp4,好,train",
    ]
    found = reasons(convert_text("\n".join(lines), max_skipped=1))
    expected = [
        "neither an image nor",
        "no caption",
        "5 values under 4",
        "both an image and",
        '"later"',
        "a URL",
        "not found",
    ]
    assert len(found) == len(expected)
    for number, (words, (path, reason)) in enumerate(zip(expected, found.items()), 4):
        assert words in reason and f"line {number}" in path + reason
    assert [one.frame_count for one in open_split("train").samples] == [1, 8]


def test_a_broken_json_line_costs_that_line():
    lines = [
        *map(json.dumps, OBJECTS),
        '{"file_name": "pics/a.jpg", "text": ',
        '{"file_name": "pics/a.jpg", "text": {}}',
    ]
    found = reasons(convert_text("\n".join(lines), "table.jsonl", max_skipped=1))
    assert "not valid JSON" in found["set/table.jsonl, line 5"] and "is not text" in found["pics/a.jpg"]
    assert pairs_in() == PAIRS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no rows"),
        (b"image,caption\n", "lists nothing"),
        (b"pics/a.jpg,cat\n", "add a header row"),
        ("image,caption\npics/a.jpg,un café\n".encode("cp1252"), "line 2: the bytes"),
        ("image,caption\npics/a.jpg,一只小猫\npics/a.jpg,一只".encode()[:-1], "line 3: the bytes"),
        (b'[{"image": "a.jpg",\n"text": "x",}]', "line 2: not valid JSON"),
        (b"[" * 100_000 + b"{", "no column"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
        (b"PAR1junk", "not a whole Parquet"),
        (b"\xd0\xcf\x11\xe0junk", "old .xls"),
    ],
    ids=range(10),
)
def test_unreadable_tables_are_refused(content, words):
    Path("set/table.csv").write_bytes(content)
    assert words in refused(convert, "set/table.csv")


def test_an_image_listed_in_two_splits_or_classes_is_stored_once():
    rows = [("pics/a.jpg", "猫", "test"), ("pics/a.jpg", "狗", "train"), ("pics/图.jpg", "猫", "val")]
    result = convert_text(delimited([("image", "label", "split"), *rows]))
    assert ids_by_split() == {"train": {"pics/a.jpg"}, "valid": {"pics/图.jpg"}}
    assert warned(result, "two splits", "pics/a.jpg") and warned(result, "two classes", "猫 and 狗")


def test_a_caption_may_have_several_images():
    convert(write_json_lines("set/table.jsonl", [{"images": list(PAIRS), "text": "都是"}]))
    assert pairs_in() == {name: ["都是"] for name in PAIRS}


texts = st.text("猫a1 ,;\t\"'\n|=，\\", min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(texts, min_size=1, max_size=6),
    st.sampled_from([",", ";", "\t", "json"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_any_captions_come_back_as_written(captions, form, encoding, quoting, caption_first):
    names = ["描述", "图片"] if caption_first else ["图片", "描述"]
    rows = [{"图片": f"{number}.jpg", "描述": caption} for number, caption in enumerate(captions)]
    if form == "json":
        text = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    else:
        text = delimited([names, *([row[name] for name in names] for row in rows)], form, quoting=quoting)
    (table,) = open_tables(write_text("any.txt", text, encoding), {}, None, Diagnostics())
    assert [row.cells for row in table.rows] == rows
