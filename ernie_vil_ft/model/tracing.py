"""The process that traces the towers for Paddle Inference. static_towers.py starts it, and says why.

python -m ernie_vil_ft.model.tracing PARENT_PID MODEL_FOLDER OUTPUT_FOLDER TOWER...
"""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path

import paddle
import psutil
from paddle.nn import functional
from paddle.static import InputSpec

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.encoders.tower_weights import PADDING_LOGIT
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.model.dual_encoder import Tower
from ernie_vil_ft.model.export_source import SteadyNorm, patch_tokens
from ernie_vil_ft.model.runtime import use_device
from ernie_vil_ft.model.storage import load_encoder


class _ImageTower(paddle.nn.Layer):
    """From pixels to unit vectors. Only the class token leaves the tower, so the last block computes only that."""

    def __init__(self, tower: Tower) -> None:
        super().__init__()
        self.tower = tower.module
        self.first_norm = SteadyNorm(tower.module)
        self.blocks = paddle.nn.LayerList(tower.blocks[:-1])
        self.last_block = tower.blocks[-1]

    def forward(self, inputs: paddle.Tensor) -> paddle.Tensor:
        states = self.first_norm(patch_tokens(self.tower, inputs))
        for block in self.blocks:
            states = block(states)
        last = self.last_block
        context = last.norm1(states)
        first = states[:, :1] + last.self_attn(context[:, :1], context, context)
        first = first + last.linear2(last.activation(last.linear1(last.norm2(first))))
        return functional.normalize(self.tower.ln_post(first[:, 0]))


class _TextTower(paddle.nn.Layer):
    """From token ids to unit vectors. Its last block, too, computes only the first token."""

    def __init__(self, tower: Tower) -> None:
        super().__init__()
        self.tower = tower.module
        self.blocks = paddle.nn.LayerList(tower.blocks[:-1])
        self.last_block = tower.blocks[-1]

    def forward(self, inputs: paddle.Tensor) -> paddle.Tensor:
        mask = (inputs == self.tower.pad_token_id).astype("float32").unsqueeze([1, 2]) * PADDING_LOGIT
        states = self.tower.embeddings(input_ids=inputs)
        for block in self.blocks:
            states = block(states, src_mask=mask)
        last = self.last_block
        first = last.norm1(states[:, :1] + last.self_attn(states[:, :1], states, states, mask))
        first = last.norm2(first + last.linear2(last.activation(last.linear1(first))))
        return functional.normalize(self.tower.pooler(first))


def _save(layer: paddle.nn.Layer, inputs: InputSpec, stem: Path) -> None:
    layer.eval()
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=[inputs], full_graph=True), str(stem))
    stem.with_suffix(".pdiparams.info").unlink(missing_ok=True)  # A pickle, which only further training reads.


def _exit_with(parent: psutil.Process) -> None:
    """Or, after a kill, this process would go on writing into the draft of the next export."""
    parent.wait()
    os._exit(1)


def main() -> None:
    """Write the towers that the command line names."""
    parent_pid, model, output, *towers = sys.argv[1:]
    threading.Thread(target=_exit_with, args=[psutil.Process(int(parent_pid))], daemon=True).start()
    use_device("cpu")
    encoder = load_encoder(open_model_folder(Path(model)), Diagnostics())
    if "image" in towers:
        side = encoder.images.crop
        pixels = InputSpec([None, 3, side, side], "float32", "pixel_values")
        _save(_ImageTower(encoder.network.image), pixels, Path(output, "image_tower"))
    if "text" in towers:
        ids = InputSpec([None, None], "int64", "input_ids")
        _save(_TextTower(encoder.network.text), ids, Path(output, "text_tower"))
