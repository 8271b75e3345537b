"""Keeps garbled text out of a dataset. No text is changed here, and no encoding is chosen for it.

Rare characters alone prove nothing, since the names of people and of birds are full of them. A text is garbled if
it has lost characters, or if it is odd and undoing a common slip turns it into everyday text.
"""

from __future__ import annotations

import codecs
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from ernie_vil_ft.conversion.records import Listing, skipped_at
from ernie_vil_ft.conversion.source import Source, choose_from
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.names import are_stray_letters, mix_alphabets

# U+FFFD, and what its bytes look like in GBK and in Latin-1.
_REPLACEMENTS = re.compile("\ufffd|锟斤拷|ï¿½")
# Question marks in place of words, and not after one.
_QUESTION_MARKS = re.compile(r"(?<![^\s\d])\?{2,}|\?{2,}(?=[^\W_])")
_FOREIGN_RUN = re.compile("[\x80-\u2bff]{2,}")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
_IDEOGRAPH_IN_WORD = re.compile("[a-z][\u3400-\u9fff][a-z]")
# Controls, characters for private use, four accented letters in a row, and Taiwan's phonetic signs among kana.
_NEVER_WRITTEN = re.compile("[\x80-\x9f\ue000-\uf8fe]|[\xa1-\xff]{4}|[\u3105-\u3129][\u3041-\u30ff]")
_KANA = re.compile("[\u3041-\u30ff]")
# Unicode's categories for letters, and for private use.
_LETTERS = ("Lo", "Ll", "Lu", "Co")
# Signs that stand beside any letter.
_NEUTRAL = "\xa0«»‘’“”„…–—·•"
# The oddness that condemns a text, where nothing else speaks against it.
_SURELY_ODD = 3
_FEWEST_BEYOND_A_NAME = 12
_CHARACTERS_JUDGED = 20_000


class Slip(NamedTuple):
    """Text in one encoding that was read in another."""

    written_in: str
    read_as: str


_CHINESE_SLIPS = (Slip("big5", "gb18030"), Slip("gbk", "big5"))
_SLIPS = (
    *(Slip("utf-8", read_as) for read_as in ("gb18030", "cp1252", "cp437", "mac_roman")),
    *(Slip(written_in, read_as) for written_in in ("gbk", "big5") for read_as in ("cp1252", "cp437")),
    *_CHINESE_SLIPS,
    Slip("shift_jis", "gb18030"),
)
# Seen only in a few short names: Ь beside ñ is 鞋 beside 帽.
_GBK_AS_UTF8 = Slip("gbk", "utf-8")
# Too easy to fit, unless the bytes are known not to be UTF-8.
_WESTERN_AS_GBK = Slip("cp1252", "gb18030")


def keep_out_garbled_text(listing: Listing, names: Mapping[str, str], source: Source) -> None:
    """Raise an InputError for garbled classes or captions. The odd garbled caption is skipped like any bad row."""
    # The model reads a class's name, so a folder that has one may be called anything.
    classes = {}
    for label, place in listing.class_places.items():
        if label in names:
            classes[names[label]] = source.settings.class_names or place
        else:
            classes[label] = place
    are_file_names = listing.kind in ("classes", "subfolders", "names") and not names
    require_no_slip(classes, source, are_file_names)
    if garbled := {name: place for name, place in classes.items() if is_garbled(name) or _is_lost_name(name, classes)}:
        raise _refusal(garbled, None, source, are_file_names)

    captions = {caption: record.place or record.image_id for record in listing.records for caption in record.captions}
    require_no_slip(captions, source)
    if garbled := {caption: place for caption, place in captions.items() if is_garbled(caption)}:
        total = sum(len(record.captions) for record in listing.records)
        if _skip_captions(listing, garbled) > source.settings.max_skipped * total:
            raise _refusal(garbled, None, source)


def require_no_slip(places: Mapping[str, str], source: Source, are_file_names: bool = False) -> None:
    """Raise an InputError if these texts, each given with its place, were garbled together."""
    foreign = {text: place for text, place in places.items() if not text.isascii()}
    if slip := shared_slip(foreign, _is_guessed(source)):
        raise _refusal(foreign, slip, source, are_file_names)


def _is_guessed(source: Source) -> bool:
    return any(warning.code.startswith("guessed-") for warning in source.diagnostics.warnings)


