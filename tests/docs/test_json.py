"""docs/json.md lists every key of the typed results, and no other."""

import re
import sys
from typing import get_args, get_type_hints

import pytest
from manual import DOCS, prose_of
from typing_extensions import is_typeddict

from ernie_vil_ft.cli.main import commands
from ernie_vil_ft.formats.results.common import Warned
from ernie_vil_ft.formats.results.dataset import AuditResult, DatasetSummary
from ernie_vil_ft.formats.results.export import BlendResult, ExportResult
from ernie_vil_ft.formats.results.index import EmbedResult, Match, SearchManyResult, SearchResult
from ernie_vil_ft.formats.results.predictions import PredictResult
from ernie_vil_ft.formats.results.scores import EvaluationResult, Scores, Verdict
from ernie_vil_ft.formats.results.training import DoctorResult, ReportResult, TrainResult, UpdateResult
from support import SAMPLE_DATA, command

pytestmark = [pytest.mark.any_stack, pytest.mark.skipif(sys.version_info < (3, 10), reason="evaluates X | None")]
# Several results hold these, so each has a section of its own.
SHARED = (Scores, Verdict, Match)
# For each section: its type, and the types whose keys the page says that it has too.
SECTIONS = {
    "Warnings": (Warned,),
    "`convert`, `inspect`": (DatasetSummary, Warned),
    "`audit`": (AuditResult, Warned),
    "`train`": (TrainResult, Warned),
    "`update`": (UpdateResult, Warned),
    "`eval`": (EvaluationResult, Warned, Scores),
    "Scores": (Scores,),
    "Verdict": (Verdict,),
    "`report`": (ReportResult,),
    "`predict`": (PredictResult, Warned),
    "`embed`": (EmbedResult, Warned),
    "`search`": (SearchResult, Warned),
    "`search --queries`": (SearchManyResult, Warned),
    "Match": (Match,),
    "`export`": (ExportResult, Warned),
    "`blend`": (BlendResult, Warned),
    "`doctor`": (DoctorResult, Warned),
}


def listed_keys():
    """The keys in the first column, by section."""
    listed = {}
    for section in prose_of(DOCS / "json.md").split("\n## ")[1:]:
        first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
        listed[section.partition("\n")[0]] = sorted(re.findall(r"`(.+?)`", first_cells))
    return listed


def keys_of(typed_dict):
    keys = []
    for key, annotation in get_type_hints(typed_dict).items():
        keys += [key + rest for rest in paths_below(annotation)] or [key]
    return keys


def paths_below(annotation):
    """Such as "[].label". There are none below a plain value, or below one of SHARED."""
    if annotation in SHARED:
        return []
    if is_typeddict(annotation):
        return [f".{key}" for key in keys_of(annotation)]
    step = {list: "[]", dict: ".*"}.get(getattr(annotation, "__origin__", None), "")
    return [step + rest for argument in get_args(annotation) for rest in paths_below(argument)]


@pytest.mark.parametrize("section", SECTIONS)
def test_a_section_lists_the_keys_of_its_type(section):
    own, *included = SECTIONS[section]
    keys_elsewhere = [key for typed_dict in included for key in keys_of(typed_dict)]
    assert sorted(listed_keys()[section] + keys_elsewhere) == sorted(keys_of(own))


def test_every_section_is_checked():
    assert set(listed_keys()) == {*SECTIONS, "Problems", "Stopped"}


def test_every_command_with_a_result_has_a_section():
    assert set(commands.commands) - set(re.findall(r"`(\w+)`", " ".join(SECTIONS))) == {"serve"}


def test_the_keys_of_a_problem_are_listed():
    result = command("inspect", "nowhere", status=2)
    assert list(result) == ["problems"]
    assert listed_keys()["Problems"] == sorted(f"problems[].{key}" for key in result["problems"][0])


def test_the_keys_of_a_stopped_command_are_listed(monkeypatch):
    def press_ctrl_c(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("pathlib.Path.mkdir", press_ctrl_c)
    assert listed_keys()["Stopped"] == sorted(command("convert", SAMPLE_DATA, status=1))
