"""The state of a fitted estimator, and its methods that return predictions."""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from . import _native
from ._features import Features, convert_features, needs_table
from ._labels import format_labels, parse_class_names, restore_labels, sort_labels
from ._parameters import Parameters
from ._results import Explanation, emit_warnings
from ._rows import Purpose, RowValues, create_rows

Result = TypeVar("Result")
FLOAT_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


class FittedModel(ClassifierMixin, Parameters):
    """Holds the native model, and maps its classes to `classes_`."""

    classes_: np.ndarray
    n_features_in_: int
    feature_names_in_: np.ndarray
    _held_out: Any
    _notices: list[str]

    def _set_model(self, model: _native.Model, label_values: np.ndarray | None) -> None:
        """Adopts `model`. Its classes are among `label_values`, or else parsed from their names."""
        names = json.loads(model.describe("classes"))
        if label_values is None:
            labels = parse_class_names(names)
        else:
            labels = restore_labels(
                names, label_values, model.find_classes(format_labels(label_values))
            )
        order = sort_labels(labels)
        self._model, self._labels, self.classes_ = model, labels, labels[order]
        self._class_order = None if (order == np.arange(len(order))).all() else order

    def _get_model(self) -> _native.Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call `fit`"
            ) from None

    def _describe(self, name: str) -> Any:
        return json.loads(self._get_model().describe(name))

    def _sort_columns(self, scores: NDArray[Any]) -> NDArray[Any]:
        return scores if self._class_order is None else scores[:, self._class_order]

    def _create_rows(self, x: Features, values: RowValues, purpose: Purpose) -> _native.Rows:
        """Returns rows for the fitted model."""
        self._get_model()
        x, options = convert_features(x), self._collect_data_options()
        if isinstance(x, np.ndarray) or sparse.issparse(x):
            self._check_column_count(x.shape[1])
        # The model has the column types, and leaves out the columns that it does not use.
        options |= {"categorical": [], "numeric": [], "text": [], "ignore": []}
        if isinstance(x, list) and self._describe("has_column_names"):
            options["expecting"] = [name for name, _ in self._describe("columns")]
        if isinstance(x, np.ndarray) and self.ignore:
            options["numeric"] = self._list_array_names()
        if purpose == "score" and values.y is None:
            values.y = self._describe("target")
        return create_rows(x, values, options, purpose, self._list_array_names())[0]

    def _list_array_names(self) -> list[str]:
        return [
            str(name) for name in getattr(self, "feature_names_in_", range(self.n_features_in_))
        ]

    def _check_column_count(self, column_count: int) -> None:
        if column_count != self.n_features_in_:
            raise ValueError(
                f"X has {column_count} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )

    def _apply(self, method: Callable[[Any], Result], x: Features) -> Result:
        """Calls a `method` of the native model on `x`."""
        # A float array is tried as it is, since checking it first costs more than one row.
        if (
            type(x) is np.ndarray
            and x.ndim == 2
            and x.dtype in FLOAT_TYPES
            and x.flags.aligned
            and len(x)
            and self.ignore is None
        ):
            try:
                return method(x)
            except ValueError:
                self._check_column_count(x.shape[1])
                if not needs_table(x):
                    raise
        return method(self._create_rows(x, RowValues(), "predict"))

    def predict(self, X: Features) -> np.ndarray:
        """Returns the class that the decision rule selects for each row, in the labels' type."""
        indices, notes = self._apply(self._get_model().predict, X)
        if notes:
            emit_warnings(notes)
        return self._labels[indices]

    def classify(self, X: Features) -> np.ndarray:
        """Equivalent to `predict`."""
        return self.predict(X)

    def predict_proba(self, X: Features) -> NDArray[np.float64]:
        """Returns the probability of each of `classes_` in each row. Each row sums to 1."""
        probabilities, notes = self._apply(self._get_model().predict_proba, X)
        if notes:
            emit_warnings(notes)
        return self._sort_columns(probabilities)

    def predict_logit(self, X: Features) -> NDArray[np.float32]:
        """Returns the logits whose softmax is `predict_proba`."""
        return self._sort_columns(self._apply(self._get_model().predict_logit, X))

    def predict_sets(self, X: Features, coverage: float = 0.9) -> NDArray[np.bool_]:
        """Returns whether each of `classes_` is in each row's conformal set.

        The set holds the true class at the rate `coverage` within every class. A class with too
        few held-out rows for that is in every set, with a warning.
        """
        model = self._get_model()
        sets, small_classes = self._apply(lambda rows: model.predict_sets(rows, coverage), X)
        if small_classes:
            labels = self._labels[small_classes].tolist()
            emit_warnings(
                [f"{labels} had too few held-out rows for this `coverage`, and are in every set"]
            )
        return self._sort_columns(sets)

    def explain(self, X: Features, count: int = 3, baseline: Features = None) -> list[Explanation]:
        """Returns the `count` most influential columns of each row, as Shapley values.

        They are relative to the one row of `baseline`. By default every number of that row is at
        its training centre, and every category is unknown.
        """
        if count < 0:
            raise ValueError(f"`count` must be at least 0, got {count}")
        rows = self._create_rows(X, RowValues(), "predict")
        baseline_row = (
            None if baseline is None else self._create_rows(baseline, RowValues(), "predict")
        )
        return [
            Explanation(
                self._labels[row["class"]],
                {entry["column"]: entry["value"] for entry in row["contributions"]},
                row["remainder"],
                row["logit"],
                row["baseline_logit"],
            )
            for row in json.loads(self._model.explain(rows, count, baseline_row))
        ]

    def layer_outputs(self, X: Features) -> dict[str, NDArray[np.float32]]:
        """Returns the activations of each layer, by name; for an ensemble, its first member's."""
        *hidden_layers, (name, probabilities) = self._apply(
            self._get_model().compute_layer_outputs, X
        )
        return {**dict(hidden_layers), name: self._sort_columns(probabilities)}

    @property
    def params(self) -> dict[str, NDArray[np.float32]]:
        """Copies of the network's parameters, by name. Weights have the shape inputs × units."""
        return {
            name: values.reshape(shape) for name, shape, values in self._get_model().get_params()
        }

    def set_param(self, name: str, values: Any) -> None:
        """Replaces the network parameter `name`. Unlike `set_params`, it changes the model."""
        self._model = self._get_model().with_param(name, np.ravel(values).tolist())
        self._held_out = None

    @property
    def num_params(self) -> int:
        """The number of scalar parameters in all members."""
        return int(self._describe("num_params"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file, which `klassa.load`, the Rust library and the command all read."""
        self._get_model().save(path)

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX graph with the encoding of the raw columns and the decision rule."""
        conversions = self._get_model().export_onnx(path)
        emit_warnings(f"ONNX input {name!r}: {description}" for name, description in conversions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # The process that unpickles a model may have no GPU, so only the thread limit is restored.
        if "_model" in state and self.threads is not None:
            self._model = self._model.with_hardware(None, self.threads)
