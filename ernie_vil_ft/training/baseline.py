"""Compares the tuned model with the base model on the same held-out images, for the verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import counted
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.examples import examples_of
from ernie_vil_ft.evaluation.scoring import Evaluation
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.evaluation.verdict import split_title
from ernie_vil_ft.formats.progress_file import BaselineState
from ernie_vil_ft.formats.results.scores import Method, Verdict
from ernie_vil_ft.formats.results.training import TestScores
from ernie_vil_ft.formats.trust_file import SeenImages
from ernie_vil_ft.training.scorer import SplitScorer


@dataclass(frozen=True)
class Conclusion:
    """What the comparison gives the result and the report."""

    verdict: Verdict | None
    test: TestScores | None
    examples: Mapping[str, object]


NO_CONCLUSION = Conclusion(verdict=None, test=None, examples={})


@dataclass
class BaselineComparison:
    """Before and after. `scorer` has the test split where there is one, and else the validation split."""

    scorer: SplitScorer
    is_test: bool
    method: Method
    state: BaselineState

    def evaluate_base(self, on_validation: Evaluation | None) -> None:
        """Keep the base model's scores. `on_validation` saves evaluating that split twice."""
        evaluation = on_validation
        if self.is_test or evaluation is None:
            evaluation = self.scorer.evaluate(use_cache=True)
        self.state.leaves_out_seen = True
        self.state.leaves_out_copies = True
        per_sample = evaluation.per_sample_scores
        self.state.base_per_sample_scores = {metric: scores.tolist() for metric, scores in per_sample.items()}
        if self.is_test:
            self.state.test_before = evaluation.scores

    def conclude(self, metric: str | None, keeps_best: bool) -> Conclusion:
        """Evaluate the final weights, which are in the model by now, and compare."""
        evaluation = self.scorer.evaluate(use_cache=True)
        chose_checkpoint = keeps_best and not self.is_test
        test = None
        if self.state.test_before:
            test = TestScores(before=self.state.test_before, after=evaluation.scores)
        verdict = None
        if not self.scorer.is_seen.all():
            verdict = evaluation.verdict_against(
                self.state.base_per_sample_scores, metric, chose_checkpoint, self.method
            )
        return Conclusion(verdict, test, examples=examples_of(evaluation, self.scorer.classes))


def conclusion_of(before: Evaluation, after: Evaluation) -> Conclusion:
    """The conclusion of a cross-validation."""
    verdict = after.verdict_against(before.per_sample_scores, method="cross-validation")
    return Conclusion(verdict, test=None, examples=examples_of(after, after.split.classes))


def method_of(split: Split) -> Method:
    """How a split, as its dataset has it, was kept from training."""
    if not split.was_held_out:
        return "given-split"
    return "held-out-groups" if split.samples[0].group else "random-split"


def check_unseen_by_base(held_out: Split, seen_before: SeenImages, diagnostics: Diagnostics) -> None:
    """Warn of held-out images that the base model was trained on. The plan warns of those that this run trains on."""
    by_base = trained_on(seen_before, held_out)
    if not by_base.any():
        return
    if by_base.all():
        diagnostics.warning(
            "base-saw-all-held-out",
            "The base model was trained on the images of the {split} split, so their scores show memory, and prove "
            "nothing. Evaluate the result on new photos, with ernie-ft eval --data FOLDER.",
            split=split_title(held_out.name),
        )
    else:
        diagnostics.warning(
            "base-saw-held-out",
            "The base model was trained on {seen:,} of the {images} of the {split} split, so they count in no score.",
            seen=int(by_base.sum()),
            images=counted(len(held_out), "image"),
            split=split_title(held_out.name),
        )
