"""Fills the templates. Whatever goes into one is escaped, for HTML or for Markdown.

A template marks its words with `_("literal {name}", name=value)`. An HTML page holds each such text, and each Text or
Message that it is given, in both languages, and its style sheet shows one. Markdown has only the user's language.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ernie_vil_ft.core.language import Language, current_language, speaking, translate
from ernie_vil_ft.core.messages import Message, Text, fill, localized
from ernie_vil_ft.core.text import printable
from ernie_vil_ft.evaluation.verdict import method_line, never_found_line, verdict_headline
from ernie_vil_ft.files.outputs import writing_file
from ernie_vil_ft.tasks.registry import METRICS
from ernie_vil_ft.tasks.task import of_100

# An underscore inside a word, and a full stop that cannot end a host name, mean nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$@!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_IN_BOTH_LANGUAGES = Markup('<span class="in-en" lang="en">{}</span><span class="in-zh" lang="zh-CN">{}</span>')


def write_page(path: Path, flag: str, template: str, **values: Any) -> None:
    """Fill a template into `path`, whole or not at all. `flag` is how the user named the path, for messages."""
    page = render_page(template, **values)
    with writing_file(path, flag) as draft:
        draft.write_bytes(page)


def render_page(template: str, **values: Any) -> bytes:
    """Fill one of report/templates. Returns UTF-8."""
    templates = _templates(is_html=template.endswith(".html"))
    return templates.get_template(template).render(language=current_language(), **values).encode("utf-8")


@cache
def _templates(is_html: bool) -> jinja2.Environment:
    """Kept, since compiling the templates takes longer than filling them."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ernie_vil_ft.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    if is_html:
        templates.autoescape = True
        templates.finalize = _as_html
        templates.globals["_"] = _text
    else:
        templates.finalize = _as_markdown
        templates.globals["_"] = _markdown_text
    templates.filters.update(
        score="{:.3f}".format,
        count="{:,}".format,
        percent="{:.1%}".format,
        named=with_name,
        capitalized=_capitalized,
        metric=METRICS.__getitem__,
        of_100=of_100,
        method_line=method_line,
        never_found_line=never_found_line,
        verdict_headline=verdict_headline,
        in_language=_in_language,
        script_source=_script_source,
        script_hash=_script_hash,
    )
    return templates


def with_name(label: str, names: Mapping[str, str]) -> str:
    """A class's label and then, if that says something new, the name that its prompts use."""
    name = names.get(label, label)
    if name in (label, label.replace("_", " ")):
        return label
    return f"{label} ({name})"


def _capitalized(title: str) -> Text:
    """`title` with a capital first letter. Jinja's own filter would lower the rest, and lose the translations."""

    def render() -> str:
        words = localized(title)
        return words[:1].upper() + words[1:]

    return Text.rendered(render)


def _in_language(text: str | Message, language: Language) -> str:
    """For a title or an attribute, which cannot hold both languages."""
    with speaking(language):
        return printable(localized(text))


def _script_source(name: str) -> Markup:
    return Markup((resources.files("ernie_vil_ft.report") / "templates" / name).read_text(encoding="utf-8"))


def _script_hash(name: str) -> str:
    """A page's policy lets only the scripts with these hashes run."""
    return base64.b64encode(hashlib.sha256(_script_source(name).encode()).digest()).decode()


def _text(template: str, **params: object) -> Text:
    return fill(template, params)


def _as_html(value: Any) -> Any:
    if isinstance(value, (Text, Message)):
        return _IN_BOTH_LANGUAGES.format(_in_language(value, "en"), _in_language(value, "zh"))
    if type(value) is str:  # Markup is a subclass, and is already safe.
        return printable(value)
    return value


def _markdown_text(template: str, **params: object) -> Markup:
    """Our own words may hold Markdown, so only the parameters are escaped."""
    return Markup(translate(template).format(**{name: _as_markdown(value) for name, value in params.items()}))


def _as_markdown(value: Any) -> str:
    if isinstance(value, Markup):
        return str(value)
    text = printable(localized(value)).replace("\n", " ")
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
