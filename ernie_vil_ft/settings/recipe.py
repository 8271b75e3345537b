"""Recipes: the settings of `train` as a YAML file."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ernie_vil_ft.core.errors import Diagnostics, InputError, Problem, input_error
from ernie_vil_ft.core.messages import Message, Text, localized, message, some
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.settings.defaults import TINY
from ernie_vil_ft.settings.readers import nearest_name
from ernie_vil_ft.settings.train import ALIASES, INAPPLICABLE, SHIPPED_RECIPES, TrainSettings, names_with

MAX_RECIPE_BYTES = 256 << 10
MAX_RECIPE_KEYS = 500
MAX_RECIPE_DEPTH = 10

_SHIPPED = Path(__file__).resolve().parents[1] / "recipes"
# A recipe cannot name its own encoding: it has been read by then.
_KEYS = sorted({*asdict(TrainSettings()), *ALIASES, *INAPPLICABLE} - {"encoding"})
_PATH_KEYS = ("data_root", "train_data", "val_data", "output_dir", "logging_dir")


@dataclass(frozen=True)
class Recipe:
    """The values of a recipe, as text, and the line that each key is on."""

    name: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)

    def located(self, problem: Problem, overridden: Collection[str]) -> Problem:
        """`problem`, with the lines on which this recipe sets the settings at fault, unless a flag overrides them."""
        details = [problem.detail] if problem.detail else []
        for key in problem.settings:
            if key in self.lines and key not in overridden:
                place = message(
                    "recipe-sets",
                    "{recipe} sets {key} on line {line}.",
                    recipe=self.name,
                    key=key,
                    line=self.lines[key],
                )
                details.append(place.text)
        return replace(problem, detail=Text.rendered(lambda: "\n".join(map(localized, details))))


def read_recipe(name: str, diagnostics: Diagnostics, encoding: str | None = None) -> Recipe:
    """Read a file or a shipped recipe. A wrong line is recorded and left out; a file that is no recipe raises.

    Values stay text, as a flag's do: YAML's own typing takes 2e-5 for a word, and `no` and 010 for other things.
    """
    recipe = Recipe(name)
    text = read_text(_find_recipe(name), encoding, diagnostics)
    entries = _entries(text, name)
    if not entries:
        diagnostics.warning("recipe-is-empty", "The recipe {recipe} is empty, so it sets nothing.", recipe=name)
    for key_node, value_node in entries:
        with diagnostics.collecting():
            _add_entry(recipe, key_node, value_node)
    return recipe


def _find_recipe(name: str) -> Path:
    path = Path(name)
    if not path.is_file():
        if name in SHIPPED_RECIPES:
            return _SHIPPED / f"{name}.yaml"
        raise input_error(
            "recipe-not-found",
            "--config {recipe} is not a file (looked for {path}).",
            fix="check the path, or name a recipe that comes with ernie-ft: {shipped}.",
            recipe=name,
            path=path.absolute(),
            shipped=some(SHIPPED_RECIPES, limit=len(SHIPPED_RECIPES)),
        )
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise _too_large(name)
    return path


def _too_large(name: str) -> InputError:
    return input_error(
        "recipe-too-large",
        "--config {recipe} is too large: the limits for a recipe are {kibibytes} KiB and {keys} keys.",
        fix="check that this is the recipe, and not a file of data.",
        recipe=name,
        kibibytes=MAX_RECIPE_BYTES >> 10,
        keys=MAX_RECIPE_KEYS,
    )


def _entries(text: str, name: str) -> list[tuple[yaml.Node, yaml.Node]]:
    """The keys of the file with their values, as YAML nodes, which know their lines."""
    try:
        _check_depth(text, name)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if isinstance(error, yaml.scanner.ScannerError) and error.context_mark:
            # The scanner notices a missing colon or quote only on a later line.
            mark = error.context_mark
        raise _not_yaml(name, line=_line_of(mark), reason=error.problem) from error
    except yaml.reader.ReaderError as error:
        raise _not_yaml(name, line=text.count("\n", 0, error.position) + 1, reason=error.reason) from error
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise input_error(
            "recipe-without-keys",
            "{recipe}, line {line}: this is not a key with a value.",
            fix=_one_key_a_line(),
            recipe=name,
            line=_line_of(root.start_mark),
        )
    if len(root.value) > MAX_RECIPE_KEYS:
        raise _too_large(name)
    return root.value


def _check_depth(text: str, name: str) -> None:
    """YAML's composer recurses, and its parser does not, so the parser's events are counted first."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_RECIPE_DEPTH:
            raise input_error(
                "recipe-too-deep",
                "{recipe}, line {line}: the nesting passes the limit of {limit} levels, and a recipe is flat.",
                fix=_one_key_a_line(),
                recipe=name,
                line=_line_of(event.start_mark),
                limit=MAX_RECIPE_DEPTH,
            )


