"""The page's search on a catalog, in headless Chromium."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from browsing import is_on_screen

from support import INPUTS, SAMPLE_DATA, command, english_in, write_text

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.any_stack

KINDS = ["太阳", "小鱼", "房子", "<5 岁"]
PRODUCTS = 70


def write_catalog(folder, withdrawn=()):
    """Each product has two photos, and costs its number."""
    photos = sorted(SAMPLE_DATA.glob("*/*.png"))
    lines = ["图片,货号,商品名称,分类,价格（元）,split"]
    for number in range(PRODUCTS):
        for photo in (2 * number, 2 * number + 1):
            shutil.copy(photos[photo], folder / f"{photo}.png")
            if number not in withdrawn:
                lines.append(f"{photo}.png,A{number:03},商品{number},{KINDS[number % 4]},¥{number}.50,train")
    return write_text(folder / "catalog.csv", "\n".join(lines))


@pytest.fixture(scope="module")
def shop(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    command("embed", write_catalog(folder), "-o", folder / "index", "--model", trained[1])
    return folder / "index"


@pytest.fixture
def server(start, shop):
    return start(index=shop)


@pytest.fixture
def page(blank_page, server):
    blank_page.goto(server.server.url)
    expect(blank_page.locator(".tile")).to_have_count(60)
    return blank_page


def titles(page):
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
    return page.locator(".tile .title").all_inner_texts()


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def test_a_tile_has_a_products_name_and_price_and_each_product_has_one(page):
    assert page.locator(".tile").first.inner_text().split() == ["商品0", "¥0.50"]
    page.get_by_role("button", name="Show more").click()
    assert titles(page) == [f"商品{number}" for number in range(PRODUCTS)]
    search(page, "A007")
    found = titles(page)
    assert found[0] == "商品7" and len(set(found)) == len(found) == 60


def test_the_filters_are_the_catalogs_columns_and_are_shared_with_the_address(page):
    assert page.locator(".facet > .name").all_inner_texts() == ["价格（元）", "分类"]
    page.get_by_label("分类").select_option("<5 岁")
    page.get_by_label("价格（元） max").fill("12")
    page.keyboard.press("Enter")
    assert titles(page) == ["商品3", "商品7", "商品11"]
    search(page, "A007")
    found = titles(page)
    page.reload()
    assert titles(page) == found and set(found) == {"商品3", "商品7", "商品11"}
    expect(page.get_by_label("分类", exact=True)).to_have_value("<5 岁")
    page.get_by_role("button", name="Remove the filter 分类").click()
    assert len(titles(page)) == 12


def test_filters_that_keep_nothing_say_so(page):
    page.get_by_label("价格（元） min").fill("1000")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing matches with these filters.")).to_be_visible()
    page.get_by_role("button", name="Remove the filters").click()
    assert len(titles(page)) == 60


def test_a_photo_of_nothing_in_the_catalog_shows_no_product_until_asked(page, server):
    photo = INPUTS / "images" / "pal.png"
    assert server.post("/search", files={"file": photo.read_bytes()}).json()["no_match"]
    page.set_input_files("#query-file", photo)
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    assert titles(page) == []
    page.get_by_role("button", name="Show the nearest anyway").click()
    assert len(titles(page)) == 60


def test_a_reloaded_search_by_photo_says_that_the_photo_is_missing(page):
    page.set_input_files("#query-file", SAMPLE_DATA / "太阳" / "01.png")
    found = titles(page)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("This search was by a photo")
    assert titles(page) == []
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose the photo").click()
    chooser.value.set_files(SAMPLE_DATA / "太阳" / "01.png")
    expect(page.locator(".tile .title")).to_have_text(found)


@pytest.mark.parametrize(
    ("query", "said"),
    [("like=3", "no longer here"), ("view=k0123456789abcdef", "no longer here"), ("where=颜色=红", "does not fit")],
)
def test_an_outdated_address_says_what_is_missing(page, server, query, said):
    page.goto(f"{server.server.url}/#search?{query}")
    expect(page.get_by_role("alert")).to_contain_text(said)


def test_a_link_to_more_like_a_product_outlives_updates(blank_page, start, trained, tmp_path):
    def update(*withdrawn):
        command("embed", write_catalog(tmp_path, withdrawn), "-o", "index", "--model", trained[1])
        while withdrawn and client.get("/info").json()["index"]["pictures"] > 2 * (PRODUCTS - len(withdrawn)):
            page.wait_for_timeout(50)

    page = blank_page
    update()
    client = start(index=Path("index"))
    page.goto(client.server.url)
    page.get_by_role("button", name="More like 商品5", exact=True).click()
    update(0, 1)
    page.reload()
    expect(page.locator("#results-title")).to_have_text("More like 商品5")
    update(0, 1, 5)
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("The product in this address is no longer here.")


def test_back_closes_the_picture_and_returns_to_the_place_in_the_results(page):
    page.get_by_role("button", name="Show more").click()
    tile = page.locator(".tile").nth(65)
    tile.scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    tile.click()
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    page.go_forward()
    page.locator("#viewer").get_by_role("button", name="More like this").click()
    assert len(titles(page)) == 60 and page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.get_by_role("heading", name="商品65")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("view="))
    assert len(titles(page)) == PRODUCTS and page.evaluate("scrollY") == scroll > 1000
    expect(tile).to_be_focused()


def test_a_shared_address_opens_the_same_product(page):
    page.locator(".tile").nth(2).click()
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator("#viewer h2")).to_have_text("商品3")


def test_a_double_click_acts_once(page):
    page.get_by_role("button", name="More like 商品0", exact=True).dblclick(delay=300)
    expect(page.locator("#results-title")).to_have_text("More like 商品0")
    assert titles(page)[0] == "商品0" and page.is_hidden("#viewer")
    page.locator(".tile").first.dblclick(position={"x": 8, "y": 8})
    expect(page.locator("#viewer h2")).to_have_text("商品0")


def test_after_an_outage_one_click_in_sight_brings_everything_back(page):
    page.set_viewport_size({"width": 320, "height": 568})
    expect(page.locator(".tile img").first).to_be_visible()
    page.context.set_offline(True)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".tile").last.locator(".placeholder")).to_be_visible()
    assert is_on_screen(page, "#retry")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".tile")).to_have_count(PRODUCTS)
    expect(page.locator(".tile").nth(59).locator("img")).to_be_visible()
    expect(page.locator("#outage")).to_be_hidden()


@contextmanager
def server_process(index):
    words = [sys.executable, "-m", "ernie_vil_ft", "serve", "--index", str(index), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in process.stdout)
            yield process, next(filter(None, found))[0]
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_a_frozen_server_is_given_up(blank_page, shop):
    page = blank_page
    with server_process(shop) as (process, address):
        page.goto(address)
        expect(page.locator(".tile img").first).to_be_visible()
        process.send_signal(signal.SIGSTOP)
        search(page, "A007")
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
        expect(page.locator(".working:visible")).to_have_count(0)
        process.send_signal(signal.SIGCONT)
        page.get_by_role("button", name="Try again").click()
        expect(page.locator(".tile .title").first).to_have_text("商品7")


@pytest.mark.parametrize("blank_page", ["zh-CN"], indirect=True)
def test_files_that_are_gone_bring_no_advice_for_the_command_line(blank_page, start, trained):
    page = blank_page
    shutil.copytree(SAMPLE_DATA / "太阳", "photos")
    command("embed", "photos", "--model", trained[1])
    Path("photos/01.png").unlink()
    page.goto(start(index=Path("index")).server.url + "/#search?q=太阳&nearest=1")
    expect(page.locator("#search-notices")).to_contain_text("01.png")
    assert "embed" not in page.inner_text("main") and english_in(page.inner_text("main")) == []


def test_entries_can_be_filtered_and_grouped(server):
    parameters = {"where": ["分类=小鱼", "价格（元）<20"], "start": 1, "count": 3}
    rows = server.get("/entries", params=parameters).json()
    products = server.get("/entries", params={**parameters, "group_by": "货号"}).json()
    assert (rows["total"], [row["fields"]["货号"] for row in rows["entries"]]) == (10, ["A001", "A005", "A005"])
    assert (products["total"], [row["path"] for row in products["entries"]]) == (5, ["10.png", "18.png", "26.png"])
    assert server.get("/entries", params={"group_by": "颜色"}).json()["error"]["code"] == "index-column-unknown"
