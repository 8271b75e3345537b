"""Every row of scripts/benchmark.py, at a toy size. The figures must be there, and their values mean nothing."""

import importlib
import io
import json
import re
import runpy
import shutil
import sys
import time
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import pytest

import released_layout
from support import ROOT, posix_only, write_text

pytestmark = [pytest.mark.any_stack, posix_only]
TOY_SIZES = ["--rounds", 1, "--activations", "quick_gelu", "--batch", 4, "--counts", 32, 48, "--shots", 2]
TOY_SIZES += ["--camera-photos", 32, "--camera-size", 800, 600, "--limits", "1h"]
NUMBER = r"\d[\d.,]*(?:e[+-]\d+)?"
SCORES = "N, macro_fN N, calibration_error N"
RUN = f"{SCORES} in N s and N GiB, planned for N s"
# With each number as N.
ROWS = {
    "train": ["Training step, batch N, quick-GELU | N images/s | stock Paddle N: N×"],
    "encode": [
        "Encoding, quick-GELU | N images/s | stock Paddle N: N×",
        "Best matrix-product rate | N GFLOP/s, or N images/s at most | ",
    ],
    "groceries": [
        "Time to N | N s for N | five epochs, extrapolated, N s (N×)",
        "`train` again, from the cache | N s | the first run N s",
    ],
    "predict": ["`predict` of one photo | N s | ", "Its peak memory | N GiB | "],
    "camera": [
        "Convert, N-megapixel JPEGs of N MB | N images/s | Pillow N: N×",
        "Loader, the same photos | N images a CPU-second | upstream's N: N×",
    ],
    "memory": [
        "Peak memory of convert | N MiB at N, N MiB at N | ",
        "Peak memory of opening a dataset | N MiB at N, N MiB at N | ",
    ],
    "help": ["`--help` | N s (N to N) | "],
    "default": [f"No flags, small stand-in | {RUN} | base model {SCORES}"],
    "aligned": [f"No flags, aligned stand-in | {RUN} | base model {SCORES}"],
    "deep": [
        f"`--config cpu-deep` | {RUN} | N× the time of `full`",
        f"`--tune full` | {RUN} | base model {SCORES}",
    ],
    "lora": [f"`--tune lora` | {RUN} | base model {SCORES}"],
    "time_limit": [
        f"`--time_limit Nh` | {RUN} | validation N; tune full, image_blocks N, text_blocks N, augment none, "
        "patch_dropout N, max_steps N, image_size N"
    ],
    "titles": ["No flags, titles | N in N s and N GiB, planned for N s | base model N"],
    "few_shot": ["N photos a class, aligned stand-in | N | base model N; logistic regression N"],
    "new_labels": [
        "New labels, alone | N | base model N",
        "New labels, beside the trained | N | base model N",
        "Trained classes, beside the new | N | base model N",
        "Search, mAP | N | base model N",
    ],
    "int8_train": [
        "`convert` and `train --precision intN` | N in N s | floatN N in N s: N×",
        "The same, if only floatN evaluates the test split |  | floatN N s: N×",
    ],
    "int8_export": [
        "Encoding from an intN export | N images/s | floatN export N: N×",
        "Its accuracy | N | its source N",
        "Its check | agreement N; cosine {'mean': N, 'lowest': N}; spared_layers [] | ",
    ],
}


@pytest.fixture(scope="module")
def four_blocks(tmp_path_factory):
    """As many as cpu-deep tunes."""
    return released_layout.build(tmp_path_factory.mktemp("four-blocks"), blocks=4)


