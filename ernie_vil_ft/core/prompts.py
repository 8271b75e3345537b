"""Classes, and the captions that stand for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


def name_from_label(label: str) -> str:
    """The words that a label stands for: red_fox is "red fox"."""
    return " ".join(label.replace("_", " ").split()) or label


def split_labels(text: str) -> list[str]:
    """The labels of a list as a person types it, with English or Chinese commas."""
    return text.replace("，", ",").split(",")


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
