"""Measures how `convert`'s time and memory grow with each kind of source. docs/performance.md has the figures.

    python scripts/benchmark_convert.py [--photos 4000 40000] [--kinds KIND ...]

Each kind is converted at each size, in a process of its own. The photos are 64 pixels wide, so that the work
around the decoding shows. It needs Linux.
"""

from __future__ import annotations

import argparse
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

PHOTOS_IN_A_CLASS = 20
CAPTIONS_OF_A_PHOTO = 5
PHOTOS_IN_A_SHARD = 2000
# The process reads its own peak. The one that getrusage gives starts at that of its parent.
MEASURED_COMMAND = """
import atexit, time
atexit.register(lambda: print(time.process_time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
import ernie_vil_ft.__main__
"""


@cache
def photo(number: int) -> bytes:
    """A JPEG of random blotches, another for each number."""
    blotches = np.random.default_rng(number).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(blotches).resize((64, 64)).save(buffer, "JPEG")
    return buffer.getvalue()


def write_photos(folder: Path, count: int) -> list[str]:
    """Write class folders in which the same names recur. Returns the paths."""
    names = []
    for number in range(count):
        label, index = divmod(number, PHOTOS_IN_A_CLASS)
        path = folder / f"species {label}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo(number))
        names.append(path.relative_to(folder).as_posix())
    return names


def shards(count: int) -> Iterator[range]:
    """The numbers of the photos in each shard."""
    for start in range(0, count, PHOTOS_IN_A_SHARD):
        yield range(start, min(count, start + PHOTOS_IN_A_SHARD))


def class_folders(folder: Path, count: int) -> Path:
    """Class folders."""
    write_photos(folder, count)
    return folder


def zipped(folder: Path, count: int) -> Path:
    """A zip of class folders."""
    return Path(shutil.make_archive(str(folder), "zip", class_folders(folder, count)))


def foreign_table(folder: Path, count: int) -> Path:
    """A CSV file in GBK, with paths from another machine."""
    names = write_photos(folder / "images", count)
    rows = [f"D:/数据/{name},{name.partition('/')[0]}" for name in names]
    (folder / "train.csv").write_bytes("\n".join(["图片,类别", *rows]).encode("gbk"))
    return folder


def coco(folder: Path, count: int) -> Path:
    """COCO captions."""
    names = write_photos(folder / "images", count)
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    annotations = []
    for number in range(count * CAPTIONS_OF_A_PHOTO):
        annotations.append({"image_id": number % count, "caption": f"第{number}句描述"})
    (folder / "captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder


def one_photo(folder: Path, count: int) -> Path:
    """A table in which every caption is of the same photo."""
    (name,) = write_photos(folder, 1)
    rows = [f"{name},caption {number}" for number in range(count * CAPTIONS_OF_A_PHOTO)]
    (folder / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    return folder


def parquet(folder: Path, count: int) -> Path:
    """Parquet shards that hold the photos."""
    for numbers in shards(count):
        table = pa.table({"image": list(map(photo, numbers)), "caption": [f"photo {number}" for number in numbers]})
        pq.write_table(table, folder / f"{numbers.start:08d}.parquet")
    return folder


def webdataset(folder: Path, count: int) -> Path:
    """WebDataset shards."""
    for numbers in shards(count):
        with tarfile.open(folder / f"{numbers.start:08d}.tar", "w") as archive:
            for number in numbers:
                for suffix, content in (("jpg", photo(number)), ("txt", f"photo {number}".encode())):
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return folder


SOURCES: dict[str, Callable[[Path, int], Path]] = {
    build.__name__: build for build in (class_folders, one_photo, foreign_table, parquet, webdataset, coco, zipped)
}


def measure(source: Path, output: Path) -> str:
    """The CPU time and the peak memory of one conversion."""
    command = [sys.executable, "-c", MEASURED_COMMAND, "convert", str(source), "-o", str(output)]
    finished = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    seconds, kibibytes = finished.stdout.splitlines()[-1].split()
    return f"{float(seconds):.1f} s, {int(kibibytes) >> 10} MiB"


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[4_000, 40_000])
    parser.add_argument("--kinds", nargs="+", choices=SOURCES, default=list(SOURCES))
    arguments = parser.parse_args()
    headings = ["Source", *(f"{count:,} photos" for count in arguments.photos)]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for kind in arguments.kinds:
        results = []
        for count in arguments.photos:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch, "source")
                folder.mkdir()
                source = SOURCES[kind](folder, count)
                results.append(measure(source, Path(scratch, "output")))
        print(f"| {kind} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()
