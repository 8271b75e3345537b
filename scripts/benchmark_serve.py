"""Measures `ernie-ft serve` beside the same model in this process. docs/performance.md has the figures.

python scripts/benchmark_serve.py --model MODEL --photos FOLDER [--parts throughput latency memory limits]
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable
from urllib.parse import quote

import psutil
from serve_loads import Request, heavy_loads, predict_request

import ernie_vil_ft
from ernie_vil_ft.media.kinds import IMAGE_SUFFIXES

PARTS = ("throughput", "latency", "memory", "limits")
CLIENTS = 8
OPEN_FILES = 256
# Idle OpenMP threads spin for a moment, and would slow whichever process takes the next turn.
_SECONDS_BETWEEN_TURNS = 0.5


@dataclass(frozen=True)
class Server:
    """A running `ernie-ft serve`."""

    process: psutil.Process
    port: int

    def send_in_turn(self, requests: list[Request]) -> list[float]:
        """Send the requests one after another on one connection, and return the seconds that each took."""
        seconds = []
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            for request in requests:
                started = time.perf_counter()
                method = "POST" if request.body else "GET"
                connection.request(method, request.path, request.body, {"Content-Type": request.content_type})
                response = connection.getresponse()
                content = response.read()
                seconds.append(time.perf_counter() - started)
                if response.status != 200:
                    sys.exit(f"{request.path} gave {response.status}: {content.decode()}")
        return seconds

    def status_of(self, request: Request) -> int:
        """Send a request on a connection of its own."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            method = "POST" if request.body else "GET"
            connection.request(method, request.path, request.body, {"Content-Type": request.content_type})
            response = connection.getresponse()
            response.read()
            return response.status

    def resident_mib(self) -> int:
        """The memory of the server and of its video decoders."""
        resident = 0
        for process in (self.process, *self.process.children()):
            with suppress(psutil.NoSuchProcess):
                resident += process.memory_info().rss
        return resident >> 20

    def cpu_seconds(self) -> float:
        """The CPU time that it has used."""
        times = self.process.cpu_times()
        return times.user + times.system

    def send_together(self, requests: list[Request]) -> None:
        """Share the requests out among CLIENTS clients."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(self.send_in_turn, [requests[client::CLIENTS] for client in range(CLIENTS)]))


@contextmanager
def serving(*flags: object, open_files: int | None = None) -> Iterator[Server]:
    """Start a server on a free port."""
    command = [sys.executable, "-m", "ernie_vil_ft", "serve", "--port", "0", *map(str, flags)]
    if open_files and os.name == "posix":
        command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            found = re.search(rb"127\.0\.0\.1:(\d+)", process.stdout.readline())
            if not found:
                sys.exit("The server did not start.")
            yield Server(psutil.Process(process.pid), int(found.group(1)))
        finally:
            process.terminate()
            process.communicate()


def seconds_of(work: Callable[[], object]) -> float:
    """The wall time of a call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def with_range(values: list[float], form: str) -> str:
    """The median, and the lowest and highest."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


class Benchmark:
    """Each method named in PARTS prints its figures. The server and its peer take turns, `rounds` times."""

    def __init__(self, options: argparse.Namespace, photos: list[Path], scratch: Path) -> None:
        self.name = options.model
        self.model = ernie_vil_ft.load(options.model, device="cpu")
        self.photos = photos
        self.requests = [predict_request([photo.read_bytes()]) for photo in photos]
        self.rounds = options.rounds
        self.memory_requests = options.memory_requests
        self.load_scale = options.load_scale
        self.memory_cap = options.memory_cap
        self.scratch = scratch

    def throughput(self) -> None:
        """Images a second for CLIENTS clients, beside `embed` with its model loaded, and /health meanwhile."""
        embed = partial(self.model.embed, self.photos, self.scratch / "index", overwrite=True)
        self.model.encode_images(self.photos[:CLIENTS])
        embedded = []
        served = []
        health = []
        with serving("--model", self.name, "--device", "cpu") as server, ThreadPoolExecutor(1) as pool:
            server.send_together(self.requests[:CLIENTS])
            for _ in range(self.rounds):
                time.sleep(_SECONDS_BETWEEN_TURNS)
                embedded.append(len(self.photos) / seconds_of(embed))
                time.sleep(_SECONDS_BETWEEN_TURNS)
                load = pool.submit(seconds_of, partial(server.send_together, self.requests))
                while not load.done():
                    health += server.send_in_turn([Request("/health")])
                    time.sleep(0.25)
                served.append(len(self.photos) / load.result())
        shares = [ours / theirs for ours, theirs in zip(served, embedded)]
        print(f"embed, images/s: {with_range(embedded, '.1f')}")
        print(f"{CLIENTS} clients, images/s: {with_range(served, '.1f')}")
        print(f"Their share of embed's: {with_range(shares, '.0%')}")
        print(f"/health under that load, ms: {with_range([1000 * seconds for seconds in health], '.1f')}")

    def latency(self) -> None:
        """What one client waits for a photo, beside `encode_images` on its bytes."""
        contents = [photo.read_bytes() for photo in self.photos[:16]]
        direct = []
        added = []
        with serving("--model", self.name, "--device", "cpu") as server:
            for _ in range(self.rounds):
                time.sleep(_SECONDS_BETWEEN_TURNS)
                own = [seconds_of(partial(self.model.encode_images, content)) for content in contents]
                time.sleep(_SECONDS_BETWEEN_TURNS)
                waited = server.send_in_turn(self.requests[: len(contents)])
                direct.append(1000 * statistics.median(own))
                added.append(1000 * statistics.median(waited) - direct[-1])
        print(f"One photo in this process, ms: {with_range(direct, '.1f')}")
        print(f"Added by the server, ms: {with_range(added, '.1f')}")

    def memory(self) -> None:
        """The server's resident memory over a mixture of photos, searches and texts that never repeat."""
        path = self.scratch / "searched"
        self.model.embed(self.photos, path)
        step = self.memory_requests // 10
        sizes = []
        with serving("--model", self.name, "--index", path) as server:
            for start in range(0, self.memory_requests, step):
                server.send_together([self._mixed_request(number) for number in range(start, start + step)])
                sizes.append(server.process.memory_info().rss >> 20)
        print(f"MiB after each {step:,} requests: {', '.join(map(str, sizes))}")

    def limits(self) -> None:
        """The heavy loads in turn on one server, which is killed if it takes `memory_cap` MiB more than when idle."""
        with serving("--model", self.name, "--device", "cpu", open_files=OPEN_FILES) as server:
            idle = server.resident_mib()
            print(f"Idle, MiB: {idle}")
            print("| Each request | Clients | Statuses | Peak over idle, MiB | CPU seconds |\n|---|---|---|---|---|")
            for name, clients, request in heavy_loads(self.load_scale):
                cpu_before = server.cpu_seconds()
                peak = 0
                with ThreadPoolExecutor(clients) as pool:
                    answers = [pool.submit(server.status_of, request) for _ in range(clients)]
                    while not peak or not all(answer.done() for answer in answers):
                        peak = max(peak, server.resident_mib())
                        if peak - idle > self.memory_cap:
                            server.process.kill()
                            sys.exit(f"{name}: the server passed the cap of {self.memory_cap} MiB.")
                        time.sleep(0.02)
                counts = Counter(answer.result() for answer in answers)
                statuses = ", ".join(f"{count} x {status}" for status, count in sorted(counts.items()))
                cpu = server.cpu_seconds() - cpu_before
                print(f"| {name} | {clients} | {statuses} | {peak - idle} | {cpu:.1f} |", flush=True)
                if max(counts) >= 500:
                    sys.exit(f"{name}: the server failed.")
            self._slow_clients(server)

    def _slow_clients(self, server: Server) -> None:
        upload = b"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n "
        with ExitStack() as stack:
            for start in [upload] * 64 + [b""] * 260:
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(start)
            (seconds,) = server.send_in_turn([Request("/health")])
            print(f"/health beside 64 stalled uploads and 260 idle connections, ms: {1000 * seconds:.1f}")

    def _mixed_request(self, number: int) -> Request:
        text = f"第{number}张照片"
        if number % 3 == 0:
            return self.requests[number % len(self.requests)]
        if number % 3 == 1:
            return Request("/v1/embeddings", json.dumps({"input": text}).encode())
        return Request(f"/search?q={quote(text)}")


def main() -> None:
    """Run the parts that the flags name."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True, help="A model folder or an export.")
    parser.add_argument("--photos", required=True, type=Path, help="A folder of photos.")
    parser.add_argument("--count", type=int, default=96, help="Photos a turn.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory-requests", type=int, default=10_000)
    parser.add_argument("--memory-cap", type=int, default=1536, help="MiB that `limits` allows beside the model.")
    parser.add_argument("--load-scale", type=float, default=1.0, help="Shrinks the loads of `limits`, for a trial.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()

    os.environ["ERNIE_FT_CACHE"] = "0"  # Or `embed` would encode nothing after its first turn.
    photos = sorted(path for path in options.photos.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, photos[: options.count], Path(scratch))
        for part in options.parts:
            print(f"{part} (load average {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores)", flush=True)
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
