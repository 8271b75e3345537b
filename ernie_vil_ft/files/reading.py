"""Reads files: their text, as people, Windows and spreadsheets save it, and their checksum."""

from __future__ import annotations

import codecs
import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some

MAX_TEXT_BYTES = 512 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# More candidates make short GBK texts come out wrong.
_ENCODINGS = ["utf_8", "gb18030"]
_UNMARKED_UTF16 = ["utf_16_le", "utf_16_be"]
_LINES_SHOWN = 3

_READ_SIZE = 1 << 20


def guess_encoding(raw: bytes) -> str | None:
    """The name of the encoding that reads `raw`, or None if it is neither Unicode nor GBK."""
    from charset_normalizer import from_bytes  # Late, for a quick --help.

    # Almost any bytes decode as UTF-16, but its delimiters and line ends hold a 0.
    candidates = _ENCODINGS + _UNMARKED_UTF16 if b"\0" in raw else _ENCODINGS
    matches = from_bytes(raw, cp_isolation=candidates, threshold=float("inf"), preemptive_behaviour=False)
    # The library ranks by how tidy the text looks, which can put GBK above valid UTF-8 that has symbols.
    return min((match.encoding for match in matches), key=lambda name: name != "utf_8", default=None)


def is_encoding(name: str) -> bool:
    """Whether Python has a text encoding of this name."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def read_text(path: Path, encoding: str | None = None, diagnostics: Diagnostics | None = None) -> str:
    """The text of a user's file, with "\\n" as its line end. See `decode_together` for the encoding."""
    return read_texts([path], encoding, diagnostics)[path]


def read_texts(paths: Iterable[Path], encoding: str | None, diagnostics: Diagnostics | None) -> dict[Path, str]:
    """The texts of files that belong together, and so share an encoding."""
    paths = list(paths)
    texts = decode_together({str(path): read_bytes(path) for path in paths}, encoding, diagnostics)
    return {path: texts[str(path)] for path in paths}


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


def decode_together(raws: Mapping[str, bytes], encoding: str | None, diagnostics: Diagnostics | None) -> dict[str, str]:
    """Decode texts, given by their places, in one encoding: `encoding`, or else a guess over all of them.

    A short text alone cannot tell: 猫 in GBK is also valid UTF-8. A text with a byte-order mark names its own
    encoding. A guess that is not Unicode adds a warning to `diagnostics`.
    """
    if encoding and not is_encoding(encoding):
        raise input_error(
            "unknown-encoding",
            '--encoding "{encoding}" is not a text encoding.',
            fix="pass a name such as gbk, big5 or cp1252.",
            settings=["encoding"],
            encoding=encoding,
        )
    unmarked = {place: raw for place, raw in raws.items() if not raw.startswith(tuple(_MARKS))}
    # Two line ends, so that UTF-16 stays in step.
    shared = encoding or guess_encoding(b"\n\n".join(unmarked.values())) or "utf-8"
    texts = {}
    for place, raw in raws.items():
        marked = (name for mark, name in _MARKS.items() if raw.startswith(mark))
        texts[place] = _decode(place, raw, next(marked, shared))
    if diagnostics and not encoding and shared == "gb18030":
        _warn_of_guess({place: texts[place] for place in unmarked}, shared, diagnostics)
    return texts


def _decode(place: str, raw: bytes, encoding: str) -> str:
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise input_error(
            "undecodable-text",
            "{place}, line {line}: the bytes {found} are not {encoding}.",
            fix='save the file as UTF-8 ("CSV UTF-8" in Excel), or name the right encoding with --encoding.',
            place=place,
            line=raw[: error.start].count(b"\n") + 1,
            found=repr(raw[error.start : error.end + 2]),
            encoding=_spelt(encoding),
        ) from error
    # Files joined end to end have a byte-order mark at each joint, exports pad with NUL, and DOS ends with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _spelt(encoding: str) -> str:
    return encoding.upper().replace("_", "-")


def _warn_of_guess(texts: Mapping[str, str], encoding: str, diagnostics: Diagnostics) -> None:
    places = [place for place, text in texts.items() if not text.isascii()]
    lines = [line for place in places for line in texts[place].split("\n") if not line.isascii()]
    # From all through the text, in case only a part of it is in another encoding.
    spread = lines[:: max(1, math.ceil(len(lines) / _LINES_SHOWN))]
    diagnostics.warning(
        "guessed-encoding",
        "The text of {places} is not UTF-8, and was read as {encoding} (GBK): {lines}. "
        "If that is garbled, name the right encoding, as in --encoding big5, or save the text as UTF-8.",
        places=some(places, limit=3),
        encoding=_spelt(encoding),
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
