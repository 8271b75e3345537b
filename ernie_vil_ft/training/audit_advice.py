"""Points to `audit` where a quick look at a sample of the training labels shows that it would pay."""

from __future__ import annotations

import numpy as np

from ernie_vil_ft.auditing.suspects import Labels, find_wrong_labels
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL

_SAMPLE_SIZE = 1000
# Sound labels raise a few doubts too.
_MIN_SUSPECT_SHARE = 0.015
_MIN_SUSPECTS = 3
_MIN_SAMPLES_A_CLASS = 8


def audit_advice(plan: Plan, sample: Split, base_vectors: Vectors) -> Message | None:
    """The warning for a sample of the training split, if an audit would pay."""
    record = plan.model.folder.record if plan.model.folder else None
    # A random image tower knows nothing, and a tuned one has learned the wrong labels.
    if plan.from_tiny or (record and record.settings.tunes("image")) or not sample.has_labels:
        return None
    model = []
    if plan.model.name != DEFAULT_MODEL:
        model = ["--model", plan.model.name]
    datasets = plan.train.parts or [plan.train]
    commands = [shell_command("ernie-ft", "audit", "--data", dataset.origin, *model) for dataset in datasets]
    return audit_hint(base_vectors, [drawn.label for drawn in sample.samples], "\n".join(commands))


def audit_hint(vectors: Vectors, labels: Labels, command: str) -> Message | None:
    """Advise `command`, the audit, if enough labels look wrong. `vectors` come from before any training on them."""
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:_SAMPLE_SIZE])
    sampled = [labels[row] for row in rows]
    if len(sampled) < _MIN_SAMPLES_A_CLASS * len(set(sampled)):
        return None
    suspects = len(find_wrong_labels(vectors[rows], sampled))
    if suspects < max(_MIN_SUSPECTS, _MIN_SUSPECT_SHARE * len(sampled)):
        return None
    return message(
        "audit-would-pay",
        "About {share:.0%} of the labels look wrong, and a model learns wrong labels too. To review them: {command}",
        share=suspects / len(sampled),
        command=command,
    )
