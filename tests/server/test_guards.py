"""Who may call the server, and how much they may ask."""

import json
import socket
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.server.access import Access
from ernie_vil_ft.server.limits import Limits, Rejection
from ernie_vil_ft.server.routes import predict as predict_route
from ernie_vil_ft.server.run import ServeOptions, check_access, run_serve
from support import SAMPLE_DATA, encoded, picture, refused

PHOTO = ("files", ("sun.png", (SAMPLE_DATA / "太阳" / "01.png").read_bytes()))


def outcome(response):
    return response.status_code, response.json().get("error", {}).get("code")


def claiming_size(width, height):
    """A small PNG whose header gives another size."""
    content = encoded(picture(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return ("files", ("huge.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]))


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "localhost:9"}, (200, None)),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, (200, None)),
        ({"Host": "other.example"}, (403, "foreign-host")),
        ({"Host": "localhost.other.example"}, (403, "foreign-host")),
        ({"Host": "other.example@localhost"}, (403, "foreign-host")),
        ({"Origin": "http://other.example"}, (403, "foreign-origin")),
        ({"Origin": "http://127.0.0.1:9"}, (403, "foreign-origin")),
        ({"Origin": "null"}, (403, "foreign-origin")),
    ],
)
def test_on_loopback_only_its_own_host_and_origin_are_answered(client, headers, expected):
    assert outcome(client.get("/info", headers=headers)) == expected


def test_a_proxys_name_can_be_allowed(start):
    client = start(allow_host=("Photos.example",))
    assert client.get("/info", headers={"Host": "photos.example"}).status_code == 200
    assert client.get("/info", headers={"Origin": "https://photos.example"}).status_code == 200


def test_off_loopback_with_no_key_another_sites_page_is_still_refused():
    access = Access(on_loopback=False)
    access.require_own_site({"host": "nas:8000", "origin": "http://nas:8000"})
    with pytest.raises(Rejection):
        access.require_own_site({"host": "nas:8000", "origin": "http://other.example"})


def test_off_loopback_with_no_key_a_sites_name_that_points_at_the_server_is_refused():
    access = check_access(ServeOptions(host="0.0.0.0", no_api_key=True, allow_host=("our.example",)), Diagnostics())
    for host in ("192.0.2.7:8000", "[2001:db8::7]", "nas.local", "our.example"):
        access.require_own_site({"host": host})
    with pytest.raises(Rejection):
        access.require_own_site({"host": "other.example:8000", "origin": "http://other.example:8000"})


def test_a_key_guards_every_route_that_the_schema_says_it_guards(start, served_index):
    client = start(api_key="s3cret", index=served_index)
    unguarded = set()
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            statuses = [
                client.request(method, path.format(row=0), headers=headers).status_code
                for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Bearer s3cret"})
            ]
            needs_key = "security" in operation
            assert [status == 401 for status in statuses] == [needs_key, needs_key, False]
            if not needs_key:
                unguarded.add(path)
    assert unguarded == {"/", "/health"}


@pytest.mark.parametrize(
    ("options", "problems", "warnings"),
    [
        ({"host": "::1"}, [], []),
        ({"host": "0.0.0.0"}, ["api-key-required"], []),
        ({"host": "0.0.0.0", "api_key": "s3cret"}, [], []),
        ({"host": "0.0.0.0", "no_api_key": True}, [], ["server-open"]),
        ({"host": "0.0.0.0", "api_key": ""}, ["api-key-unusable"], []),
        ({"api_key": "密钥"}, ["api-key-unusable"], []),
        ({"api_key": "s3cret", "no_api_key": True}, ["api-key-and-none"], []),
        ({"allow_host": ("https://photos.example",), "port": -1}, ["port-out-of-range", "allow-host-unusable"], []),
    ],
)
def test_the_flags_of_access_are_checked(options, problems, warnings):
    diagnostics = Diagnostics()
    check_access(ServeOptions(**options), diagnostics)
    assert [problem.code for problem in diagnostics.problems] == problems
    assert [warning.code for warning in diagnostics.warnings] == warnings


