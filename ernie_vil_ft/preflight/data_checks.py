"""Opens the splits of a run, and checks that they can teach and prove something."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.names import SplitName
from ernie_vil_ft.data.concat import joined, require_one_task
from ernie_vil_ft.data.dataset import Dataset, find_dataset
from ernie_vil_ft.data.sampler import BatchSampler, positive_mask
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.settings.defaults import DEFAULT_DATA_ROOT
from ernie_vil_ft.settings.train import TrainSettings
from ernie_vil_ft.tasks.registry import tasks_of


@dataclass(frozen=True)
class Splits:
    """The data of a run. `train` is None only after a problem was recorded."""

    train: Split | None
    valid: Split | None
    test: Split | None
    # Whether they were opened with no problem, so that a missing one is really missing.
    is_sound: bool = False

    def for_cross_validation(self) -> Splits:
        """A validation split that nobody asked for joins the training split: each photo both tests and trains."""
        train = self.train
        valid = self.valid
        if not train or not valid or not valid.may_be_trained_on or not {*valid.classes} <= {*train.classes}:
            return self
        whole = replace(
            train,
            samples=train.samples + valid.samples,
            checksums=train.checksums + valid.checksums,
            unverified=train.unverified + valid.unverified,
        )
        return replace(self, train=whole, valid=None)


def data_root_of(settings: TrainSettings) -> str | None:
    """The data root in use. There is a default only where --train_data names no dataset."""
    if settings.data_root or settings.train_data:
        return settings.data_root
    return DEFAULT_DATA_ROOT


def open_data(settings: TrainSettings, diagnostics: Diagnostics) -> Splits:
    """Open the splits that the settings name, and record what is wrong with them."""
    known_problems = len(diagnostics.problems)
    root = _find_datasets(filter(None, [data_root_of(settings)]), "data_root", diagnostics)
    for_training = root
    if settings.train_data:
        for_training = _find_datasets(settings.train_data, "train_data", diagnostics)
    for_validation = _offering(for_training, "valid") or _offering(root, "valid")
    if settings.val_data:
        for_validation = _find_datasets(settings.val_data, "val_data", diagnostics)
    for_test = _offering(for_training, "test") or _offering(root, "test")

    train = _open_split(for_training, "train", Split.with_class_prompts, diagnostics)

    def with_training_classes(split: Split) -> Split:
        if train is None:
            return split
        return with_known_classes(split, train.classes)

    valid = _open_split(for_validation, "valid", with_training_classes, diagnostics)
    if valid and (settings.val_data or not _offering(for_training, "valid")):
        valid = replace(valid, may_be_trained_on=False)
    about_test = Diagnostics()
    test = _open_split(for_test, "test", with_training_classes, about_test)
    for problem in about_test.problems:
        diagnostics.warning(
            "test-split-unusable",
            "The verdict goes without a test split that cannot be used. {reason}",
            reason=problem.what,
        )
    if train is None:
        return Splits(train=None, valid=valid, test=test)

    if valid:
        _warn_of_overlap(train, valid, message("validation-split", "validation"), diagnostics)
    if test:
        _warn_of_overlap(train, test, message("test-split", "test"), diagnostics)
    with diagnostics.collecting():
        require_one_task([split for split in (train, valid, test) if split])
    is_sound = len(diagnostics.problems) == known_problems
    if settings.balance_classes and train.has_tags:
        diagnostics.error(
            "tags-cannot-be-balanced",
            "--balance_classes needs one class for each picture, and {dataset} has tags.",
            fix="leave it out.",
            settings=["balance_classes"],
            dataset=train.origin,
        )
    elif settings.balance_classes and not train.has_labels:
        diagnostics.error(
            "no-classes-to-balance",
            "--balance_classes needs classes, and {dataset} has only captions.",
            fix="leave it out.",
            settings=["balance_classes"],
            dataset=train.origin,
        )
    return Splits(train=train, valid=valid, test=test, is_sound=is_sound)


def _find_datasets(paths: Iterable[str], name: str, diagnostics: Diagnostics) -> list[Dataset]:
    """The datasets at the paths that the setting `name` holds."""
    found: list[Dataset] = []
    for path in paths:
        with diagnostics.collecting(setting=name):
            dataset = find_dataset(Path(path), f"--{name}")
            if _identity(dataset) in map(_identity, found):
                raise input_error(
                    "dataset-named-twice",
                    "--{name} names {path} twice.",
                    fix="name it once; --data_weights can draw it more often.",
                    name=name,
                    path=path,
                )
            found.append(dataset)
    return found


def _identity(dataset: Dataset) -> tuple[Path, str]:
    return dataset.folder.path.resolve(), dataset.named_split or "train"


def _offering(datasets: list[Dataset], split: SplitName) -> list[Dataset]:
    """The datasets that have this split, and were not named by one of their files."""
    return [dataset for dataset in datasets if split in dataset.split_names and not dataset.named_split]


def _open_split(
    datasets: list[Dataset], name: SplitName, prepare: Callable[[Split], Split], diagnostics: Diagnostics
) -> Split | None:
    """One split of each dataset, joined."""
    parts = []
    for dataset in datasets:
        with diagnostics.collecting():
            parts.append(prepare(dataset.open(name)))
    if parts:
        with diagnostics.collecting():
            return joined(parts)
    return None


def _warn_of_overlap(train: Split, held_out: Split, name: Message, diagnostics: Diagnostics) -> None:
    trained_on = {sample.image_hash for sample in train.samples}
    shared = [sample.image_id for sample in held_out.samples if sample.image_hash in trained_on]
    if len(shared) == len(held_out):
        diagnostics.warning(
            "held-out-is-training-data",
            "The {split} data is the training data, so its scores show memory, not improvement.",
            split=name,
        )
    elif shared:
        diagnostics.warning(
            "held-out-overlaps-training-data",
            "{shared:,} of {total:,} {split} images are also training images, so they count in no score: {images}.",
            shared=len(shared),
            total=len(held_out),
            split=name,
            images=some(shared),
        )


def check_without_validation(settings: TrainSettings, has_test: bool, diagnostics: Diagnostics) -> None:
    """Record what a run with no validation split cannot do. One with no steps cross-validates."""
    fix = message("add-validation-split", "convert again with --valid-fraction 0.1, or pass --val_data.")
    needs_validation = {
        "test_only": settings.test_only or not settings.do_train,
        "do_eval": settings.do_eval,
        "eval_steps": settings.eval_steps,
        "evaluation_strategy": settings.evaluation_strategy not in (None, "no"),
        "minimum_eval_times": settings.minimum_eval_times,
        "early_stopping_patience": settings.early_stopping_patience,
        "metric_for_best_model": settings.metric_for_best_model,
    }
    for name, is_asked in needs_validation.items():
        if is_asked:
            diagnostics.error(
                "needs-validation-split",
                "--{name} needs a validation split, and the data has none.",
                fix=fix,
                settings=[name],
                name=name,
            )
    if settings.max_steps == 0:
        return
    if has_test:
        diagnostics.warning(
            "no-validation-split",
            "There is no validation split, so the last epoch is kept, good or bad: {fix}",
            fix=fix,
        )
    else:
        diagnostics.warning(
            "no-held-out-split",
            "There is no validation split, so nothing will show whether the model got better: {fix}",
            fix=fix,
        )


def resolve_metric(settings: TrainSettings, valid: Split | None, diagnostics: Diagnostics) -> str | None:
    """The metric that picks the best epoch, or None with no validation split."""
    if valid is None:
        return None
    offered = [name for task in tasks_of(valid) for name in task.selection_metrics]
    offered.append("loss")

    metric = (settings.metric_for_best_model or offered[0]).removeprefix("eval_")
    lower_is_better = metric == "loss"
    if metric not in offered:
        diagnostics.error(
            "metric-not-offered",
            '--metric_for_best_model "{metric}" is not computed on this data.',
            fix="use one of {offered}.",
            settings=["metric_for_best_model"],
            metric=metric,
            offered=some(offered),
        )
    elif settings.greater_is_better == lower_is_better:
        diagnostics.error(
            "keeps-worst-epoch",
            "--greater_is_better {value} would keep the worst {metric}.",
            fix="leave it out.",
            settings=["greater_is_better"],
            value=str(settings.greater_is_better).lower(),
            metric=metric,
        )
    return metric


def check_negatives(train: Split, sampler: BatchSampler, steps: int, diagnostics: Diagnostics) -> None:
    """Check that some batch of the run has an image and a caption that do not match."""
    first_label = train.samples[0].label
    has_one_class = bool(first_label) and all(sample.label == first_label for sample in train.samples)
    if (has_one_class and not train.is_catalog) or len(set(train.true_captions)) == 1:
        diagnostics.error(
            "no-negatives-in-data",
            'All {images} in {dataset} match "{caption}": there is no negative to learn from.',
            fix="add a second class, or different images with different captions.",
            images=counted(len(train), "training image"),
            dataset=train.origin,
            caption=train.captions[0],
        )
        return
    if sampler.batch_size == 1 or steps == 0:
        return  # Each of these is a problem of its own.
    if not _meets_a_negative(train, sampler, steps):
        diagnostics.error(
            "no-negatives-in-batches",
            "No batch of {size} in these {steps} would hold a negative.",
            fix="raise --global_batch_size, or train for longer.",
            size=sampler.batch_size,
            steps=counted(steps, "step"),
        )


def _meets_a_negative(train: Split, sampler: BatchSampler, steps: int) -> bool:
    for step in range(steps):
        epoch, index = divmod(step, sampler.steps_per_epoch)
        if index == 0:
            batches = sampler.epoch(epoch)
        _, matches = positive_mask(train, batches[index].tolist(), sampler.random(epoch, index))
        if not matches.all():
            return True
    return False
