"""Describes the interface that programs depend on, using nothing but that interface.

To record a release, run this with that release installed:

    python tests/interface.py tests/compatibility/COMMIT.json
"""

import hashlib
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click
import httpx

import ernie_vil_ft
from ernie_vil_ft.cli.main import commands

ROOT = Path(__file__).resolve().parents[1]
FORMATS = ROOT / "tests" / "formats"
CLASSES = ("太阳", "小鱼", "房子")

# In this order, in a folder that `write_sources` has filled.
COMMAND_LINES = (
    "doctor",
    "convert photos --valid-fraction 0.45 --test-fraction 0.25 --max-skipped 0.5",
    "convert photos/captions.jsonl -o captioned --valid-fraction 0.25",
    "inspect",
    "train --model tiny --dry-run",
    "train --model tiny --max_steps 1 --learning_rate 1e-9 --output_dir base",
    "train --model base --max_steps 2 --save_steps 1",
    "train --model tiny --max_steps 1 --data_root captioned --output_dir retrieval",
    "train --model output --test_only",
    "train --model tiny --seed many",
    "eval --baseline base --split test --score-json scores.json",
    "eval --model retrieval --data captioned",
    "report",
    "predict photos --csv predictions.csv",
    "embed photos texts.txt",
    "search 小鱼",
    "search --image photos/小鱼/01.png --among texts",
    "blend --ratio 0 --ratio 1 --general data",
    "export",
    "export --format onnx -o onnx",
    "export --precision int8 --towers image -o int8",
    "predict photos --model onnx",
    "predict photos --model onnx --min-precision 0.1 --sort-into sorted",
    "eval --data photos/captions.jsonl --model retrieval --gallery extra --max-skipped 0.5",
    "eval --data photos --kind classes --baseline base --max-skipped 0.5 --report eval.html",
    "audit --model output",
    "convert photos --kind classes --dry-run",
    "convert photos --kind classes --corrections corrections.csv -o corrected --max-skipped 0.5",
    "embed catalog.csv --image-column image -o catalog",
    "search 小鱼 --index catalog",
    "search --queries texts.txt --csv matches.csv",
)
JSON_FILES = (
    "data/arrow/manifest.json",
    "output/ernie_ft.json",
    "output/results.json",
    "base/report_examples.json",
    "retrieval/report_examples.json",
    "output/checkpoint-2/progress.json",
    "blended/blend.json",
    "export/export.json",
    "onnx/export.json",
    "audit/audit.json",
    "scores.json",
)
CSV_FILES = ("data/arrow/findings.csv", "predictions.csv", "audit/audit.csv", "matches.csv")
FOLDERS = ("data/arrow", "output", "output/checkpoint-2", "blended", "index", "onnx", "audit")
# Their keys depend on the install or on the data, and not on ernie-ft.
FREE_KEYS = ("versions", "files", "ignored_kinds", "ignored", "params", "copied", "confusion")
# Whether a run warns, or an audit finds anything, depends on how well the tiny model happened to learn.
FREE_LISTS = ("warnings", "warning_details", "issues", "mistakes", "spared_layers")
# These are in no doc of 2892bc8, and so are not promised.
UNDOCUMENTED = {
    "parameters": {
        "audit": ("--model-name-or-path", "--output-dir"),
        "blend": ("--model-name-or-path", "--output-dir"),
        "embed": ("--model-name-or-path", "--output-dir"),
        "eval": ("--model-name-or-path",),
        "export": ("--model-name-or-path", "--output-dir"),
        "predict": ("--model-name-or-path", "--output", "-o"),
        "search": ("--model-name-or-path",),
        "serve": ("--model-name-or-path",),
    },
    "outputs": {"doctor": (".problems: list",)},
}


def describe_parameters():
    """For each command: each spelling of each flag, and each argument by position."""
    described = {}
    for name, command in commands.commands.items():
        arguments = [param for param in command.params if isinstance(param, click.Argument)]
        options = [param for param in command.params if isinstance(param, click.Option)]
        described[name] = {f"argument {index}": describe_parameter(param) for index, param in enumerate(arguments)}
        for option in options:
            for flag in option.opts:
                described[name][flag] = describe_parameter(option)
    return described


def describe_parameter(param):
    traits = []
    if getattr(param, "is_flag", False):
        traits.append("takes no value")
    elif getattr(param, "flag_value", None) == "true":
        traits.append("value is optional")
    else:
        traits.append("takes a value")
    if param.multiple or param.nargs == -1:
        traits.append("repeats")
    if not param.required:
        traits.append("may be left out")
    if param.default and isinstance(param.default, (str, int)):
        traits.append(f"default {param.default}")
    traits += [f"choice {choice}" for choice in getattr(param.type, "choices", ())]
    return traits


def describe_python():
    """The parameters of each public callable, with their defaults: those by position, and those by keyword alone."""
    model = ernie_vil_ft.load(FORMATS / "model-v1")
    index = ernie_vil_ft.open_index(FORMATS / "index-v1", model)
    callables = {name: getattr(ernie_vil_ft, name) for name in ernie_vil_ft.__all__ if name.islower()}
    for owner, instance in (("model", model), ("index", index)):
        for name, method in inspect.getmembers(instance, inspect.ismethod):
            if not name.startswith("_"):
                callables[f"{owner}.{name}"] = method
    described = {}
    for name, function in callables.items():
        described[name] = {"positional": [], "keywords": []}
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                continue
            kind = "keywords" if parameter.kind is parameter.KEYWORD_ONLY else "positional"
            if parameter.default is parameter.empty:
                described[name][kind].append(parameter.name)
            else:
                described[name][kind].append(f"{parameter.name}={parameter.default!r}")
    return described


