"""Downloads a published model into PaddleNLP's own cache.

PaddleNLP's downloader starts again after a dropped connection, leaves a temporary file each time, and checks nothing.
This one uses the same HTTP client, so the same proxies and certificates apply. A file grows under a hidden name, which
holds its version on the server, and gets its own name once it is whole and checked.
"""

from __future__ import annotations

import hashlib
import math
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Callable

import requests
from filelock import FileLock, Timeout
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.files.drafts import LOCK_NAME, flush_to_disk, retrying
from ernie_vil_ft.formats.model_folder import CONFIG, PICKLED_WEIGHTS, open_model_folder
from ernie_vil_ft.hub.names import PUBLISHED_FILES, ModelSource, cache_folder, files_to_download
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL

OFFICIAL_ENDPOINT = "https://bj.bcebos.com/paddlenlp"
# From paddlenlp/taskflow/multimodal_feature_extraction.py, which would take ten seconds to import.
PUBLISHED_MD5S = {
    DEFAULT_MODEL: {
        "config.json": "caf929b450d5638e8df2a95c936519e7",
        "vocab.txt": "1c1c1f4fd93c5bed3b4eebec4de976a8",
        "preprocessor_config.json": "9a2e8da9f41896fedb86756b79355ee2",
        "special_tokens_map.json": "8b3fb1023167bb4ab9d70708eb05f6ec",
        "tokenizer_config.json": "da5385c23c8f522d33fc3aac829e4375",
        "model_state.pdparams": "38d8c8e01f74ba881e87d9a3f669e5ae",
    }
}

_CONNECT_SECONDS = 6
# For all the tries of the first request. It has fewer than later ones, so that being offline is noticed soon.
_PROBE_SECONDS = 20
_SILENCE_SECONDS = 30
_LOCK_POLL_SECONDS = 0.2
# A request that gets no answer is repeated by urllib3. One whose answer breaks off is resumed here.
_RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
_PROBE_RETRY = _RETRY.new(total=2)
_MOST_TRIES_WITHOUT_PROGRESS = 3
_CHUNK_BYTES = 64 << 10
_PARTIAL_SUFFIX = ".ernie-ft-partial"


@dataclass(frozen=True)
class _Transfer:
    """One file on its way. `size` is None if the server does not tell it."""

    url: str
    size: int | None
    partial: Path
    target: Path
    # Where the model is set aside if this version of the file is not the published one.
    unverified: Path

    def bytes_on_disk(self) -> int:
        for path in (self.partial, self.target):
            # Another process may rename the first at any moment.
            with suppress(FileNotFoundError):
                return path.stat().st_size
        return 0


def require_reachable(name: str) -> None:
    """Fail within seconds if the server does not offer the model `name`."""
    failures: list[object] = []

    def probe() -> None:
        try:
            with _session(name, _PROBE_RETRY) as session:
                timeout = (_CONNECT_SECONDS, _PROBE_SECONDS / 2)
                session.head(f"{_url(name)}/{CONFIG}", timeout=timeout, allow_redirects=True).raise_for_status()
        except (OSError, ValueError) as error:
            failures.append(_root_cause(error))

    # A thread, because no timeout covers a name lookup that hangs.
    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    if thread.is_alive():
        raise _cannot_download(name, message("no-answer", "no answer in {seconds} seconds", seconds=_PROBE_SECONDS))
    if failures:
        raise _cannot_download(name, failures[0])


def download_model(name: str, observer: Observer, diagnostics: Diagnostics) -> ModelSource:
    """Download what the cache lacks of a published model. Several processes may call this at once."""
    if files_to_download(name):
        require_reachable(name)
        try:
            _download_files(name, observer, diagnostics)
        except requests.RequestException as error:
            raise _cannot_download(name, _root_cause(error)) from error
        except OSError as error:
            raise _cannot_store(name, error.strerror) from error
    return ModelSource(name, open_model_folder(cache_folder(name)))


def _download_files(name: str, observer: Observer, diagnostics: Diagnostics) -> None:
    folder = cache_folder(name)
    with _session(name, _RETRY) as session:
        transfers = [_look_up(session, name, file) for file in files_to_download(name)]
        folder.mkdir(parents=True, exist_ok=True)
        with _progress(name, transfers, observer) as show_progress, _sole_downloader(folder, show_progress):
            remaining = [transfer for transfer in transfers if not transfer.target.is_file()]
            _remove_outdated_partials(folder, remaining)
            _require_room(name, remaining)
            for transfer in remaining:
                _receive_checked(session, name, transfer, show_progress, diagnostics)
                flush_to_disk(transfer.partial)
                retrying(transfer.partial.replace, transfer.target)
            show_progress()
    # Whoever waits for the lock now finds every file. On Windows, the last of them removes it.
    with suppress(OSError):
        (folder / LOCK_NAME).unlink()


