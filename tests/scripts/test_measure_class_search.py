import pytest

from support import SAMPLE_DATA, write_text


@pytest.mark.any_stack
def test_names_and_prompts_are_searched_for(script, trained):
    rows = [f"{photo},{photo.parent.name},test" for photo in SAMPLE_DATA.glob("*/*.png")]
    table = write_text("table.csv", "\n".join(["image,label,split", *rows]))
    by_names, by_prompts = script("measure_class_search", table, "label", "--model", trained[1]).splitlines()
    assert by_names.startswith("By names: ") and " of 40, " in by_names
    assert by_prompts == "By prompts: 40 of 40, a precision of 1.000"
