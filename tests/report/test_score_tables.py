from pathlib import Path
from types import SimpleNamespace

import pytest

from ernie_vil_ft.formats.examples_file import read_examples
from ernie_vil_ft.report.console.scores import compared
from ernie_vil_ft.report.reports import write_evaluation_report
from ernie_vil_ft.report.score_tables import metric_rows
from ernie_vil_ft.tasks import registry
from ernie_vil_ft.tasks.task import Expectation, Metric

SCORES = {"split": "test", "samples": 40, "mean_overlap": 0.75}


@pytest.fixture
def new_task(monkeypatch):
    monkeypatch.setitem(registry.METRICS, "mean_overlap", Metric("mean overlap", "How much two boxes share."))
    expectation = Expectation(0.75, "Boxes will overlap by three quarters.")
    task = SimpleNamespace(metric="mean_overlap", expectation=lambda scores: expectation)
    monkeypatch.setattr(registry, "TASKS", (task,))


def test_a_new_tasks_metric_is_in_the_terminals_table(new_task):
    table = compared({**SCORES, "mean_overlap": 0.5}, SCORES, "before", "after")
    assert table.splitlines()[1].split() == ["mean", "overlap", "0.500", "0.750", "+0.250"]


def test_a_new_tasks_metric_is_on_the_page(new_task):
    result = {**SCORES, "seen_in_training": 0, "warnings": []}
    write_evaluation_report(Path("eval.html"), result, "mean_overlap", read_examples(Path()), "model")
    page = Path("eval.html").read_text(encoding="utf-8")
    assert "Boxes will overlap by three quarters." in page
    assert "Mean overlap" in page and "How much two boxes share." in page


def test_only_an_error_is_better_when_low():
    rows = metric_rows({"top5": 0.9, "calibration_error": 0.1}, {})
    assert [row.lower_is_better for row in rows] == [False, True]
