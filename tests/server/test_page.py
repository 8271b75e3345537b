"""The page, in headless Chromium."""

import base64
import re
from pathlib import Path

import pytest

from ernie_vil_ft.server.routes import page as page_routes
from support import INPUTS, SAMPLE_DATA, english_in

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.any_stack

SUN = SAMPLE_DATA / "太阳" / "01.png"
FISH = SAMPLE_DATA / "小鱼" / "01.png"
# Sends a file in a real drop or paste event.
SEND_FILE = """([kind, content]) => {
    const transfer = new DataTransfer();
    const bytes = Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0));
    transfer.items.add(new File([bytes], `${kind}.png`, { type: "image/png" }));
    const options = { bubbles: true, cancelable: true, dataTransfer: transfer, clipboardData: transfer };
    document.body.dispatchEvent(kind === "drop" ? new DragEvent(kind, options) : new ClipboardEvent(kind, options));
}"""


@pytest.fixture
def page(blank_page, client):
    blank_page.goto(client.server.url + "/#classify")
    expect(blank_page.get_by_role("button", name="Add photos")).to_be_visible()
    return blank_page


def send_file(page, kind, path):
    page.evaluate(SEND_FILE, [kind, base64.b64encode(path.read_bytes()).decode()])


def name_of(result):
    return result.get("fields", {}).get("sku") or Path(result["path"]).name


def open_search(page):
    page.get_by_role("link", name="Search").click()
    expect(page.locator(".tile")).to_have_count(60)


def test_the_page_uses_exactly_the_sentences_that_are_listed():
    folder = Path(page_routes.__file__).parents[1] / "page"
    used = {"needs_script"}
    for file in folder.iterdir():
        names = r'(?:\bsay\(|data-(?:text|label|placeholder)=)"(\w+)"'
        used.update(re.findall(names, file.read_text(encoding="utf-8")))
    assert used == set(page_routes.page_text())


def test_chosen_dropped_and_pasted_photos_get_the_servers_answers_as_bars(page, client):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add photos").press("Enter")
    chooser.value.set_files([SUN, INPUTS / "images" / "html.jpg"])
    send_file(page, "drop", FISH)
    send_file(page, "paste", SUN)
    expect(page.locator(".card h2")).to_contain_text(["太阳", "小鱼", "太阳"])
    expect(page.locator(".card").last.get_by_role("alert")).to_contain_text("html.jpg: a web page")
    (prediction,) = client.post("/predict", files={"files": SUN.read_bytes()}, data={"top": 4}).json()["predictions"]
    bars = page.locator(".card").first.locator(".bars li")
    expect(bars).to_have_text([f"{best['name']}{best['score']:.1%}" for best in prediction["top"]])
    page.get_by_role("button", name="Remove all").click()
    expect(page.locator(".card")).to_have_count(0)


def test_typed_labels_apply_to_the_photos_shown_and_stay_text(page, hostile):
    hostile = hostile.rstrip(";")  # A separator.
    page.set_input_files("#photo-files", {"name": hostile, "mimeType": "image/png", "buffer": SUN.read_bytes()})
    expect(page.locator(".bars li")).to_have_count(4)
    page.get_by_label("Try your own labels").fill(f"太阳，{hostile}")
    page.keyboard.press("Enter")
    expect(page.locator(".bars li")).to_have_count(2)
    assert set(page.locator(".bars .name").all_inner_texts()) == {"太阳", hostile}
    expect(page.locator(".card footer")).to_have_text(hostile)
    page.get_by_role("button", name="Use the trained classes").click()
    expect(page.locator(".bars li")).to_have_count(4)


@pytest.mark.parametrize("typed", ["苹果、香蕉，牛奶", "苹果；香蕉; 牛奶。", "苹果　香蕉 牛奶", "苹果,香蕉,牛奶,苹果,"])
def test_lists_are_taken_as_people_type_them(page, typed):
    send_file(page, "drop", SUN)
    page.get_by_label("Try your own labels").fill(typed)
    page.keyboard.press("Enter")
    expect(page.locator("#classes li")).to_have_text(["苹果", "香蕉", "牛奶"])
    expect(page.locator(".bars .name", has_text="牛奶")).to_be_visible()
    assert set(page.locator(".bars .name").all_inner_texts()) == {"苹果", "香蕉", "牛奶"}


def test_the_box_and_the_address_have_the_labels_in_use(page):
    box = page.get_by_label("Try your own labels")
    box.fill("red fox, dog")
    expect(page.get_by_text("Not in use yet")).to_be_visible()
    box.blur()
    page.reload()
    expect(page.locator("#classes li")).to_have_text(["red fox", "dog"])
    box.fill("dog")
    box.press("Enter")
    send_file(page, "drop", SUN)
    expect(page.locator(".answer")).to_have_text("Type two or more labels.")
    page.go_back()
    expect(box).to_have_value("red fox, dog")
    expect(page.locator(".bars li")).to_have_count(2)


