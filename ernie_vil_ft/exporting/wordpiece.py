"""ErnieViLTokenizer, rebuilt with the `tokenizers` library, so that an export needs no PaddleNLP.

The stock tokenizer asks Python what kind each character is. The library has Unicode tables of its own, some older and
some newer, so the characters of each kind are spelt out from Python's.
"""

from __future__ import annotations

import json
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

_CHINESE = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}"
    r"\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}"
)
# Unlike BERT's, PaddleNLP's tokenizer sets apart every symbol, and counts these letters and numbers among them.
_ALSO_SYMBOLS = "²º〇µØŋƱ"
_MAX_WORD_LENGTH = 100


def tokenizer_json(vocabulary: Mapping[str, int], special: Sequence[str], lower_case: bool) -> str:
    """The text of a tokenizer.json that splits texts as the stock tokenizer does."""
    ranges = _ranges_by_kind()
    normalizers = [_removing(ranges["dropped"])]
    if lower_case:
        normalizers += [{"type": "Lowercase"}, {"type": "NFD"}, _removing(ranges["accent"])]
    set_apart = {
        "type": "Split",
        "pattern": {"Regex": f"[{ranges['symbol']}{_CHINESE}]"},
        "behavior": "Isolated",
        "invert": False,
    }
    special_tokens = sorted(set(special) & set(vocabulary), key=vocabulary.__getitem__)
    description = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [_special_token(token, vocabulary[token]) for token in special_tokens],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, set_apart]},
        "post_processor": {
            "type": "BertProcessing",
            "sep": ["[SEP]", vocabulary["[SEP]"]],
            "cls": ["[CLS]", vocabulary["[CLS]"]],
        },
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": _MAX_WORD_LENGTH,
            "vocab": dict(vocabulary),
        },
    }
    return json.dumps(description, ensure_ascii=False)


def _special_token(token: str, token_id: int) -> dict[str, Any]:
    options = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": token_id, "content": token, "special": True, **options}


def _removing(ranges: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": f"[{ranges}]"}, "content": ""}


@cache
def _ranges_by_kind() -> dict[str, str]:
    """For each kind of character, the inside of a regular expression's character class."""
    ranges: dict[str, str] = defaultdict(str)
    for kind, run in groupby(map(chr, range(sys.maxunicode + 1)), _kind_of):
        characters = list(run)
        ranges[kind] += rf"\x{{{ord(characters[0]):X}}}-\x{{{ord(characters[-1]):X}}}"
    return ranges


def _kind_of(character: str) -> str:
    category = unicodedata.category(character)
    # The library's patterns cannot name a surrogate.
    if category == "Cs" or character in "\t\n\r":
        return "other"
    if category.startswith("C") or character == "\N{REPLACEMENT CHARACTER}":
        return "dropped"
    if category == "Mn":
        return "accent"
    if category.startswith(("P", "S")) or character in _ALSO_SYMBOLS:
        return "symbol"
    return "other"
