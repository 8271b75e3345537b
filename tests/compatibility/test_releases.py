"""What was released keeps working. interface.py recorded each JSON file here from a release. Never change one."""

import json
import os
from pathlib import Path

import pytest

import ernie_vil_ft
import interface

RELEASES = {path.stem: json.loads(path.read_bytes()) for path in Path(__file__).parent.glob("*.json")}


@pytest.fixture(params=sorted(RELEASES))
def release(request):
    return RELEASES[request.param]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    earlier = os.getcwd()
    os.chdir(tmp_path_factory.mktemp("outputs"))
    try:
        return interface.describe_outputs()
    finally:
        os.chdir(earlier)


def lost(released, current):
    """What each entry of `released` has and that of `current` lacks."""
    missing = {name: sorted(set(traits) - set(current.get(name, ()))) for name, traits in released.items()}
    return {name: traits for name, traits in missing.items() if traits}


def test_every_flag_and_argument_is_still_taken(release):
    current = interface.describe_parameters()
    for command, parameters in release["parameters"].items():
        assert lost(parameters, current[command]) == {}, command


def test_every_json_key_column_and_file_is_still_there(release, outputs):
    with_bare_keys = {name: [*paths, *(path.partition(":")[0] for path in paths)] for name, paths in outputs.items()}
    assert lost(release["outputs"], with_bare_keys) == {}


def test_the_public_names_keep_their_parameters(release):
    assert set(release["names"]) <= set(ernie_vil_ft.__all__)
    current = interface.describe_python()
    for name, parameters in release["python"].items():
        assert current[name]["positional"][: len(parameters["positional"])] == parameters["positional"]
        assert set(parameters["keywords"]) <= {*current[name]["positional"], *current[name]["keywords"]}


def test_an_input_error_is_a_value_error_with_its_problems():
    with pytest.raises(ValueError, match=r"^2 problems\n\n1\. ") as caught:
        ernie_vil_ft.convert("nowhere", frames=0)
    assert isinstance(caught.value, ernie_vil_ft.InputError)
    first, second = caught.value.problems
    assert "--frames" in first.what and "nowhere" in second.what
    assert all(isinstance(text, str) for text in (first.what, first.detail, first.fix))
    assert ernie_vil_ft.InputError(caught.value.problems).problems == caught.value.problems


def test_no_format_sample_has_changed(release):
    assert release["format_samples"].items() <= interface.describe_format_samples().items()
