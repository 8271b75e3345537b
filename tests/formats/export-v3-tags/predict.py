"""Classify photos with the model in this folder, and print a JSON object for each.

    python predict.py PHOTO...
    python predict.py PHOTO... --min-precision 0.95
    python predict.py PHOTO... --label 猫 --label 狗

It needs only the packages in requirements.txt, and gives the answers of `ernie-ft predict`.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import sys
import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np
import onnxruntime
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, ImageStat

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Callable, ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def softmax(logits: Floats) -> Floats:
    """The probabilities of each row."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    """The probability of each logit by itself."""
    return np.exp(-np.logaddexp(0, -logits))


def kernel(images: Floats, anchors: Floats, gamma: float) -> NDArray[np.float64]:
    """The RBF kernel of each image to each anchor. The weights on it nearly cancel, so it needs 64 bits."""
    rows = images.astype(np.float64)
    columns = anchors.astype(np.float64)
    squared_distances = np.square(rows).sum(axis=1)[:, None] + np.square(columns).sum(axis=1) - 2 * rows @ columns.T
    return np.exp(-gamma * squared_distances)


def profile_scores(profile: Any, images: Floats) -> Floats:
    """Two scores for each image, both higher for a familiar one. `profile` has the fields of a ClassProfile.

    The first is the best cosine to a class's direction from the center, which finds a new class among similar ones.
    The second is minus the distance to the nearest class, which finds unrelated photos.
    """
    whitened = (images - profile.center) @ profile.whitening
    products = whitened @ profile.offsets.T
    lengths = np.linalg.norm(whitened, axis=1, keepdims=True)
    class_lengths = np.linalg.norm(profile.offsets, axis=1)
    cosines = products / np.maximum(lengths * class_lengths, 1e-12)
    squared_distances = lengths**2 + class_lengths**2 - 2 * products
    return np.stack([cosines.max(axis=1), -np.sqrt(squared_distances.min(axis=1).clip(0))], axis=1)


def familiarity(profile: Any, images: Floats) -> Floats:
    """How far each image lies above the nearer of the two thresholds, in standard deviations. Below 0 is unknown."""
    return ((profile_scores(profile, images) - profile.thresholds) / profile.spreads).min(axis=1)


@dataclass(frozen=True)
class Classifier:
    """Chooses among `labels`, each with its name and its vector.

    `familiarity` scores images against the training photos, and is below 0 for an unknown one. With a
    `min_probability`, each answer says whether it is accepted. One of the `unchecked` labels never is.
    """

    labels: Sequence[str]
    names: Sequence[str]
    vectors: Floats
    logit_scale: float
    familiarity: Callable[[Floats], Floats] | None = None
    min_probability: float | None = None
    unchecked: Collection[str] = ()

    def logits(self, images: Floats) -> Floats:
        """A row for each image, and a column for each class."""
        return self.logit_scale * (images @ self.vectors.T)

    def probabilities(self, logits: Floats) -> Floats:
        """The classes exclude each other, so each row adds up to 1."""
        return softmax(logits)

    def chosen(self, probabilities: Floats) -> NDArray[np.bool_]:
        """For each image and label, whether the image is given that label."""
        return np.arange(len(self.labels)) == probabilities.argmax(axis=-1)[..., None]

    def predict(self, images: Floats, top: int) -> list[dict[str, Any]]:
        """An answer for each image, with its `top` classes. Of classes that tie, the first ranks higher."""
        familiarities = [None] * len(images)
        if self.familiarity:
            familiarities = self.familiarity(images).tolist()
        probabilities = self.probabilities(self.logits(images))
        return [self._answer(row, score, top) for row, score in zip(probabilities, familiarities)]

    def _answer(self, probabilities: Floats, score: float | None, top: int) -> dict[str, Any]:
        best = [self._scored(index, probabilities) for index in np.argsort(-probabilities, kind="stable")[:top]]
        is_unknown = None if score is None else score < 0
        answer = {"top": best, "unknown": is_unknown, "familiarity": score}
        if self.min_probability is None:
            return answer
        is_sure = best[0]["score"] >= self.min_probability and best[0]["label"] not in self.unchecked
        return {**answer, "accepted": is_sure and not is_unknown}

    def _scored(self, index: int, probabilities: Floats) -> dict[str, Any]:
        return {"label": self.labels[index], "name": self.names[index], "score": float(probabilities[index])}


@dataclass(frozen=True)
class Tagger(Classifier):
    """Gives an image every label that applies. `head` has the fields of a TagHead."""

    # The fields of the head that have a row for each tag.
    PER_TAG: ClassVar = ("weights", "vectors", "biases", "thresholds")
    head: Any = None

    def among(self, labels: Sequence[str]) -> Tagger:
        """The tagger for some of its tags."""
        numbers = {label: number for number, label in enumerate(self.labels)}
        rows = [numbers[label] for label in labels]
        head = SimpleNamespace(**vars(self.head))
        for name in self.PER_TAG:
            setattr(head, name, getattr(self.head, name)[rows])
        return replace(self, labels=labels, names=[self.names[row] for row in rows], vectors=head.vectors, head=head)

    def logits(self, images: Floats) -> Floats:
        """A row for each image, and a column for each tag."""
        head = self.head
        logits = images @ head.vectors.T + head.biases
        for start in range(0, len(images), 4096):
            rows = slice(start, start + 4096)
            logits[rows] += kernel(images[rows] @ head.whitening, head.anchors, head.gamma) @ head.weights.T
        return logits.astype(np.float32)

    def probabilities(self, logits: Floats) -> Floats:
        """Each tag has its own."""
        return sigmoid(logits)

    def chosen(self, probabilities: Floats) -> NDArray[np.bool_]:
        """A tag applies from its threshold on."""
        return probabilities >= self.head.thresholds

    def _answer(self, probabilities: Floats, score: float | None, top: int) -> dict[str, Any]:
        applies = self.chosen(probabilities)
        order = np.argsort(-probabilities, kind="stable")
        tags = [self._scored(index, probabilities) for index in order[applies[order]]]
        return {**super()._answer(probabilities, score, top), "tags": tags}

# Pillow opens more, but EPS for one would run Ghostscript on the file.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM")
# For each EXIF orientation, what turns the photo upright.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
PAD_COLOR = (128, 128, 128)
# What Pillow raises for a file that it cannot read.
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class Model:
    """The export in `folder`. It chooses among its own classes, or among `labels`.

    With a `min_precision`, each answer says whether it is sure enough to be right that often.
    """

    def __init__(
        self, folder: str | Path = Path(__file__).parent, labels: Sequence[str] = (), min_precision: float | None = None
    ) -> None:
        self.folder = Path(folder)
        self.settings = json.loads((self.folder / "export.json").read_text(encoding="utf-8"))
        self.image_tower = self._open_tower("image")
        self.classes = self.settings["classes"]
        self.class_vectors = np.empty((0, self.settings["width"]), np.float32)
        if self.classes:
            self.class_vectors = np.load(self._verified("class_vectors.npy"))
        tagger = self._tagger(labels)
        self.has_tags = tagger is not None
        if tagger and min_precision is not None:
            raise ValueError("--min-precision is for one class a photo, and this model gives tags.")
        if labels:
            self._use_labels(labels)
        self.classifier = tagger or Classifier(
            labels=[image_class["label"] for image_class in self.classes],
            names=[image_class["name"] for image_class in self.classes],
            vectors=self.class_vectors,
            logit_scale=self.settings["logit_scale"],
            familiarity=self._familiarity(),
            min_probability=None if min_precision is None else self._probability_for(min_precision),
            unchecked=self.settings["unchecked"],
        )

    def predict(self, path: str | Path) -> dict[str, Any]:
        """The best class for a photo, with its probability, whether it is unknown or accepted, and any tags."""
        (answer,) = self.classifier.predict(self.encode_image(path)[None], top=1)
        flags = {key: answer[key] for key in ("tags", "unknown", "accepted") if key in answer}
        return {"path": str(path), **answer["top"][0], **flags}

    def encode_image(self, path: str | Path) -> Floats:
        """The unit vector of a photo."""
        images = self.settings["images"]
        pixel_values = preprocess(read_photo(path, images["shorter_side"]), images)
        return self.image_tower.run(None, {"pixel_values": pixel_values[None]})[0][0]

    def encode_text(self, text: str) -> Floats:
        """The unit vector of a text. A long one is cut."""
        tower = self.text_tower
        ids = self.tokenizer.encode(text).ids
        return tower.run(None, {"input_ids": np.array([ids], dtype=np.int64)})[0][0]

    @cached_property
    def text_tower(self) -> Any:
        """Loaded at first use, since a classifier never needs it."""
        return self._open_tower("text")

    @cached_property
    def tokenizer(self) -> Any:
        """Loaded at first use, so that only text needs the `tokenizers` package."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self._verified("tokenizer.json")))
        tokenizer.enable_truncation(self.settings["text_length"])
        return tokenizer

    def _verified(self, name: str) -> Path:
        path = self.folder / name
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != self.settings["files"][name]["sha256"]:
            raise ValueError(f"{path} is damaged: it does not match its checksum. Copy the folder again.")
        return path

    def _familiarity(self) -> Callable[[Floats], Floats] | None:
        profile = self._stored_part("trust.npz", "class_profile")
        return partial(familiarity, profile) if profile else None

    def _tagger(self, labels: Sequence[str]) -> Tagger | None:
        """What answers if the model has tags, and `labels` names no others."""
        head = self._stored_part("head.npz", "tags")
        names = {tag["label"]: tag["name"] for tag in self.classes}
        if head is None or not set(labels) <= set(names):
            return None
        tagger = Tagger(list(names), list(names.values()), head.vectors, 1, self._familiarity(), head=head)
        return tagger.among(list(dict.fromkeys(labels or names)))

    def _stored_part(self, file: str, part: str) -> SimpleNamespace | None:
        if file not in self.settings["files"]:
            return None
        with np.load(self._verified(file)) as stored:
            arrays = {name.partition(".")[2]: stored[name] for name in stored.files if name.startswith(f"{part}.")}
        return SimpleNamespace(**arrays) if arrays else None

    def _probability_for(self, min_precision: float) -> float:
        """The lowest probability to accept. Where that precision cannot be promised, none is high enough."""
        trained = {image_class["label"] for image_class in self.settings["classes"]}
        if not 0 < min_precision < 1:
            raise ValueError(f"--min-precision {min_precision} is not a share between 0 and 1.")
        if not self.settings["promises"] or {image_class["label"] for image_class in self.classes} != trained:
            raise ValueError("--min-precision needs a model with held-out answers, and all its own classes.")
        for precision, probability in self.settings["promises"]:
            if precision >= min_precision:
                return probability
        warnings.warn(f"At most {precision:.2f} can be promised, so no answer is accepted.", stacklevel=3)
        return float("inf")

    def _open_tower(self, name: str) -> Any:
        if name not in self.settings["towers"]:
            raise LookupError(f"This export has no {name} tower.")
        path = self._verified(self.settings["towers"][name])
        return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])

    def _use_labels(self, labels: Sequence[str]) -> None:
        """A trained class keeps its vector. A new one is the mean of its prompts."""
        trained_rows = {image_class["label"]: row for row, image_class in enumerate(self.classes)}
        classes = []
        vectors = []
        for label in dict.fromkeys(labels):
            if label in trained_rows:
                classes.append(self.classes[trained_rows[label]])
                vectors.append(self.class_vectors[trained_rows[label]])
                continue
            name = " ".join(label.replace("_", " ").split()) or label
            prompts = {template.replace("{}", name) for template in self.settings["templates"]}
            mean = np.mean([self.encode_text(prompt) for prompt in sorted(prompts)], axis=0)
            classes.append({"label": label, "name": name})
            vectors.append(mean / np.linalg.norm(mean))
        self.classes = classes
        self.class_vectors = np.stack(vectors)


