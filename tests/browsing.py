"""Opens our pages in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
HOSTILE = "</td><img src=x onerror=alert(1)><script>alert(1)</script> {{7*7}} [a](b) *c* | &amp;"
_SIDES = (("x", "width"), ("y", "height"))
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
SMALL_PHONE = {**PHONE, "viewport": {"width": 320, "height": 568}}


@contextmanager
def chromium():
    """Headless Chromium. The test is skipped where there is none."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        # It can look up no name, so it reaches nothing but files and our own servers.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[rules, "--no-proxy-server"])


@contextmanager
def opened(browser, path, scripts=1, **options):
    """At the end, checks that the page fetched nothing, shows its pictures, and fits a phone and a desk."""
    page = browser.new_context(**options).new_page()
    address = Path(path).resolve().as_uri()
    events = []
    for event in ("request", "console", "pageerror"):
        page.on(event, lambda what: events.append(getattr(what, "url", what)))
    page.on("dialog", lambda dialog: _answer(dialog, events))
    page.goto(address)
    wait_for_start(page)
    yield page
    seen = {event for event in events if not str(event).startswith("data:")}
    assert seen == {address}, seen
    assert page.evaluate("document.scripts.length") == scripts
    page.locator("img[src]").evaluate_all("all => Promise.all(all.map(one => (one.loading = 'eager') && one.decode()))")
    for width in (320, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.context.close()


def is_on_screen(page, selector):
    """Whether all of an element can be seen with no scrolling."""
    box = page.locator(selector).first.bounding_box()
    size = page.viewport_size
    return min(box["x"], box["y"]) >= 0 and all(box[at] + box[side] <= size[side] + 1 for at, side in _SIDES)


def wait_for_start(page):
    page.wait_for_selector("body:not([aria-busy])", state="attached")


def look(page):
    """Wait as long as a person needs to see the review's picture."""
    page.wait_for_selector('#keep[aria-disabled="false"], #end:visible')


def _answer(dialog, events):
    if dialog.type != "beforeunload":
        events.append(dialog)
    dialog.accept()
