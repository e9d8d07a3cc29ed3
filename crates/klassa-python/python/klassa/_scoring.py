"""The methods of a fitted estimator that take labels, or use its held-out rows."""

import json
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._features import Features
from ._fitted import FittedModel
from ._parameters import CostMatrix, Decision, format_decision
from ._report import Report
from ._results import emit_warnings
from ._rows import RowValues


class ScoringModel(FittedModel):
    """In each method, `y` and `sample_weight` are values, or the names of columns of `X`.

    `y` defaults to the column that the model was trained to predict.
    """

    def _create_scored_rows(self, x: Features, y: Any, sample_weight: Any) -> _native.Rows:
        return self._create_rows(x, RowValues(y, sample_weight), "score")

    def _create_report(
        self,
        tally: _native.Tally,
        title: str,
        rows: _native.Rows | None = None,
        row_indices: NDArray[np.uintp] | None = None,
    ) -> Report:
        report, model, notices = tally.report(row_indices), self._model, self._notices
        return Report(report, lambda: report.to_html(title, model, notices, rows))

    def _get_held_out(self) -> Any:
        self._get_model()
        if self._held_out is None:
            raise AttributeError("this model has no held-out rows; pass `X` and `y` to score it")
        return self._held_out

    def score(self, X: Features, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the fraction of the rows, or of their weight, that is classified correctly."""
        return self._get_model().score(self._create_scored_rows(X, y, sample_weight))

    def report(self, X: Features = None, y: Any = None, sample_weight: Any = None) -> Report:
        """Returns every score on `X` or, without it, on the rows that the fit held out."""
        if X is None:
            row_indices, probabilities, labels, weights, _, factor = self._get_held_out()
            logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
            tally = self._model.tally_logits(logits, labels, weights, factor)
            return self._create_report(tally, "Scores on held-out rows", row_indices=row_indices)
        rows = self._create_scored_rows(X, y, sample_weight)
        return self._create_report(self._model.tally_rows(rows), "Scores", rows)

    def accuracy_by_class(
        self, X: Features = None, y: Any = None, sample_weight: Any = None
    ) -> dict[Any, float | None]:
        """Returns the recall of each of `classes_`, or `None` for a class without rows."""
        accuracies = self.report(X, y, sample_weight).class_accuracy
        by_label = dict(zip(self._labels.tolist(), accuracies, strict=False))
        return {label: by_label[label] for label in self.classes_.tolist()}

    @property
    def oof_proba_(self) -> NDArray[np.float64]:
        """Each training row's out-of-fold probabilities, or NaN if no member held it out.

        `fit(..., score_all_rows=True)` holds out every row. Validation data replaces the rows.
        """
        row_indices, probabilities, _, _, row_count, _ = self._get_held_out()
        if row_indices is None:
            raise AttributeError(
                "a fit on shuffled partitions has no out-of-fold probabilities by row"
            )
        all_rows = np.full((row_count, len(self.classes_)), np.nan)
        all_rows[row_indices] = probabilities / probabilities.sum(1, np.float64, keepdims=True)
        return self._sort_columns(all_rows)

    def importance(
        self, X: Features, y: Any = None, sample_weight: Any = None
    ) -> list[dict[str, Any]]:
        """Returns each `column` with its `log_loss_rise` and `accuracy_drop` when shuffled."""
        rows = self._create_scored_rows(X, y, sample_weight)
        return list(json.loads(self._model.compute_importance(rows)))

    def score_segments(
        self, X: Features, y: Any = None, sample_weight: Any = None, *, by: str
    ) -> dict[str, Any]:
        """Returns each class's accuracy, with its interval, in each segment of the column `by`."""
        rows = self._create_scored_rows(X, y, sample_weight)
        return dict(json.loads(self._model.evaluate_segments(rows, by)))

    def compare(
        self, other: FittedModel, X: Features, y: Any = None, sample_weight: Any = None
    ) -> dict[str, Any]:
        """Returns how each score of `other` differs from this model's, with a paired interval."""
        rows = self._create_scored_rows(X, y, sample_weight)
        return dict(json.loads(self._model.compare(other._get_model(), rows)))

    def tune_decision(
        self,
        decision: Decision | None = None,
        X: Features = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cost_matrix: CostMatrix = None,
    ) -> Self:
        """Changes the decision rule with no retraining, and leaves the parameters as they are.

        The rule is fitted on `X` or, without it, on the model's out-of-fold predictions.
        """
        rows = None if X is None else self._create_scored_rows(X, y, sample_weight)
        goal = format_decision(decision, cost_matrix)
        self._model, are_training_rows = self._get_model().with_decision(goal, rows)
        if are_training_rows:
            emit_warnings(
                ["most of `X` are training rows, so the out-of-fold predictions were used"]
            )
        return self

    @property
    def decision_rule_(self) -> str:
        """How the predicted class is selected."""
        return str(self._describe("decision_rule"))
