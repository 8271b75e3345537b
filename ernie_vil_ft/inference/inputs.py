"""From the paths that a user names to the model's input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ernie_vil_ft.core.convert_settings import ConvertSettings
from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.machine import available_cores
from ernie_vil_ft.core.model_folder import ImageSettings
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.walk import walk
from ernie_vil_ft.media.decode import UnreadableMedia, decode, read_file
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.preprocess import Pixels, centre_crop
from ernie_vil_ft.media.video import VideoDecoder

_FIX = "name an image, a video or a folder of them."


def find_inputs(paths: Sequence[Path], findings: Findings) -> list[Path]:
    """A named file is always tried. In a folder, only what looks like an image or a video is."""
    if not paths:
        findings.refuse("No path was given.", _FIX)
    files = []
    for path in paths:
        if path.is_dir():
            tree = walk(path)
            found = list(filter(kind_of, map(tree.path, tree.files)))
            for parts, reason in tree.unreadable.items():
                findings.warn(f"{tree.path(parts)}: {reason}.")
            if not found:
                findings.refuse(f"{path} holds no images or videos.", _FIX)
            files += found
        elif path.exists():
            files.append(path)
        else:
            findings.refuse(f"{path} does not exist (looked for {path.absolute()}).", "check the path.")
    return files


@dataclass
class InputFiles:
    """`crops` sorts the files into `read` and `skipped` as it goes."""

    files: Sequence[Path]
    read: list[Path] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def crops(self, images: ImageSettings, frames: int, observer: Observer) -> Iterator[list[Pixels]]:
        usual = ConvertSettings()
        videos = VideoDecoder(frames, max(usual.image_size or 0, images.shorter_side), usual.video_timeout)

        def crop(path: Path) -> tuple[list[Pixels], str]:
            try:
                if kind_of(path) != "video":
                    return [centre_crop(decode(read_file(path), shrink_huge=True).picture, images)], ""
                clip = videos.decode(path)
                return [centre_crop(decode(frame).picture, images) for frame in clip.frames], clip.warning
            except UnreadableMedia as reason:
                return [], str(reason)

        results = map_ahead(crop, self.files, available_cores())
        with closing(results), videos, observer.progress("Predicting", len(self.files), "file") as advance:
            for path, (crops, message) in zip(self.files, results):
                advance(1)
                if not crops:
                    self.skipped.append({"path": str(path), "reason": message})
                    continue
                self.read.append(path)
                self.warnings += [f"{path} is {message}."] if message else []
                yield crops