def describe_format_samples():
    files = sorted(path for path in FORMATS.rglob("*") if path.is_file())
    return {path.relative_to(FORMATS).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def write_sources():
    rows = []
    for label in CLASSES:
        Path("photos", label).mkdir(parents=True)
        for number in range(1, 9):
            shutil.copy(ROOT / "sample_data" / label / f"0{number}.png", Path("photos", label))
            rows.append({"image": f"{label}/0{number}.png", "caption": f"{label} {number}"})
    Path("photos", CLASSES[0], "empty.png").touch()
    Path("texts.txt").write_text("\n".join(CLASSES), encoding="utf-8")
    Path("corrections.csv").write_text("image_id,action,label\n小鱼/01.png,drop,\n", encoding="utf-8")
    Path("catalog.csv").write_text("image,sku\nphotos/小鱼/01.png,007\n", encoding="utf-8")
    Path("extra").mkdir()
    shutil.copy(ROOT / "sample_data" / CLASSES[0] / "20.png", "extra")
    return rows


def run_command(words):
    printed = io.StringIO()
    status = None
    with redirect_stdout(printed):
        try:
            commands([*words, "--json"])
        except SystemExit as ended:
            status = ended.code
    return status, json.loads(printed.getvalue())


def key_paths(value, path=""):
    """Each part of a JSON value, as ".splits.train.samples: number". A null pins its key, and no type."""
    if value is None:
        return {path}
    # A report's translations are keyed by its warnings, whose texts hold the sizes of the splits.
    if isinstance(value, dict) and (path.rpartition(".")[2] in FREE_KEYS or path == ".translations"):
        return {f"{path}: object"}
    if isinstance(value, dict):
        paths = {f"{path}: object"}
        for key, child in value.items():
            paths |= key_paths(child, f"{path}.{'CLASS' if key in CLASSES else key}")
        return paths
    if isinstance(value, list) and path.rpartition(".")[2] in FREE_LISTS:
        return {f"{path}: list"}
    if isinstance(value, list):
        return {f"{path}: list"}.union(*(key_paths(child, f"{path}[]") for child in value))
    kinds = {bool: "boolean", int: "number", float: "number", str: "text"}
    return {f"{path}: {kinds[type(value)]}"}


def describe_outputs():
    """Runs every command in the working folder, which is empty. Returns the keys of all that they print and write."""
    rows = write_sources()
    described = {}
    for line in COMMAND_LINES:
        # Only for its own command: annotations would win over the class folders.
        table = Path("photos/captions.jsonl")
        if table.as_posix() in line:
            table.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        status, result = run_command(line.split())
        described[line] = [f"status {status}", *sorted(key_paths(result))]
    for name in JSON_FILES:
        described[name] = sorted(key_paths(json.loads(Path(name).read_bytes())))
    for name in CSV_FILES:
        described[name] = Path(name).read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    for name in FOLDERS:
        described[name] = sorted(path.name for path in Path(name).iterdir() if not path.name.startswith("."))
    return {**described, **describe_routes()}


def describe_routes():
    """The status and the keys of each route's answer, from `ernie-ft serve` on the model and index in this folder."""
    photo = Path("photos/小鱼/01.png").read_bytes()
    requests = {
        "POST /predict": {"files": {"files": ("01.png", photo)}, "data": {"top": 2, "min_precision": 0.1}},
        "POST /v1/embeddings": {"json": {"model": "any", "input": ["小鱼"]}},
        "GET /search?q=小鱼&top=3&among=images": {},
        "GET /search?like=0": {},
        "GET /search?top=0": {},
        "POST /search": {"files": {"file": ("01.png", photo)}},
        "GET /entries?among=images&start=0&count=2": {},
        "GET /entries/0": {},
        "GET /thumbnails/0?size=large": {},
        "GET /info": {},
        "GET /health": {},
    }
    described = {}
    with served("--model", "onnx", "--index", "index") as url, httpx.Client(base_url=url, trust_env=False) as client:
        for route, content in requests.items():
            response = client.request(*route.split(), **content)
            described[route] = [f"status {response.status_code}", response.headers["content-type"]]
            if "json" in response.headers["content-type"]:
                described[route] += sorted(key_paths(response.json()))
    return described


@contextmanager
def served(*flags):
    words = [sys.executable, "-m", "ernie_vil_ft", "serve", "--port", "0", "--json", *flags]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            for line in server.stderr:
                address = re.search(rb"http://127\.0\.0\.1:\d+", line)
                if address:
                    break
            yield address.group().decode()
        finally:
            server.terminate()


def without_undocumented(release):
    for command, flags in UNDOCUMENTED["parameters"].items():
        for flag in flags:
            release["parameters"][command].pop(flag, None)
    for line, keys in UNDOCUMENTED["outputs"].items():
        release["outputs"][line] = [key for key in release["outputs"][line] if key not in keys]
    # It is "onnx" for int8, so the docs give --format no one default.
    traits = release["parameters"]["export"]["--format"]
    traits[:] = [trait for trait in traits if not trait.startswith("default")]
    return release


def record(target):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        release = {
            "names": ernie_vil_ft.__all__,
            "python": describe_python(),
            "parameters": describe_parameters(),
            "outputs": describe_outputs(),
            "format_samples": describe_format_samples(),
        }
        os.chdir(ROOT)
    target.write_text(json.dumps(without_undocumented(release), ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
