import os
from pathlib import Path

import pytest
from sources import follow, problem_of

from ernie_vil_ft import convert
from ernie_vil_ft.conversion.garbled import is_garbled, shared_slip
from support import linux_only, make_classes, pairs_in, put_picture, reasons, write_text

pytestmark = pytest.mark.any_stack

ORDINARY = [
    *("一隻橘貓在睡覺", "陈玥和李珺、王堃的合影", "林晓祎刘晓旻", "普通鵟、朱鹮和金眶鸻"),
    *("ねこが寝ている", "고양이가 자고 있다"),
    *("Кошка спит", "« L'été à Noël… »", "CORAÇÃO", "Việt Nam", "👍🏽 ❤️ ★★☆", "Ø12×30 ±0.5µm 20°C", "usb转hdmi"),
    *("what???", "Quoi ??", "真的吗???", "┌─┐", "SKU-001", "褝", "啊 ①② ①② ★★☆"),
]  # fmt: skip


def table(column, *cells):
    rows = [f"{put_picture(f'{number}.jpg')},{cell}" for number, cell in enumerate(cells)]
    return write_text("a.csv", "\n".join([f"image,{column}", *rows]))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_not_garbled(text):
    assert not is_garbled(text)
    assert not shared_slip([text], is_guessed=True)


@pytest.mark.parametrize("classes", [["α", "β", "γ"], ["n", "ñ"], ["陈玥", "李珺", "刘琍"], ORDINARY])
def test_ordinary_classes_are_not_garbled_together(classes):
    assert not shared_slip(classes, is_guessed=False)


@pytest.mark.parametrize(
    ("written_in", "read_as"),
    [
        *(("utf-8", read_as) for read_as in ("gbk", "latin-1", "cp1252", "cp437", "mac_roman")),
        *(("gbk", read_as) for read_as in ("latin-1", "cp437", "utf-8")),
        ("big5", "gb18030"),
        ("ascii", "ascii"),
    ],
)
@pytest.mark.parametrize("errors", ["replace", "ignore"])
@pytest.mark.parametrize("column", ["caption", "label"])
def test_text_that_was_saved_garbled_is_refused(column, written_in, read_as, errors):
    texts = ["草地上的小狗", "白色的山羊"]
    if read_as == "utf-8":
        errors = "replace"
    garbled = [text.encode(written_in, "replace").decode(read_as, errors) for text in texts]
    problem = problem_of(table(column, *garbled * 2))
    assert problem.code == "garbled-text" and "--encoding" not in problem.fix


def test_one_garbled_label_among_sound_ones_is_refused():
    assert "苹果" in problem_of(table("label", *["香蕉", "鑻规灉", "橘子"] * 2)).fix


def test_the_odd_garbled_caption_is_skipped_and_listed():
    result = convert(table("caption", "cafÃ© au lait", *["一杯咖啡"] * 20))
    assert "garbled" in reasons(result)["0.jpg"] and len(pairs_in()) == 20


def test_garbled_class_names_are_refused_with_their_encoding(images):
    problem = problem_of(images, class_names=write_text("names.csv", "red,紅色\ngreen,綠色\nblue,藍色", "big5"))
    assert [entry["name"] for entry in follow(problem)["classes"]] == ["藍色", "綠色", "紅色"]


def test_a_wrong_flag_is_corrected():
    path = table("caption", "一只小狗在草地上", "两只猫在睡觉")
    assert follow(problem_of(path, encoding="latin-1"), "--encoding utf-8")["skipped"] == []
    assert pairs_in()["1.jpg"] == ["两只猫在睡觉"]


def test_garbled_folders_may_be_given_names():
    make_classes(Path("set"), {"╞╗╣√": 3, "╧π╜╢": 3})
    assert "苹果" in problem_of("set").fix
    result = convert("set", class_names=write_text("names.csv", "╞╗╣√,苹果\n╧π╜╢,香蕉"))
    assert {entry["name"] for entry in result["classes"]} == {"苹果", "香蕉"}


@linux_only
def test_folders_in_gbk_that_pass_for_utf8():
    make_classes(Path("set"), {os.fsdecode(name.encode("gbk")): 3 for name in "鞋帽"})
    assert {entry["label"] for entry in follow(problem_of("set"))["classes"]} == {"鞋", "帽"}


def test_a_garbled_header_is_named_as_the_cause():
    rows = [f"{put_picture(f'{number}.jpg')},{'貓狗'[number % 2]}" for number in range(4)]
    problem = problem_of(write_text("a.csv", "\n".join(["圖片,類別", *rows]), "big5"))
    assert {entry["label"] for entry in follow(problem, "--encoding big5")["classes"]} == {"貓", "狗"}


def test_rare_words_in_gbk_are_taken_at_the_users_word():
    names = ["贛語", "アイマラ語", "ヴンジョ語"]
    path = table("label", *names * 2)
    problem = problem_of(write_text(path, path.read_text("utf-8"), "gbk"))
    assert {entry["label"] for entry in follow(problem, "right as shown")["classes"]} == set(names)