def preprocess(photo: Image.Image, settings: dict[str, Any]) -> Floats:
    """From an RGB photo to the image tower's input, 3 x side x side. `settings` is "images" of export.json."""
    side = settings["crop"]
    if settings["fit"] == "pad":
        square = ImageOps.pad(photo, (side, side), method=settings["resample"], color=PAD_COLOR)
    else:
        width = int(settings["shorter_side"] * photo.width / min(photo.size))
        height = int(settings["shorter_side"] * photo.height / min(photo.size))
        left = (width - side) // 2
        top = (height - side) // 2
        square = photo.resize((width, height), settings["resample"]).crop((left, top, left + side, top + side))
    std = np.array(settings["std"])
    scale = (settings["rescale"] / std).astype(np.float32)
    shift = (-np.array(settings["mean"]) / std).astype(np.float32)
    return (np.asarray(square, dtype=np.float32) * scale + shift).transpose(2, 0, 1)


def read_photo(path: str | Path, model_side: int) -> Image.Image:
    """An image file as a viewer shows it: upright, opaque and in sRGB."""
    Image.init()
    with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
        # A large JPEG decodes much faster at a reduced size.
        enough = max(2 * model_side, 448)
        image.draft(None, (enough, enough))
        image.load()
        photo = in_srgb(first_visible_frame(image), image.info.get("icc_profile"))
        try:
            return photo.transpose(TURNS[image.getexif()[ExifTags.Base.Orientation]])
        except (KeyError, *UNREADABLE):  # It is upright, or its EXIF data does not say.
            return photo


