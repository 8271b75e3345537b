import os
import shutil
import signal
import tempfile
import zlib  # noqa: F401  Before Paddle 2.6, whichever test module imports that first.

import pytest
from hypothesis import settings

import ernie_vil_ft
from ernie_vil_ft.system.cpu_tuning import tune_cpu
from support import SAMPLE_DATA, convert_photo_by_photo, make_classes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell makes background jobs ignore Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may reach a model server or the user's cache, or see a GPU unless it passes on TEST_GPUS.
_paddlenlp_home = tempfile.TemporaryDirectory()
os.environ.setdefault("TEST_GPUS", os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(16)))))
os.environ.update(PPNLP_HOME=_paddlenlp_home.name, PPNLP_ENDPOINT="file:///no-model-server", CUDA_VISIBLE_DEVICES="")
# Or tests that compare two runs would compare the cache with itself.
os.environ["ERNIE_FT_CACHE"] = "0"
os.environ["ERNIE_FT_LANG"] = "en"
tune_cpu()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images(tmp_path):
    return make_classes(tmp_path / "images", {"red": 12, "green": 12, "blue": 12})


@pytest.fixture
def data(images, tmp_path):
    """./data/arrow, with 27 training and 9 validation images."""
    convert_photo_by_photo(images, valid_fraction=0.25)
    return tmp_path / "data" / "arrow"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A tiny model trained on sample_data, to read and not to change: (data folder, model folder, result)."""
    folder = tmp_path_factory.mktemp("trained")
    convert_photo_by_photo(SAMPLE_DATA, folder / "data", test_fraction=0.1)
    result = ernie_vil_ft.train(
        model="tiny", data_root=folder / "data", output_dir=folder / "model", num_train_epochs=15
    )
    return folder / "data", folder / "model", result


@pytest.fixture
def model_copy(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "model", ignore=shutil.ignore_patterns("checkpoint-*"))


@pytest.fixture
def stranger(data):
    """A model folder that knows every token of ./data, but nothing about its pictures."""
    ernie_vil_ft.train(model="tiny", output_dir="stranger", max_steps=1, learning_rate=1e-9, seed=3)
    return "stranger"
