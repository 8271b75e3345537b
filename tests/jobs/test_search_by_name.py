import pytest

from ernie_vil_ft import load, open_index
from support import SAMPLE_DATA, codes_of, command, write_text

pytestmark = pytest.mark.any_stack
FISH = SAMPLE_DATA / "小鱼" / "01.png"


@pytest.fixture(autouse=True)
def index(trained):
    load(trained[1]).embed([FISH, SAMPLE_DATA / "太阳" / "01.png"])


def test_a_photo_in_place_of_the_text_is_searched_with():
    assert command("search", FISH) == command("search", "--image", FISH)


@pytest.mark.parametrize(("name", "code"), [("lost.jpg", "query-image-not-found"), ("q.txt", "query-names-a-file")])
def test_no_other_files_name_is_searched_for(name, code):
    write_text("q.txt", "小鱼")
    assert [problem["code"] for problem in command("search", name, status=2)["problems"]] == [code]


def test_a_word_stays_a_text_though_a_file_has_its_name():
    write_text("小鱼", "")
    assert command("search", "小鱼") == open_index().search("小鱼")


def test_python_opens_no_file_for_a_text():
    assert codes_of(open_index().search, str(FISH)) == ["query-names-a-picture"]
