"""Fills the templates. Whatever goes into one is escaped, for HTML or for Markdown."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import jinja2

from ernie_vil_ft.core.outputs import writing_file
from ernie_vil_ft.core.text import printable


def _plain_html(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _plain_markdown(value: Any) -> str:
    """An underscore inside a word, and a full stop that cannot end a host name, mean nothing to Markdown."""
    text = printable(str(value)).replace("\n", " ")
    return re.sub(r"[\\`*\[\]<>|&~$@!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def write_page(path: Path, flag: str, template: str, **values: Any) -> None:
    is_html = template.endswith(".html")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ernie_vil_ft.report"),
        autoescape=is_html,
        finalize=_plain_html if is_html else _plain_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(score="{:.3f}".format, change="{:+.3f}".format, count="{:,}".format)
    text = templates.get_template(template).render(**values)
    with writing_file(path, flag) as draft:
        draft.write_bytes(text.encode("utf-8"))
