"""Classes, and the captions that stand for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ernie_vil_ft.core.errors import InputError, Problem

PLACEHOLDER = "{}"
DEFAULT_TEMPLATES = ("一张{}的照片",)


@dataclass(frozen=True)
class ClassPrompts:
    """`label` is the folder name, and `name` the words that the model reads."""

    label: str
    name: str
    prompts: tuple[str, ...]

    @classmethod
    def from_templates(cls, label: str, name: str, templates: Sequence[str]) -> ClassPrompts:
        # Not str.format: other braces in a template are the user's text.
        return cls(label, name, tuple(dict.fromkeys(template.replace(PLACEHOLDER, name) for template in templates)))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> ClassPrompts:
        return cls(content["label"], content["name"], tuple(content["prompts"]))


def name_from_label(label: str) -> str:
    return " ".join(label.replace("_", " ").split()) or label


def check_templates(templates: Sequence[str]) -> None:
    problems = [
        Problem(
            f'--template "{template}" has no {PLACEHOLDER}, so every class would get the same caption.',
            f'put {PLACEHOLDER} where the class name goes, as in "{DEFAULT_TEMPLATES[0]}".',
        )
        for template in templates
        if PLACEHOLDER not in template
    ]
    if problems:
        raise InputError(problems)
