"""Measures a large index beside exact search in NumPy. docs/performance.md has the figures.

python scripts/benchmark_search.py --model MODEL --catalog catalog.csv [--rows 1000000]

The catalog needs the columns title and category. The large index is made by mixing the vectors of its photos. Its
titles come from half of the products, and the queries from the other half.
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Callable
from urllib.parse import quote

import numpy as np
import psutil
from benchmark_serve import Server, serving
from numpy.typing import NDArray
from PIL import Image
from serve_loads import Request

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.formats.index_file import Entry, index_path, write_header
from ernie_vil_ft.formats.index_table import DraftTable
from ernie_vil_ft.index.calibration import calibrate
from ernie_vil_ft.index.reader import open_table
from ernie_vil_ft.index.searching import Search
from ernie_vil_ft.inference.model import load_model
from ernie_vil_ft.jobs.embed import run_embed
from ernie_vil_ft.jobs.encode import run_encode_texts

TOP = 10
SMALL_ROWS = 1000
ADDED_PHOTOS = 100
ROUNDS = 2
# NumPy's threads keep the cores busy for a moment after a product, which would slow whatever comes next.
_SECONDS_OF_SPINNING = 0.3
_MIXED_AT_ONCE = 10_000


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result of a call, its wall time, and its CPU time in all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def wait_for(server: Server, request: Request) -> None:
    """Ask until the server answers."""
    deadline = time.monotonic() + 60
    while server.status_of(request) != 200:
        if time.monotonic() > deadline:
            raise TimeoutError(request)
        time.sleep(0.02)


def exact_best(vectors: Vectors, query: Vectors, keeps: NDArray[np.bool_] | None) -> NDArray[np.int64]:
    """The best rows, as plain NumPy finds them. Its filter is computed beforehand."""
    scores = vectors @ query
    if keeps is not None:
        scores[~keeps] = -np.inf
    best = np.argpartition(-scores, TOP)[:TOP]
    return best[np.isfinite(scores[best])]


class Benchmark:
    """Holds the catalog's own index, and makes larger ones of it."""

    def __init__(self, model: str, catalog: Path, queries: int, scratch: Path) -> None:
        self.model = load_model(model, Silence(), device="cpu")
        self.scratch = scratch
        run_embed(self.model, [catalog], scratch / "real")
        self.real = open_table(scratch / "real")
        self.entries, self.photos = self.real.with_vectors([], self.real.header.rows)
        self.cells = [entry.cells for entry in self.entries]
        self.texts = evenly_spaced([cells["title"] for cells in self.cells[1::2]], queries)
        self.queries = run_encode_texts(self.model, self.texts)

    def build(self, rows: int) -> tuple[Path, Vectors, NDArray[np.int64]]:
        """An index of so many rows, its vectors, and the photo that each is most like. Row N costs N % 1000."""
        random = np.random.default_rng(0)
        mixed = random.integers(len(self.photos), size=(rows, 3))
        mixed[:, 0] -= mixed[:, 0] % 2
        weights = -np.sort(-random.dirichlet([1, 1, 1], rows)).astype(np.float32)
        vectors = np.empty((rows, self.photos.shape[1]), np.float32)
        for start in range(0, rows, _MIXED_AT_ONCE):
            part = slice(start, start + _MIXED_AT_ONCE)
            vectors[part] = l2_normalize(np.einsum("ij,ijk->ik", weights[part], self.photos[mixed[part]]))
        entries = [self._entry(row, photo) for row, photo in enumerate(mixed[:, 0].tolist())]

        path = index_path(self.scratch / f"mixed-{rows}")
        path.parent.mkdir()
        table = DraftTable.empty(path, self.real.header)
        _, _, writing = timed(partial(table.change, [], entries, vectors))
        _, wall, cpu = timed(partial(calibrate, table, self.model, None, Diagnostics()))
        write_header(path, table.finished_header())
        print(f"{rows:,} x {vectors.shape[1]}: written in {writing:.0f} s of CPU time")
        print(f"Calibrated in {wall:.0f} s, {cpu:.0f} s of CPU time: {table.header.approximation}", flush=True)
        return path, vectors, mixed[:, 0]

    def compare(self, path: Path, vectors: Vectors, photos: NDArray[np.int64]) -> None:
        """Text queries, after encoding, in turns with NumPy."""
        prices = np.arange(len(vectors)) % 1000
        categories = [cells["category"] for cells in self.cells]
        category = statistics.mode(categories)
        filters: list[tuple[Sequence[str], NDArray[np.bool_] | None]] = [
            ([], None),
            (["price<100"], prices < 100),
            ([f"category={category}"], (np.array(categories) == category)[photos]),
            (["price=7"], prices == 7),
        ]
        index = open_table(path)
        print("| Filter | Kept | Recall at 10 | Ours, ms | NumPy, ms | Ratio | Ours, CPU ms | NumPy, CPU ms | Ratio |")
        for where, keeps in filters:
            search = Search(self.model, index, TOP, None, where, None)
            for query in self.queries:  # A server has its partitions in memory.
                search.find(query, "text")
            ours = []
            theirs = []
            for _ in range(ROUNDS):
                time.sleep(_SECONDS_OF_SPINNING)
                ours += [
                    timed(partial(search.find, query, "text", text)) for text, query in zip(self.texts, self.queries)
                ]
                theirs += [timed(partial(exact_best, vectors, query, keeps)) for query in self.queries]
            recalls = []
            for ((hits, _), *_), (best, *_) in zip(ours, theirs):
                recalls.append(np.isin(best, [hit.entry.row for hit in hits]).mean())
            wall, cpu = 1000 * np.median([seconds for _, *seconds in ours], axis=0)
            their_wall, their_cpu = 1000 * np.median([seconds for _, *seconds in theirs], axis=0)
            print(
                f"| {' '.join(where) or 'None'} | {1 if keeps is None else keeps.mean():.1%} | {np.mean(recalls):.3f} "
                f"| {wall:.1f} | {their_wall:.1f} | {their_wall / wall:.1f} "
                f"| {cpu:.1f} | {their_cpu:.1f} | {their_cpu / cpu:.1f} |",
                flush=True,
            )

    def serving(self, path: Path) -> AbstractContextManager[Server]:
        """A server of an index."""
        return serving("--model", self.model.name, "--index", path, "--device", "cpu")

    def server_mib(self, server: Server) -> int:
        """A server's resident memory after it has answered every query, with and without a filter."""
        targets = [f"/search?q={quote(text)}{where}" for text in self.texts for where in ("", "&where=price%3C100")]
        server.send_in_turn([Request(target) for target in targets])
        return server.resident_mib()

    def add_photos(self, path: Path, server: Server) -> None:
        """Add photos whose vectors are in the cache, under a server that is asked for one until it has it."""
        folder = self.scratch / "new"
        folder.mkdir()
        for number, entry in enumerate(self.entries[:ADDED_PHOTOS]):
            with Image.open(entry.path) as photo:
                photo.convert("RGB").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{number}.jpg")
        run_embed(self.model, [folder], self.scratch / "encoded")
        new_row = open_table(path).header.next_row
        result, wall, cpu = timed(partial(run_embed, self.model, [folder], path))
        _, waited, _ = timed(partial(wait_for, server, Request(f"/search?like={new_row}")))
        print(f"Adding {result['encoded']} photos, beyond their encoding: {wall:.1f} s, {cpu:.1f} s of CPU time")
        print(f"Until the server has searched by one, s: {waited:.2f}")

    def _entry(self, row: int, photo: int) -> Entry:
        cells = self.cells[photo]
        fields = {"sku": f"A-{row}", "title": cells["title"], "category": cells["category"], "price": str(row % 1000)}
        return self.entries[photo]._replace(
            id=str(row), digest=f"{row:032x}", fields=json.dumps(fields), key=f"k{row:016x}", row=row
        )


def report_memory(when: str, mib: int, vectors: Vectors) -> None:
    """Print it beside the size of the vectors."""
    print(f"Server memory {when}: {mib} MiB, {(mib << 20) / vectors.nbytes:.0%} of the vectors' size", flush=True)


def main() -> None:
    """Print each row of the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True, help="A model that was tuned on the catalog's titles.")
    parser.add_argument("--catalog", required=True, type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=50)
    options = parser.parse_args()

    print(f"Load average {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options.model, options.catalog, options.queries, Path(scratch))
        small, vectors, photos = benchmark.build(SMALL_ROWS)
        benchmark.compare(small, vectors, photos)
        large, vectors, photos = benchmark.build(options.rows)
        benchmark.compare(large, vectors, photos)
        with benchmark.serving(small) as server:
            without = benchmark.server_mib(server)
        with benchmark.serving(large) as server:
            report_memory("for the index", benchmark.server_mib(server) - without, vectors)
            benchmark.add_photos(large, server)
            report_memory("after the update", benchmark.server_mib(server) - without, vectors)


if __name__ == "__main__":
    main()
