"""Sources as annotation tools, spreadsheets, archivers and Hugging Face really write them."""

import io
import json
import zipfile
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.drawing.image import Image as SheetImage
from sources import codes, follow, labels_by_id, problem_of, records_of, sample_source

from ernie_vil_ft import convert
from support import encoded, make_classes, pairs_in, picture, put_picture, reasons, write_text

pytestmark = pytest.mark.any_stack


def class_sizes():
    return Counter(labels_by_id().values())


def table_of(*labels):
    rows = [f"{put_picture(f'{number}.jpg')},{label}" for number, label in enumerate(labels)]
    return write_text("a.csv", "\n".join(["image,label", *rows]))


@pytest.mark.parametrize(
    ("case", "source", "settings", "sizes"),
    [
        ("labelme-flags", "photos", {}, [6, 6]),
        ("label-studio-renamed", "project.json", {"image_dir": "images"}, [8, 8]),
        ("xlsx-bare-fill", "labels.xlsx", {}, [8, 8]),
        ("xlsx-line-break", "labels.xlsx", {}, [8, 8]),
        ("parquet-nested-column", ".", {}, [8, 8]),
    ],
)
def test_two_classes_are_read_whole(case, source, settings, sizes):
    sample_source(case)
    assert convert(source, **settings)["skipped"] == []
    assert list(class_sizes().values()) == sizes


@pytest.mark.parametrize(("name", "classes"), [("gbk.zip", {"鞋", "帽"}), ("big5.zip", {"貓", "狗"})])
def test_a_zip_names_its_files_in_the_unicode_field(name, classes):
    sample_source("zip-names")
    assert "guessed-name-encoding" not in codes(convert(name))
    assert set(class_sizes()) == classes


@pytest.mark.parametrize(
    ("classes", "encoding", "flag"),
    [
        (["鞋", "帽"], "gbk", None),
        (["鞋", "帽"], "gbk", "gbk"),
        (["α", "β"], "utf-8", None),
        (["小猫", "dog"], "gbk", None),
        (["貓", "狗"], "big5", "big5"),
        (["café", "thé"], "utf-8", "cp1252"),
        (["кот", "пёс"], "utf-8", None),
        (["鞋", "帽"], "utf-8", "gbk"),
    ],
)
def test_a_zip_that_does_not_mark_its_names(classes, encoding, flag):
    stand_ins = {mark * len(name.encode(encoding)) + "/x": name for mark, name in zip("AB", classes)}
    with zipfile.ZipFile("a.zip", "w") as archive:
        for start in stand_ins:
            for number in range(2):
                entry = zipfile.ZipInfo(f"{start}{number}.jpg")
                entry.create_system = 3  # As macOS writes it. From Windows, an unmarked name is never UTF-8.
                archive.writestr(entry, b"")
    content = Path("a.zip").read_bytes()
    for start, name in stand_ins.items():
        content = content.replace(start.encode(), name.encode(encoding) + b"/x")
    Path("a.zip").write_bytes(content)
    assert {record.label for record in records_of("a.zip", encoding=flag)} == set(classes)


def test_cvat_untagged_pictures_are_skipped_and_listed():
    sample_source("cvat-no-label")
    assert set(reasons(convert("export"))) == {f"no_label/{path.name}" for path in Path("export/no_label").iterdir()}
    assert set(class_sizes()) == {"cat", "dog"}


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["train/cat", "train/dog", "train/Unlabeled", "test/no_label"], {"cat", "dog"}),
        (["with_label", "no_label"], {"with_label", "no_label"}),
    ],
)
def test_a_folder_of_unlabelled_pictures(folders, classes):
    assert {record.label for record in records_of(make_classes(Path("set"), dict.fromkeys(folders, 3)))} == classes


