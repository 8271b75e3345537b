"""The default model, from a loopback server that has a folder laid out as the released one."""

import hashlib
import re
import shutil
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import released_layout
from ernie_vil_ft import load, train
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.hub import download as model_download
from ernie_vil_ft.hub.download import PUBLISHED_MD5S, download_model
from ernie_vil_ft.hub.names import cache_folder
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL
from machines import V100, pretend
from model_server import WEIGHTS, ModelServer, serving
from support import command, linux_only, refused, run

MIB = 2**20


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The files of the stand-in, by name."""
    folder = released_layout.build(tmp_path_factory.mktemp("released"))
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def server(released, tmp_path, monkeypatch):
    with serving(ModelServer(released)) as started:
        monkeypatch.setenv("PPNLP_ENDPOINT", started.address)
        monkeypatch.setenv("PPNLP_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield started


@pytest.fixture
def official(server, released, monkeypatch):
    """The server as the official one, with the md5s of its files as the published ones."""
    monkeypatch.setattr(model_download, "OFFICIAL_ENDPOINT", server.address)
    md5s = {name: hashlib.md5(content).hexdigest() for name, content in released.items()}
    monkeypatch.setitem(PUBLISHED_MD5S, DEFAULT_MODEL, md5s)
    return server


class Bar(Observer):
    def __init__(self):
        self.done = 0
        self.has_moved = threading.Event()

    @contextmanager
    def progress(self, title, total, unit, is_main=False):
        self.total = total
        yield self.advance

    def advance(self, amount):
        self.done += amount
        if self.done > 1:
            self.has_moved.set()


def download(observer=None):
    """Returns the warnings."""
    diagnostics = Diagnostics()
    download_model(DEFAULT_MODEL, observer or Observer(), diagnostics)
    return diagnostics.warnings


def cached():
    """Every file in the model's cache folder, hidden ones too."""
    return {path.name: path.read_bytes() for path in cache_folder(DEFAULT_MODEL).iterdir()}


@pytest.mark.end_to_end
def test_train_with_no_model_through_to_export_and_predict(data, images, official, released):
    official.cuts = [2 * MIB]
    result = command("train")
    assert (result["device"], result["tune"], result["after"]["accuracy"]) == ("cpu", "text", 1)
    assert cached() == released

    command("export")
    photos = [images / colour / "0.jpg" for colour in ("red", "green", "blue")]
    for model in ("output", "export"):
        predictions = command("predict", *photos, "--model", model)["predictions"]
        assert [prediction["top"][0]["label"] for prediction in predictions] == ["red", "green", "blue"]

    official.requests.clear()
    assert command("train", "--tune", "full", "--max_steps", 2, "--output_dir", "second")["steps"] == 2
    assert official.requests == []


@pytest.mark.any_stack
def test_our_md5s_are_those_that_paddlenlp_publishes():
    from paddlenlp.taskflow.multimodal_feature_extraction import MultimodalFeatureExtractionTask

    published = MultimodalFeatureExtractionTask.resource_files_urls[DEFAULT_MODEL].values()
    assert PUBLISHED_MD5S[DEFAULT_MODEL] == {url.rpartition("/")[2]: md5 for url, md5 in published}


def test_a_dropped_download_resumes_and_leaves_only_the_model(official, released):
    official.cuts = [MIB, 2 * MIB, 2 * MIB, 3 * MIB, 4 * MIB]
    bar = Bar()
    assert download(bar) == []
    assert official.starts == [0, MIB, 2 * MIB, 2 * MIB, 3 * MIB, 4 * MIB]
    assert cached() == released and bar.done == bar.total == 6


def test_a_download_that_gave_up_goes_on_in_the_next_run(official, released):
    official.cuts = [MIB] * 4
    assert "broke off after 1.0 MiB" in refused(download)
    assert WEIGHTS not in cached()
    download()
    assert official.starts[-1] == MIB and cached() == released


def test_a_file_that_changed_on_the_server_is_not_spliced(official, released):
    official.files[WEIGHTS] = released[WEIGHTS][::-1]
    official.cuts = [MIB] * 4
    refused(download)
    official.files[WEIGHTS] = released[WEIGHTS]
    download()
    assert cached() == released


