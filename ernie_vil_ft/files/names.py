"""File names as text, whatever system wrote them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from ernie_vil_ft.files.reading import guess_encoding

# How Python holds the bytes of a file name that are not UTF-8.
_UNDECODED_BYTES = re.compile("[\udc80-\udcff]")
_CHINESE = re.compile("[\u4e00-\u9fff]")
# An accent in a Latin word, a unit after a number, or three letters of one alphabet.
_WORD = re.compile(
    "[A-Za-z][\u00c0-\u024f]|[\u00c0-\u024f][a-z]|[0-9][°²³µ]|[\u0370-\u03ff]{3}|[\u0400-\u04ff]{3}|[\u0530-\u07ff]{3}"
)


def readable_names(names: Iterable[str], encoding: str | None = None) -> dict[str, str]:
    """The file names among `names` that are not UTF-8, each with its text in `encoding`, or else in one guess for all.

    Zips made on Chinese Windows unpack to names in GBK bytes, some of which pass for UTF-8: 猫 reads as è.
    """
    foreign = [name for name in names if not name.isascii()]
    if not any(map(_UNDECODED_BYTES.search, foreign)) and not (encoding and are_stray_letters(foreign)):
        return {}
    garbled = [name for name in foreign if _UNDECODED_BYTES.search(name) or not _CHINESE.search(name)]
    raws = {name: name.encode("utf-8", "surrogateescape") for name in garbled}
    encoding = encoding or guess_encoding(raws.values())
    return {name: raw.decode(encoding, "backslashreplace") for name, raw in raws.items()}


def are_stray_letters(names: Iterable[str]) -> bool:
    """Whether what is not ASCII in these names makes no word, as with Ь, ñ and Сè: 鞋, 帽 and 小猫 in GBK."""
    text = "/".join(name for name in names if not name.isascii())
    if not text or _WORD.search(text):
        return False
    # Such a letter has two bytes, and the second is one that GBK's everyday characters end in.
    return all(letter.isascii() or (letter < "\u0800" and letter.encode()[1] > 0xA0) for letter in text)


def mix_alphabets(names: Iterable[str]) -> bool:
    """Whether their letters beyond ASCII are of several alphabets. Those of one, as α and β, may be the classes."""
    letters = {letter for letter in "".join(names) if letter.isalpha() and not letter.isascii()}
    return len({unicodedata.name(letter, "").partition(" ")[0] for letter in letters}) > 1


def readable_name(name: str) -> str:
    """One file name or path as valid Unicode."""
    if name.isascii():
        return name
    parts = name.split("/")
    texts = readable_names(parts)
    return "/".join(texts.get(part, part) for part in parts)


def folded(name: str) -> str:
    """The form in which names are equal if Windows and macOS take them for the same."""
    return unicodedata.normalize("NFC", readable_name(name)).casefold()
