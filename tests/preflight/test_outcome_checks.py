from pathlib import Path

import pytest

from ernie_vil_ft import convert, train
from support import make_classes


def warning(result, code):
    return next((detail for detail in result["warning_details"] if detail["code"] == code), None)


@pytest.mark.parametrize(
    ("fraction", "settings", "is_said"),
    [(0.25, {}, True), (0.25, {"load_best_model_at_end": False}, False), (0.9, {}, False), (0, {}, False)],
)
def test_a_validation_split_too_small_to_choose_with_is_said_to_be_so(fraction, settings, is_said):
    convert(make_classes(Path("images"), {"red": 60, "blue": 60}), valid_fraction=fraction, duplicates="exact")
    assert bool(warning(train(model="tiny", dry_run=True, **settings), "validation-too-small")) == is_said
