"""Evaluates a model on a split, for every task that the split has answers for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.verdict import WEAK_ACCURACY, compare, verdict_text
from ernie_vil_ft.formats.results.scores import Method, Scores, Verdict
from ernie_vil_ft.tasks.classifier import Classifier
from ernie_vil_ft.tasks.registry import tasks_of
from ernie_vil_ft.tasks.task import Outcome, Task, TextEncoder


@dataclass(frozen=True)
class Evaluation:
    """One model on one split. Rows of `images` past the split's samples are only wrong answers, for retrieval."""

    split: Split
    images: Vectors
    heads: Mapping[Task, Classifier]
    outcomes: Mapping[Task, Outcome]
    samples: int

    @classmethod
    def of(cls, split: Split, images: Vectors, heads: Mapping[Task, Classifier]) -> Evaluation:
        """Evaluate the head of each task."""
        outcomes = {}
        for task, head in heads.items():
            targets = [*task.targets(split, head), *[()] * (len(images) - len(split))]
            outcomes[task] = task.score(head, images, targets)
        return cls(split, images, heads, outcomes, samples=len(split))

    @property
    def task(self) -> Task:
        """The task that gives the verdict."""
        return next(iter(self.outcomes))

    @property
    def scores(self) -> Scores:
        """The scores of all tasks."""
        scores: dict[str, Any] = {"split": self.split.name, "samples": self.samples}
        for outcome in self.outcomes.values():
            scores.update(outcome.scores)
        return cast(Scores, scores)

    @property
    def per_sample_scores(self) -> dict[str, NDArray[Any]]:
        """Each scored sample's part in each task's metric."""
        return {task.metric: outcome.per_sample for task, outcome in self.outcomes.items()}

    def without(self, left_out: NDArray[np.bool_]) -> Evaluation | None:
        """The evaluation of the other samples, or None if they are too few. Those left out stay as wrong answers."""
        if not left_out.any():
            return self
        samples = []
        for sample, is_left_out in zip(self.split.samples, left_out):
            samples.append(sample.without_answers() if is_left_out else sample)
        rest = replace(self.split, samples=samples)
        heads = {}
        for task, head in self.heads.items():
            narrowed = task.narrowed(head, rest)
            if narrowed:
                heads[task] = narrowed
        if not heads:
            return None
        return replace(Evaluation.of(rest, self.images, heads), samples=int((~left_out).sum()))

    def verdict_against(
        self,
        baseline: Mapping[str, ArrayLike],
        metric: str | None = None,
        chose_checkpoint: bool = False,
        method: Method | None = None,
    ) -> Verdict:
        """Compare with another model's `per_sample_scores`. A `metric` that has none gives way to the task's own."""
        task = next((task for task in self.outcomes if task.metric == metric), self.task)
        outcome = self.outcomes[task]
        groups = self.split.groups[outcome.rows]
        found: dict[str, float] = {}
        for scored in self.outcomes:
            found.update(scored.found_shares(self.scores))
        weakest_first = sorted(found, key=found.__getitem__)
        verdict = cast(
            Verdict,
            {
                "split": self.split.name,
                "metric": task.metric,
                **compare(baseline[task.metric], outcome.per_sample, groups),
                "groups": len(np.unique(groups)),
                "chose_checkpoint": chose_checkpoint,
                "weak_classes": [label for label in weakest_first if found[label] < WEAK_ACCURACY],
                "never_found": [label for label in weakest_first if not found[label]],
                "text": "",
            },
        )
        if method:
            verdict["method"] = method
        verdict["text"] = verdict_text(verdict)
        return verdict


def score_split(
    encoder: TextEncoder, split: Split, images: Vectors, classes: Sequence[ClassPrompts], also: Sequence[Task] = ()
) -> Evaluation:
    """Evaluate on `images`, the vectors of the split's samples, for the split's own tasks and those in `also`."""
    heads = {task: task.head(encoder, split, classes) for task in dict.fromkeys([*tasks_of(split), *also])}
    return Evaluation.of(split, images, heads)
