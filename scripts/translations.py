"""Brings the Chinese catalogue up to date with the source, and compiles it.

    python scripts/translations.py

Run it after changing a message, fill in the empty entries of the .po file, and run it again.
"""

from __future__ import annotations

import ast
import io
import re
import string
import sys
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from jinja2.ext import babel_extract

from ernie_vil_ft.cli.languages import help_texts
from ernie_vil_ft.cli.main import commands
from ernie_vil_ft.core.language import DOMAIN, LOCALE_FOLDER
from ernie_vil_ft.core.messages import count_template

PACKAGE = LOCALE_FOLDER.parent
PO_FILE = LOCALE_FOLDER / "zh_CN" / "LC_MESSAGES" / f"{DOMAIN}.po"
MO_FILE = PO_FILE.with_suffix(".mo")
# Entries with this note are click's own. They are listed by hand, since they differ between its versions.
CLICK = "click"

_BUILDERS = {"message", "problem", "input_error", "error", "warning"}
_MARKERS = {"phrase", "translate"}


def source_texts() -> set[str]:
    """Every English text for people."""
    texts = {text for _, _, text in help_texts(commands)}
    for path in PACKAGE.rglob("*"):
        texts.update(_texts_in(path))
    return texts - {""}


def _texts_in(path: Path) -> Iterator[str]:
    if path.suffix == ".py" and path.parent.name != "handover":
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call):
                yield from _texts_of_call(node)
    elif path.suffix in (".html", ".md") and path.parent.name == "templates":
        with path.open("rb") as file:
            for _, _, arguments, _ in babel_extract(file, ["_"], [], {"silent": "false"}):
                yield str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _texts_of_call(call: ast.Call) -> Iterator[str]:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    if name in _MARKERS:
        yield from _literals(call.args[:1])
    elif name == "counted":
        yield from map(count_template, _literals(call.args[1:]))
    elif name in _BUILDERS and len(call.args) == 2:
        advice = [keyword.value for keyword in call.keywords if keyword.arg in ("fix", "detail")]
        yield from _literals([call.args[1], *advice])


def _literals(nodes: list[ast.expr]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def parameters_of(text: str) -> set[str]:
    """The named fields of a template, each with its format. A text that is no template has its bare braces."""
    try:
        fields = list(string.Formatter().parse(text))
    except ValueError:
        return set(re.findall(r"[{}]", text))
    return {f"{name}!{conversion}:{spec}" for _, name, spec, conversion in fields if name is not None}


def read_catalogue() -> Catalog:
    """The catalogue as the .po file has it."""
    with PO_FILE.open("rb") as file:
        return read_po(file, locale="zh_CN", abort_invalid=True)


def compiled(catalogue: Catalog) -> bytes:
    """The content of the .mo file."""
    content = io.BytesIO()
    write_mo(content, catalogue)
    return content.getvalue()


def update(catalogue: Catalog) -> None:
    """Add an empty entry for each new text, and remove those of texts that are gone."""
    texts = source_texts()
    for entry in list(catalogue):
        if entry.id and entry.id not in texts and CLICK not in entry.user_comments:
            catalogue.delete(entry.id)
    for text in texts:
        entry = catalogue.get(text) or catalogue.add(text, "")
        entry.flags.clear()  # Babel takes "95% interval" for a printf format.


def save(catalogue: Catalog) -> None:
    """Write the .po and the .mo file."""
    with PO_FILE.open("wb") as file:
        # With no locations, so that moving code leaves the catalogue alone.
        write_po(file, catalogue, width=120, no_location=True, sort_output=True)
    MO_FILE.write_bytes(compiled(read_catalogue()))


def main() -> None:
    catalogue = read_catalogue()
    update(catalogue)
    save(catalogue)
    untranslated = [entry for entry in catalogue if entry.id and not entry.string]
    if untranslated:
        sys.exit(f"{len(untranslated)} entries of {PO_FILE} have no translation yet.")


if __name__ == "__main__":
    main()
