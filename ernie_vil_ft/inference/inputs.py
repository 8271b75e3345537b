"""From the paths that a user names to the files to read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.data.walk import walk
from ernie_vil_ft.media.decode import looks_like_image


def find_inputs(paths: Sequence[Path], findings: Findings) -> list[Path]:
    """A named file is always tried. In a folder, only what looks like an image is."""
    if not paths:
        findings.refuse("No path was given.", "name an image or a folder of images.")
    files = []
    for path in paths:
        if path.is_dir():
            tree = walk(path)
            found = list(filter(looks_like_image, map(tree.path, tree.files)))
            for parts, reason in tree.unreadable.items():
                findings.warn(f"{tree.path(parts)}: {reason}.")
            if not found:
                findings.refuse(f"{path} holds no images.", "name an image or a folder of images.")
            files += found
        elif path.exists():
            files.append(path)
        else:
            findings.refuse(f"{path} does not exist (looked for {path.absolute()}).", "check the path.")
    return files
