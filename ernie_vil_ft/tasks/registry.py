"""All the tasks, and which of them some data or some scores are of."""

from __future__ import annotations

from collections.abc import Mapping

from ernie_vil_ft.tasks.captions import CAPTIONS
from ernie_vil_ft.tasks.classes import CLASSES
from ernie_vil_ft.tasks.tags import TAGS
from ernie_vil_ft.tasks.task import Annotations, Task

# Data may have answers for several. The first of those then gives the verdict.
TASKS: tuple[Task, ...] = (CLASSES, TAGS, CAPTIONS)
_METRICS = [entry for task in TASKS for entry in task.metrics.items()]
# Every overall metric, in the order to show them. One that tasks share comes after their own.
METRICS = dict(entry for number, entry in enumerate(_METRICS) if entry[0] not in dict(_METRICS[number + 1 :]))


def tasks_of(data: Annotations) -> list[Task]:
    """The tasks that the data has answers for. A catalog is there to be searched, so its captions come first."""
    order = dict.fromkeys([CAPTIONS, *TASKS]) if data.is_catalog else TASKS
    return [task for task in order if task.applies_to(data)]


def task_of_metric(metric: str) -> Task:
    """The task whose verdicts are on this metric."""
    return next(task for task in TASKS if task.metric == metric)


def primary_task(scores: Mapping[str, object]) -> Task:
    """The task that gives the verdict on these scores."""
    return next(task for task in TASKS if task.metric in scores)
