import re
from pathlib import Path

import pytest
from tagged import make_tagged

from support import SAMPLE_DATA

pytestmark = pytest.mark.any_stack


def test_tags_are_measured_on_the_test_split(script):
    table = make_tagged(Path("photos"), 80, tests=16)
    printed = script("measure_tags", table, "--model", "tiny", "--config", "cpu", "--unrelated", SAMPLE_DATA / "太阳")
    assert float(re.search(r"mAP (\S+),.* on 16 test photos", printed)[1]) > 0.9
    assert "unrelated photos" in printed
