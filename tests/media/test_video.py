import os
import shutil
import signal
import threading
from contextvars import copy_context
from pathlib import Path

import av
import numpy as np
import pytest

from ernie_vil_ft.core.cancelling import CANCEL, Cancelled
from ernie_vil_ft.media import video_worker
from ernie_vil_ft.media.decode import decode
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.media.video import VideoDecoder
from support import INPUTS, SHARED, needs_shared, posix_only

VIDEOS = INPUTS / "videos"
SPREAD_OVER_50 = [3, 9, 15, 21, 28, 34, 40, 46]


@pytest.fixture(scope="module")
def decoder():
    with VideoDecoder(8, 256, 60) as shared:
        yield shared


def number_on(picture):
    """Each frame of these clips shows its number as eight bars."""
    return sum(1 << bit for bit in range(8) if picture.getpixel((12 * bit + 6, 40))[1] > 128)


def numbers(clip):
    return [number_on(decode(frame).picture) for frame in clip.frames]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("control.mp4", SPREAD_OVER_50),
        ("av1.mp4", SPREAD_OVER_50),
        ("transport.ts", SPREAD_OVER_50),
        ("no_duration.webm", SPREAD_OVER_50),
        ("audio_longer.mkv", SPREAD_OVER_50),
        ("vfr_fast_then_slow.mp4", SPREAD_OVER_50),
        ("editlist_trim.mp4", [21, 25, 29, 33, 36, 40, 44, 48]),
        ("three_frames.mp4", [0, 1, 2]),
    ],
)
def test_frames_are_spread_over_what_really_decodes(decoder, name, expected):
    clip = decoder.decode(VIDEOS / name)
    assert (numbers(clip), clip.damage) == (expected, None)


def test_a_rotated_clip_is_upright(decoder):
    picture = decode(decoder.decode(VIDEOS / "rotate_90cw.mp4").frames[0]).picture
    assert picture.size == (64, 96)
    assert np.argmax(picture.getpixel((56, 10))) == 0 and np.argmax(picture.getpixel((56, 86))) == 2


@pytest.mark.parametrize("name", ["cut_index_first.mp4", "no_duration.webm"])
def test_a_cut_clip_is_kept_with_a_warning(decoder, name):
    content = (VIDEOS / name).read_bytes()
    Path(name).write_bytes(content if name.startswith("cut") else content[: len(content) * 3 // 4])
    clip = decoder.decode(Path(name))
    assert "partly damaged" in clip.damage.text
    assert numbers(clip) == sorted(set(numbers(clip))) and len(clip.frames) > 1


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (VIDEOS / "missing.mp4", "^not found"),
        (VIDEOS, "^unreadable"),
        (VIDEOS / "cut_index_last.mp4", "^damaged"),
        (VIDEOS / "audio_only.mp4", "^no video stream"),
    ],
)
def test_each_failure_has_its_own_message(decoder, path, reason):
    with pytest.raises(UnreadableMedia, match=reason):
        decoder.decode(path)


@posix_only
def test_odd_names_and_metadata_do_not_matter(decoder):
    content = (VIDEOS / "control.mp4").read_bytes()
    assert b"Lavf" in content
    Path("10:30.mp4").write_bytes(content.replace(b"Lavf", "视频".encode("gbk")))
    assert numbers(decoder.decode(Path("10:30.mp4"))) == SPREAD_OVER_50


def test_a_playlist_cannot_pull_in_other_files(decoder):
    shutil.copy(VIDEOS / "control.mp4", "other.mp4")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UnreadableMedia, match=r"^damaged"):
        decoder.decode(Path("list.mp4"))


@posix_only
@pytest.mark.parametrize(("signal_name", "reason"), [("SIGSTOP", "timed out"), ("SIGSEGV", "crashed")])
def test_a_decoder_that_hangs_or_dies_costs_one_file(signal_name, reason):
    with VideoDecoder(8, 256, 3) as own:
        own.decode(VIDEOS / "control.mp4")
        first = own._idle[0].process
        os.kill(first.pid, getattr(signal, signal_name))
        with pytest.raises(UnreadableMedia, match=reason):
            own.decode(VIDEOS / "control.mp4")
        assert numbers(own.decode(VIDEOS / "control.mp4")) == SPREAD_OVER_50
        second = own._idle[0].process
    assert first.poll() is not None and second.poll() is not None


@posix_only
def test_cancelling_ends_a_decoder_at_its_work():
    cancel = threading.Event()
    with VideoDecoder(8, 256, 600) as own:
        own.decode(VIDEOS / "control.mp4")
        process = own._idle[0].process
        os.kill(process.pid, signal.SIGSTOP)
        context = copy_context()
        context.run(CANCEL.set, cancel)
        threading.Timer(0.2, cancel.set).start()
        with pytest.raises(Cancelled):
            context.run(own.decode, VIDEOS / "control.mp4")
        assert process.poll() is not None


def test_a_long_clip_is_sampled_at_its_key_frames(monkeypatch):
    with av.open(str(VIDEOS / "control.mp4")) as source, av.open("keyed.mp4", "w") as target:
        stream = target.add_stream("mpeg4", 25, width=96, height=64, gop_size=5, options={"sc_threshold": "1000000000"})
        for frame in source.decode(video=0):
            target.mux(stream.encode(av.VideoFrame.from_image(frame.to_image())))
        target.mux(stream.encode())
    monkeypatch.setattr(video_worker, "_LONG_CLIP_PIXELS", 10)
    pictures, warning = video_worker.sample_frames("keyed.mp4", 4, None)
    assert (list(map(number_on, pictures)), warning) == ([5, 15, 30, 40], None)


@needs_shared
def test_a_real_clip_is_shrunk(decoder):
    clip = decoder.decode(SHARED / "data/videos/car-detection.mp4")
    assert [decode(frame).picture.size for frame in clip.frames] == [(455, 256)] * 8
