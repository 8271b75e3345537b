"""A model server on the loopback interface, which can drop connections as a bad line does."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

MODEL_PATH = "/models/community/PaddlePaddle/ernie_vil-2.0-base-zh/"
WEIGHTS = "model_state.pdparams"


class ModelServer(ThreadingHTTPServer):
    """Serves `files`, a dict of bytes by name. Each entry of `cuts` ends one answer for the weights at that byte."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = dict(files)
        self.cuts = []
        # Each entry answers one request with that status, or one request for the weights with that content.
        self.errors = []
        self.damaged = []
        self.honours_ranges = True
        self.tells_sizes = True
        # Where each answer for the weights started, and what else was asked for.
        self.starts = []
        self.requests = []
        # While this is clear, the weights wait half way.
        self.may_finish = threading.Event()
        self.may_finish.set()

    @property
    def address(self):
        return f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        name, start = self._send_headers()
        if name not in self.server.files:
            return
        content = self.server.files[name]
        if name != WEIGHTS:
            self.wfile.write(content[start:])
            return
        if self.server.damaged:
            content = self.server.damaged.pop(0)
        self.server.starts.append(start)
        stop = self.server.cuts.pop(0) if self.server.cuts else len(content)
        middle = max(start, stop // 2)
        self.wfile.write(content[start:middle])
        self.server.may_finish.wait(60)
        self.wfile.write(content[middle:stop])

    def _send_headers(self):
        # As a proxy, it is sent the whole URL.
        name = urlsplit(self.path).path.removeprefix(MODEL_PATH)
        self.server.requests.append((self.command, name))
        if self.server.errors:
            self.send_error(self.server.errors.pop(0))
            return None, 0
        if name not in self.server.files:
            self.send_error(404)
            return name, 0
        content = self.server.files[name]
        start = 0
        if self.server.honours_ranges and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        else:
            self.send_response(200)
        if self.server.tells_sizes:
            self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", f'"{hashlib.md5(content).hexdigest()}"')
        self.end_headers()
        return name, start

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.may_finish.set()
            server.shutdown()