def test_labelme_pictures_without_one_flag():
    sample_source("labelme-flags")
    write_text("photos/0.json", '{"flags": {"猫": true, "__ignore__": true}}')
    write_text("photos/1.json", '{"flags": {"猫": false}}')
    Path("photos/2.json").unlink()
    assert set(reasons(convert("photos"))) == {"0.png", "1.png", "2.png"}
    write_text("photos/0.json", '{"flags": {"猫": true, "狗": true}}')
    assert problem_of("photos", task="classes").code == "multi-label"


def test_labelme_outlines_are_no_classes():
    for path in make_classes(Path("set"), {"red": 3, "blue": 3}).glob("*/*.jpg"):
        write_text(path.with_suffix(".json"), '{"flags": {}, "shapes": [{"label": "a", "points": [[1, 2]]}]}')
    assert problem_of("set/red").code == "detection-annotations"
    assert {record.label for record in records_of("set")} == {"red", "blue"}


def test_an_attribute_of_a_box_is_not_the_class():
    sample_source("label-studio-boxes")
    assert problem_of("project.json").code == "detection-annotations"
    tasks = json.loads(Path("project.json").read_bytes())
    for number, task in enumerate(tasks):
        task["annotations"][0]["result"].append({"value": {"choices": [["day", "night"][number % 2]]}})
    assert {record.label for record in records_of(write_text("project.json", json.dumps(tasks)))} == {"day", "night"}


@pytest.mark.parametrize("source", ["goods.xlsx", "."])
def test_pictures_in_cells_are_refused_as_such(source):
    sample_source("pictures-in-sheet")
    assert problem_of(source).code == "pictures-inside-workbook"


def sheet_with_floating_pictures(*header):
    book = openpyxl.Workbook()
    book.active.append(header)
    for number in range(4):
        cells = {"文件名": put_picture(f"{number}.jpg").name, "类别": "猫狗"[number % 2], "编号": 100 + number}
        book.active.append([cells.get(name) for name in header])
        book.active.add_image(SheetImage(io.BytesIO(encoded(picture(seed=number)))), f"A{number + 2}")
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("header", [("图片", "类别"), ("编号", "类别")])
def test_floating_pictures_are_refused_as_such(header):
    assert problem_of(sheet_with_floating_pictures(*header)).code == "pictures-inside-workbook"


def test_a_sheet_may_show_the_pictures_that_it_names():
    assert [record.label for record in records_of(sheet_with_floating_pictures("图片", "文件名", "类别"))] == [
        *"猫狗猫狗"
    ]


def test_a_workbook_with_odd_styles_may_lie_beside_class_folders():
    sample_source("xlsx-bare-fill")
    make_classes(Path("set"), {"red": 3, "blue": 3})
    with zipfile.ZipFile("labels.xlsx") as book, zipfile.ZipFile("set/prices.xlsx", "w") as prices:
        for name in book.namelist():
            prices.writestr(name, book.read(name).replace(b"<t>image<", b"<t>price<"))
    assert {record.label for record in records_of("set")} == {"red", "blue"}


def test_unlabelled_test_rows_are_left_out_and_counted():
    sample_source("parquet-unlabelled-test")
    result = convert(".")
    assert len(result["skipped"]) == pq.read_metadata("data/test-00000-of-00001.parquet").num_rows
    assert len(class_sizes()) == 2 and "test" not in result["splits"]


@pytest.mark.parametrize(("other", "withheld", "kept"), [("0", "-1", 4), ("0", "", 4), ("-1", "-1", 6)])
def test_minus_one_is_a_class_only_if_train_has_it(other, withheld, kept):
    cells = ["1,train", "1,train", f"{other},train", f"{other},train", f"{withheld},test", f"{withheld},test"]
    rows = [f"{put_picture(f'{number}.jpg')},{cell}" for number, cell in enumerate(cells)]
    convert(write_text("a.csv", "\n".join(["image,label,split", *rows])))
    assert len(labels_by_id()) == kept


