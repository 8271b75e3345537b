import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import paddle
import pytest
from safetensors.numpy import load_file

from support import run, run_json

PUBLISHED = "models/community/PaddlePaddle/ernie_vil-2.0-base-zh"


@pytest.fixture
def server(tmp_path):
    """A model server on this machine, serving ./served. Yields the variables that point ernie-ft at it."""
    (tmp_path / "served").mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(tmp_path / "served"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{httpd.server_port}"
        yield {"PPNLP_ENDPOINT": address, "PPNLP_HOME": str(tmp_path / "home"), "NO_PROXY": "127.0.0.1"}
        httpd.shutdown()


def test_a_failed_download_says_how_to_pass_a_folder(data, server, tmp_path):
    message = run("train", status=2, **server).stderr
    assert "cannot be downloaded" in message and "--model DIR" in message
    assert not (tmp_path / "home").exists(), "PaddleNLP makes this as it loads, which it should not have done"


def test_the_default_model_is_downloaded_once(data, server, model_copy, tmp_path):
    published = shutil.copytree(model_copy, tmp_path / "served" / PUBLISHED)
    (published / "model_state.pdparams").unlink()
    assert "does not have model_state.pdparams" in run("train", status=2, **server).stderr
    paddle.save(load_file(str(published / "model.safetensors")), str(published / "model_state.pdparams"))
    assert run_json("train", "--max_steps", 2, **server)["steps"] == 2
    shutil.rmtree(published)
    assert "to be downloaded" not in run("train", "--dry-run", "--output_dir", "second", **server).stdout
