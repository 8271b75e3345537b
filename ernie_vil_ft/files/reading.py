"""Reads files: their text, as people, Windows and spreadsheets save it, and their checksum."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some

MAX_TEXT_BYTES = 512 << 20
_LINES_SHOWN = 3
_READ_SIZE = 1 << 20


def guess_encoding(raws: Iterable[bytes]) -> str:
    """The encoding that texts with no byte-order mark share: GB18030 if only that reads them all, and else UTF-8.

    A short text alone cannot tell: 猫 in GBK is also valid UTF-8.
    """
    from bs4 import UnicodeDammit  # Late, for a quick --help.

    # Latin-1 takes any bytes, so the library never goes on to a charset named in the text, or to an installed detector.
    guess = UnicodeDammit(b"\n".join(raws) + b"\n", user_encodings=["utf-8", "gb18030", "latin-1"])
    return "gb18030" if guess.original_encoding == "gb18030" else "utf-8"


def is_encoding(name: str) -> bool:
    """Whether Python has a text encoding of this name."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def read_text(path: Path, encoding: str | None = None, diagnostics: Diagnostics | None = None) -> str:
    """The text of a user's file, with "\\n" as its line end. See `shared_encoding` for the encoding."""
    return read_texts([path], encoding, diagnostics)[path]


def read_texts(paths: Iterable[Path], encoding: str | None, diagnostics: Diagnostics | None) -> dict[Path, str]:
    """The texts of files that belong together, and so share an encoding."""
    raws = {str(path): read_bytes(path) for path in paths}
    encoding = shared_encoding(raws, encoding, diagnostics)
    return {Path(place): decode_text(place, raw, encoding) for place, raw in raws.items()}


def read_bytes(path: Path) -> bytes:
    """The bytes of a text file, within the limit on its size."""
    try:
        size = path.stat().st_size
        if size > MAX_TEXT_BYTES:
            raise input_error(
                "text-file-too-large",
                "{path} has {size:,} MiB, and the limit for a text file is {limit} MiB.",
                fix="save it as Parquet, or split it into files such as train-1.csv and train-2.csv.",
                path=path,
                size=size >> 20,
                limit=MAX_TEXT_BYTES >> 20,
            )
        return path.read_bytes()
    except OSError as error:
        raise unreadable_file(path, error) from error


def unreadable_file(path: Path, error: OSError) -> InputError:
    """The error for a user's file that the system cannot read."""
    return input_error(
        "unreadable-input-file",
        "{path} cannot be read: {cause}.",
        fix="check the path, and that you may read the file.",
        path=path,
        cause=error.strerror,
    )


def shared_encoding(raws: Mapping[str, bytes], encoding: str | None, diagnostics: Diagnostics | None) -> str:
    """The encoding of texts, given by their places: `encoding`, or else a guess, which adds a warning if it is GBK."""
    if encoding and not is_encoding(encoding):
        raise input_error(
            "unknown-encoding",
            '--encoding "{encoding}" is not a text encoding.',
            fix="pass a name such as gbk, big5 or cp1252.",
            settings=["encoding"],
            encoding=encoding,
        )
    if encoding:
        return encoding
    unmarked = {place: raw for place, raw in raws.items() if not _marked_encoding(raw)}
    encoding = guess_encoding(unmarked.values())
    if diagnostics and encoding != "utf-8":
        _warn_of_guess({place: raw.decode(encoding) for place, raw in unmarked.items()}, diagnostics)
    return encoding


def decode_text(place: str, raw: bytes, encoding: str) -> str:
    """The text of `raw`, in the encoding that its byte-order mark names, or else in `encoding`."""
    encoding = _marked_encoding(raw) or encoding
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        before = raw[: error.start].decode(encoding, "replace")
        raise _undecodable(place, before, raw[error.start : error.end + 2], encoding) from error
    # Files joined end to end have a byte-order mark at each joint, and some exports end with NULs or with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:  # As in UTF-16 with no mark, which can pass for UTF-8.
        raise _undecodable(place, text.partition("\0")[0], b"\0", encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _marked_encoding(raw: bytes) -> str | None:
    from bs4.dammit import EncodingDetector

    return EncodingDetector.strip_byte_order_mark(raw[:4])[1]


def _undecodable(place: str, text_before: str, found: bytes, encoding: str) -> InputError:
    return input_error(
        "undecodable-text",
        "{place}, line {line}: the bytes {found} are not {encoding}.",
        fix='save the file as UTF-8 ("CSV UTF-8" in Excel), or name the right encoding with --encoding.',
        place=place,
        line=text_before.count("\n") + 1,
        found=repr(found),
        encoding=encoding.upper(),
    )


def _warn_of_guess(texts: Mapping[str, str], diagnostics: Diagnostics) -> None:
    places = [place for place, text in texts.items() if not text.isascii()]
    lines = [line for place in places for line in texts[place].split("\n") if not line.isascii()]
    # From all through the text, in case only a part of it is in another encoding.
    spread = lines[:: max(1, math.ceil(len(lines) / _LINES_SHOWN))]
    diagnostics.warning(
        "guessed-encoding",
        "The text of {places} is not UTF-8, and was read as {encoding} (GBK): {lines}. "
        "If that is garbled, name the right encoding, as in --encoding big5, or save the text as UTF-8.",
        places=some(places, limit=3),
        encoding="GB18030",
        lines=some(f'"{_excerpt(line)}"' for line in spread),
    )


def _excerpt(line: str) -> str:
    """The part of a long line in which the encoding shows."""
    start = max(0, len(re.split(r"[^\0-\x7f]", line, maxsplit=1)[0]) - 40)
    return line[start : start + 80]


def sha256_of(path: Path) -> str:
    """The file's SHA-256, in hex."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_READ_SIZE):
            digest.update(block)
    return digest.hexdigest()