def first_visible_frame(image: Image.Image) -> Image.Image:
    """A still image or, of an animation that fades in, the first frame that is not blank."""
    if image.format not in ("GIF", "PNG", "WEBP", "AVIF"):
        return opaque(image)
    for frame in islice(ImageSequence.Iterator(image), 100):
        picture = opaque(frame).copy()
        if max(ImageStat.Stat(picture).stddev) > 4:
            break
    return picture


def opaque(image: Image.Image) -> Image.Image:
    """The image with 8 bits a channel and no transparency."""
    if image.mode == "F" or image.mode.startswith("I"):
        # Files do not say which value is white, so take the smallest usual range that holds them all.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
        black = min(0.0, float(values.min()))
        peak = float(values.max())
        white = next((usual for usual in (1, 255, 1023, 4095, 16383, 65535) if peak <= usual * 1.01), peak)
        return Image.fromarray(((values - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        page = Image.new("RGB", image.size, backdrop_for(layer))
        page.paste(layer, mask=layer)
        return page.convert("L") if image.mode in ("L", "LA") else page
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("RGB")


def backdrop_for(layer: Image.Image) -> str:
    """White, unless what is drawn on the transparent layer is pale, and would vanish on it."""
    pixels = np.asarray(layer.resize((min(layer.width, 512), min(layer.height, 512)), Image.Resampling.NEAREST))
    is_drawn = pixels[..., 3] > pixels[..., 3].max() // 2
    is_pale = pixels[..., :3].min(axis=2) >= 200
    around = np.pad(is_drawn, 1, constant_values=True)
    is_outline = is_drawn & ~(around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:])
    if is_outline.any() and is_pale[is_outline].mean() > 0.5 and is_pale[is_drawn].mean() > 0.25:
        return "black"
    return "white"


def in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply an embedded colour profile, such as a phone's Display P3."""
    if not profile:
        return picture.convert("RGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), picture.mode, "RGB")
    except ImageCms.PyCMSError:  # It is damaged or for another kind of picture, and viewers ignore it too.
        return picture.convert("RGB")
    # One of sRGB's own many profiles would only add rounding.
    colors = np.array([list(product(range(0, 256, 51), repeat=3))], dtype=np.uint8)
    probe = Image.fromarray(colors).convert(picture.mode)
    if np.abs(np.asarray(transform.apply(probe), dtype=int) - np.asarray(probe.convert("RGB"))).max() <= 2:
        return picture.convert("RGB")
    return transform.apply(picture)


def main() -> int:
    """Run the command line. Returns 1 if a photo could not be read."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", nargs="+", metavar="PHOTO")
    parser.add_argument("--label", action="append", default=[], help="a class to choose among; repeat it for each")
    parser.add_argument("--min-precision", type=float, help="accept only answers that are this often right")
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    try:
        model = Model(labels=arguments.label, min_precision=arguments.min_precision)
    except LookupError as error:
        parser.error(f"{error} --label can name only its own classes.")
    except (ValueError, OSError) as error:
        parser.error(str(error))
    if len(model.classes) < 2 and not model.has_tags:
        parser.error("Name two or more classes, each with --label.")
    status = 0
    for path in arguments.photos:
        try:
            answer = model.predict(path)
        except UNREADABLE as error:
            answer = {"path": path, "error": str(error)}
            status = 1
        # Escaped, it is valid JSON in any console's encoding.
        sys.stdout.write(json.dumps(answer, ensure_ascii=not sys.stdout.isatty()) + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
