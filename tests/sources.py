"""Runs `convert` on the sample sources, and follows the commands in its fixes."""

import shlex
import shutil
from pathlib import Path

import pytest

from ernie_vil_ft import InputError, convert
from ernie_vil_ft.conversion.reading import read_source
from ernie_vil_ft.conversion.source import Source
from ernie_vil_ft.conversion.workspace import open_workspace
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.settings.convert import ConvertSettings
from support import INPUTS, command


def sample_source(case):
    """Copy a case into the current folder."""
    shutil.copytree(INPUTS / "sources" / case, ".", dirs_exist_ok=True)


def problem_of(source, *output, **settings):
    """The one problem that converting must end in."""
    with pytest.raises(InputError) as caught:
        convert(source, *output, **settings)
    (problem,) = caught.value.problems
    return problem


def follow(problem, words=""):
    """Run the command on the first line of the fix that has `words`."""
    line = next(line for line in problem.fix.splitlines() if words in line and "ernie-ft " in line)
    return command(*shlex.split(line.partition("ernie-ft ")[2]))


def records_of(path, **settings):
    """What the readers make of a source, before anything is decoded."""
    diagnostics = Diagnostics()
    with open_workspace(Path("unused"), True, diagnostics) as workspace:
        source = Source(Path(path), ConvertSettings(**settings), settings, workspace, diagnostics)
        records = read_source(source, Observer()).listing.records
    diagnostics.raise_problems()
    return records


def codes(result):
    return [warning["code"] for warning in result["warning_details"]]


def labels_by_id(folder="data/arrow"):
    dataset = find_dataset(Path(folder), "--data")
    labels = {}
    for split in dataset.split_names:
        labels.update({sample.image_id: sample.label for sample in dataset.open(split).samples})
    return labels