def test_a_busy_port_is_an_input_error(client, trained):
    options = ServeOptions(model=str(trained[1]), port=client.base_url.port)
    assert f"Port {options.port} of 127.0.0.1 is already in use" in refused(run_serve, options, Observer())


@pytest.mark.parametrize(
    ("path", "sent", "code"),
    [
        ("/predict", {"files": [PHOTO] * 65}, "too-many-files"),
        ("/predict", {"files": [("files", ("a.png", b"a"))] * 2000}, "too-many-form-parts"),
        ("/predict", {"data": {"labels": ["a"] * 2000}}, "too-many-form-parts"),
        ("/predict", {"files": [claiming_size(11_000, 11_000)]}, "input-unreadable"),
        ("/predict", {"files": [claiming_size(50_000, 50_000)]}, "input-unreadable"),
        ("/predict", {"files": [PHOTO], "data": {"labels": "a," * 600}}, "too-many-texts"),
        ("/predict", {"files": [PHOTO], "data": {"top": 1001}}, "too-many-results"),
        ("/v1/embeddings", {"json": {"input": ["a"] * 2049}}, "too-many-texts"),
        ("/predict", {"files": [claiming_size(1, 109_000_000)]}, "input-unreadable"),
        ("/v1/embeddings", {"json": {"input": [{}] * 30_000}}, "too-many-json-values"),
        ("/v1/embeddings", {"content": json.dumps([{}] * 30_000).encode("utf-16")}, "too-many-json-values"),
        ("/v1/embeddings", {"json": {"input": [{"image": "a"}] * 65}}, "too-many-files"),
        ("/v1/embeddings", {"json": {"input": "a" * 2001}}, "request-text-too-long"),
        ("/v1/embeddings", {"json": {"input": ["a"] * 65, "modality": "image"}}, "too-many-files"),
    ],
)
def test_a_request_past_a_limit_gets_413(client, path, sent, code):
    assert outcome(client.post(path, **sent)) == (413, code)


def test_a_picture_of_too_many_pixels_fails_no_other(client):
    answer = client.post("/predict", files=[claiming_size(11_000, 11_000), PHOTO]).json()
    assert [prediction["path"] for prediction in answer["predictions"]] == ["sun.png"]
    assert "over the limit of 110 megapixels" in answer["skipped"][0]["reason"]


def status_after_headers_alone(client, length):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=30) as connection:
        connection.sendall(
            f"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
        )
        return int(connection.recv(4096).split()[1])


def test_a_large_body_is_refused_before_it_is_sent(client):
    assert status_after_headers_alone(client, 2**26 + 1) == 413


def test_a_chunked_body_is_cut_off_at_the_limit(start):
    client = start(limits=Limits(body_bytes=2**20))
    assert outcome(client.post("/v1/embeddings", content=iter([b" " * 2**18] * 8))) == (413, "body-too-large")
    assert client.post("/predict", files=[PHOTO]).status_code == 200


def test_a_stalled_upload_gives_up_its_place(start):
    client = start(limits=Limits(idle_upload_seconds=1))
    assert status_after_headers_alone(client, 10) == 408


def test_a_full_queue_gets_429_while_health_still_answers(start, monkeypatch):
    client = start(limits=Limits(requests=16))
    arrived = threading.Semaphore(0)
    release = threading.Event()
    run_predict = predict_route.run_predict

    def held(*arguments):
        arrived.release()
        assert release.wait(60)
        return run_predict(*arguments)

    monkeypatch.setattr(predict_route, "run_predict", held)
    with ThreadPoolExecutor(16) as pool:
        waiting = [pool.submit(client.post, "/predict", files=[PHOTO]) for _ in range(16)]
        try:
            assert all(arrived.acquire(timeout=60) for _ in waiting)
            extra = client.post("/predict", files=[PHOTO])
            health = client.get("/health")
        finally:
            release.set()
    assert (*outcome(extra), extra.headers["Retry-After"], health.status_code) == (429, "server-busy", "1", 200)
    assert [request.result().status_code for request in waiting] == [200] * 16
    assert client.post("/predict", files=[PHOTO]).status_code == 200
