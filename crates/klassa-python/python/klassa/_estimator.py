"""The scikit-learn estimator."""

import copy
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from . import _native
from ._features import Features, convert_features, list_column_names
from ._parameters import format_decision, format_parameters
from ._progress import EpochCallback, show_progress
from ._results import emit_warnings
from ._rows import RowValues, create_rows
from ._scoring import ScoringModel


@dataclass
class FitRequest:
    """The argument of the native `fit_model`."""

    settings: str = "{}"
    decision: str = "{}"
    rows: _native.Rows | None = None
    validation: _native.Rows | None = None
    start_from: _native.Model | None = None
    checkpoint: str | os.PathLike[str] | None = None
    scores_all_rows: bool = False
    cluster: object = None
    partitions: tuple[int, int, int, int | None] | None = None
    on_epoch: EpochCallback | None = None


class KlassaClassifier(ScoringModel):
    """A feed-forward neural classifier for tables, arrays and sparse matrices.

    With no parameters, it derives an ensemble and its training from the data. `X` may be a pandas,
    Polars or PyArrow table, a NumPy array, a SciPy sparse matrix or the path of a data file.
    Categories, strings, dates and missing values need no preparation.

    Parameters
    ----------
    hidden, layers : sequence of int or dict
        The hidden layers, or all layers, of a plain network instead of the default model.
    effort : {"fast", "default", "best"}
        The compute budget of the default model. `widths` and `members` set its size.
    search, trials : float, int
        Seconds, or a number of trials, to spend on other hyperparameters.
    decision : str
        What `predict` aims for: "likeliest", "balanced-accuracy", "f1", "f1:CLASS",
        "recall:CLASS=FLOOR" or "precision:CLASS=FLOOR".
    cost_matrix : path, DataFrame or dict
        The cost of each predicted class by true class, for the least expected cost.
    class_weight : "balanced" or dict
        Moves the decision of the default model, or weights the loss of a plain network.
    optimizer, schedule, init : str or dict
        A name, or a dictionary with `name` and its options.
    ignore, categorical, numeric, text : sequence of str or int
        Columns to leave out, or whose type is not to be inferred.
    seed, random_state : int
        The seed, under either name. The default is 0, so fits are reproducible.
    device, threads : str, int
        "auto", "flex" (the CPU) or "wgpu" (a GPU), and the maximum number of CPU threads.
    warm_start : bool
        Whether `fit` continues from the fitted model.
    verbose : bool
        Whether to show a progress bar. By default, a long fit in a terminal or a notebook does.

    Every other parameter is the training setting or the data option of the same name in the manual.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    columns_ : dict
        How each column is read.
    monitors_ : list of dict
        The loss, accuracy and requested `monitors` of each epoch.
    choices_, provenance_ : dict
        The resolved hyperparameters, and what the model was trained on.
    trials_ : list of dict
        The sets of hyperparameters that the fit tried.

    Examples
    --------
    >>> model = KlassaClassifier().fit([[0.0], [1.0], [0.1], [0.9]], ["no", "yes", "no", "yes"])
    >>> model.predict([[0.8]]).tolist()
    ['yes']
    """

    distillation_cost_: dict[str, float]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = inputs.string = True
        return tags

    def fit(
        self,
        X: Features,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        validation_data: tuple[Any, ...] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        score_all_rows: bool = False,
    ) -> Self:
        """Trains the model. `y`, `sample_weight`, `groups` and `time` are values or column names.

        With `groups`, whole groups are held out; with `time`, the latest rows. `validation_data` is
        `(X, y)` or `(X, y, sample_weight)`, and replaces the held-out rows. A fit resumes from its
        `checkpoint` file. `score_all_rows` gives every row an entry in `oof_proba_`.
        """
        request = FitRequest(checkpoint=checkpoint, scores_all_rows=score_all_rows)
        values = RowValues(y, sample_weight, groups, time)
        return self._train(request, X, values, validation_data, is_warm=self.warm_start)

    def partial_fit(
        self, X: Features, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Trains for one epoch on all of these rows, from the fitted model if there is one.

        The first call fixes the scaling of the columns. Later calls add any new categories and
        classes, so `classes` is needed only if the first rows have a single class.
        """
        call_count = getattr(self, "_partial_fit_count", 0)
        seed = (self._collect_settings()["seed"] or 0) + call_count
        overrides = {"epochs": 1, "valid_fraction": 0, "seed": seed}
        values = RowValues(y, sample_weight, classes=classes)
        self._train(FitRequest(), X, values, None, is_warm=True, overrides=overrides)
        self._partial_fit_count = call_count + 1
        return self

    def distill(self, X: Features, widths: Sequence[int] | None = None) -> Self:
        """Returns one network that imitates this model on rows like `X`, and predicts faster.

        Its hidden layers are `widths`, or else those of one member. Its `distillation_cost_` has
        the estimated `accuracy_drop` and `log_loss_rise`.
        """
        if widths is not None and min(widths, default=0) < 1:
            raise ValueError(f"`widths` must have at least one width, each above 0, got {widths}")
        model, cost = self._get_model().distill(
            self._create_rows(X, RowValues(), "predict"), widths
        )
        student = copy.copy(self)
        student._adopt_model(model, self._labels)
        student.distillation_cost_ = json.loads(cost)
        return student

    def _train(
        self,
        request: FitRequest,
        x: Features,
        values: RowValues,
        validation_data: tuple[Any, ...] | None,
        *,
        is_warm: bool,
        overrides: dict[str, Any] | None = None,
    ) -> Self:
        """Completes `request` with the data and the parameters, runs it, and adopts its model."""
        x, is_warm = convert_features(x), is_warm and hasattr(self, "_model")
        is_matrix = not isinstance(x, list) and not hasattr(x, "__arrow_c_stream__")
        if values.y is None and not isinstance(x, list):
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if is_warm and is_matrix:
            self._check_column_count(x.shape[1])
        names = (
            self._list_array_names()
            if is_warm
            else [*map(str, range(x.shape[1] if is_matrix else 0))]
        )
        options = self._collect_data_options()
        request.rows, labels = create_rows(x, values, options, "fit", names)
        if validation_data is not None:
            if not isinstance(validation_data, tuple) or len(validation_data) not in (2, 3):
                raise TypeError("`validation_data` must be `(X, y)` or `(X, y, sample_weight)`")
            valid_x, valid_values = (
                convert_features(validation_data[0]),
                RowValues(*validation_data[1:]),
            )
            request.validation = create_rows(valid_x, valid_values, options, "score", names)[0]
        request.settings = format_parameters(self._collect_settings() | (overrides or {}))
        request.decision = format_decision(self.decision, self.cost_matrix)
        request.start_from = self._model if is_warm else None
        with show_progress(self.verbose if request.on_epoch is None else False) as show_epoch:
            request.on_epoch = request.on_epoch or show_epoch
            model = _native.fit_model(request)

        label_values = None if labels is None else labels.values
        if is_warm and label_values is not None:
            label_values = np.concatenate([self._labels, label_values])
        self._adopt_model(model, label_values)
        if not is_warm:
            self._record_features(x, values)
        emit_warnings(self._notices)
        return self

    def _adopt_model(self, model: _native.Model, label_values: np.ndarray | None) -> None:
        self._set_model(model, label_values)
        self._held_out, self._notices = model.get_held_out(), self._describe("notices")
        self.columns_: dict[str, str] = dict(self._describe("columns"))
        self.monitors_: list[dict[str, float]] = self._describe("monitors")
        self.choices_: dict[str, Any] | None = self._describe("choices")
        self.provenance_: dict[str, Any] | None = self._describe("provenance")
        self.trials_: list[dict[str, Any]] = self._describe("trials")

    def _record_features(self, x: Any, values: RowValues) -> None:
        """Sets `n_features_in_` and any `feature_names_in_`, from `x` or else from the model."""
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if hasattr(x, "__arrow_c_stream__") and hasattr(x, "shape"):
            other_names = [
                name
                for name in (values.y, values.sample_weight, values.groups)
                if isinstance(name, str)
            ]
            names = [name for name in list_column_names(x) if name not in other_names]
        elif hasattr(x, "shape") or not self._describe("has_column_names"):
            self.n_features_in_ = (
                x.shape[1] if hasattr(x, "shape") else self._describe("feature_count")
            )
            return
        else:
            names = list(self.columns_)
        self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, dtype=object)


def load(
    path: str | os.PathLike[str], *, device: str | None = None, threads: int | None = None
) -> KlassaClassifier:
    """Reads a model file of the package, the Rust library or the command.

    A file stores its classes as text. They are returned as integers, floats or booleans if all are
    written that way.
    """
    estimator = KlassaClassifier(device=device, threads=threads)
    estimator._adopt_model(_native.Model.load(path).with_hardware(device, threads), None)
    estimator._record_features(None, RowValues())
    return estimator
