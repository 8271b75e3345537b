"""Opens the training and validation data, and checks that they can teach and prove something."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.text import some
from ernie_vil_ft.core.train_settings import DEFAULT_DATA_ROOT, TrainSettings
from ernie_vil_ft.data.data_set import DataSet, find_data_set
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes


def open_data(settings: TrainSettings, findings: Findings) -> tuple[Split | None, Split | None]:
    """The training split is None only after a problem was recorded."""

    def find(path: str | None, flag: str) -> DataSet | None:
        with findings.collecting():
            return find_data_set(Path(path), flag) if path else None
        return None

    known_problems = len(findings.problems)
    root = find(settings.data_root or (None if settings.train_data else DEFAULT_DATA_ROOT), "--data_root")
    training = find(settings.train_data, "--train_data") if settings.train_data else root
    if settings.val_data:
        validation = find(settings.val_data, "--val_data")
    else:
        offering = (one for one in (training, root) if one and "valid" in one.split_names and not one.named_split)
        validation = next(offering, None)

    train = valid = None
    with findings.collecting():
        train = training.open("train").with_class_prompts() if training else None
    with findings.collecting():
        valid = validation.open("valid") if validation else None
    if train and valid:
        valid = with_known_classes(valid, train.classes)
        _warn_of_overlap(train, valid, findings)
    elif train and len(findings.problems) == known_problems:
        _check_without_validation(settings, findings)
    return train, valid


def _warn_of_overlap(train: Split, valid: Split, findings: Findings) -> None:
    trained_on = {sample.image_hash for sample in train.samples}
    shared = [sample.image_id for sample in valid.samples if sample.image_hash in trained_on]
    if len(shared) == len(valid):
        findings.warn("The validation data is the training data, so its scores show memory, not improvement.")
    elif shared:
        findings.warn(
            f"{len(shared):,} of {len(valid):,} validation images are also training images, "
            f"which flatters the scores: {some(shared)}."
        )


def _check_without_validation(settings: TrainSettings, findings: Findings) -> None:
    fix = "convert again with --valid-fraction 0.1, or pass --val_data"
    needing = {
        "--test_only": settings.test_only or not settings.do_train,
        "--do_eval": settings.do_eval,
        "--eval_steps": settings.eval_steps,
        "--evaluation_strategy": settings.evaluation_strategy not in (None, "no"),
        "--minimum_eval_times": settings.minimum_eval_times,
        "--metric_for_best_model": settings.metric_for_best_model,
    }
    for flag in (flag for flag, is_set in needing.items() if is_set):
        findings.refuse(f"{flag} needs a validation split, and the data has none.", f"{fix}.")
    findings.warn(f"There is no validation split, so nothing will show whether the model got better: {fix}.")
