"""preprocessor_config.json: how a picture becomes a model's input."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.names import Fit
from ernie_vil_ft.core.stored_values import check_values, count, finite, flag, positive, whole
from ernie_vil_ft.files.json_files import read_json_object

FITS: tuple[Fit, ...] = ("crop", "pad")
# Grey, so that both white and black objects keep their outline.
PAD_COLOR = (128, 128, 128)
# Our one key in the file. PaddleNLP keeps a key that it does not know, and does not act on it.
FIT_KEY = "ernie_ft_fit"
_RESAMPLING_FILTERS = 6


@dataclass(frozen=True)
class ImageSettings:
    """The settings of ErnieViLImageProcessor, with its defaults, and `fit`. `crop` is the side of the model's input."""

    shorter_side: int = 224
    crop: int = 224
    resample: int = 3
    rescale: float = 1 / 255
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    fit: Fit = "crop"

    def __post_init__(self) -> None:
        """Raise ValueError for settings that would give no picture, or NaN."""
        check_values(vars(self), shorter_side=count, crop=count, resample=whole, rescale=positive)
        if self.resample >= _RESAMPLING_FILTERS:
            raise ValueError(f"resample: {self.resample} is none of Pillow's filters")
        if len(self.mean) != 3 or len(self.std) != 3:
            raise ValueError("the mean and the std need three channels")
        for mean, std in zip(self.mean, self.std):
            check_values({"image_mean": mean, "image_std": std}, image_mean=finite, image_std=positive)


def fit_called(name: object) -> Fit:
    """Check a fit that was read from a file. Raises ValueError."""
    for fit in FITS:
        if name == fit:
            return fit
    raise ValueError(f"{name!r} is not a fit")


def read_image_settings(path: Path, fix: Message) -> ImageSettings:
    """Read preprocessor_config.json as the stock processor would. Raises InputError."""
    stored = read_json_object(path, fix)
    try:
        return _settings_from_json({key: value for key, value in stored.items() if value is not None})
    except (TypeError, ValueError, OverflowError) as error:
        raise input_error(
            "bad-image-settings", "{path} holds a value that makes no sense: {cause}.", fix=fix, path=path, cause=error
        ) from error


def _settings_from_json(content: dict[str, Any]) -> ImageSettings:
    check_values(content, do_center_crop=flag, do_rescale=flag, do_normalize=flag)
    stock = ImageSettings()
    shorter_side = _side(content.get("size", stock.shorter_side))
    crop = shorter_side
    if content.get("do_center_crop", True):
        crop = _side(content.get("crop_size", stock.crop))
    rescale = 1.0
    if content.get("do_rescale", True):
        rescale = float(content.get("rescale_factor", stock.rescale))
    mean = _per_channel(0)
    std = _per_channel(1)
    if content.get("do_normalize", True):
        mean = _per_channel(content.get("image_mean", stock.mean))
        std = _per_channel(content.get("image_std", stock.std))
    return ImageSettings(
        shorter_side=shorter_side,
        crop=crop,
        resample=int(content.get("resample", stock.resample)),
        rescale=rescale,
        mean=mean,
        std=std,
        fit=fit_called(content.get(FIT_KEY, stock.fit)),
    )


def _side(value: Any) -> int:
    if isinstance(value, dict):
        return int(min(value.values()))
    return int(value)


def _per_channel(value: Any) -> tuple[float, ...]:
    if isinstance(value, (int, float)):
        return (float(value),) * 3
    red, green, blue = value
    return (float(red), float(green), float(blue))
