from pathlib import Path

import pytest
from browsing import CHROMIUM

from support import ROOT


@pytest.mark.any_stack
@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
def test_every_picture_of_the_manual_is_taken(script):
    script("take_screenshots", "pictures")
    taken = {path.name for path in Path("pictures").iterdir()}
    assert taken == {path.name for path in (ROOT / "docs" / "images").iterdir()}
