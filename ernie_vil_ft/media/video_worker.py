"""Samples frames from clips with PyAV, in a process of its own: see video.py."""

from __future__ import annotations

import base64
import faulthandler
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Union

import av
import av.logging
from av.stream import Disposition
from PIL import Image

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.media.stored import as_jpeg
from ernie_vil_ft.media.unreadable import UnreadableMedia, too_many_pixels

MAX_FRAME_PIXELS = 50_000_000
# Beyond this, decoding every frame to keep a few is too slow, and key frames alone are sampled.
_LONG_CLIP_PIXELS = 2_000_000_000
# FFmpeg reports some cut files only in its log.
_CUT_SHORT_LOGS = ("ended prematurely", "partial file")
# FFmpeg's words, or ours.
_Faults = list[Union[str, Message]]


@dataclass(frozen=True)
class _Survey:
    """What reading the packets tells, without decoding them."""

    packets: int
    key_frames: int
    frames_in_header: int
    frame_pixels: int
    faults: _Faults


@dataclass
class _Pass:
    """What one pass of the decoder gave."""

    pictures: list[Image.Image] = field(default_factory=list)
    decoded: int = 0
    faults: _Faults = field(default_factory=list)


def spread(count: int, wanted: int) -> list[int]:
    """Indices of the middles of `wanted` equal chunks, since the very first and last frames are often black."""
    return sorted({(2 * chunk + 1) * count // (2 * wanted) for chunk in range(wanted)})


def sample_frames(path: str, wanted: int, shorter_side: int | None) -> tuple[list[Image.Image], Message | None]:
    """Upright RGB frames in order, and a warning if part of the clip is damaged. Raises UnreadableMedia."""
    survey = _survey(path)
    is_long = survey.packets * survey.frame_pixels > _LONG_CLIP_PIXELS
    keys_only = is_long and survey.key_frames >= wanted
    if keys_only:
        done = _decode_key_frames(path, spread(survey.key_frames, wanted), shorter_side)
    else:
        done = _decode_in_order(path, spread(survey.packets, wanted), shorter_side)
        if done.decoded and done.decoded != survey.packets:
            # Edit lists and damage leave fewer frames than packets. Only now is the true count known.
            done = _decode_in_order(path, spread(done.decoded, wanted), shorter_side)

    faults = survey.faults + done.faults
    if not done.pictures:
        raise UnreadableMedia(_why_no_frames(faults))
    if not faults:
        return done.pictures, None
    if keys_only or done.decoded >= survey.frames_in_header:
        return done.pictures, message(
            "video-partly-damaged", "partly damaged ({cause}); sampled from the frames that decode", cause=faults[0]
        )
    return done.pictures, message(
        "video-frames-lost",
        "partly damaged ({cause}); sampled from the frames that decode, {decoded} of {total}",
        cause=faults[0],
        decoded=done.decoded,
        total=survey.frames_in_header,
    )


def _why_no_frames(faults: _Faults) -> Message:
    if faults:
        return message("video-frames-damaged", "damaged: no frame decodes ({cause})", cause=faults[0])
    return message("video-without-frames", "damaged: no frame decodes")


def _survey(path: str) -> _Survey:
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    faults: _Faults = []
    with av.logging.Capture() as log, _video_stream(path) as stream:
        is_key = [packet.is_keyframe for packet in _packets(stream, faults) if packet.size]
        frames_in_header = stream.frames
        frame_pixels = stream.width * stream.height
    for _, _, line in log:
        if any(words in line for words in _CUT_SHORT_LOGS):
            faults.append(line.strip())
    return _Survey(
        packets=len(is_key),
        key_frames=sum(is_key),
        frames_in_header=frames_in_header,
        frame_pixels=frame_pixels,
        faults=faults,
    )


@contextmanager
def _video_stream(path: str) -> Iterator[Any]:
    # A file object, since FFmpeg takes "a:b.mp4" for a URL. No protocols, since a playlist could name other files.
    with open(path, "rb") as file:
        try:
            container = av.open(file, "r", metadata_errors="ignore", container_options={"protocol_whitelist": "none"})
        except (av.FFmpegError, OSError) as error:
            reason = message("video-damaged", "damaged: not a whole video file ({cause})", cause=error.strerror)
            raise UnreadableMedia(reason) from error
        with container:
            yield _main_stream(container)


def _main_stream(container: Any) -> Any:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams and container.streams.audio:
        raise UnreadableMedia(message("video-only-sound", "no video stream: it holds only sound"))
    if not streams:
        raise UnreadableMedia(message("no-video-stream", "no video stream"))
    stream = streams[0]
    if stream.codec_context is None:
        raise UnreadableMedia(message("video-codec-unknown", "damaged, or in a codec that FFmpeg cannot decode"))
    if stream.width * stream.height > MAX_FRAME_PIXELS:
        raise too_many_pixels(stream.width, stream.height, MAX_FRAME_PIXELS)
    return stream


def _packets(stream: Any, faults: _Faults) -> Iterator[Any]:
    try:
        for packet in stream.container.demux(stream):
            if packet.is_corrupt:
                faults.append(message("video-packet-corrupt", "a packet is corrupt"))
            yield packet
    except (av.FFmpegError, OSError) as error:
        faults.append(str(error.strerror))
        yield av.Packet()  # An empty packet draws out the frames that the decoder still holds.


def _frames_after(packet: Any, stream: Any, faults: _Faults) -> list[Any]:
    """The frames that a packet completes. None, or an empty packet, flushes the decoder."""
    if packet is not None and not packet.size:
        packet = None
    try:
        return stream.codec_context.decode(packet)
    except av.FFmpegError as error:
        faults.append(str(error.strerror))
        return []


def _decode_in_order(path: str, indices: list[int], shorter_side: int | None) -> _Pass:
    done = _Pass()
    with av.logging.Capture(), _video_stream(path) as stream:
        for packet in _packets(stream, done.faults):
            for frame in _frames_after(packet, stream, done.faults):
                if done.decoded in indices:
                    done.pictures.append(_picture(frame, stream, shorter_side))
                done.decoded += 1
    return done


def _decode_key_frames(path: str, indices: list[int], shorter_side: int | None) -> _Pass:
    done = _Pass()
    with av.logging.Capture(), _video_stream(path) as stream:
        key_packets = (packet for packet in _packets(stream, done.faults) if packet.size and packet.is_keyframe)
        for index, packet in enumerate(key_packets):
            if index not in indices:
                continue
            frames = _frames_after(packet, stream, done.faults)
            frames += _frames_after(None, stream, done.faults)
            if frames:
                done.pictures.append(_picture(frames[0], stream, shorter_side))
            stream.codec_context.flush_buffers()
    return done


def _picture(frame: Any, stream: Any, shorter_side: int | None) -> Image.Image:
    pixel_aspect = min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)
    width = frame.width * pixel_aspect
    scale = 1.0
    if shorter_side:
        scale = min(1.0, shorter_side / min(width, frame.height))
    size = (max(1, round(width * scale)), max(1, round(frame.height * scale)))
    picture = frame.to_image().resize(size, Image.Resampling.BICUBIC, reducing_gap=3.0)
    return picture.rotate(90 * round(frame.rotation / 90), expand=True)


def _answer_to(request: dict[str, Any]) -> dict[str, object]:
    try:
        if request["wanted"] == "frame_pixels":
            with av.logging.Capture(), _video_stream(request["path"]) as stream:
                return {"frame_pixels": stream.width * stream.height}
        pictures, damage = sample_frames(request["path"], request["frames"], request["shorter_side"])
    except UnreadableMedia as error:
        return {"reason": error.reason.to_json()}
    answer: dict[str, object] = {"frames": [base64.b64encode(as_jpeg(picture)).decode() for picture in pictures]}
    if damage:
        answer["damage"] = damage.to_json()
    return answer


def main() -> None:
    """Answer each line of JSON on stdin with the frames of that clip, or with their size."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process.
    # Answers get the real stdout to themselves, whatever a codec prints.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    answers.write("ready\n")
    answers.flush()
    for line in sys.stdin:
        request = json.loads(line)
        # If the parent was killed, nobody else would end a decoder that hangs.
        faulthandler.dump_traceback_later(request["seconds"] + 5, exit=True)
        answer = _answer_to(request)
        faulthandler.cancel_dump_traceback_later()
        answers.write(json.dumps(answer) + "\n")
        answers.flush()
