"""Writes a head into the text pooler, so that stock PaddleNLP gives its scores and other labels keep their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.formats.head_file import Head
from ernie_vil_ft.tasks.discriminant import Matrix, class_vectors, covariance_of, statistics_of

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

_OTHER_LABELS = 512
_IMAGES_TO_COMPARE_ON = 5000
# Rounding may turn a near tie.
_FULL_AGREEMENT = 0.995
# The pooler ends in a tanh.
_MAX_OUTPUT = 0.95


def sparing_other_labels(head: Head, encoder: PaddleEncoder, templates: Sequence[str]) -> Head:
    """The head with what `put_head_into` must know of other labels. That takes seconds, so it is stored with it."""
    if head.mixture.spared.size:
        return head
    inputs = _pooler_inputs(encoder, _other_prompts(encoder, templates))
    mean = inputs.mean(axis=0)
    moments = covariance_of(statistics_of(inputs, np.zeros(len(inputs), int), 1)) + np.outer(mean, mean)
    return replace(head, mixture=replace(head.mixture, spared=moments))


def put_head_into(encoder: PaddleEncoder, classes: Sequence[ClassPrompts], head: Head, images: Vectors) -> float:
    """Make the model answer with the head's mixture. Returns the share of `images` on which the stock model agrees.

    The pooler can give only as many prompts a vector of their own as it is wide.
    """
    fitted = class_vectors(head.statistics, head.mixture)
    texts_of_class = [known.prompts for known in classes]
    if sum(map(len, texts_of_class)) + len(classes) <= encoder.embed_dim // 2:
        # There is room for a search by the bare name to find what the prompts find.
        texts_of_class = [(*known.prompts, known.name) for known in classes]
    targets = np.repeat(l2_normalize(fitted.vectors), list(map(len, texts_of_class)), axis=0)
    inputs = _pooler_inputs(encoder, list(chain.from_iterable(texts_of_class)))
    is_prompt = [
        number < len(known.prompts) for known, texts in zip(classes, texts_of_class) for number in range(len(texts))
    ]
    affine = head.mixture.pooler.astype(np.float64)

    length = np.linalg.norm(np.tanh(inputs @ affine), axis=1).mean()
    length = min(length, _MAX_OUTPUT / np.abs(targets).max())
    affine = _with_new_mean(affine, inputs[is_prompt].mean(axis=0), _before_tanh(length * fitted.mean_text))
    affine += _least_change(inputs, _before_tanh(length * targets) - inputs @ affine, head.mixture.spared)
    encoder.network.set_pooler(affine)
    return put_head_beside(encoder, classes, head, images)


def put_head_beside(encoder: PaddleEncoder, classes: Sequence[ClassPrompts], head: Head, images: Vectors) -> float:
    """As `put_head_into`, but every text keeps its vector."""
    fitted = class_vectors(head.statistics, head.mixture)
    encoder.set_logit_scale(fitted.scale)
    encoder.class_vectors = dict(zip(classes, fitted.vectors))

    images = images[evenly_spaced(range(len(images)), _IMAGES_TO_COMPARE_ON)]
    stock_answers = (images @ encoder.embed_prompts(classes).T).argmax(axis=1)
    return float(np.mean(stock_answers == (images @ fitted.vectors.T).argmax(axis=1)))


def disagreement_warning(agreement: float) -> Message | None:
    """The warning for a head that the pooler does not hold."""
    if agreement >= _FULL_AGREEMENT:
        return None
    return message(
        "stock-model-disagrees",
        "The text pooler does not hold all these classes, so stock PaddleNLP gives ernie-ft's answer for only "
        "{agreement:.0%} of the photos. ernie-ft and its exports answer from head.npz.",
        agreement=agreement,
    )


def _other_prompts(encoder: PaddleEncoder, templates: Sequence[str]) -> list[str]:
    """Prompts for made-up labels, of one to three random tokens. They stand for the labels that users give later."""
    special = set(encoder.tokenizer.all_special_tokens)
    vocabulary = sorted(token for token in encoder.tokenizer.get_vocab() if token.isalnum() and token not in special)
    random = np.random.default_rng(0)
    prompts = []
    for number in range(_OTHER_LABELS):
        name = " ".join(vocabulary[index] for index in random.integers(len(vocabulary), size=1 + number % 3))
        choices = ClassPrompts.from_templates(name, name, templates).prompts or (name,)
        prompts.append(choices[number % len(choices)])
    return prompts


def _with_new_mean(affine: Matrix, mean_input: Matrix, new_mean: Matrix) -> Matrix:
    """Swap the mean output for another in every text, as far as the text has it. What tells texts apart stays."""
    old_mean = mean_input @ affine
    share_of_mean = affine @ old_mean / max(float(old_mean @ old_mean), 1e-12)
    return affine + np.outer(share_of_mean, new_mean - old_mean)


def _least_change(inputs: Matrix, output_change: Matrix, spared: Matrix) -> Matrix:
    """Of all changes that move the inputs' outputs as asked, the least for inputs with the moments `spared`."""
    cheapest = np.linalg.solve(spared, inputs.T)
    # Least squares, since two names may become the same tokens.
    return cheapest @ np.linalg.lstsq(inputs @ cheapest, output_change, rcond=1e-8)[0]


def _before_tanh(outputs: Matrix) -> Matrix:
    return np.arctanh(np.clip(outputs, -_MAX_OUTPUT, _MAX_OUTPUT))


def _pooler_inputs(encoder: PaddleEncoder, texts: list[str]) -> Matrix:
    """The texts' states, with a last column of ones for the bias."""
    return np.hstack([encoder.text_states(texts), np.ones((len(texts), 1))])
