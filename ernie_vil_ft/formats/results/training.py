"""The results of `train`, `update`, `report` and `doctor`."""

from __future__ import annotations

from typing import Any, Literal

from typing_extensions import TypedDict

from ernie_vil_ft.core.names import Fit, Tune
from ernie_vil_ft.formats.results.common import SkippedFile, Warned
from ernie_vil_ft.formats.results.scores import AutomaticShare, Scores, Verdict

# The weights in the output folder: those of a step, the base model's after the warm start, or the base model's.
Kept = Literal["tuned", "fit", "base"]


class Negatives(TypedDict):
    """How many items of a batch do not match an image, or a caption, on average."""

    per_image: float
    per_caption: float


class LongerRun(TypedDict):
    """The least --time_limit that would try more, and the settings that it would choose."""

    time_limit: str
    choice: dict[str, Any]


class PlanSummary(TypedDict):
    """The sizes and the estimates of a plan. `choice` has the settings that were chosen for the user."""

    samples: int
    processes: int
    global_batch_size: int
    per_device_train_batch_size: int
    gradient_accumulation_steps: int
    warmup_steps: int
    negatives: Negatives
    trainable_parameters: int
    memory_bytes: int
    disk_bytes: int
    seconds: float | None
    choice: dict[str, Any]
    longer: LongerRun | None


class ValidationMetrics(TypedDict, total=False):
    """The loss, with the metrics of the data's tasks."""

    accuracy: float
    macro_f1: float
    mean_average_precision: float
    mean_recall: float
    loss: float


class HistoryEntry(ValidationMetrics):
    """One evaluation during training."""

    step: int
    epoch: float
    training_loss: float | None


class TestScores(TypedDict):
    """The base and the tuned model on the test split."""

    before: Scores
    after: Scores


class Speed(TypedDict):
    """The throughput of the training steps."""

    images_per_second: float
    data_wait_share: float


class _SometimesInResult(TypedDict, total=False):
    # With --fp16: the steps that changed nothing, because their gradients overflowed.
    skipped_steps: int
    # Where the head was written into the text pooler: the share of photos on which stock PaddleNLP gives our answer.
    stock_agreement: float
    # Where the model takes --min-precision: what that accepts of the held-out answers.
    automatic: list[AutomaticShare]
    # How the model makes a picture square. A dry run has not chosen yet.
    fit: Fit


class TrainResult(Warned, _SometimesInResult):
    """The result of `train`. `before` and `after` are on the validation split. A dry run has no scores."""

    output_dir: str
    device: str
    tune: Tune
    planned_steps: int
    plan: PlanSummary
    steps: int
    kept_step: int | None
    kept: Kept | None
    seconds: float
    before: Scores | None
    after: Scores | None
    test: TestScores | None
    verdict: Verdict | None
    history: list[HistoryEntry]
    speed: Speed | None


class UpdateResult(Warned):
    """The result of `update`. `added`, `removed`, `classes` and `unchecked` are labels. `photos` counts by label."""

    output_dir: str
    added: list[str]
    removed: list[str]
    classes: list[str]
    photos: dict[str, int]
    unchecked: list[str]
    skipped: list[SkippedFile]
    stock_agreement: float


class ReportResult(TypedDict):
    """The result of `report`."""

    report: str
    model_card: str
    verdict: Verdict | None


class Card(TypedDict):
    """One GPU."""

    name: str
    compute_capability: str
    memory_bytes: int


class DoctorResult(Warned):
    """The result of `doctor`, for an install that works."""

    versions: dict[str, str]
    cores: int
    gpus: int
    cards: list[Card]
    # The newest CUDA that the driver supports, and the one that the installed Paddle is built for.
    driver_cuda: str | None
    paddle_cuda: str | None
    device: str
