import pytest

from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.settings.train import LoraSettings, ResolvedSettings, TrainSettings


def test_settings_with_an_open_value_do_not_pass_as_resolved():
    with pytest.raises(TypeError, match="device, tune, augment"):
        ResolvedSettings.of(TrainSettings())


@pytest.mark.parametrize(("tune", "adapters"), [("full", None), ("lora", LoraSettings(8, 16.0, 0.0))])
def test_only_a_lora_run_has_adapter_settings(data, tune, adapters):
    assert Planner({"model": "tiny", "tune": tune, "dry_run": True}).plan().settings.lora == adapters