def test_class_names_in_a_schema_do_not_blank_a_column_of_text():
    described = json.dumps({"info": {"features": {"label": {"names": ["a", "b"]}}}})
    pq.write_table(pa.table({"image": ["1.jpg"], "label": ["b"]}, metadata={"huggingface": described}), "a.parquet")
    assert [record.label for record in records_of("a.parquet")] == ["b"]


def test_karpathy_rows_may_hold_their_pictures():
    sample_source("parquet-karpathy")
    assert convert(".")["skipped"] == []
    assert sum(map(len, pairs_in().values())) == 16


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("猫 0\n狗 1", ["猫", "狗"]),
        ("red fox\t1\n猫：0", ["猫", "red fox"]),
        ("iPhone 12\nPixel 8", ["iPhone 12", "Pixel 8"]),
        ("grade 0\ngrade 1", ["grade 0", "grade 1"]),
    ],
)
def test_a_number_after_a_name(text, names):
    lines = [f"{put_picture(f'set/{number}.jpg').name} {number % 2}" for number in range(6)]
    write_text("set/train_list.txt", "\n".join(lines))
    write_text("set/label_list.txt", text)
    assert [entry["prompts"] for entry in convert("set")["classes"]] == [[f"一张{name}的照片"] for name in names]


@pytest.mark.parametrize("sign", ["/", "／", " / ", "+", "\\"])
def test_two_labels_joined_by_a_sign(sign):
    problem = problem_of(table_of(*["fresh fruit", "红色", f"fresh fruit{sign}红色"] * 3))
    assert problem.code == "multi-label"
    assert len(follow(problem, "name of one class")["classes"]) == 3


def test_spellings_of_a_label_are_one_class():
    result = convert(table_of("cat", "cat", "CAT", "ｃａｔ", "cat\u200b", "Red Fox", "red_fox", "red_fox"))
    assert class_sizes() == {"cat": 5, "red_fox": 3} and "spellings-merged" in codes(result)


def test_spellings_with_names_of_their_own_stay_apart():
    convert(
        table_of("Polish", "Polish", "polish", "polish"), class_names=write_text("n.txt", "Polish,波兰\npolish,鞋油")
    )
    assert class_sizes() == {"Polish": 2, "polish": 2}


def test_the_file_of_names_may_be_in_capitals():
    write_text("set/train_list.txt", "\n".join(f"{put_picture(f'set/{n}.jpg').name} {n % 2}" for n in range(4)))
    write_text("set/Label_List.TXT", "猫\n狗")
    assert [entry["name"] for entry in convert("set")["classes"]] == ["猫", "狗"]


def test_cells_in_full_width_or_with_decomposed_accents():
    (record,) = records_of(write_text("a.csv", "image,text,split\na.jpg,cafe\u0301,ｔｅｓｔ"))
    assert (record.captions, record.split) == (("café",), "test")


@pytest.mark.parametrize(
    ("header", "cells", "splits"),
    [
        ("is_valid", ["False", "False", "True"], ["train", "train", "valid"]),
        ("is_training_image", ["1", "1.0", "0"], ["train", "train", "test"]),
        ("is_val,is_test", ["0,0", "1,0", "0,1"], ["train", "valid", "test"]),
        ("is_valid", ["1", "1", "0"], [None, None, None]),
    ],
)
def test_a_split_given_as_true_and_false_is_kept(header, cells, splits):
    rows = [f"{number}.jpg,a photo,{cell}" for number, cell in enumerate(cells)]
    records = records_of(write_text("a.csv", "\n".join([f"image,text,{header}", *rows])))
    assert [record.split for record in records] == splits


def test_a_stray_picture_does_not_undo_the_splits_of_caption_files():
    for name in ("cover", "test/a", "train/b"):
        write_text(put_picture(f"set/{name}.jpg").with_suffix(".txt"), "a photo")
    assert [record.split for record in records_of("set")] == [None, "test", "train"]