def is_garbled(text: str) -> bool:
    """Whether one text is garbled, whatever stands beside it."""
    if text.isascii():
        return "??" in text and _is_question_marks(text)
    return bool(_REPLACEMENTS.search(text) or _slip_in(text, is_guessed=False))


def shared_slip(texts: Iterable[str], is_guessed: bool) -> Slip | None:
    """The slip that garbled texts from one file, which shows in them together even if each is short.

    `is_guessed` says that their bytes were not UTF-8, and that nobody named their encoding.
    """
    foreign = [text for text in texts if not text.isascii()]
    joined = "\n".join(foreign)[:_CHARACTERS_JUDGED]
    slip = _slip_in(joined, is_guessed)
    if slip or is_guessed:
        return slip
    if (
        are_stray_letters(foreign)
        and mix_alphabets(foreign)
        and _makes_sense(_undone(joined, _GBK_AS_UTF8), _GBK_AS_UTF8)
    ):
        return _GBK_AS_UTF8
    return None


def _is_question_marks(text: str) -> bool:
    """Saving in an encoding that lacks Chinese leaves a ? for each character, and the ASCII around them."""
    runs = list(_QUESTION_MARKS.finditer(text))
    has_word_after = any(len(run[0]) > 2 and re.search(r"\w", text[run.end() :]) for run in runs)
    return has_word_after or 2 * sum(len(run[0]) for run in runs) >= len(text.replace(" ", ""))


def _is_lost_name(name: str, names: Collection[str]) -> bool:
    """A lone ? is what is left of 猫, unless the classes are signs."""
    return name == "?" and not any(len(other) == 1 and other != "?" for other in names)


def _slip_in(text: str, is_guessed: bool) -> Slip | None:
    oddness = _oddness(text)
    if not oddness or len(text) == 1:
        return None
    for slip in (*_SLIPS, _WESTERN_AS_GBK) if is_guessed else _SLIPS:
        if slip in _CHINESE_SLIPS and _could_be_a_name(text):
            continue
        # Bytes are seldom UTF-8 by chance, but most pairs of bytes are some Chinese character.
        is_odd_enough = is_guessed or slip.written_in == "utf-8" or oddness >= _SURELY_ODD
        if is_odd_enough and _makes_sense(_undone(text, slip), slip):
            return slip
    return None


def _could_be_a_name(text: str) -> bool:
    """Whether it has few ideographs and no other letters. Big5's commonest characters become kana in GBK."""
    letters = {letter for letter in text if not letter.isascii() and unicodedata.category(letter) in _LETTERS}
    return len(letters) < _FEWEST_BEYOND_A_NAME and all(map(_IDEOGRAPH.match, letters))


def _oddness(text: str) -> int:
    """How many of a text's characters are rare, or stand beside one that they never do."""
    everyday = _everyday()
    oddness = sum(letter not in everyday for letter in _IDEOGRAPH.findall(text))
    oddness += len(_IDEOGRAPH_IN_WORD.findall(text))
    oddness += _SURELY_ODD * len(_NEVER_WRITTEN.findall(text))
    for run in _FOREIGN_RUN.findall(text):
        oddness += sum(map(_odd_pair, run, run[1:]))
    return oddness


def _odd_pair(first: str, second: str) -> int:
    if first in _NEUTRAL or second in _NEUTRAL or first == second:
        return 0
    if first.isalpha() and second.isalpha():
        return _script(first) != _script(second) or (first.islower() and second.isupper())
    if "BOX" in (_script(first), _script(second)) and _script(first) != _script(second):
        return _SURELY_ODD
    return 1


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _undone(text: str, slip: Slip) -> str:
    """The text before the slip, with U+FFFD for what cannot have come from it."""
    raw = bytearray()
    for letter in text:
        if slip.read_as == "cp1252" and letter <= "\xff":  # Latin-1 too.
            raw.append(ord(letter))
        elif slip.read_as == "gb18030" and letter == "€":  # As Windows reads this byte.
            raw.append(0x80)
        else:
            raw += letter.encode(slip.read_as, "ignore") or b"\xff"
    return raw.decode(slip.written_in, "replace")


