"""export.json: what an exported folder holds. docs/formats.md describes it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict, get_args

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.names import Precision, Runtime, TowerName
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.stored_values import check_values, count, flag, positive, text, whole
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.files.snapshot import Snapshot
from ernie_vil_ft.formats.head_file import HEAD
from ernie_vil_ft.formats.image_settings import ImageSettings, fit_called

EXPORT_NAME = "export.json"
TOKENIZER = "tokenizer.json"
CLASS_VECTORS = "class_vectors.npy"
FORMAT = "ernie-ft-export"
# Version 2 added `precision`, `handover` and the `fit` of `images`, and may lack the text tower.
# Version 3 added `promises`, `unchecked` and `updated_from`, and a head.npz for tags.
FORMAT_VERSION = 3
EXPORT_AGAIN = message("export-again", "copy the folder again, or run ernie-ft export again.")


class ListedFile(TypedDict):
    """How export.json describes a file."""

    bytes: int
    sha256: str


@dataclass(frozen=True)
class ExportFolder:
    """An export's settings. `towers` names each tower's graph, and `files` lists all that running them takes.

    `handover` has the checksums of the files that are there for people, who are free to edit or delete them.
    """

    path: Path
    runtime: Runtime
    precision: Precision
    towers: dict[TowerName, str]
    files: dict[str, ListedFile]
    handover: dict[str, str]
    model_fingerprint: str
    embed_dim: int
    logit_scale: float
    images: ImageSettings
    frames: int
    text_length: int
    padding_token: int
    unknown_token: int
    classes: tuple[ClassPrompts, ...]
    templates: tuple[str, ...]
    from_tiny: bool
    # For predict.py: each precision that can be promised, with its threshold, and the labels that get no promise.
    promises: tuple[tuple[float, float], ...]
    unchecked: tuple[str, ...]
    updated_from: tuple[str, ...]
    # Of export.json, which every new export replaces.
    snapshot: Snapshot

    @property
    def has_tags(self) -> bool:
        """Whether its classes are tags."""
        return HEAD in self.files

    def verified_tower(self, name: TowerName) -> Path:
        """The path of a tower's graph, if that and its weights match their checksums."""
        graph = Path(self.towers[name])
        for listed in self.files:
            if Path(listed).stem == graph.stem:
                self.verified(listed)
        return self.path / graph

    def verified(self, name: str) -> Path:
        """The path of a listed file, if it matches its checksum."""
        path = self.path / name
        if sha256_of(path) != self.files[name]["sha256"]:
            raise input_error(
                "export-file-changed", "{path} does not match its checksum in export.json.", fix=EXPORT_AGAIN, path=path
            )
        return path

    def require_whole(self) -> None:
        """Raise InputError if a listed file is missing or has another size."""
        diagnostics = Diagnostics()
        for name, listed in self.files.items():
            path = self.path / name
            if not path.is_file():
                diagnostics.error(
                    "export-file-missing",
                    "{path} is listed in export.json, but is missing.",
                    fix=EXPORT_AGAIN,
                    path=path,
                )
            elif path.stat().st_size != listed["bytes"]:
                diagnostics.error(
                    "export-file-size",
                    "{path} has {size:,} bytes, but export.json says {listed:,}.",
                    fix=EXPORT_AGAIN,
                    path=path,
                    size=path.stat().st_size,
                    listed=listed["bytes"],
                )
        diagnostics.raise_problems()

    def unedited_handover(self) -> list[str]:
        """The names of the hand-over files that are still as they were written."""
        names = []
        for name, checksum in self.handover.items():
            path = self.path / name
            if path.is_file() and sha256_of(path) == checksum:
                names.append(name)
        return names

    def write(self) -> None:
        """Write export.json."""
        content = asdict(self)
        del content["path"], content["snapshot"]
        content["width"] = content.pop("embed_dim")
        write_json(self.path / EXPORT_NAME, {"format": FORMAT, "format_version": FORMAT_VERSION, **content})

    @classmethod
    def read(cls, folder: Path) -> ExportFolder:
        """Read the export.json in `folder`."""
        snapshot = Snapshot.of(folder, [EXPORT_NAME])
        path = folder / EXPORT_NAME
        content = read_versioned_json(path, FORMAT, FORMAT_VERSION, EXPORT_AGAIN)
        try:
            return _from_json(snapshot, content)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise input_error(
                "export-damaged",
                "{path} is damaged ({error}).",
                fix=EXPORT_AGAIN,
                path=path,
                error=f"{type(error).__name__}: {error}",
            ) from error


def is_export(folder: Path) -> bool:
    """Whether `folder` has an export.json."""
    return (folder / EXPORT_NAME).is_file()


def list_files(folder: Path) -> dict[str, ListedFile]:
    """Describe every file in `folder`."""
    paths = sorted(folder.iterdir())
    return {path.name: ListedFile(bytes=path.stat().st_size, sha256=sha256_of(path)) for path in paths}


def _from_json(snapshot: Snapshot, content: dict[str, Any]) -> ExportFolder:
    check_values(content, width=count, frames=count, text_length=count, padding_token=whole, unknown_token=whole)
    check_values(content, logit_scale=positive, model_fingerprint=text, from_tiny=flag)
    if content["runtime"] not in get_args(Runtime):
        raise ValueError(content["runtime"])
    precision = content.get("precision", "float32")
    if precision not in get_args(Precision):
        raise ValueError(precision)
    files = {}
    for name, listed in content["files"].items():
        files[name] = ListedFile(bytes=int(listed["bytes"]), sha256=listed["sha256"])
    handover = dict(content.get("handover", {}))
    for name in (*files, *handover):
        # A later export deletes the listed files, so they must lie in the folder.
        if Path(name).name != name:
            raise ValueError(name)
    for graph in (content["towers"]["image"], *content["towers"].values()):
        if graph not in files:
            raise KeyError(graph)
    images = dict(content["images"])
    images["mean"] = tuple(images["mean"])
    images["std"] = tuple(images["std"])
    images["fit"] = fit_called(images.get("fit", "crop"))
    return ExportFolder(
        path=snapshot.folder,
        snapshot=snapshot,
        runtime=content["runtime"],
        precision=precision,
        towers=content["towers"],
        files=files,
        handover=handover,
        model_fingerprint=content["model_fingerprint"],
        embed_dim=content["width"],
        logit_scale=content["logit_scale"],
        images=ImageSettings(**images),
        frames=content["frames"],
        text_length=content["text_length"],
        padding_token=content["padding_token"],
        unknown_token=content["unknown_token"],
        classes=tuple(map(ClassPrompts.from_json, content["classes"])),
        templates=tuple(content["templates"]),
        from_tiny=content["from_tiny"],
        promises=tuple((float(bound), float(threshold)) for bound, threshold in content.get("promises", ())),
        unchecked=tuple(content.get("unchecked", ())),
        updated_from=tuple(content.get("updated_from", ())),
    )
