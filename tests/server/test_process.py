"""`ernie-ft serve` as a process of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from support import COMMAND, FORMATS, INPUTS, posix_only

EXPORT = FORMATS / "export-v1-onnx"


@contextmanager
def serve_process(*words, prefix=(), **environment):
    """Yields the process and its port. What it writes to stderr goes to stderr.log."""
    with open("stderr.log", "wb") as log:
        process = subprocess.Popen(
            [*prefix, *COMMAND, "serve", "--port", "0", *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, **environment},
        )
    with process:
        try:
            yield process, int(re.search(rb"http://127\.0\.0\.1:(\d+)", process.stdout.readline()).group(1))
        finally:
            process.kill()


def test_an_onnx_export_is_served_without_importing_paddle():
    with serve_process("--model", EXPORT, PYTHONPROFILEIMPORTTIME="1", ERNIE_FT_API_KEY="s3cret") as (_, port):  # noqa: SIM117
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            files = {"files": (INPUTS / "images" / "exif6.png").read_bytes()}
            assert client.post("/predict", files=files).status_code == 401
            answer = client.post("/predict", files=files, headers={"Authorization": "Bearer s3cret"}).json()
    best = answer["predictions"][0]["top"][0]
    assert (best["label"], best["score"]) == ("红", pytest.approx(0.5092430, abs=1e-5))
    with open("stderr.log", encoding="utf-8") as log:
        imported = {line.rpartition("|")[2].strip() for line in log}
    assert "onnxruntime" in imported
    assert not {"paddle", "paddlenlp"} & imported


@posix_only
def test_at_256_open_files_idle_connections_stop_neither_requests_nor_the_shutdown():
    prefix = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    with serve_process("--model", EXPORT, prefix=prefix) as (process, port), ExitStack() as stack:
        process.send_signal(signal.SIGSTOP)  # So that they all arrive at once.
        for _ in range(260):
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
        process.send_signal(signal.SIGCONT)
        files = {"files": (INPUTS / "videos" / "control.mp4").read_bytes()}
        assert httpx.post(f"http://127.0.0.1:{port}/predict", files=files, trust_env=False, timeout=60).is_success
        process.terminate()
        assert process.wait(60) == 0
    with open("stderr.log", encoding="utf-8") as log:
        assert "open files" not in log.read()


def wait_until_closed(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.05)
    pytest.fail("the server still listens")


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_request_in_flight_finish(signal_number):
    body = json.dumps({"input": "红"}).encode()
    head = (
        "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with serve_process("--model", EXPORT) as (process, port), socket.create_connection(("127.0.0.1", port), 60) as link:
        link.sendall(head.encode())
        assert b" 100 " in link.recv(4096)
        process.send_signal(signal_number)
        wait_until_closed(port)
        link.sendall(body)
        with link.makefile("rb") as answer:
            _, _, content = answer.read().partition(b"\r\n\r\n")
        assert len(json.loads(content)["data"][0]["embedding"]) == 8
        assert process.wait(60) == 0