def test_a_server_that_ignores_ranges(official, released):
    official.honours_ranges = False
    official.cuts = [MIB]
    download()
    assert cached() == released


def test_a_server_that_tells_no_sizes(official, released):
    official.tells_sizes = False
    download()
    assert cached() == released


def test_damaged_weights_are_not_kept(official, released):
    official.files[WEIGHTS] = released[WEIGHTS].replace(b"\x01", b"\x02", 1)
    assert "arrived with the md5" in refused(download)
    assert not any(WEIGHTS in name for name in cached())


def test_weights_that_were_damaged_on_their_way_are_fetched_again(official, released):
    official.damaged = [released[WEIGHTS][::-1]]
    assert download() == []
    assert cached() == released


def test_a_stale_md5_has_a_way_out_and_costs_no_further_download(official):
    PUBLISHED_MD5S[DEFAULT_MODEL][WEIGHTS] = "0" * 32
    assert refused(download) == refused(download)
    assert official.starts == [0, 0]
    folder = re.search(r"--model (.+)\. To download", refused(download))[1]
    assert load(folder).encode_texts("猫").shape == (1, 32)


def test_the_first_request_is_tried_again(official, released):
    official.errors = [503]
    download()
    assert cached() == released


def test_another_server_may_offer_other_files_with_a_warning(server):
    differing = {warning.params["url"].rpartition("/")[2] for warning in download()}
    assert differing == {"config.json", "vocab.txt", "tokenizer_config.json", WEIGHTS}


def test_a_missing_file_is_named_before_anything_is_fetched(server):
    del server.files[WEIGHTS]
    assert f"does not have {WEIGHTS}" in refused(download)
    assert not Path("home").exists()


def test_a_second_process_waits_and_shows_the_progress_of_the_first(official, released):
    official.may_finish.clear()
    first = Bar()
    second = Bar()
    with ThreadPoolExecutor() as pool:
        downloads = [pool.submit(download, first)]
        assert first.has_moved.wait(30)
        downloads.append(pool.submit(download, second))
        assert second.has_moved.wait(30)
        official.may_finish.set()
        assert [future.result() for future in downloads] == [[], []]
    assert official.starts == [0] and cached() == released


def test_a_cache_that_cannot_be_written_names_the_variable(server):
    Path("home").touch()
    assert "PPNLP_HOME" in refused(download)


def test_a_failed_probe_says_how_to_pass_a_folder_before_paddle_loads(data, server):
    server.files.clear()
    message = run("train", status=2).stderr
    assert "cannot be downloaded" in message and "--model DIR" in message
    assert not Path("home").exists(), "PaddleNLP makes this as it loads"


@linux_only
def test_the_bar_shows_under_nproc(data, server):
    server.cuts = [3 * MIB] * 4
    message = run("train", "--nproc", 2, status=2).stderr
    assert f"Downloading {DEFAULT_MODEL}" in message and "4/6" in message


@linux_only
def test_a_gpu_that_fails_the_self_test_stops_train_before_the_download(data, server, monkeypatch):
    pretend(monkeypatch, [V100], "2.6.2")
    assert "fails on the gpu" in refused(train)
    assert server.requests == [("HEAD", "config.json")]


def test_the_probe_and_the_download_take_the_same_proxy(server, released, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PPNLP_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert "cannot be downloaded" in refused(download)
        monkeypatch.setenv("http_proxy", server.address)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        download()
    assert cached() == released


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_probe_and_the_download_take_the_same_certificate(server, released, monkeypatch):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out company.pem -subj /CN=company"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("company.pem", "key.pem")
    secure = ModelServer(released)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with serving(secure):
        monkeypatch.setenv("PPNLP_ENDPOINT", f"https://127.0.0.1:{secure.server_port}")
        message = refused(download)
        assert "certificate verify failed" in message and "REQUESTS_CA_BUNDLE" in message
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "company.pem")
        download()
    assert cached() == released
