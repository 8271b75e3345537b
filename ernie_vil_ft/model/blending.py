"""Moves a network along the line from its base weights to its tuned ones."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from paddle.nn import Layer

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.model.dual_encoder import Weights
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.model.runtime import computing_on
from ernie_vil_ft.model.storage import checked_weights
from ernie_vil_ft.settings.train import TrainSettings


class Blender:
    """Sets the weights of `encoder`, which starts with the tuned ones, to any mixture with those of `base`.

    Weights that tuning left alone are never touched, and keep their bits. `cosine` says how alike the two models
    are: it is the median of the cosines between their weight matrices.
    """

    def __init__(self, encoder: PaddleEncoder, base: ModelFolder, diagnostics: Diagnostics) -> None:
        network = encoder.network
        self._network = network
        self._device = encoder.device
        self._tensors = network.parameters()
        self._base: Weights = {}
        self._tuned: Weights = {}
        cosines = []
        for name, base_value in checked_weights(base.weights, network, diagnostics).items():
            with computing_on(self._device):
                tuned_value = np.array(self._tensors[name])
            if tuned_value.ndim > 1:
                cosines.append(_cosine(base_value.astype(np.float32), tuned_value))
            if not np.array_equal(base_value, tuned_value):
                self._base[name] = base_value.astype(np.float32)
                self._tuned[name] = tuned_value
        self.cosine = float(np.median(cosines))

    @property
    def changed(self) -> list[str]:
        """The names of the weights that differ between the two models."""
        return list(self._tuned)

    @property
    def images_differ(self) -> bool:
        """Whether the ratio changes the image tower."""
        return self._differs_in(self._network.image.module)

    def differs_where_frozen(self, settings: TrainSettings) -> bool:
        """Whether the models differ in weights that a run with these settings cannot have changed."""
        if not settings.tunes("image") and self.images_differ:
            return True
        for tower in self._network.towers:
            is_whole = settings.tune != "lora" and settings.last_blocks(tower.name) is None
            tunes_stem = is_whole and settings.tunes(tower.name)
            if not tunes_stem and self._differs_in(tower.stem):
                return True
        return False

    def mix(self, ratio: float) -> None:
        """Give the network `ratio` of the tuned weights, and the rest of the base's."""
        for name, tuned_value in self._tuned.items():
            mixed = (1 - ratio) * self._base[name] + ratio * tuned_value
            # set_value moves a weight to Paddle's current device, which on a GPU wheel is the GPU.
            with computing_on(self._device):
                self._tensors[name].set_value(np.ascontiguousarray(mixed))

    def _differs_in(self, layer: Layer) -> bool:
        return not self._network.names_in(layer).isdisjoint(self._tuned)


def _cosine(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    lengths = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(np.vdot(first, second)) / max(lengths, 1e-12)
