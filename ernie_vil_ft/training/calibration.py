"""The last stage before saving: fits the temperature, and measures how far the final weights can be trusted."""

from __future__ import annotations

from collections.abc import Sequence

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.evaluation.calibration import calibrate
from ernie_vil_ft.formats.trust_file import SeenImages, Trust
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE
from ernie_vil_ft.training.dataloader import TrainingSet
from ernie_vil_ft.training.scorer import GroupEncoder, SplitScorer


def calibrate_run(
    dataset: TrainingSet, validation: SplitScorer | None, images: GroupEncoder, seen: SeenImages
) -> Trust:
    """Fit the model's logit scale on the validation split, and return what is stored beside the model.

    It leaves `validation` with the vectors of the final weights.
    """
    valid_vectors = validation.evaluate(use_cache=True).images if validation else None

    def embed(samples: Sequence[Sample]) -> Vectors:
        train_rows = _rows_in(dataset.split, samples)
        if train_rows:
            vectors = dataset.cheap_vectors(train_rows)
            return images.embed(samples) if vectors is None else vectors
        assert validation and valid_vectors is not None
        return valid_vectors[_rows_in(validation.split, samples)]

    classes = dataset.split.classes
    valid = validation.split if validation else None
    trust = calibrate(images.encoder, classes, seen, dataset.split, valid, embed)
    if classes and trust.answers is None:
        note = message(
            "temperature-not-fitted",
            "The temperature was not fitted, so the probabilities may be too high or too low. "
            "That needs {needed} or more validation images that the model was not trained on.",
            needed=MIN_IMAGES_TO_CALIBRATE,
        )
        images.observer.note(note.text)
    return trust


def _rows_in(split: Split, samples: Sequence[Sample]) -> list[int]:
    """The rows of those samples that are the split's own objects."""
    row_of = {id(sample): row for row, sample in enumerate(split.samples)}
    return [row_of[id(sample)] for sample in samples if id(sample) in row_of]
