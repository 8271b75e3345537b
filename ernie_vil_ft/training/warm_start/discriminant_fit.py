"""Sets the text pooler so that the class prompts get a discriminant's vectors, and other labels keep their own."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE, Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.tasks.discriminant import LabelledVectors, Matrix, fit_class_vectors, shrunk_covariance

_OTHER_LABELS = 512
# The pooler ends in a tanh.
_MAX_OUTPUT = 0.95


def fit_discriminant(
    encoder: PaddleEncoder, split: Split, rows: NDArray[np.int64], vectors: Vectors, seed: int
) -> None:
    """Fit the pooler and the logit scale. Each vector is of the sample, or of a crop of it, that `rows` names."""
    index_of = {known.label: index for index, known in enumerate(split.classes)}
    labels = np.array([index_of[str(sample.label)] for sample in split.samples])
    _, pictures = np.unique([sample.image_hash for sample in split.samples], return_inverse=True)
    images = LabelledVectors(vectors, labels[rows], pictures[rows])
    fitted = fit_class_vectors(images, encoder.embed_classes(split.classes), encoder.logit_scale)
    if fitted is None:
        return

    prompts: list[str] = []
    for known in split.classes:
        prompts += known.prompts
    targets = np.repeat(fitted.vectors, [len(known.prompts) for known in split.classes], axis=0)
    inputs = _pooler_inputs(encoder, prompts)
    affine = encoder.network.pooler().astype(np.float64)
    length = np.linalg.norm(np.tanh(inputs @ affine), axis=1).mean()
    length = min(length, _MAX_OUTPUT / np.abs(targets).max())
    affine = _with_new_mean(affine, inputs.mean(axis=0), _before_tanh(length * fitted.mean_text))
    spared = _pooler_inputs(encoder, _other_prompts(encoder, split, seed))
    affine += _least_change(inputs, _before_tanh(length * targets) - inputs @ affine, spared)
    encoder.network.set_pooler(affine)
    encoder.set_logit_scale(min(fitted.scale, MAX_LOGIT_SCALE))


def _other_prompts(encoder: PaddleEncoder, split: Split, seed: int) -> list[str]:
    """Prompts for made-up labels, of one to three random tokens. They stand for the labels that users give later."""
    special = set(encoder.tokenizer.all_special_tokens)
    vocabulary = sorted(token for token in encoder.tokenizer.get_vocab() if token.isalnum() and token not in special)
    random = np.random.default_rng(seed)
    prompts = []
    for number in range(_OTHER_LABELS):
        name = " ".join(vocabulary[index] for index in random.integers(len(vocabulary), size=1 + number % 3))
        choices = ClassPrompts.from_templates(name, name, split.templates).prompts or (name,)
        prompts.append(choices[number % len(choices)])
    return prompts


def _with_new_mean(affine: Matrix, mean_input: Matrix, new_mean: Matrix) -> Matrix:
    """Swap the mean output for another in every text, as far as the text has it. What tells texts apart stays."""
    old_mean = mean_input @ affine
    share_of_mean = affine @ old_mean / max(float(old_mean @ old_mean), 1e-12)
    return affine + np.outer(share_of_mean, new_mean - old_mean)


def _least_change(inputs: Matrix, output_change: Matrix, spared: Matrix) -> Matrix:
    """Of all changes to the weights that move the inputs' outputs as asked, the one that moves `spared` least."""
    mean = spared.mean(axis=0)
    moments = shrunk_covariance(spared - mean) + np.outer(mean, mean)
    cheapest = np.linalg.solve(moments, inputs.T)
    # Least squares, since two names may become the same tokens.
    return cheapest @ np.linalg.lstsq(inputs @ cheapest, output_change, rcond=1e-8)[0]


def _before_tanh(outputs: Matrix) -> Matrix:
    return np.arctanh(np.clip(outputs, -_MAX_OUTPUT, _MAX_OUTPUT))


def _pooler_inputs(encoder: PaddleEncoder, texts: list[str]) -> Matrix:
    """The texts' states, with a last column of ones for the bias."""
    return np.hstack([encoder.text_states(texts), np.ones((len(texts), 1))])
