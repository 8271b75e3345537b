import shutil
from pathlib import Path

import pytest
from sources import labels_by_id, problem_of

from ernie_vil_ft import convert
from ernie_vil_ft.files.spreadsheet import write_csv
from support import ids_by_split, make_classes, open_split, pairs_in, reasons, snapshot, warned, write_text


def corrections(*rows):
    write_csv(Path("fixes.csv"), ["image_id", "action", "label"], rows)
    return "fixes.csv"


@pytest.mark.parametrize("output", ["data/arrow", "elsewhere"])
def test_corrected_photos_keep_their_splits_and_the_source_is_not_changed(images, output):
    convert(images, valid_fraction=0.25, test_fraction=0.25)
    before, files = ids_by_split(), snapshot(images)
    reds = {split: sorted(name for name in ids if name.startswith("red/")) for split, ids in before.items()}
    rows = [(names[0], "relabel", "blue") for names in reds.values()]
    rows += [(reds["valid"][1], "drop", ""), ("green/0.jpg", "keep", ""), ("green/1.jpg", "relabel", "green")]
    result = convert(images, output, valid_fraction=0.25, test_fraction=0.25, corrections=corrections(*rows))
    assert result["corrected"] == {"relabelled": 3, "dropped": 1}
    assert ids_by_split(output) == {**before, "valid": before["valid"] - {reds["valid"][1]}}
    assert [labels_by_id(output)[names[0]] for names in reds.values()] == ["blue"] * 3
    assert pairs_in(output)[reds["train"][0]] == ["一张blue的照片"]
    assert reasons(result) == {reds["valid"][1]: "dropped by --corrections"}
    assert snapshot(images) == files


def test_ids_and_labels_that_were_guarded_for_a_spreadsheet_are_found():
    source = make_classes(Path("set"), {"=a": 3, "001": 3})
    convert(source, corrections=corrections(("=a/0.jpg", "relabel", "001")))
    assert labels_by_id()["=a/0.jpg"] == "001"


def test_a_class_may_be_given_by_its_name(images):
    names = write_text("names.csv", "red,红\ngreen,绿\nblue,蓝")
    convert(images, class_names=names, corrections=corrections(("red/0.jpg", "Relabel", "蓝")))
    assert labels_by_id()["red/0.jpg"] == "blue"


def test_the_file_may_lie_in_the_source(images):
    path = shutil.move(corrections(("red/0.jpg", "drop", ""), ("red/1.jpg", "relabel", "blue")), images)
    assert convert(images, corrections=path)["corrected"] == {"relabelled": 1, "dropped": 1}


def test_a_file_in_the_source_is_not_taken_for_annotations_without_the_flag(images):
    shutil.move(corrections(("red/0.jpg", "relabel", "blue"), ("red/1.jpg", "relabel", "green")), images)
    assert convert(images)["kind"] == "classes"


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ([("red/0.jpg", "remove", "")], "unknown-action"),
        ([("red/0.jpg", "relabel", "bleu")], "unknown-correction-label"),
        ([("red/0.jpg", "relabel", "")], "unknown-correction-label"),
        ([("red/0.jpg", "drop", ""), ("red/0.jpg", "keep", "")], "ambiguous-correction"),
        ([("other/0.jpg", "drop", "")], "corrections-fit-nothing"),
        ([(f"red/{number}.jpg", "drop", "") for number in range(12)], "empty-class"),
    ],
)
def test_bad_corrections_are_refused_and_the_dataset_stays(images, data, rows, code):
    before = snapshot(data)
    assert problem_of(images, corrections=corrections(*rows)).code == code
    assert snapshot(data) == before


def test_another_table_is_refused(images):
    assert (
        problem_of(images, corrections=write_text("a.csv", "image_id,label\nred/0.jpg,blue")).code == "not-corrections"
    )


def test_a_line_for_a_photo_that_is_gone_is_warned_of(images):
    result = convert(images, corrections=corrections(("red/0.jpg", "drop", ""), ("red/99.jpg", "drop", "")))
    assert warned(result, "source lacks: red/99.jpg")


def test_converting_again_keeps_them_with_the_names_templates_and_fit_until_a_reset(images):
    path = corrections(("red/0.jpg", "drop", ""), ("red/1.jpg", "relabel", "blue"), ("red/2.jpg", "keep", ""))
    names = write_text("names.csv", "red,红\ngreen,绿\nblue,蓝")
    first = convert(images, corrections=path, class_names=names, template="这是{}", fit="pad")
    Path(path).unlink()
    names.unlink()
    again = convert(images)
    assert (again["classes"], again["splits"], open_split("train").fit) == (first["classes"], first["splits"], "pad")
    assert labels_by_id()["red/1.jpg"] == "blue" and "red/0.jpg" not in labels_by_id()
    assert convert(images, reset=True)["classes"][0]["prompts"] == ["一张blue的照片"]
    assert (labels_by_id()["red/1.jpg"], labels_by_id()["red/0.jpg"], open_split("train").fit) == ("red", "red", "auto")
