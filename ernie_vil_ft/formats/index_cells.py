"""How an index stores the cells of a catalog, so that filters can compare them. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from ernie_vil_ft.formats.index_file import Entry

# No leading zeros, so that 007 is not 7.
_NUMBER = re.compile(r"[¥$€£]?\s*([+-]?(?:(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d*)?|\.\d+))\s*元?", re.ASCII)
_EXACT_IN_A_FLOAT = 2**53


def cell_text(cell: object) -> str:
    """A catalog's cell as filters see it."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and cell.is_integer():  # pandas turns a column of codes with a gap into floats.
        return str(int(cell))
    return json.dumps(cell, ensure_ascii=False)


def cell_number(cell: object) -> float | None:
    """The number in a cell such as 12, 9.90 or ¥1,299. A code that a float would round is none."""
    if isinstance(cell, float):
        return cell
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell_text(cell)))
    if not found:
        return None
    number = float(found[1].replace(",", ""))
    if abs(number) >= _EXACT_IN_A_FLOAT:
        return None
    return number


def text_column(name: str) -> str:
    """The table's column for the texts of a catalog's column, whose own name could be anything."""
    return f"text_{hashlib.sha256(as_hex(name).encode()).hexdigest()[:12]}"


def number_column(name: str) -> str:
    """The table's column for the numbers of a catalog's column."""
    return text_column(name).replace("text", "number")


def as_hex(text: str) -> str:
    """A text as it is stored and compared. It sorts as the text does, and can never be read as SQL."""
    return text.encode("utf-8", "backslashreplace").hex()


def from_hex(stored: str) -> str:
    """The reverse of `as_hex`."""
    return bytes.fromhex(stored).decode("utf-8")


def counted_columns(
    earlier: Mapping[str, Mapping[str, int]], removed: Sequence[Entry], added: Sequence[Entry]
) -> dict[str, dict[str, int]]:
    """How many cells of each column are a number, a text and blank, after these rows have gone and come."""
    counts = {name: Counter(kinds) for name, kinds in earlier.items()}
    for entries, step in ((removed, -1), (added, 1)):
        for entry in entries:
            for name, cell in entry.cells.items():
                counts.setdefault(name, Counter())[_kind_of(cell)] += step
    return {name: dict(+kinds) for name, kinds in counts.items() if +kinds}


def _kind_of(cell: object) -> str:
    if cell_number(cell) is not None:
        return "number"
    return "text" if cell_text(cell) else "blank"
