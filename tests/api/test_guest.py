"""The library inside someone else's program."""

import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ernie_vil_ft import load, train
from ernie_vil_ft.encoders import base
from runs import encoder_of
from support import FORMATS, SAMPLE_DATA, linux_only, posix_only, run

HOST = """
import json, logging, signal, sys, threading, warnings
from PIL import Image, ImageFile

def settings():
    root = logging.getLogger()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    pillow = [Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES]
    return repr([root.handlers, root.level, handlers, pillow, sys.stdout, sys.stderr, sys.excepthook])

signals = []
signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))
seen = [settings()]

import ernie_vil_ft as ft
model, photo, data = sys.argv[1:]
worker = threading.Thread(target=lambda: seen.append(ft.load(model).predict(photo) and settings()))
worker.start()
worker.join()
signal.raise_signal(signal.SIGTERM)
for name in ("first", "second"):
    ft.train(model="tiny", data_root=data, output_dir=name, max_steps=1)
    seen.append(settings())
    print("trained", name, file=sys.stderr)
signal.raise_signal(signal.SIGTERM)
logging.error("the host's own error")
print(json.dumps({"seen": seen, "signals": len(signals)}))
"""
THREADS_AROUND_A_GRAPH = """
import json, pathlib, sys
import numpy, threadpoolctl
from ernie_vil_ft.model.static_towers import open_paddle_tower

def threads():
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

seen = [threads()]
tower = open_paddle_tower(pathlib.Path(sys.argv[1]))
seen.append(threads())
tower(numpy.ones((1, 4), "int64"))
seen.append(threads())
print(json.dumps(seen))
"""


@posix_only
def test_the_hosts_logging_pillow_and_signals_are_left_alone(trained):
    data, model, _ = trained
    done = run(model, SAMPLE_DATA / "小鱼" / "01.png", data, command=[sys.executable, "-c", HOST], OMP_NUM_THREADS="2")
    printed = json.loads(done.stdout)
    assert printed["seen"] == [printed["seen"][0]] * 4
    assert printed["signals"] == 2
    assert "the host's own error" in done.stderr and "OMP_NUM_THREADS" not in done.stderr
    during_second_run = done.stderr.partition("trained first")[2].partition("trained second")[0]
    assert "not ERNIE-ViL" in during_second_run


@linux_only
@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_paddle_export_leaves_the_number_of_threads_alone(threads):
    graph = FORMATS / "export-v1-paddle" / "text_tower.pdmodel"
    done = run(graph, command=[sys.executable, "-c", THREADS_AROUND_A_GRAPH], OMP_NUM_THREADS=threads)
    at_first, once_opened, once_run = json.loads(done.stdout)
    assert int(threads) in at_first
    assert once_opened == at_first
    assert once_run == at_first


def test_threads_get_the_answers_of_one_caller(trained):
    photos = sorted(SAMPLE_DATA.glob("*/0[1-3].png"))

    def answers(model, photo):
        scores = [candidate["score"] for candidate in model.predict(photo)["predictions"][0]["top"]]
        return np.concatenate([scores, model.encode_images(photo)[0], model.encode_texts(photo.parent.name)[0]])

    not_yet_loaded = load(trained[1])
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda photo: answers(not_yet_loaded, photo), photos * 2))
    model = load(trained[1])
    np.testing.assert_allclose(together, [answers(model, photo) for photo in photos * 2], atol=1e-5)


def test_memory_stays_flat_over_different_texts(trained, monkeypatch):
    monkeypatch.setattr(base, "MAX_CACHED_TEXTS", 200)
    encoder = encoder_of(str(trained[1]))
    peaks = []
    tracemalloc.start()
    try:
        for start in (0, 1000, 2000):
            for number in range(start, start + 1000):
                encoder.tokens(f"小鱼 {number}")
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[0]


def test_a_notebook_shows_the_plan_and_progress(data, monkeypatch, capsys):
    pytest.importorskip("tqdm.auto")  # Before the kernel seems to be there, since it would look for widgets.
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    train(model="tiny", max_steps=2)
    shown = capsys.readouterr()
    assert "tiny" in shown.out and "2/2" in shown.err
