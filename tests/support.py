"""Builders and runners that the tests share."""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import zlib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageColor

from ernie_vil_ft import InputError, convert
from ernie_vil_ft.cli.main import commands
from ernie_vil_ft.core.errors import Problem
from ernie_vil_ft.data import look_alike
from ernie_vil_ft.data.dataset import find_dataset

ROOT = Path(__file__).resolve().parents[1]
SAMPLE_DATA, INPUTS, SHARED = ROOT / "sample_data", ROOT / "tests" / "inputs", ROOT.parent / "shared"
FORMATS = ROOT / "tests" / "formats"
COMMAND = [sys.executable, "-m", "ernie_vil_ft"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference data in ../shared")
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, links or a shell")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def picture(colour="grey", seed=0, size=(48, 40)):
    """Blotches around a colour: each seed gives another picture."""
    blotches = np.random.default_rng(seed).normal(ImageColor.getrgb(colour), 40, (6, 6, 3))
    return Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def put_picture(path, colour="grey", size=(48, 40)):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32(os.fsencode("/".join(path.parts[-3:])))
    path.write_bytes(encoded(picture(colour, seed, size), "PNG" if path.suffix == ".png" else "JPEG"))
    return path


def make_classes(root, counts, start=0):
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        name = Path(folder).name
        for number in range(start, start + count):
            put_picture(root / folder / f"{number}.jpg", name if name in ImageColor.colormap else "grey")
    return root


def convert_photo_by_photo(*words, **settings):
    """No photos are grouped for looking alike, so each split has exactly its share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(look_alike, "PHOTOS_A_GROUP", 1)
        return convert(*words, **settings)


def make_bursts(root, bursts, length, labels="ab"):
    """Each burst is one random scene, shifted and lit a little otherwise in each photo. Its class is arbitrary."""
    for label in labels:
        (root / label).mkdir(parents=True)
        for burst in range(bursts):
            random = np.random.default_rng([ord(label), burst])
            scene = picture(f"#{random.integers(1 << 24):06x}", [ord(label), burst], (56, 56))
            for number in range(length):
                left, top = random.integers(0, 5, 2)
                pixels = np.asarray(scene.crop((left, top, left + 48, top + 48))) * random.uniform(0.97, 1.03)
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / label / f"{burst}-{number}.jpg")
    return root


def write_upstream(path, rows):
    """(image bytes, caption, id) rows, as the upstream converter writes them. With none, its columns have no type."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(
        {name: [row[place] for row in rows] for place, name in enumerate(["image", "caption", "image_id"])}
    )
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return path


def upstream_rows(count, start=0):
    colours = [("red", "红色"), ("green", "绿色"), ("blue", "蓝色")]
    return [
        (encoded(picture(colours[n % 3][0], n)), colours[n % 3][1], f"{n}.jpg") for n in range(start, start + count)
    ]


def open_split(name, folder="data/arrow"):
    return find_dataset(Path(folder), "--data").open(name)


def ids_by_split(folder="data/arrow"):
    data = find_dataset(Path(folder), "--data")
    return {name: {sample.image_id for sample in data.open(name).samples} for name in data.split_names}


def pairs_in(folder="data/arrow"):
    """Each stored image's id with its captions, over all splits."""
    data = find_dataset(Path(folder), "--data")
    samples = [sample for name in data.split_names for sample in data.open(name).samples]
    assert len({sample.image_id for sample in samples}) == len(samples)
    return {sample.image_id: list(sample.captions) for sample in samples}


def write_text(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))
    return Path(path)


def write_json_lines(path, rows):
    return write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def reasons(result):
    return {one["path"].replace("\\", "/"): one["reason"] for one in result["skipped"]}


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".ernie-ft.lock")
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def edit_json(path, change):
    content = json.loads(path.read_text(encoding="utf-8"))
    change(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def refused(function, *arguments, **options):
    """The text of the refusal that the call must end in."""
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def codes_of(function, *arguments, **options):
    """The codes of the problems that the call must end in."""
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return [problem.code for problem in caught.value.problems]


def warned(result, *words):
    return any(all(word in warning for word in words) for warning in result["warnings"])


def run(*words, status=0, command=COMMAND, **environment):
    environment = {**os.environ, "PYTHONUTF8": "1", **environment}
    done = subprocess.run([*command, *map(str, words)], capture_output=True, encoding="utf-8", env=environment)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def command(*words, status=0):
    """As `run_json`, but in this process, which has Paddle loaded."""
    printed = io.StringIO()
    with redirect_stdout(printed), pytest.raises(SystemExit) as ended:
        commands([*map(str, words), "--json"])
    assert ended.value.code == status, printed.getvalue()
    return json.loads(printed.getvalue())


def command_refused(*words):
    return str(InputError(Problem.from_json(one) for one in command(*words, status=2)["problems"]))


def english_in(text, allowed=()):
    """The lines of `text` that hold an English sentence: three lowercase words in a row, outside `allowed` lines."""
    lines = [line for line in text.splitlines() if not any(words in line for words in ("ernie-ft ", *allowed))]
    return [line for line in lines if re.search(r"(?<![\w./-])[A-Za-z][a-z]* [a-z]+ [a-z]+(?![\w/-])", line)]


def in_chinese(*words, status=0):
    """What a command shows a Chinese reader, run in this process."""
    screen = io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(screen), redirect_stderr(screen):
        patch.setenv("ERNIE_FT_LANG", "zh")
        with pytest.raises(SystemExit) as ended:
            commands(list(map(str, words)))
    assert ended.value.code == status, screen.getvalue()
    return screen.getvalue()