def _session(name: str, retry: Retry) -> requests.Session:
    session = requests.Session()
    # Ranges and sizes must count the bytes of the file, and not of a compressed answer.
    session.headers["Accept-Encoding"] = "identity"
    session.mount(_url(name), HTTPAdapter(max_retries=retry))
    return session


def _endpoint() -> str:
    return os.environ.get("PPNLP_ENDPOINT", OFFICIAL_ENDPOINT).rstrip("/")


def _url(name: str) -> str:
    return f"{_endpoint()}/models/community/{name}"


def _look_up(session: requests.Session, name: str, file: str) -> _Transfer:
    url = f"{_url(name)}/{file}"
    answer = session.head(url, timeout=_SILENCE_SECONDS, allow_redirects=True)
    if answer.status_code == HTTPStatus.NOT_FOUND:
        raise _cannot_download(name, message("file-not-on-server", "the server does not have {file}", file=file))
    answer.raise_for_status()
    length = answer.headers.get("Content-Length", "")
    identity = repr([url, length, answer.headers.get("ETag"), answer.headers.get("Last-Modified")])
    version = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return _Transfer(
        url=url,
        size=int(length) if length.isdigit() and int(length) else None,
        partial=cache_folder(name) / f".{file}.{version}{_PARTIAL_SUFFIX}",
        target=cache_folder(name) / file,
        unverified=cache_folder(f"{name}-unverified-{version}"),
    )


@contextmanager
def _progress(name: str, transfers: list[_Transfer], observer: Observer) -> Iterator[Callable[[], None]]:
    """Yield a function that moves the bar to what is on disk, whichever process has put it there."""
    total = math.ceil(sum(transfer.size or 0 for transfer in transfers) / 2**20)
    title = message("downloading-model", "Downloading {name}", name=name)
    with observer.progress(title.text, total, "MiB", is_main=True) as advance:
        shown = 0

        def show_progress() -> None:
            nonlocal shown
            done = math.ceil(sum(transfer.bytes_on_disk() for transfer in transfers) / 2**20)
            if done > shown:
                advance(done - shown)
                shown = done

        yield show_progress


@contextmanager
def _sole_downloader(folder: Path, while_waiting: Callable[[], None]) -> Iterator[None]:
    lock = FileLock(str(folder / LOCK_NAME))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_LOCK_POLL_SECONDS)
        except Timeout:
            while_waiting()
    try:
        yield
    finally:
        lock.release()


def _remove_outdated_partials(folder: Path, transfers: list[_Transfer]) -> None:
    current = [transfer.partial for transfer in transfers]
    for path in folder.glob(f".*{_PARTIAL_SUFFIX}"):
        if path not in current:
            path.unlink(missing_ok=True)


def _require_room(name: str, transfers: list[_Transfer]) -> None:
    needed = sum((transfer.size or 0) - transfer.bytes_on_disk() for transfer in transfers)
    free = shutil.disk_usage(cache_folder(name)).free
    if needed > free:
        cause = message(
            "too-little-room", "it needs {needed}, and {free} is free", needed=sized(needed), free=sized(free)
        )
        raise _cannot_store(name, cause)


def _receive(session: requests.Session, name: str, transfer: _Transfer, show_progress: Callable[[], None]) -> None:
    """Fill the partial file. It goes on after a dropped connection for as long as that gets further."""
    furthest = transfer.bytes_on_disk()
    tries_without_progress = 0
    while transfer.bytes_on_disk() != transfer.size:
        cause: object = message("wrong-download-size", "the server sent another size than it had announced")
        try:
            _receive_rest(session, transfer, show_progress)
            if transfer.size is None:
                return
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            cause = _root_cause(error)
        if transfer.bytes_on_disk() > furthest:
            furthest = transfer.bytes_on_disk()
            tries_without_progress = 0
            continue
        tries_without_progress += 1
        if tries_without_progress == _MOST_TRIES_WITHOUT_PROGRESS and transfer.bytes_on_disk() != transfer.size:
            raise input_error(
                "download-broke-off",
                "The download of {url} broke off after {received}: {cause}.",
                fix="run the command again, and it goes on from there. {by_hand}",
                url=transfer.url,
                received=sized(transfer.bytes_on_disk()),
                cause=cause,
                by_hand=_by_hand(name),
            )


