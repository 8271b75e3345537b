"""Real servers on a free loopback port, in this process."""

import json
import re
import shutil
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from browsing import chromium

from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.server.run import ServeOptions, serving
from support import INPUTS, SAMPLE_DATA, command, write_text


@pytest.fixture(scope="session")
def hostile():
    return "<img src=x onerror=alert(1)> {{7*7}} {name} &amp;"


@pytest.fixture(scope="session")
def served_index(trained, tmp_path_factory, hostile):
    """Rows 0 to 79 are photos, 80 is a clip, 81 is a text, and 82 is a catalog's picture."""
    folder = tmp_path_factory.mktemp("served")
    texts = write_text(folder / "texts.txt", hostile)
    shutil.copy(SAMPLE_DATA / "房子" / "01.png", folder / "house.png")
    catalog = write_text(folder / "catalog.jsonl", json.dumps({"image": "house.png", "sku": hostile}))
    paths = [SAMPLE_DATA / "太阳", SAMPLE_DATA / "小鱼", INPUTS / "videos" / "control.mp4", texts]
    command("embed", *paths, "-o", folder, "--model", trained[1])
    command("embed", catalog, "--image-column", "image", "-o", folder)
    return folder


@contextmanager
def started(**options):
    with serving(ServeOptions(port=0, **options), Observer()) as server:  # noqa: SIM117
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            client.server = server
            yield client


@pytest.fixture(scope="module")
def client(served_index):
    """A client of a server with the trained model and `served_index`."""
    with started(index=served_index) as client:
        yield client


@pytest.fixture
def start(trained):
    """Starts a server with options of its own, and returns its client."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(started(**{"model": str(trained[1]), **options}))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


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
    assert not re.search(r"(?<![\w-])--[a-z]|ernie-ft [a-z]+ ", page.inner_text("main"))
    assert [url for url in requested if not url.startswith(("http://127.0.0.1:", "blob:"))] == []
    page.set_viewport_size({"width": 320, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.close()
