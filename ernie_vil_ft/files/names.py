"""File names as text, whatever system wrote them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from ernie_vil_ft.files.reading import guess_encoding

# How Python holds the bytes of a file name that are not UTF-8.
_UNDECODED_BYTES = re.compile("[\udc80-\udcff]")
_CHINESE = re.compile("[\u4e00-\u9fff]")


def readable_names(names: Iterable[str], encoding: str | None = None) -> dict[str, str]:
    """The file names among `names` that are not UTF-8, each with its text in `encoding`, or else in one guess for all.

    Zips made on Chinese Windows unpack to names in GBK bytes, some of which pass for UTF-8: 猫 reads as è.
    """
    foreign = [name for name in names if not name.isascii()]
    if not any(map(_UNDECODED_BYTES.search, foreign)):
        return {}
    garbled = [name for name in foreign if _UNDECODED_BYTES.search(name) or not _CHINESE.search(name)]
    raws = {name: name.encode("utf-8", "surrogateescape") for name in garbled}
    encoding = encoding or guess_encoding(raws.values())
    return {name: raw.decode(encoding, "backslashreplace") for name, raw in raws.items()}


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
