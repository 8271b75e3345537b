"""The page, in headless Chromium."""

import base64
import re
import shutil
from pathlib import Path

import pytest

from ernie_vil_ft.server.routes import page as page_routes
from support import INPUTS, SAMPLE_DATA, english_in

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.any_stack

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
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


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        # It can look up no name, so it reaches nothing but the server.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[rules, "--no-proxy-server"])


@pytest.fixture
def blank_page(browser, request):
    """At the end, checks that no script failed, that nothing came from elsewhere, and that the page fits a phone."""
    page = browser.new_page(locale=getattr(request, "param", "en-US"))
    faults = []
    requested = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    assert faults == []
    assert [url for url in requested if not url.startswith(("http://127.0.0.1:", "blob:"))] == []
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.close()


@pytest.fixture
def page(blank_page, client):
    blank_page.goto(client.server.url)
    expect(blank_page.get_by_role("button", name="Add photos")).to_be_visible()
    return blank_page


def send_file(page, kind, path):
    page.evaluate(SEND_FILE, [kind, base64.b64encode(path.read_bytes()).decode()])


def open_search(page):
    page.get_by_role("link", name="Search").click()
    expect(page.locator(".tile")).to_have_count(60)


def test_the_page_uses_exactly_the_sentences_that_are_listed():
    folder = Path(page_routes.__file__).parents[1] / "page"
    used = {"needs_script"}
    for file in folder.iterdir():
        names = r'(?:\bsay\(|data-(?:text|label|placeholder)=|label: |placeholder = )"(\w+)"'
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
    (prediction,) = client.post("/predict", files={"files": SUN.read_bytes()}, data={"top": 3}).json()["predictions"]
    bars = page.locator(".card").first.locator(".bars li")
    expect(bars).to_have_text([f"{best['name']}{best['score']:.1%}" for best in prediction["top"]])
    page.get_by_role("button", name="Remove all").click()
    expect(page.locator(".card")).to_have_count(0)


def test_typed_labels_apply_to_the_photos_shown_and_stay_text(page, hostile):
    page.set_input_files("#photo-files", {"name": hostile, "mimeType": "image/png", "buffer": SUN.read_bytes()})
    expect(page.locator(".bars li")).to_have_count(3)
    page.get_by_label("Try your own labels").fill(f"太阳，{hostile}")
    page.keyboard.press("Enter")
    expect(page.locator(".bars li")).to_have_count(2)
    assert set(page.locator(".bars .name").all_inner_texts()) == {"太阳", hostile}
    expect(page.locator(".card footer")).to_have_text(hostile)
    page.get_by_role("button", name="Use the trained classes").click()
    expect(page.locator(".bars li")).to_have_count(3)


def test_unknown_and_unsure_photos_are_marked(page):
    send_file(page, "drop", INPUTS / "images" / "pal.png")
    send_file(page, "drop", SUN)
    expect(page.locator(".card h2")).to_have_text(["太阳", "None of these"])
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
    expect(page.locator(".tile .number")).to_have_text([f"{match['score']:.2f}" for match in results])
    expect(page.locator(".tile img").first).to_have_js_property("complete", True)

    page.locator(".tile").first.focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#results-title")).to_have_text(f"More like {Path(results[1]['path']).name}")
    expect(page.locator(".tile .number").first).to_have_text("1.00")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("一张小鱼的照片")


def test_a_dropped_photo_finds_a_catalogs_row_whose_cells_stay_text(page, hostile):
    open_search(page)
    send_file(page, "drop", SAMPLE_DATA / "房子" / "01.png")
    expect(page.locator(".tile .name").first).to_have_text(hostile)
    page.get_by_role("button", name="Enlarge house.png").click()
    expect(page.locator("#viewer dd").first).to_have_text(hostile)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer h2")).not_to_have_text("house.png")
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
    page.goto(client.server.url)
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
