import pandas as pd
import pytest

from ernie_vil_ft import load, open_index
from support import SAMPLE_DATA, codes_of

pytestmark = pytest.mark.any_stack
FISH = SAMPLE_DATA / "小鱼" / "01.png"
FRAME = pd.DataFrame({"label": ["小鱼", "太阳"] * 8, "path": str(FISH)})


def test_a_table_is_never_read_as_the_names_of_its_columns(trained):
    model = load(trained[1])
    model.embed(FISH)
    calls = [
        model.encode_texts,
        model.encode_images,
        model.predict,
        lambda table: model.predict(FISH, labels=table),
        lambda table: model.evaluate(trained[0], baseline=table),
        lambda table: model.evaluate(trained[0], gallery=table),
        open_index(model=model).search_many,
    ]
    for call in calls:
        assert codes_of(call, FRAME[["label"]]) == ["table-for-a-list"]
    assert codes_of(model.encode_texts, FRAME.to_dict("list")) == ["table-for-a-list"]


def test_a_column_gives_a_vector_for_each_row(trained):
    model = load(trained[1])
    assert len(model.encode_texts(FRAME["label"])) == len(model.encode_images(FRAME["path"])) == 16
