"""Classes, and the captions that stand for them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ernie_vil_ft.core import stored_values
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.stored_values import check_values

PLACEHOLDER = "{}"
DEFAULT_TEMPLATES = ("一张{}的照片",)


@dataclass(frozen=True)
class ClassPrompts:
    """A class. `label` is the folder name, and `name` the words that the model reads."""

    label: str
    name: str
    prompts: tuple[str, ...]

    @classmethod
    def from_templates(cls, label: str, name: str, templates: Sequence[str]) -> ClassPrompts:
        """Put the name into each template."""
        # Not str.format: other braces in a template are the user's text.
        prompts = (template.replace(PLACEHOLDER, name) for template in templates)
        return cls(label, name, tuple(dict.fromkeys(prompts)))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> ClassPrompts:
        """Rebuild a class from its dataclasses.asdict, after a trip through JSON. Raises ValueError or KeyError."""
        check_values(content, label=stored_values.text, name=stored_values.text, prompts=stored_values.texts)
        return cls(content["label"], content["name"], tuple(content["prompts"]))


def as_trained(classes: Iterable[ClassPrompts], trained: Iterable[ClassPrompts]) -> tuple[ClassPrompts, ...]:
    """The classes to choose among, where a trained one keeps the name and the prompts that it was trained with."""
    by_label = {known.label: known for known in trained}
    return tuple(by_label.get(asked.label, asked) for asked in classes)


def prompts_of(classes: Iterable[ClassPrompts]) -> tuple[str, ...]:
    """The prompts of all these classes."""
    return tuple(prompt for known in classes for prompt in known.prompts)


def name_from_label(label: str) -> str:
    """The words that a label stands for: red_fox is "red fox"."""
    return " ".join(label.replace("_", " ").split()) or label


def split_labels(text: str) -> list[str]:
    """The labels of a list as a person types it, with English or Chinese commas, or with 、."""
    return re.split("[,，、]", text)


def tags_as_cell(tags: Sequence[str]) -> str:
    """A photo's tags as one cell of a table: with semicolons or, if a tag would then be misread, as a JSON list."""
    if any(";" in tag or tag.startswith("[") for tag in tags):
        return json.dumps(list(tags), ensure_ascii=False)
    return ";".join(tags)


def tags_in_cell(cell: str) -> tuple[str, ...]:
    """The reverse of `tags_as_cell`."""
    if cell.startswith('["'):
        with suppress(ValueError):  # Then it is a tag that looks like a list.
            return tuple(map(str, json.loads(cell)))
    return tuple(tag.strip() for tag in cell.split(";") if tag.strip())


def labels_in(cell: str | None, has_tags: bool) -> tuple[str, ...]:
    """The class, or the tags, that a cell of labels stands for."""
    if cell is None:
        return ()
    return tags_in_cell(cell) if has_tags else (cell,)


def check_templates(templates: Sequence[str]) -> None:
    """Raise an InputError for each template that has no place for the class name."""
    diagnostics = Diagnostics()
    for template in templates:
        if PLACEHOLDER not in template:
            diagnostics.error(
                "template-without-placeholder",
                '--template "{template}" has no {{}}, so every class would get the same caption.',
                fix='put {{}} where the class name goes, as in "{example}".',
                settings=["template"],
                template=template,
                example=DEFAULT_TEMPLATES[0],
            )
    diagnostics.raise_problems()
