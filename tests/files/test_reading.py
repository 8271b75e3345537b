from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.files.reading import read_text, read_texts
from support import refused, write_text

WORDS = ["猫", "小狗", "苹果", "一只橘猫在睡觉", "café", "20°C", "😀", "★☆", "ｆｕｌｌ", "Привет", "€", "cat"]
lines = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map("\n".join)


def decoded(*raws, encoding=None):
    diagnostics = Diagnostics()
    paths = [Path(f"{number}.txt") for number in range(len(raws))]
    for path, raw in zip(paths, raws):
        path.write_bytes(raw)
    texts = read_texts(paths, encoding, diagnostics)
    return list(texts.values()), diagnostics.warnings


@given(lines, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_unicode_is_read_with_no_warning(text, encoding):
    assert decoded(text.encode(encoding)) == ([text], [])


@given(lines)
def test_a_table_in_gbk_is_read(text):
    table = "图片,描述\n" + "".join(f"1.jpg,{line}\n" for line in text.split("\n"))
    assert decoded(table.encode("gb18030"))[0] == [table]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("table", ["image,text\n1.jpg,一个", "image,text\n1.jpg,猫"])
def test_utf16_with_no_byte_order_mark_needs_the_flag(table, encoding):
    assert "--encoding" in refused(decoded, table.encode(encoding))
    assert decoded(table.encode(encoding), encoding=encoding) == ([table], [])


def test_an_encoding_that_the_text_names_is_not_obeyed():
    start = '<?xml version="1.0" encoding="cp1252"?><meta charset="cp1252">\n'
    assert decoded(f"{start}小狗".encode("gbk"))[0] == [f"{start}小狗"]
    assert "line 2: the bytes" in refused(decoded, f"{start}café\n".encode("cp1252"))


def test_damage_after_a_byte_order_mark_is_not_read_as_gbk():
    assert "line 2: the bytes" in refused(decoded, "a\n".encode("utf-8-sig") + "小狗".encode("gbk"))


def test_an_empty_file_is_read_in_silence(caplog):
    assert decoded(b"") == ([""], [])
    assert not caplog.records


def test_short_texts_share_one_guess():
    assert decoded("猫".encode("gbk"), "狗".encode("gbk"))[0] == ["猫", "狗"]


def test_a_byte_order_mark_outranks_the_other_files_and_the_flag():
    raws = ["貓".encode("big5"), "狗".encode("utf-16"), "鱼".encode("utf-8-sig")]
    assert decoded(*raws, encoding="big5") == (["貓", "狗", "鱼"], [])


def test_a_guess_is_warned_of_with_a_line_as_read():
    (warning,) = decoded("image,caption\na.jpg,小狗".encode("gbk"))[1]
    assert warning.code == "guessed-encoding"
    assert all(word in warning.text for word in ("0.txt", "GB18030", '"a.jpg,小狗"', "--encoding"))


def test_bytes_that_fit_no_encoding_are_refused_with_their_line():
    assert "0.txt, line 2: the bytes" in refused(decoded, "a\ncafé\n".encode("cp1252"))


@pytest.mark.parametrize("name", ["klingon", "base64", "\0"])
def test_an_unknown_encoding_is_refused(name):
    assert "is not a text encoding" in refused(decoded, b"a", encoding=name)


def test_every_line_end_becomes_a_newline():
    assert read_text(write_text(Path("a.txt"), "a\r\nb\rc\n\x1a")) == "a\nb\nc\n"
