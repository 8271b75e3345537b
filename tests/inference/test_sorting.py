from collections import Counter
from pathlib import Path

import pytest

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.inference import sorting
from support import write_text

pytestmark = pytest.mark.any_stack


def test_files_of_one_size_and_name_are_each_read_once(monkeypatch):
    paths = [write_text(f"{number}/photo.bmp", f"{number % 30:02}") for number in range(40)]
    predictions = [{"path": str(path), "unknown": True, "top": [{}]} for path in paths]
    reads = Counter()
    real = sorting.sha256_of
    monkeypatch.setattr(sorting, "sha256_of", lambda path: reads.update([path]) or real(path))

    result = sorting.sort_into(Path("sorted"), predictions, {}, Observer())
    assert (result["copied"], result["already_there"]) == ({"_unknown": 30}, 10)
    assert set(reads.values()) == {1}
    assert Path("sorted/_unknown/photo-30.bmp").read_text() == "29"


@pytest.mark.parametrize(
    ("label", "folder"),
    [("aux", "aux_"), ("aux.1", "aux_.1"), ("COM1 .a.b", "COM1_ .a.b"), ("lpt²", "lpt²_"), ("auxin.1", "auxin.1")],
)
def test_no_folder_has_a_name_that_windows_reserves(label, folder):
    assert sorting.class_folders([ClassPrompts(label, label, (label,))], Diagnostics()) == {label: folder}
