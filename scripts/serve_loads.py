"""The heaviest requests that a server's limits allow, or that just pass them, for benchmark_serve.py."""

from __future__ import annotations

import base64
import io
import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image

_BOUNDARY = "ernie-ft-benchmark"


@dataclass(frozen=True)
class Request:
    """A request that is ready to send, so that the clients take little of the machine."""

    path: str
    body: bytes | None = None
    content_type: str = "application/json"


def predict_request(files: Sequence[bytes]) -> Request:
    """A request to classify these files."""
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="files"; filename="photo"\r\n\r\n'.encode()
    labels = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="labels"\r\n\r\n苹果,香蕉\r\n--{_BOUNDARY}--\r\n'
    body = b"".join(head + content + b"\r\n" for content in files) + labels.encode()
    return Request("/predict", body, f"multipart/form-data; boundary={_BOUNDARY}")


def heavy_loads(scale: float) -> Iterator[tuple[str, int, Request]]:
    """Each load's name, its number of clients, and what each sends at once. `scale` shrinks lengths, for a trial."""

    def scaled(length: int) -> int:
        return max(1, round(length * scale))

    png = _blank_png(scaled(7000), scaled(7000), channels=3)
    yield "A PNG of 49 megapixels", 16, predict_request([png])
    yield "Two of them", 16, predict_request([png, png])
    largest = predict_request([_blank_png(scaled(10_480), scaled(10_480), channels=4)])
    yield "A transparent PNG of 110 megapixels", 3, largest
    webp = io.BytesIO()
    Image.new("RGBA", (scaled(7400), scaled(7400))).save(webp, "WEBP", lossless=True, method=0)
    yield "A transparent WebP of 55 megapixels", 3, predict_request([webp.getvalue()])
    yield "A PNG of 1 x 109,000,000", 1, predict_request([_blank_png(1, scaled(109_000_000), channels=1)])
    yield "A GIF of 100 blank frames of 50 megapixels", 1, predict_request([_blank_gif(scaled(7100), frames=100)])

    size = scaled(63 << 20)
    padded = _blank_png(8, 8, channels=3) + bytes(size * 3 // 4)
    uri = "data:image/png;base64," + base64.b64encode(padded).decode()
    yield "An image in 63 MiB of JSON", 64, _embeddings_request({"image": uri})
    # One such character makes Python keep four bytes for each of the others.
    yield "A text of 63 MiB with an emoji", 16, _embeddings_request("🍎" + "a" * size)
    yield "63 MiB of {}", 1, Request("/v1/embeddings", b'{"input": [' + b"{}," * (size // 3) + b"{}]}")
    yield "A file of 63 MiB", 16, predict_request([padded.ljust(size, b"\0")])
    yield "2,048 texts", 16, _embeddings_request([f"第{number}张" for number in range(scaled(2048))])


def _embeddings_request(items: object) -> Request:
    return Request("/v1/embeddings", json.dumps({"input": items}, ensure_ascii=False).encode())


def _blank_png(width: int, height: int, channels: int) -> bytes:
    """Written by hand, since Pillow would need the memory that the server must not take."""

    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    color_type = {1: 0, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 8, color_type, 0, 0, 0)
    rows = zlib.compress(bytes((1 + width * channels) * height), 4)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def _blank_gif(side: int, frames: int) -> bytes:
    """Each frame is one black pixel on a black canvas."""
    frame = b"," + struct.pack("<HHHHB", 0, 0, 1, 1, 0) + b"\x02\x02\x44\x01\x00"
    return b"GIF89a" + struct.pack("<HHBBB", side, side, 0x80, 0, 0) + bytes(6) + frame * frames + b";"