def _makes_sense(text: str, slip: Slip) -> bool:
    foreign = [letter for letter in text if not letter.isascii()]
    if slip == _WESTERN_AS_GBK:
        return 3 * len(foreign) < len(text) and "\ufffd" not in text and not _oddness(text)
    if slip.written_in == "shift_jis" and not _KANA.search(text):
        return False
    everyday = sum(letter in _everyday() for letter in foreign)
    if slip.written_in != "utf-8":
        return everyday > 0.9 * len(foreign)
    # A wrong reading of UTF-8 drops some bytes, and so breaks some characters for good.
    usual = sum(map(_is_usual, foreign))
    if (everyday > 1 and everyday > 0.4 * len(foreign)) or (usual > 3 and usual > 0.7 * len(foreign)):
        return True
    return usual == len(foreign) and not _oddness(text)


def _is_usual(letter: str) -> bool:
    is_european = "\xa0" <= letter <= "\xff" or "\u0410" <= letter <= "\u0451"
    return is_european or letter in _everyday() or _script(letter) == "HANGUL" or letter >= "\U0001f300"


@cache
def _everyday() -> frozenset[str]:
    """The characters that China, Taiwan and Japan each put first in their standards, with kana and punctuation."""
    blocks = {"gb2312": (0xB0, 0xF7), "big5": (0xA4, 0xC5), "euc_jp": (0xB0, 0xCF)}
    letters = {*map(chr, range(0x3041, 0x30FD)), *"，。、；：？！（）《》「」『』【】～\u3000‘’“”…–—"}
    for encoding, (first, last) in blocks.items():
        pairs = b"\n".join(bytes([lead, trail]) for lead in range(first, last + 1) for trail in range(0x40, 0xFF))
        letters.update(_IDEOGRAPH.findall(pairs.decode(encoding, "ignore")))
    return frozenset(letters)


def _skip_captions(listing: Listing, garbled: Collection[str]) -> int:
    """List each garbled caption as skipped, and return how many there were."""
    records = []
    count = 0
    for record in listing.records:
        sound = []
        for caption in record.captions:
            if caption not in garbled:
                sound.append(caption)
                continue
            reason = message("garbled-caption", 'a caption is garbled: "{caption}"', caption=shortened(caption, 30))
            listing.skipped.append(skipped_at(record.image_id, reason, record.place))
            count += 1
        if sound or record.labels or not record.captions:
            records.append(record._replace(captions=tuple(sound)))
    listing.records = records
    return count


def _refusal(places: Mapping[str, str], slip: Slip | None, source: Source, are_file_names: bool = False) -> InputError:
    is_guessed = _is_guessed(source)
    text, place = next(iter(places.items()))
    slip = slip or _slip_in(text, is_guessed)
    fixes: list[Message] = []
    if slip:
        meant = some(shortened(_undone(text, slip), 30) for text in places)
        was_read_so = is_guessed or source.settings.encoding
        if slip.read_as == "utf-8" or (was_read_so and slip.read_as == _codec(source.settings.encoding)):
            command = source.command(encoding=slip.written_in)
            fixes.append(message("if-meant", 'If that should be "{meant}": {command}', meant=meant, command=command))
        else:
            fixes.append(message("saved-garbled", 'It should be "{meant}", but was saved garbled.', meant=meant))
    if are_file_names:
        fixes.append(message("rename-garbled", "Rename them. If they came from a zip, convert the .zip file itself."))
    else:
        fixes.append(
            message("save-original-again", 'Save the original again as UTF-8 ("CSV UTF-8" in Excel), or retype it.')
        )
    if is_guessed and not shared_slip(places, is_guessed=False) and not any(map(is_garbled, places)):
        fixes.append(
            message(
                "if-right-as-shown", "If it is right as shown: {command}", command=source.command(encoding="gb18030")
            )
        )
    return input_error(
        "garbled-text",
        "{place}: the text is garbled, and the model would learn nothing from it: {texts}.",
        fix=choose_from(fixes),
        place=place,
        texts=some(f'"{shortened(text, 30)}"' for text in places),
    )


def _codec(encoding: str | None) -> str:
    """The name that a Slip has for an encoding that text was read in. With none given, the guess was GBK."""
    name = codecs.lookup(encoding or "gbk").name
    return {"gbk": "gb18030", "gb2312": "gb18030", "iso8859-1": "cp1252", "cp950": "big5"}.get(name, name)
