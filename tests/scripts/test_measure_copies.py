import shutil
from pathlib import Path

import pytest

from support import make_classes

pytestmark = pytest.mark.any_stack


def test_flagged_and_found_copies_are_measured(script):
    photos = make_classes(Path("photos"), {"grey": 8})
    shutil.copy(photos / "grey/0.jpg", photos / "again.jpg")
    printed = script("measure_copies", photos, "--edited", 5, "--sheet", "sheet.png", "--rows", 50)
    assert "Flagged: 1 of 9" in printed
    assert "| mirrored or turned | 1.000 |" in printed
    assert "50 near-identical: 1 groups" in printed
    assert Path("sheet.png").is_file()