def _receive_rest(session: requests.Session, transfer: _Transfer, show_progress: Callable[[], None]) -> None:
    headers = {}
    start = transfer.bytes_on_disk()
    if transfer.size and 0 < start < transfer.size:
        headers["Range"] = f"bytes={start}-"
    with session.get(transfer.url, headers=headers, stream=True, timeout=_SILENCE_SECONDS) as answer:
        answer.raise_for_status()
        # A server may ignore the range, and send the whole file.
        is_rest = answer.status_code == HTTPStatus.PARTIAL_CONTENT
        with transfer.partial.open("ab" if is_rest else "wb") as file:
            for chunk in answer.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                show_progress()


def _receive_checked(
    session: requests.Session,
    name: str,
    transfer: _Transfer,
    show_progress: Callable[[], None],
    diagnostics: Diagnostics,
) -> None:
    """Receive a file, and compare it with its published md5."""
    file = transfer.target.name
    published = PUBLISHED_MD5S.get(name, {}).get(file)
    if published and (transfer.unverified / file).is_file():
        raise _unverified(transfer, published)
    _receive(session, name, transfer, show_progress)
    if published is None or _md5_of(transfer.partial) == published:
        return
    is_official = _endpoint() == OFFICIAL_ENDPOINT
    if is_official:
        # It may have been damaged on its way.
        retrying(transfer.partial.unlink)
        _receive(session, name, transfer, show_progress)
    found = _md5_of(transfer.partial)
    if found == published:
        return
    # PaddleNLP shares the cache, and runs the weights' pickle. Only a server that the user chose may offer other ones.
    if is_official and file == PICKLED_WEIGHTS:
        _set_aside(name, transfer)
        raise _unverified(transfer, published)
    diagnostics.warning(
        "download-differs",
        "{url} has the md5 {found}, and PaddleNLP publishes {published}, so this is not exactly the released model. "
        "If you did not expect that, delete {folder} and check PPNLP_ENDPOINT.",
        url=transfer.url,
        found=found,
        published=published,
        folder=cache_folder(name),
    )


def _md5_of(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _set_aside(name: str, weights: _Transfer) -> None:
    """Make a model folder of the weights, which come last, and the other files."""
    weights.unverified.mkdir(exist_ok=True)
    for file in PUBLISHED_FILES:
        if file != PICKLED_WEIGHTS:
            shutil.copyfile(cache_folder(name) / file, weights.unverified / file)
    retrying(weights.partial.replace, weights.unverified / PICKLED_WEIGHTS)


def _unverified(weights: _Transfer, published: str) -> InputError:
    return input_error(
        "download-unverified",
        "{url} arrived with the md5 {found}, and PaddleNLP publishes {published}. A second try did not match either.",
        detail="Either the file was replaced on the server, or something on the way damages it.",
        fix="to use it as it is, pass --model {folder}. To download it again, delete that folder.",
        url=weights.url,
        found=_md5_of(weights.unverified / PICKLED_WEIGHTS),
        published=published,
        folder=weights.unverified,
    )


def _root_cause(error: BaseException) -> BaseException:
    """requests wraps the error of a socket in three of its own."""
    while error.__context__:
        error = error.__context__
    return error


def _by_hand(name: str) -> Message:
    return message(
        "download-by-hand",
        "Or put {files} from {url}/ in a folder, and pass it with --model DIR.",
        files=some(PUBLISHED_FILES, limit=len(PUBLISHED_FILES)),
        url=_url(name),
    )


def _cannot_download(name: str, cause: object) -> InputError:
    return input_error(
        "download-failed",
        "The model {name} cannot be downloaded: {cause}.",
        fix="check the connection. A proxy goes in HTTPS_PROXY, and a company's certificate in REQUESTS_CA_BUNDLE.\n"
        "{by_hand} To try the tool offline, use --model tiny.",
        name=name,
        cause=cause,
        by_hand=_by_hand(name),
    )


def _cannot_store(name: str, cause: object) -> InputError:
    return input_error(
        "download-not-stored",
        "The model {name} cannot be stored in {folder}: {cause}.",
        fix="set the environment variable PPNLP_HOME to a folder that you can write in and that has room.",
        name=name,
        folder=cache_folder(name),
        cause=cause,
    )