def test_every_class_is_named_and_scored(page):
    names = [f"类别{number}" for number in range(50)]
    send_file(page, "drop", SUN)
    page.get_by_label("Try your own labels").fill("、".join(names))
    page.keyboard.press("Enter")
    page.get_by_text("your 50 labels").click()
    assert page.locator("#classes li").all_inner_texts() == names
    page.get_by_text("The other 47").click()
    expect(page.locator(".bars li")).to_have_count(50)


def test_none_of_these_is_not_said_of_new_labels(page):
    send_file(page, "drop", INPUTS / "images" / "pal.png")
    expect(page.locator(".card h2")).to_have_text("None of these")
    page.get_by_label("Try your own labels").fill("棋盘、香蕉")
    page.keyboard.press("Enter")
    expect(page.locator(".card h2")).to_have_text(re.compile("^(棋盘|香蕉)"))


def test_unknown_and_unsure_photos_are_marked(page):
    send_file(page, "drop", INPUTS / "images" / "pal.png")
    send_file(page, "drop", SUN)
    expect(page.locator(".card h2")).to_have_text(["太阳", "None of these"])
    expect(page.locator("#precision option").first).to_have_text("Below a score of 80%")
    # The validation split is too small to promise this much of any answer.
    page.get_by_label("Mark as unsure").select_option(label="Below 99% precision")
    expect(page.locator(".card h2")).to_have_text(["太阳 Unsure", "None of these"])


def test_a_server_that_does_not_answer_can_be_tried_again(page):
    page.context.set_offline(True)
    send_file(page, "drop", SUN)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".card h2")).to_contain_text("太阳")


def test_search_by_words_then_by_a_result_works_from_the_keyboard(page, client):
    open_search(page)
    page.get_by_role("searchbox").fill("一张小鱼的照片")
    page.keyboard.press("Enter")
    results = client.get("/search", params={"q": "一张小鱼的照片", "top": 60}).json()["results"]
    expect(page.locator(".tile .title")).to_have_text(list(map(name_of, results)))
    expect(page.locator(".tile img").first).to_have_js_property("complete", True)

    page.locator(".tile").first.focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    page.locator("#viewer").get_by_role("button", name="More like this").press("Enter")
    expect(page.locator("#results-title")).to_have_text(f"More like {name_of(results[1])}")
    expect(page.locator("#grid li").first).to_have_attribute("data-key", results[1]["key"])
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("一张小鱼的照片")


def test_a_dropped_photo_finds_a_catalogs_row_whose_cells_stay_text(page, hostile):
    open_search(page)
    send_file(page, "drop", SAMPLE_DATA / "房子" / "01.png")
    expect(page.locator(".tile .title").first).to_have_text(hostile)
    page.locator(".tile").first.click()
    expect(page.locator("#viewer h2")).to_have_text(hostile)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer h2")).not_to_have_text(hostile)
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()


def test_the_whole_index_can_be_browsed(page, hostile):
    open_search(page)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".tile")).to_have_count(82)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    page.get_by_label("What to search").select_option("texts")
    expect(page.locator(".quote")).to_have_text([hostile])


def test_the_page_asks_for_the_key_until_it_is_right(blank_page, start, served_index):
    page = blank_page
    page.goto(start(api_key="s3cret", index=served_index).server.url + "/#search")
    key = page.get_by_label("Enter the key")
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_text("That is not the key.")).to_be_visible()
    key.fill("s3cret")
    key.press("Enter")
    expect(page.locator(".tile img").first).to_be_visible()
    page.reload()
    expect(page.locator(".tile img").first).to_be_visible()


@pytest.mark.parametrize("blank_page", ["zh-CN"], indirect=True)
def test_the_page_follows_the_browsers_language_until_it_is_switched(blank_page, client):
    page = blank_page
    page.goto(client.server.url + "/#classify")
    expect(page.get_by_role("button", name="添加照片")).to_be_visible()
    send_file(page, "drop", SUN)
    send_file(page, "drop", INPUTS / "images" / "html.jpg")
    expect(page.get_by_role("alert")).to_contain_text("网页")
    expect(page.locator("#classify-notices")).to_contain_text("tiny")
    assert english_in(page.inner_text("body")) == []

    page.get_by_role("button", name="English").click()
    expect(page.get_by_role("alert")).to_contain_text("a web page")
    expect(page.get_by_role("button", name="Remove", exact=True)).to_have_count(2)
    page.reload()
    expect(page.get_by_role("button", name="Add photos")).to_be_visible()
