import sys
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from ernie_vil_ft.exporting.wordpiece import tokenizer_json
from ernie_vil_ft.model.storage import load_tokenizer

LETTERS = "abcxyzeøσς2²µ猫狗の한\U0002b820，。!$¥😀〇ａ"
PIECES = [f"##{letter}" for letter in LETTERS]
WORDS = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", "abc", "cafe", *LETTERS, *PIECES]
AWKWARD = "ABCÉØΣＡ \t\n\u3000\u200d\u2028\x0b\xad\ufe0f\ufffd"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabulary")
    (folder / "vocab.txt").write_bytes("\n".join(WORDS).encode())
    stock = load_tokenizer(folder)[0]
    return stock, Tokenizer.from_str(tokenizer_json(stock.get_vocab(), stock.all_special_tokens, True))


@given(st.lists(st.sampled_from([*WORDS, *AWKWARD]) | st.characters(codec="utf-8")).map("".join))
@example("Café x²猫😀a[MASK]b [unk] aΣ " + "a" * 101)
@example("a\U0001fa77b")
def test_the_portable_tokenizer_reads_as_the_stock_one(both, text):
    stock, portable = both
    assert portable.encode(text).ids == stock(text)["input_ids"]


def test_they_agree_on_every_mark_symbol_and_control_character(both):
    stock, portable = both
    characters = map(chr, range(sys.maxunicode + 1))
    kinds = ("M", "S", "P", "Z", "Cc", "Cf")
    text = " ".join(f"a{character}b" for character in characters if unicodedata.category(character).startswith(kinds))
    assert portable.encode(text).ids == stock(text, verbose=False)["input_ids"]
