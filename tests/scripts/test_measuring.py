"""The scripts that measure convert, serve, audit and unknown photos, at a toy size."""

import importlib
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import ROOT, SAMPLE_DATA, linux_only, make_classes, posix_only, run, write_text

pytestmark = pytest.mark.any_stack


def numbers_after(words, printed):
    (line,) = [line for line in printed.splitlines() if words in line]
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", line.partition(words)[2])]


@linux_only
def test_convert_is_measured_on_every_kind_of_source(script):
    printed = script("benchmark_convert", "--photos", 40)
    measured = re.findall(r"^\| (\w+) \| [\d.]+ s, [1-9]\d+ MiB \|$", printed, re.MULTILINE)
    assert measured == list(importlib.import_module("benchmark_convert").SOURCES)


def test_the_server_is_measured(script, export):
    sizes = ["--count", 8, "--rounds", 1, "--memory-requests", 30, "--load-scale", 0.01]
    printed = script("benchmark_serve", "--model", export, "--photos", SAMPLE_DATA, *sizes)
    for figure in ("embed, images/s:", "8 clients, images/s:", "in this process, ms:"):
        assert numbers_after(figure, printed)[0] > 0
    assert len(numbers_after("MiB after each 3 requests:", printed)) == 10
    assert "| An image in 63 MiB of JSON | 64 | 64 x 200 |" in printed


def test_the_audit_finds_the_planted_errors(script, trained):
    printed = script("measure_audit", "errors", "--model", trained[1], "--data", trained[0])
    assert "cleanlab is left out" in printed
    for photos in (160, 128):
        for errors in ("random", "look-alike"):
            planted_among_the_top = numbers_after(f"| {photos} | {errors} |", printed)[0]
            assert planted_among_the_top > 0.8


@pytest.mark.skipif(not find_spec("cleanlab"), reason="needs cleanlab")
def test_cleanlab_is_compared(script, trained):
    flags = ["--model", trained[1], "--data", trained[0], "--cleanlab-python", sys.executable]
    assert "| F1 | cleanlab's F1 |" in script("measure_audit", "errors", *flags)


@posix_only
def test_the_cost_of_an_audit_is_measured_on_the_cached_vectors(export):
    measure_audit = [sys.executable, ROOT / "scripts" / "measure_audit.py"]
    done = run("cost", "--model", export, "--photos", 1000, command=measure_audit)
    assert re.search(r"1,000 photos: \d+ s, \d+ s of CPU time, [\d.]+ GiB at the peak", done.stdout)
    # The pictures are noise, so only the generated vectors can show the 5% of wrong labels.
    assert 35 < int(re.search(r"Found (\d+) likely wrong labels", done.stdout)[1]) < 65


@pytest.fixture
def colours():
    """A table of eight colours, with training and test photos."""
    names = ["red", "green", "blue", "yellow", "cyan", "magenta", "white", "orange"]
    counts = {f"{split}/{name}": count for name in names for split, count in [("train", 10), ("test", 2)]}
    paths = sorted(path.relative_to("photos") for path in make_classes(Path("photos"), counts).glob("*/*/*"))
    return write_text("photos/table.csv", "\n".join(["image,label", *(f"{path},{path.parent.name}" for path in paths)]))


def test_the_told_score_is_set_beside_the_real_one(script, colours, base):
    unrelated = make_classes(Path("unrelated"), {"black": 3})
    printed = script("measure_trust", colours, "label", "--model", base, "--unrelated", unrelated, "--seeds", 1)
    told, real, _ = numbers_after("Seed 1:", printed)
    assert numbers_after("Told less real:", printed)[0] == pytest.approx(told - real, abs=2e-3)
    assert real > 0.5
    assert numbers_after("unknown:", printed)[2] == 3


def test_an_update_is_set_beside_training_again(script, colours, base):
    sizes = ["--classes", 2, "--photos", 3, "--draws", 1, "--one-by-one"]
    printed = script("measure_update", colours, "label", "--model", base, *sizes)
    new, new_again, old, old_again, _ = numbers_after("| 3 |", printed)
    assert min(new, new_again, old, old_again) > 0.4


@pytest.fixture
def products():
    """A catalog of 80 drawings, of which 64 are for training."""
    rows = ["image,sku,title,category,split"]
    for photo in sorted(SAMPLE_DATA.glob("*/[01]*.png")) + sorted(SAMPLE_DATA.glob("*/20.png")):
        name = photo.parent.name
        split = "test" if int(photo.stem) % 5 == 0 else "train"
        rows.append(f"{photo},{name}{photo.stem},{photo.stem} {name},{name},{split}")
    return write_text("catalog.csv", "\n".join(rows))


def test_a_large_index_is_set_beside_numpy(script, export, products):
    printed = script("benchmark_search", "--model", export, "--catalog", products, "--rows", 1500, "--queries", 3)
    assert re.findall(r"^\| [^|]+ \| [\d.]+% \| ([\d.]+) \|", printed, re.MULTILINE) == 8 * ["1.000"]
    assert len(numbers_after("Server memory for the index:", printed)) == 2
    assert numbers_after("Adding", printed)[0] == 80
    assert numbers_after("searched by one, s:", printed)[0] >= 0


def test_no_match_is_counted_for_each_kind_of_query(script, export, products):
    unrelated = make_classes(Path("unrelated"), {"black": 3})
    printed = script("measure_no_match", "--model", export, "--catalog", products, "--unrelated-photos", unrelated)
    flagged, asked, _ = numbers_after("| Real photos |", printed)
    assert flagged < 4 and asked == 16
    assert numbers_after("| Unrelated photos |", printed) == [3, 3, 0]