@pytest.fixture
def one_process(monkeypatch):
    """Importing Paddle would be most of each job, so what needs it runs here. The rest get real processes."""
    runner = importlib.import_module("benchmarks.runner").Runner
    in_own_process = runner.run

    def run(self, *command, **environment):
        _, _, module, *words = map(str, command)
        needs_no_paddle = module in ("contenders.pillow", "contenders.pytorch") or words[0] in ("--help", "open_data")
        if needs_no_paddle or self.checkout != ROOT:
            return in_own_process(self, *command, **environment)
        printed = io.StringIO()
        started = time.perf_counter()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed):
            patch.chdir(self.scratch)
            patch.setattr(sys, "argv", [module, *words])
            patch.setattr(sys, "stderr", sys.stderr)  # The command wraps it.
            for name, value in environment.items():
                patch.setenv(name, value)
            assert exit_status_of(module) == 0, printed.getvalue()
        last_line = printed.getvalue().strip().rpartition("\n")[2]
        figures = json.loads(last_line) if last_line.startswith("{") else {}
        return {**figures, "seconds": time.perf_counter() - started, "peak": 0}

    monkeypatch.setattr(runner, "run", run)


def exit_status_of(module):
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as ended:
        return ended.code
    return 0


@pytest.fixture
def benchmark(script, one_process, groceries, base):
    def run(*flags, model=base):
        models = ["--base", model, "--small", model, "--aligned", model]
        photos = sorted(groceries.glob("*/*/*"))
        rows = [f"{photo},{photo.parent.name} {photo.stem},{photo.parts[-3]}" for photo in photos]
        titles = write_text("titles.csv", "\n".join(["image,caption,split", *rows]))
        return script("benchmark", *models, "--groceries", groceries, "--titles", titles, *TOY_SIZES, *flags)

    return run


def rows_of(printed):
    rows = printed.partition("|---|---|---|\n")[2].splitlines()
    return [re.sub(rf"{NUMBER}(?<![,.])", "N", row[2:-2]) for row in rows]


def test_every_part_is_run_here():
    parts = importlib.import_module("benchmark")._PARTS_BY_MODULE.values()
    assert [part for module_parts in parts for part in module_parts] == list(ROWS)


@pytest.mark.parametrize("part", [part for part in ROWS if part != "deep"])
def test_a_part_prints_its_rows(benchmark, part):
    assert rows_of(benchmark("--only", part, "--peers", "stock_paddle")) == ROWS[part]


def test_the_deep_part_prints_its_rows(benchmark, four_blocks):
    assert rows_of(benchmark("--only", "deep", model=four_blocks)) == ROWS["deep"]


def test_another_version_is_run_from_its_own_checkout(benchmark, tmp_path):
    package = shutil.copytree(ROOT / "ernie_vil_ft", Path("other/ernie_vil_ft"))
    with (package / "__init__.py").open("a", encoding="utf-8") as source:
        source.write(f"open({str(tmp_path / 'imports')!r}, 'a').write('+')\n")
    printed = benchmark("--only", "encode", "--peers", "--other-version", "other")
    assert rows_of(printed)[0] == "Encoding, quick-GELU | N images/s | other version N: N×"
    # Once to convert, and once to encode.
    assert Path("imports").read_text() == "++"


def test_a_folder_that_is_no_checkout_is_refused(benchmark, capsys):
    with pytest.raises(SystemExit):
        benchmark("--other-version", ".")
    assert "has no ernie_vil_ft/" in capsys.readouterr().err


def test_a_missing_pytorch_is_said(benchmark):
    printed = benchmark("--only", "encode", "--peers", "pytorch", "--torch-python", shutil.which("false"))
    assert "PyTorch is left out" in printed
    assert rows_of(printed)[0] == "Encoding, quick-GELU | N images/s | "


@pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs torch and transformers")
def test_pytorch_is_compared(benchmark, four_blocks):
    rows = rows_of(benchmark("--only", "train", "encode", "--peers", "pytorch", model=four_blocks))
    assert [row.rpartition(" | ")[2] for row in rows[:2]] == 2 * ["PyTorch N: N×"]


def test_captions_are_counted_for_pytorch(trained):
    count_tokens = importlib.import_module("contenders.ours").count_tokens
    assert count_tokens(str(trained[1]), str(trained[0])) == {"tokens": len(["[CLS]", *"一张太阳的照片", "[SEP]"])}
