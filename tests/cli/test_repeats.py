import click
import pytest

from ernie_vil_ft.cli.main import commands
from support import SAMPLE_DATA, command

pytestmark = pytest.mark.any_stack


def flags_of_one_value(name):
    options = [param for param in commands.commands[name].params if isinstance(param, click.Option)]
    return [option.opts[-1] for option in options if not option.multiple and not option.is_flag]


@pytest.mark.parametrize("name", commands.commands)
def test_a_flag_of_one_value_is_refused_with_two(name):
    flags = flags_of_one_value(name)
    words = [f"{flag}={value}" for flag in flags for value in ("first", "second")]
    problems = command(name, *words, status=2)["problems"]
    last_counts = {"--device", "--tune"} if name == "train" else set()
    assert {problem["code"] for problem in problems} == {"flag-repeated"}
    assert {problem["params"]["flag"] for problem in problems} == set(flags) - last_counts


def test_other_spellings_are_the_same_flag():
    (problem,) = command("train", "--model", "a", "--model_name_or_path", "b", status=2)["problems"]
    assert problem["code"] == "flag-repeated"


def test_train_takes_the_last_device_and_a_value_that_is_only_restated(data):
    flags = ["--device", "gpu", "--model", "tiny", "--dry_run", "--dry_run", "true", "--model", "tiny"]
    assert command("train", *flags, "--device", "cpu")["device"] == "cpu"


def test_labels_add_up(trained):
    result = command(
        "predict", SAMPLE_DATA / "小鱼/01.png", "--model", trained[1], "--labels", "太阳,鱼", "--labels", "小鱼"
    )
    assert {one["label"] for one in result["predictions"][0]["top"]} == {"太阳", "鱼", "小鱼"}
