"""Points to `audit` where the training labels look wrong."""

from __future__ import annotations

from ernie_vil_ft.auditing.hint import audit_hint
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL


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
