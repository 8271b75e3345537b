"""The server of a shop whose catalog and model change."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import SAMPLE_DATA, command, write_text

PHOTO = SAMPLE_DATA / "太阳" / "01.png"


def write_catalog(**prices):
    rows = [f"images/{name}.png,{name},{price}" for name, price in prices.items()]
    return write_text("shop/catalog.csv", "\n".join(["image,sku,price", *rows]))


@pytest.fixture
def shop(start, model_copy):
    model_copy.rename("output")
    Path("shop/images").mkdir(parents=True)
    for name, kind in (("sun", "太阳"), ("fish", "小鱼"), ("house", "房子")):
        shutil.copy(SAMPLE_DATA / kind / "01.png", f"shop/images/{name}.png")
    command("embed", write_catalog(sun=5, fish=20))
    return start(model=None, index=Path("index"))


def prices(client):
    response = client.get("/search", params={"q": "太阳"}).raise_for_status()
    return {match["fields"]["sku"]: match["fields"]["price"] for match in response.json()["results"]}


def wait_for(is_done):
    deadline = time.monotonic() + 30
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def asking(client):
    """Yields the answers that two clients get meanwhile. A request that fails raises."""
    answers = []
    stop = threading.Event()

    def ask():
        while not stop.wait(0.02):
            answers.append(prices(client))

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(ask) for _ in range(2)]
        try:
            yield answers
        finally:
            stop.set()
        for one in clients:
            one.result()


def test_a_changed_catalog_is_served_whole_and_no_request_fails(shop):
    states = [{"sun": "5", "fish": "20"}, {"sun": "6", "house": "1"}, {"fish": "7"}]
    with asking(shop) as answers:
        for state, flags in zip(states, ([], [], ["--overwrite"])):
            command("embed", write_catalog(**state), *flags)
            wait_for(lambda state=state: state in answers)
    assert all(answer in states for answer in answers)
    assert shop.get("/info").json()["index"]["pictures"] == 1


def test_an_updated_model_is_served(shop):
    def labels():
        return [known["label"] for known in shop.get("/info").json()["classes"]]

    assert "松树" in labels()
    with asking(shop):
        command("update", "--remove", "松树")
        command("embed", "shop/catalog.csv", "--model", "updated")
        wait_for(lambda: "松树" not in labels())
        command("update", "--model", "updated", "--remove", "房子")
        wait_for(lambda: sorted(labels()) == ["太阳", "小鱼"])


def test_a_new_model_waits_for_its_index(shop, stranger, caplog):
    with asking(shop):
        shutil.rmtree("output")
        shutil.copytree(stranger, "output")
        wait_for(lambda: "old model is served" in caplog.text)
        command("embed", write_catalog(house=1), "--overwrite")
        wait_for(lambda: prices(shop) == {"house": "1"})


def test_both_routes_filter_and_group(shop):
    options = {"where": ["price<=10", "price>1"], "group_by": "sku"}
    upload = {"file": PHOTO.read_bytes()}
    for response in (
        shop.get("/search", params={"q": "小鱼", **options}),
        shop.post("/search", params=options, files=upload),
        shop.post("/search", data=options, files=upload),
    ):
        assert [match["fields"]["sku"] for match in response.json()["results"]] == ["sun"]
    assert shop.get("/search?q=小鱼&where=cost<1").status_code == 400
    assert shop.get("/search?q=小鱼&max_price=10").status_code == 422
    assert shop.post("/search", data={"max_price": 10}, files=upload).status_code == 422


def test_no_answer_has_a_path_of_this_machine(shop, tmp_path):
    (match,) = shop.get("/search?q=sun&top=1").json()["results"]
    assert (match["path"], match["table"]) == ("images/sun.png", "catalog.csv")
    shutil.rmtree("shop")
    routes = ["/entries", *(route + match["key"] for route in ("/search?like=", "/entries/", "/thumbnails/"))]
    answers = [shop.get(route).text for route in routes]
    shutil.rmtree("index/index.lancedb")
    answers.append(shop.get("/search?q=sun").text)
    assert "gone" in answers[1] and not any(tmp_path.name in answer for answer in answers)
