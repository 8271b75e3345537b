"""Clients that are many, slow, large or gone. The limits are scaled down: the benchmark has the full sizes."""

import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_vil_ft.core.cancelling import CANCEL
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.inference import reader
from ernie_vil_ft.media import decode
from ernie_vil_ft.server.bodies import json_values
from ernie_vil_ft.server.limits import Limits
from ernie_vil_ft.server.run import ServeOptions, serving
from support import FORMATS, encoded, picture

EXPORT = str(FORMATS / "export-v1-onnx")
PNG = encoded(picture(size=(100, 100)), "PNG")
LARGE = {"files": PNG + bytes(2 << 20)}
TEXT = {"input": "红"}


@pytest.fixture
def limited(start):
    """Starts a server with these limits, and returns its client."""
    return lambda **limits: start(model=EXPORT, limits=Limits(**limits))


@pytest.fixture
def connect():
    """Opens a connection to a server, and sends these bytes."""
    with ExitStack() as stack:

        def opened(server, sent=b""):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 30))
            link.sendall(sent)
            return link

        yield opened


def head(length, path="/v1/embeddings", content_type="application/json", more=""):
    lines = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n"
    return f"{lines}{more}\r\n".encode()


def has_answer(link, seconds):
    return bool(select.select([link], [], [], seconds)[0])


def is_closed(link):
    try:
        return link.recv(4096) == b""
    except ConnectionError:
        return True


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never came true")


class Hold:
    """Keeps each call of a function waiting until `release` is set."""

    def __init__(self, monkeypatch, module, name):
        self.calls = []
        self.release = threading.Event()
        work = getattr(module, name)

        def held(*arguments):
            self.calls.append(CANCEL.get())
            assert self.release.wait(30)
            return work(*arguments)

        monkeypatch.setattr(module, name, held)


def test_pictures_wait_for_the_memory_to_decode_them(limited, monkeypatch):
    client = limited(decoding_bytes=2 * 8 * 100 * 100)
    cropping = Hold(monkeypatch, decode, "center_crop")
    with ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(client.post, "/predict", files=[("files", PNG)] * 2) for _ in range(6)]
        until(lambda: len(cropping.calls) >= 2)
        wait(answers, timeout=0.3)
        at_once = len(cropping.calls)
        cropping.release.set()
    assert at_once == 2
    assert [len(answer.result().json()["predictions"]) for answer in answers] == [2] * 6


@pytest.mark.parametrize(("wait_seconds", "status"), [(30, 200), (0.05, 429)])
def test_a_large_body_waits_for_memory_and_a_small_one_does_not(limited, monkeypatch, wait_seconds, status):
    client = limited(held_body_bytes=3 << 20, wait_seconds=wait_seconds)
    cropping = Hold(monkeypatch, reader, "crop_for_model")
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(client.post, "/predict", files=LARGE)
        until(lambda: cropping.calls)
        second = pool.submit(client.post, "/predict", files=LARGE)
        small = client.post("/v1/embeddings", json=TEXT)
        wait([second], timeout=0.3 if status == 200 else 20)
        at_once = len(cropping.calls)
        cropping.release.set()
    assert at_once == 1
    assert [answer.status_code for answer in (small, first.result(), second.result())] == [200, 200, status]
    assert client.post("/predict", files=LARGE).status_code == 200


def test_an_upload_that_only_claims_to_be_large_holds_up_no_other(limited, connect):
    client = limited(held_body_bytes=3 << 20, wait_seconds=0)
    connect(client.server, head(63 << 20) + b" ")
    assert client.post("/predict", files=LARGE).status_code == 200


def test_an_upload_that_drips_gets_408(limited, connect):
    link = connect(limited(idle_upload_seconds=0.5).server, head(10_000))
    for _ in range(200):
        if has_answer(link, 0.15):
            break
        link.sendall(b" ")
    assert has_answer(link, 0)
    assert b" 408 " in link.recv(4096)


def test_an_upload_that_keeps_the_rate_may_take_longer_than_a_pause(limited):
    def slowly():
        for _ in range(12):
            time.sleep(0.1)
            yield b" " * 8192
        yield json.dumps(TEXT).encode()

    client = limited(idle_upload_seconds=1)
    assert client.post("/v1/embeddings", content=slowly(), headers={"Content-Type": "application/json"}).is_success


