"""Samples frames from a clip with PyAV. Runs in a process of its own: see video.py."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import av
import av.logging
from av.stream import Disposition
from PIL import Image

from ernie_vil_ft.media.decode import UnreadableMedia

MAX_FRAME_PIXELS = 50_000_000
# Beyond this, decoding every frame to keep a few is too slow, and key frames alone are sampled.
_LONG_CLIP_PIXELS = 2_000_000_000


@dataclass
class _Pass:
    pictures: list[Image.Image] = field(default_factory=list)
    decoded: int = 0
    faults: list[str] = field(default_factory=list)


def spread(count: int, wanted: int) -> list[int]:
    """The middles of equal stretches, since the very first and last frames are often black."""
    return sorted({(2 * place + 1) * count // (2 * wanted) for place in range(wanted)})


def sample_frames(path: str, wanted: int, shorter_side: int | None) -> tuple[list[Image.Image], str]:
    """Upright RGB frames in order, and a warning if part of the clip is damaged."""
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    with av.logging.Capture() as complaints, _video_stream(path) as stream:
        faults: list[str] = []
        is_key = [packet.is_keyframe for packet in _packets(stream, faults) if packet.size]
        promised, is_long = stream.frames, len(is_key) * stream.width * stream.height > _LONG_CLIP_PIXELS
    keys_only = is_long and sum(is_key) >= wanted
    if keys_only:
        done = _decode_key_frames(path, spread(sum(is_key), wanted), shorter_side)
    else:
        done = _decode_in_order(path, spread(len(is_key), wanted), shorter_side)
        if done.decoded and done.decoded != len(is_key):
            # Edit lists and damage leave fewer frames than packets. Only now is the true count known.
            done = _decode_in_order(path, spread(done.decoded, wanted), shorter_side)
    faults += done.faults + [
        message.strip() for _, _, message in complaints if "ended prematurely" in message or "partial file" in message
    ]
    if not done.pictures:
        raise UnreadableMedia(f"damaged: no frame decodes{f' ({faults[0]})' if faults else ''}")
    if faults:
        total = f", {done.decoded} of {promised}" if promised > done.decoded and not keys_only else ""
        return done.pictures, f"partly damaged ({faults[0]}); sampled from the frames that decode{total}"
    return done.pictures, ""


@contextmanager
def _video_stream(path: str) -> Iterator[Any]:
    # A file object, since FFmpeg takes "a:b.mp4" for a URL. No protocols, since a playlist could name other files.
    with open(path, "rb") as file:
        try:
            container = av.open(file, "r", metadata_errors="ignore", container_options={"protocol_whitelist": "none"})
        except (av.FFmpegError, OSError) as error:
            raise UnreadableMedia(f"damaged: not a whole video file ({error.strerror})") from error
        with container:
            streams = [one for one in container.streams.video if not one.disposition & Disposition.attached_pic]
            if not streams:
                raise UnreadableMedia("no video stream" + (": it holds only sound" if container.streams.audio else ""))
            stream = streams[0]
            if stream.codec_context is None:
                raise UnreadableMedia("damaged, or in a codec that FFmpeg cannot decode")
            if stream.width * stream.height > MAX_FRAME_PIXELS:
                size = f"{stream.width}x{stream.height}"
                raise UnreadableMedia(f"too large: {size} is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels")
            yield stream


def _packets(stream: Any, faults: list[str]) -> Iterator[Any]:
    try:
        for packet in stream.container.demux(stream):
            if packet.is_corrupt:
                faults.append("a packet is corrupt")
            yield packet
    except (av.FFmpegError, OSError) as error:
        faults.append(str(error.strerror))
        yield av.Packet()  # An empty packet draws out the frames that the decoder still holds.


def _frames_after(packet: Any, stream: Any, faults: list[str]) -> list[Any]:
    try:
        return stream.codec_context.decode(packet if packet is not None and packet.size else None)
    except av.FFmpegError as error:
        faults.append(str(error.strerror))
        return []


def _decode_in_order(path: str, places: list[int], shorter_side: int | None) -> _Pass:
    done = _Pass()
    with av.logging.Capture(), _video_stream(path) as stream:
        for packet in _packets(stream, done.faults):
            for frame in _frames_after(packet, stream, done.faults):
                if done.decoded in places:
                    done.pictures.append(_picture(frame, stream, shorter_side))
                done.decoded += 1
    return done


def _decode_key_frames(path: str, places: list[int], shorter_side: int | None) -> _Pass:
    done = _Pass()
    with av.logging.Capture(), _video_stream(path) as stream:
        keys = (packet for packet in _packets(stream, done.faults) if packet.size and packet.is_keyframe)
        for packet in (packet for place, packet in enumerate(keys) if place in places):
            frames = _frames_after(packet, stream, done.faults) + _frames_after(None, stream, done.faults)
            done.pictures += [_picture(frame, stream, shorter_side) for frame in frames[:1]]
            stream.codec_context.flush_buffers()
    return done


def _picture(frame: Any, stream: Any, shorter_side: int | None) -> Image.Image:
    pixel_aspect = min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)
    width, height = frame.width * pixel_aspect, frame.height
    scale = min(1.0, shorter_side / min(width, height)) if shorter_side else 1.0
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    picture = frame.to_image().resize(size, Image.Resampling.BICUBIC, reducing_gap=3.0)
    return picture.rotate(90 * round(frame.rotation / 90), expand=True)