def _not_yaml(name: str, line: int, reason: str | None) -> InputError:
    return input_error(
        "recipe-not-yaml",
        "{recipe}, line {line}: this is not YAML ({reason}).",
        fix='write one "key: value" on each line, with an English colon, a space, and no tabs. '
        "Put a Windows path in single quotes.",
        recipe=name,
        line=line,
        reason=reason,
    )


def _one_key_a_line() -> Message:
    return message("one-key-a-line", 'write one "key: value" on each line, with an English colon and a space.')


def _line_of(mark: Any) -> int:
    return mark.line + 1


def _add_entry(recipe: Recipe, key_node: yaml.Node, value_node: yaml.Node) -> None:
    line = _line_of(key_node.start_mark)
    written = "?"
    if isinstance(key_node, yaml.ScalarNode):
        written = key_node.value
    items = [value_node]
    if isinstance(value_node, yaml.SequenceNode):
        items = value_node.value
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise input_error(
            "recipe-not-flat",
            '{recipe}, line {line}: "{key}" holds a group of keys, and a recipe is flat.',
            fix=_one_key_a_line(),
            recipe=recipe.name,
            line=line,
            key=written,
        )
    key = _setting_named(written, recipe, line)
    if not items or value_node.tag.endswith(":null"):
        return
    recipe.lines[key] = line
    if isinstance(value_node, yaml.SequenceNode):
        recipe.values[key] = tuple(item.value.strip() for item in items)
    else:
        recipe.values[key] = value_node.value.strip()


def _setting_named(written: str, recipe: Recipe, line: int) -> str:
    """The setting that a key stands for, if the recipe may still set it."""
    key = written.strip().lstrip("-").replace("-", "_").lower()
    if key not in _KEYS:
        raise input_error(
            "recipe-unknown-key",
            '{recipe}, line {line}: "{key}" is not a setting.',
            fix=_unknown_key_fix(key),
            recipe=recipe.name,
            line=line,
            key=written,
        )
    if key == "config":
        raise input_error(
            "recipe-names-recipe",
            "{recipe}, line {line}: a recipe cannot name another.",
            fix="copy its lines here.",
            recipe=recipe.name,
            line=line,
        )
    key = ALIASES.get(key, key)
    if key in recipe.lines:
        raise input_error(
            "recipe-repeats-key",
            "{recipe}, line {line}: {key} is set on line {first_line} too.",
            fix="remove one of them.",
            recipe=recipe.name,
            line=line,
            key=key,
            first_line=recipe.lines[key],
        )
    return key


def _unknown_key_fix(key: str) -> Message:
    nearest = nearest_name(key, _KEYS)
    if nearest:
        return message("did-you-mean-key", "did you mean {nearest}? Otherwise remove the line.", nearest=nearest)
    return message("remove-the-line", "remove the line.")


def recipe_text(settings: Mapping[str, Any]) -> str:
    """Write a run's settings as a recipe. Its paths are absolute, so that it repeats the run from any folder."""
    actions = names_with("action")
    kept = {}
    for name, value in settings.items():
        if name in actions or value in (None, (), []):
            continue
        is_model_folder = name == "model_name_or_path" and value != TINY and os.path.isdir(value)
        if name in _PATH_KEYS or is_model_folder:
            kept[name] = _absolute(value)
        else:
            kept[name] = value
    heading = "# To repeat this run: ernie-ft train --config THIS_FILE --output_dir NEW_FOLDER\n"
    return heading + yaml.safe_dump(kept, allow_unicode=True, sort_keys=False, width=10_000)


def _absolute(paths: Any) -> str | list[str]:
    if isinstance(paths, (list, tuple)):
        return [os.path.abspath(path) for path in paths]
    return os.path.abspath(paths)