@pytest.mark.parametrize("earlier", [b"", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_headers_that_drip_lose_their_connection(limited, connect, earlier):
    link = connect(limited(header_seconds=0.5).server, earlier)
    answer = b""
    while earlier and not answer.endswith(b"}"):
        answer += link.recv(4096)
    link.sendall(b"GET /health HTTP/1.1\r\nHost: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            link.sendall(b"a")
            time.sleep(0.1)


def test_slow_work_is_not_taken_for_slow_headers(limited, monkeypatch):
    client = limited(header_seconds=0.5)
    threading.Timer(0.8, Hold(monkeypatch, reader, "crop_for_model").release.set).start()
    assert client.post("/predict", files={"files": PNG}).status_code == 200


def test_the_oldest_idle_connection_makes_room_and_a_busy_one_stays(limited, connect):
    client = limited(connections=3, header_seconds=600)
    body = json.dumps(TEXT).encode()
    busy = connect(client.server, head(len(body), more="Expect: 100-continue\r\n"))
    assert b" 100 " in busy.recv(4096)
    oldest = connect(client.server)
    newer = connect(client.server)
    assert client.get("/health").status_code == 200
    assert is_closed(oldest)
    assert not has_answer(newer, 0)
    busy.sendall(body)
    assert b" 200 " in busy.recv(4096)


def test_a_client_that_reads_no_response_loses_its_connection(limited, connect):
    client = limited(unread_seconds=0.2, header_seconds=600)
    connections = client.server.http.server_state.connections
    link = connect(client.server)
    until(lambda: connections)
    (connection,) = connections
    connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    body = json.dumps({"input": ["红"] * 2048}).encode()
    link.sendall(head(len(body)) + body)
    until(lambda: not connections)
    assert client.post("/v1/embeddings", json=TEXT).status_code == 200


def test_work_stops_for_a_client_that_has_left(limited, connect, monkeypatch, caplog):
    client = limited(decoding_bytes=1)
    cropping = Hold(monkeypatch, decode, "center_crop")
    request = client.build_request("POST", "/predict", files=[("files", PNG)] * 64)
    body = request.read()
    link = connect(client.server, head(len(body), "/predict", request.headers["Content-Type"]) + body)
    until(lambda: cropping.calls)
    link.close()
    assert cropping.calls[0].wait(30)
    cropping.release.set()
    until(lambda: not client.server.http.server_state.tasks)
    assert len(cropping.calls) == 1
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert client.post("/predict", files={"files": PNG}).status_code == 200


def test_the_shutdown_waits_for_an_upload_only_until_its_deadline(connect):
    options = ServeOptions(model=EXPORT, port=0, limits=Limits(shutdown_seconds=0.3))
    with serving(options, Observer()) as server:
        link = connect(server, head(10, more="Expect: 100-continue\r\n"))
        assert b" 100 " in link.recv(4096)
    assert server.http.dropped == 1
    assert is_closed(link)


def test_a_long_answer_that_comes_in_chunks_equals_short_ones(limited):
    client = limited()
    texts = ["红" * length for length in range(1, 41)]
    whole = client.post("/v1/embeddings", json={"input": texts}).json()
    alone = [client.post("/v1/embeddings", json={"input": text}).json() for text in texts]
    assert list(whole) == list(alone[0])
    assert [item["index"] for item in whole["data"]] == list(range(40))
    for item, answer in zip(whole["data"], alone):
        assert item["embedding"] == pytest.approx(answer["data"][0]["embedding"], abs=1e-5)


def test_commas_and_brackets_in_texts_are_not_values(limited):
    assert limited().post("/v1/embeddings", json={"input": ['\\",[{' * 400] * 50}).status_code == 200


def marks_outside_strings(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return max(1, len(value)) + sum(map(marks_outside_strings, value))
    return 0


TRICKY = st.text('\\",[{a红', max_size=6)
JSON = st.recursive(TRICKY | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner), max_leaves=12)


@pytest.mark.any_stack
@given(JSON, st.integers(0, 12))
def test_json_is_over_the_limit_just_where_its_parsed_value_is(value, limit):
    counted = json_values(json.dumps(value, ensure_ascii=False).encode(), limit)
    assert (counted > limit) == (marks_outside_strings(value) > limit)
