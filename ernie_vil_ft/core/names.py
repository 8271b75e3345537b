"""The closed sets of names that several packages share."""

from __future__ import annotations

from typing import Literal

SplitName = Literal["train", "valid", "test"]
TowerName = Literal["image", "text"]
MediaKind = Literal["image", "video"]
EntryKind = Literal["image", "video", "text"]
Tune = Literal["full", "lora", "text"]
Augment = Literal["none", "crop", "crop-flip"]
# What runs an export.
Runtime = Literal["paddle", "onnx"]
# Or a stock model folder that is fit to publish.
ExportFormat = Literal["paddle", "onnx", "model"]
Precision = Literal["float32", "int8"]
ExportTowers = Literal["both", "image"]

TOWERS: tuple[TowerName, ...] = ("image", "text")

# How a picture becomes square: by cutting off its ends, or by adding a border.
Fit = Literal["crop", "pad"]
# A dataset may leave the choice to `train`.
TaskName = Literal["classes", "tags", "captions"]
FitChoice = Literal["auto", "crop", "pad"]
