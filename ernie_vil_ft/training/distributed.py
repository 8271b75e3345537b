"""The processes of a data-parallel run: their collective operations, and the check that all have the same work."""

from __future__ import annotations

import hashlib
import os
from dataclasses import asdict, dataclass

import numpy as np
import paddle
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.train import names_with
from ernie_vil_ft.system.ranks import Ranks


@dataclass(frozen=True)
class ProcessGroup(Ranks):
    """All the processes of a run. Each must make the same calls in the same order. With one, they do nothing."""

    @classmethod
    def join(cls, device: str) -> ProcessGroup:
        """Connect to the other processes that the launcher started, if any."""
        ranks = Ranks.from_launcher()
        if ranks.world_size > 1:
            if device == "cpu":
                # With GPUs in sight, Paddle would choose NCCL.
                os.environ["PADDLE_DISTRI_BACKEND"] = "gloo"
            paddle.distributed.init_parallel_env()
        return cls(ranks.rank, ranks.world_size, ranks.local_world_size)

    def all_gather(self, local_rows: paddle.Tensor, total_rows: int) -> paddle.Tensor:
        """Join each process's `share` of the rows. It is a sum over zeros, since Paddle's own needs equal shares."""
        if self.world_size == 1:
            return local_rows
        rows = paddle.zeros([total_rows, local_rows.shape[1]])
        share = self.share(total_rows)
        if share:
            rows[share.start : share.stop] = local_rows
        paddle.distributed.all_reduce(rows)
        return rows

    def any(self, flag: bool) -> bool:
        """Whether `flag` is true in any process."""
        if self.world_size == 1:
            return flag
        votes = paddle.to_tensor([float(flag)])
        paddle.distributed.all_reduce(votes)
        return bool(votes.item())

    def barrier(self) -> None:
        """Wait until every process has come this far."""
        self.any(False)

    def agrees_on(self, text: str) -> bool:
        """Whether every process passed the same text."""
        digest = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8).astype(np.float32)
        digests = self.all_gather(paddle.to_tensor(digest[None]), self.world_size).numpy()
        return bool((digests == digest).all())

    def broadcast_values(self, values: list[float]) -> list[float]:
        """The main process's values. Machines may round differently, and must not come to different decisions."""
        if self.world_size == 1:
            return values
        shared = paddle.to_tensor(values, dtype="float64")
        self.broadcast([shared])
        return shared.tolist()

    def broadcast(self, tensors: list[paddle.Tensor]) -> None:
        """Overwrite the tensors with those of the main process."""
        if self.world_size == 1:
            return
        with paddle.no_grad():
            for tensor in tensors:
                paddle.distributed.broadcast(tensor, src=0)

    def average_gradients(self, parameters: list[paddle.Tensor]) -> None:
        """Replace each gradient with its mean over the processes."""
        if self.world_size > 1:
            fused_allreduce_gradients(parameters, None)


def require_one_plan(plan: Plan, model_fingerprint: str | None, group: ProcessGroup) -> None:
    """Raise an InputError, in every process, unless all have the same model, data, checkpoint and settings."""
    diagnostics = Diagnostics()
    if not group.agrees_on(str(model_fingerprint)):
        diagnostics.error(
            "processes-differ-in-model",
            "The {processes} processes do not see the same model: the weights in {model} differ between them.",
            fix="give every machine a copy of the same model folder.",
            processes=group.world_size,
            model=plan.model.name,
        )
    if not group.agrees_on(plan.data_fingerprint):
        diagnostics.error(
            "processes-differ-in-data",
            "The {processes} processes do not see the same data.",
            fix="give every machine a copy of the same dataset.",
            processes=group.world_size,
        )
    if not group.agrees_on(plan.checkpoint.name if plan.checkpoint else ""):
        diagnostics.error(
            "processes-differ-in-checkpoint",
            "The {processes} processes do not see the same checkpoints.",
            fix="give every machine a copy of the checkpoint to resume from.",
            processes=group.world_size,
        )
    if not group.agrees_on(repr(_shared_settings(plan))):
        diagnostics.error(
            "processes-differ-in-settings",
            "The {processes} processes do not see the same settings.",
            fix="give every machine the same command, with --per_device_train_batch_size if their memory differs.",
            processes=group.world_size,
        )
    diagnostics.raise_problems()


def _shared_settings(plan: Plan) -> list[object]:
    # All processes wait for each checkpoint, so they must agree on when there is one.
    local = {*names_with("may_change_on_resume"), "model_name_or_path"} - {"save_strategy", "save_steps"}
    return [value for name, value in asdict(plan.settings).items() if name not in local]
